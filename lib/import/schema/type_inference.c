/* From what the survey has seen of a column to its field's type. The same values get the same type
 * in every format, and under every writer's spelling. */
#include "import/sink/record_sink.h"

enum { SMALL_PIXELS = 256 * 256 }; /* up to which JPEG files of one size are stored decoded */

/* 1.234 is taken with a decimal point, unless the file gives cause for doubt. */
int ps_typing_settle_mark(const struct ps_intake *in, struct ps_column *column,
                          struct ps_error *err)
{
    const struct ps_survey *s = &column->survey;
    if (column->mark || !s->mark_example)
        return 0;
    if (s->unfit_marks == PS_BOTH_MARKS)
        return ps_fail_usage(err,
                             "%s has another decimal mark than the numbers of `%s` before it; "
                             "say which is right with --decimal point or comma",
                             s->mark_example, column->source);
    unsigned mark = s->proven_marks;
    if (!mark && in->proven_marks == PS_MARK_COMMA && (s->has_comma || in->has_semicolons))
        mark = PS_MARK_COMMA;
    else if (!mark && (in->proven_marks == PS_MARK_POINT || (!(in->proven_marks & PS_MARK_COMMA) &&
                                                             !s->has_comma && !in->has_semicolons)))
        mark = PS_MARK_POINT;
    if (!mark || mark & s->unfit_marks)
        return ps_fail_usage(err,
                             "%s in `%s` could have a decimal mark or a mark between thousands; "
                             "settle that with --decimal point or comma, or use --type '%s=text'",
                             s->mark_example, column->source, column->source);
    column->mark = mark;
    return 0;
}

static void type_images(const struct ps_intake *in, const struct ps_survey *s,
                        struct ps_field *field)
{
    const size_t *sizes = s->image_shape.sizes;
    size_t pixels = sizes[0] * sizes[1];
    bool is_small =
        s->has_png ? pixels * sizes[2] <= PS_RECORD_SIZE_MAX / 2 : pixels <= SMALL_PIXELS;
    if (in->resize_width)
        field->shape = (struct ps_shape){3, {in->resize_height, in->resize_width, sizes[2]}};
    else if (!in->resize_side && !s->has_varied_images && is_small)
        field->shape = s->image_shape;
    else
        field->form = PS_FORM_JPEG;
}

static bool has_fractions(const struct ps_column *column)
{
    return column->survey.fraction_marks & (column->mark ? column->mark : PS_BOTH_MARKS);
}

/* Cells that hold one number, and are not counted as arrays. */
static uint64_t spelled_count(const struct ps_survey *s)
{
    return s->number_count + s->numeral_count + s->boolean_count;
}

static enum ps_dtype number_dtype(const struct ps_column *column, bool has_gaps)
{
    const struct ps_survey *s = &column->survey;
    bool is_typed = s->array_count > 0 && spelled_count(s) == 0;
    if (has_fractions(column))
        return is_typed ? s->dtype : PS_F64;
    if (is_typed && ps_dtype_is_whole(s->dtype))
        return has_gaps ? PS_I64 : s->dtype;
    if (spelled_count(s) > 0 || s->array_example)
        return PS_I64;
    return is_typed ? s->dtype : PS_F64; /* no value tells */
}

static void type_numbers(const struct ps_intake *in, const struct ps_column *column,
                         struct ps_field *field)
{
    const struct ps_survey *s = &column->survey;
    bool has_gaps = s->array_count < in->record_count;
    field->dtype = number_dtype(column, has_gaps);
    if (column->is_list || s->has_varied || ps_shape_count(&s->shape) == 0 ||
        (has_gaps && s->shape.rank == 1) || (s->has_empty_lists && s->shape.rank == 0))
        field->form = PS_FORM_LIST;
    else
        field->shape = s->shape;
}

void ps_typing_shape(const struct ps_intake *in, const struct ps_column *column,
                     struct ps_field *field)
{
    const struct ps_survey *s = &column->survey;
    if (s->text_list_count > 0)
        field->form = PS_FORM_TEXTS;
    else if (s->image_count > 0)
        type_images(in, s, field);
    else if (s->has_binary)
        field->form = PS_FORM_BYTES;
    else if (s->array_count > 0)
        type_numbers(in, column, field);
    else
        field->dtype = PS_F64;
}

static int fail_mixed(const struct ps_column *column, const char *text_example,
                      struct ps_error *err)
{
    return ps_fail_usage(err,
                         "%s is no number, though `%s` holds quantities; for numbers use --type "
                         "'%s=f64' with --missing or --skip-bad, or else --type '%s=text'",
                         text_example, column->source, column->source, column->source);
}

/* Integers among texts are ids, which keep their keys as texts. Fractions would lose their meaning.
 */
static int type_texts(const struct ps_intake *in, const struct ps_column *column,
                      struct ps_field *field, struct ps_error *err)
{
    const struct ps_survey *s = &column->survey;
    const char *example = s->text_example ? s->text_example : s->boolean_example;
    uint64_t number_count = s->number_count + s->array_count,
             text_count = s->text_count + s->boolean_count;
    if (s->literal_count > s->text_count && s->text_count > 0 && !s->has_true_lists)
        return ps_fail_usage(err,
                             "%s is no list, though most of `%s` is lists; choose with --type "
                             "'%s=text[]' or '%s=text'",
                             example, column->source, column->source, column->source);
    if (example && s->array_count > 0 && s->has_true_lists && s->shape.rank > 1)
        return fail_mixed(column, example, err);
    if (example && 2 * s->fraction_count > number_count + text_count)
        return fail_mixed(column, example, err);
    if (example && number_count >= text_count)
        ps_log_say(in->log, PS_LOG_WARNING,
                   "%s is no number, so `%s` is text, though %ju of its values are numbers; for "
                   "numbers use --type '%s=f64' with --missing or --skip-bad",
                   example, column->source, (uintmax_t)number_count, column->source);
    bool has_lists = s->literal_count > 0 || s->has_empty_lists;
    bool is_list = column->is_list || s->has_true_lists || (has_lists && s->text_count == 0);
    field->form = is_list ? PS_FORM_TEXTS : PS_FORM_TEXT;
    return 0;
}

static bool is_text(const struct ps_column *column)
{
    const struct ps_survey *s = &column->survey;
    if (s->text_count > 0 || s->text_list_count > 0)
        return true;
    if (s->number_count + s->array_count > 0)
        return s->boolean_count > 0;
    if (s->boolean_count > 0)
        return s->numeral_count > 0;
    return s->has_blank_words || s->has_strings || s->has_empty_lists;
}

int ps_typing_infer(const struct ps_intake *in, struct ps_column *column, struct ps_field *field,
                    struct ps_error *err)
{
    const struct ps_survey *s = &column->survey;
    if (s->image_count > 0 || s->has_binary) {
        if (s->array_example && s->text_example)
            return fail_mixed(column, s->text_example, err);
        ps_typing_shape(in, column, field);
        return 0;
    }
    if (is_text(column))
        return type_texts(in, column, field, err);
    if (ps_typing_settle_mark(in, column, err) < 0)
        return -1;
    if (s->has_ids && !has_fractions(column))
        return type_texts(in, column, field, err);
    type_numbers(in, column, field);
    if (s->rounded_example && !ps_dtype_is_whole(field->dtype))
        return ps_fail_usage(err,
                             "%s is an integer that f64 would round, and `%s` has fractions too; "
                             "choose with --type '%s=text' or '%s=f64'",
                             s->rounded_example, column->source, column->source, column->source);
    return 0;
}

enum ps_field_spelling ps_typing_spelling(const struct ps_column *column,
                                          const struct ps_field *field, bool is_named)
{
    const struct ps_survey *s = &column->survey;
    switch (field->form) {
    case PS_FORM_TEXT:
        return s->is_respelled ? PS_SPELLING_RESPELLED : PS_SPELLING_CANONICAL;
    case PS_FORM_TEXTS:
        return s->is_respelled || s->has_respelled_items ? PS_SPELLING_RESPELLED
                                                         : PS_SPELLING_CANONICAL;
    case PS_FORM_BYTES:
        return s->has_binary ? PS_SPELLING_UNSTATED : PS_SPELLING_VERBATIM;
    default:
        break;
    }
    bool may_hold_ids = field->dtype == PS_F64 && field->shape.rank == 0;
    return s->literal_count > 0 || (may_hold_ids && !is_named) ? PS_SPELLING_CANONICAL
                                                               : PS_SPELLING_UNSTATED;
}
