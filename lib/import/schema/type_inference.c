#include "import/schema/type_inference.h"

enum { SMALL_PIXELS = 256 * 256 }; /* equal-sized JPEG files up to this size are stored decoded */

/* 1.234 has a decimal point, unless the file gives a reason for doubt. */
int ps_column_type_resolve_mark(const struct ps_sink *sink, struct ps_column *column)
{
    const struct ps_column_stats *stats = &column->stats;
    if (column->mark || !stats->mark_example)
        return 0;
    if (stats->excluded_marks == PS_BOTH_MARKS)
        return ps_fail_usage(sink->err,
                             "%s has another decimal mark than the numbers of `%s` before it; "
                             "say which is right with --decimal point or comma",
                             stats->mark_example, column->source);
    unsigned mark = stats->proven_marks;
    bool hints_at_comma = stats->has_comma || sink->has_semicolons;
    if (!mark && sink->proven_marks == PS_MARK_COMMA && hints_at_comma)
        mark = PS_MARK_COMMA;
    if (!mark && (sink->proven_marks == PS_MARK_POINT || (!sink->proven_marks && !hints_at_comma)))
        mark = PS_MARK_POINT;
    if (!mark || mark & stats->excluded_marks)
        return ps_fail_usage(sink->err,
                             "%s in `%s` could have a decimal mark or a thousands separator; "
                             "choose with --decimal point or comma, or use --type '%s=text'",
                             stats->mark_example, column->source, column->source);
    column->mark = mark;
    return 0;
}

static void type_images(const struct ps_sink *sink, const struct ps_column_stats *stats,
                        struct ps_field *field)
{
    const size_t *sizes = stats->image_shape.sizes;
    size_t pixels = sizes[0] * sizes[1];
    bool is_small =
        stats->has_lossless ? pixels * sizes[2] <= PS_RECORD_SIZE_MAX / 2 : pixels <= SMALL_PIXELS;
    if (sink->resize_width)
        field->shape = (struct ps_shape){3, {sink->resize_height, sink->resize_width, sizes[2]}};
    else if (!sink->resize_side && !stats->has_varied_images && is_small)
        field->shape = stats->image_shape;
    else
        field->form = PS_FORM_JPEG;
}

static bool has_fractions(const struct ps_column *column)
{
    return column->stats.fraction_marks & (column->mark ? column->mark : PS_BOTH_MARKS);
}

static enum ps_dtype number_dtype(const struct ps_column *column, bool has_gaps)
{
    const struct ps_column_stats *stats = &column->stats;
    bool has_untyped = stats->counts.numbers + stats->counts.numerals + stats->counts.booleans > 0;
    bool is_typed = stats->counts.arrays > 0 && !has_untyped;
    if (has_fractions(column))
        return is_typed ? stats->dtype : PS_F64;
    if (is_typed && ps_dtype_is_integer(stats->dtype))
        return has_gaps ? PS_I64 : stats->dtype;
    if (has_untyped || stats->array_example)
        return PS_I64;
    return is_typed ? stats->dtype : PS_F64; /* the column has no values */
}

static void type_numbers(const struct ps_sink *sink, const struct ps_column *column,
                         struct ps_field *field)
{
    const struct ps_column_stats *stats = &column->stats;
    bool has_gaps = stats->counts.arrays < sink->record_count;
    field->dtype = number_dtype(column, has_gaps);
    if (column->is_list || stats->has_varied_shapes || ps_shape_count(&stats->shape) == 0 ||
        (has_gaps && stats->shape.rank == 1) || (stats->has_empty_lists && stats->shape.rank == 0))
        field->form = PS_FORM_LIST;
    else
        field->shape = stats->shape;
}

void ps_column_type_shape(const struct ps_sink *sink, const struct ps_column *column,
                          struct ps_field *field)
{
    const struct ps_column_stats *stats = &column->stats;
    if (stats->counts.text_lists > 0)
        field->form = PS_FORM_TEXTS;
    else if (stats->counts.images > 0)
        type_images(sink, stats, field);
    else if (stats->has_binary)
        field->form = PS_FORM_BYTES;
    else if (stats->counts.arrays > 0)
        type_numbers(sink, column, field);
    else
        field->dtype = PS_F64;
}

static int fail_mixed(const struct ps_sink *sink, const struct ps_column *column, const char *text)
{
    return ps_fail_usage(sink->err,
                         "%s is not a number, though `%s` holds floats; for numbers use --type "
                         "'%s=f64' with --missing or --skip-bad, or else --type '%s=text'",
                         text, column->source, column->source, column->source);
}

/* Integers among texts are ids, which keep their keys as texts. Floats would lose their meaning. */
static int type_texts(const struct ps_sink *sink, const struct ps_column *column,
                      struct ps_field *field)
{
    const struct ps_column_stats *stats = &column->stats;
    const char *example = stats->text_example ? stats->text_example : stats->boolean_example;
    uint64_t number_count = stats->counts.numbers + stats->counts.arrays,
             text_count = stats->counts.texts + stats->counts.booleans;
    if (stats->counts.literals > stats->counts.texts && stats->counts.texts > 0 &&
        !stats->has_native_lists)
        return ps_fail_usage(sink->err,
                             "%s is not a list, though most of `%s` is lists; choose with --type "
                             "'%s=text[]' or '%s=text'",
                             example, column->source, column->source, column->source);
    bool has_tensors = stats->counts.arrays > 0 && stats->has_native_lists && stats->shape.rank > 1;
    if (example && (has_tensors || 2 * stats->counts.fractions > number_count + text_count))
        return fail_mixed(sink, column, example);
    if (example && number_count >= text_count)
        ps_log_printf(
            sink->log, PS_LOG_WARNING,
            "%s is not a number, so `%s` is text, though %ju of its values are numbers; for "
            "numbers use --type '%s=f64' with --missing or --skip-bad",
            example, column->source, (uintmax_t)number_count, column->source);
    bool has_lists = stats->counts.literals > 0 || stats->has_empty_lists;
    bool is_list =
        column->is_list || stats->has_native_lists || (has_lists && stats->counts.texts == 0);
    field->form = is_list ? PS_FORM_TEXTS : PS_FORM_TEXT;
    return 0;
}

static bool is_text(const struct ps_column *column)
{
    const struct ps_column_stats *stats = &column->stats;
    if (stats->counts.texts > 0 || stats->counts.text_lists > 0)
        return true;
    if (stats->counts.numbers + stats->counts.arrays > 0)
        return stats->counts.booleans > 0;
    if (stats->counts.booleans > 0)
        return stats->counts.numerals > 0;
    return stats->has_blank_tokens || stats->has_strings || stats->has_empty_lists;
}

int ps_column_type_infer(const struct ps_sink *sink, struct ps_column *column,
                         struct ps_field *field)
{
    const struct ps_column_stats *stats = &column->stats;
    if (stats->counts.images > 0 || stats->has_binary) {
        if (stats->array_example && stats->text_example)
            return fail_mixed(sink, column, stats->text_example);
        ps_column_type_shape(sink, column, field);
        return 0;
    }
    if (is_text(column))
        return type_texts(sink, column, field);
    if (ps_column_type_resolve_mark(sink, column) < 0)
        return -1;
    if (stats->has_ids && !has_fractions(column))
        return type_texts(sink, column, field);
    type_numbers(sink, column, field);
    if (stats->rounded_example && !ps_dtype_is_integer(field->dtype))
        return ps_fail_usage(sink->err,
                             "%s is an integer that f64 would round, and `%s` has fractions too; "
                             "choose with --type '%s=text' or '%s=f64'",
                             stats->rounded_example, column->source, column->source,
                             column->source);
    return 0;
}

enum ps_field_spelling ps_column_type_spelling(const struct ps_column *column,
                                               const struct ps_field *field, bool is_named)
{
    const struct ps_column_stats *stats = &column->stats;
    if (field->form == PS_FORM_TEXTS && stats->has_noncanonical_items)
        return PS_SPELLING_RESPELLED;
    if (field->form == PS_FORM_TEXT || field->form == PS_FORM_TEXTS)
        return stats->has_noncanonical ? PS_SPELLING_RESPELLED : PS_SPELLING_CANONICAL;
    if (field->form == PS_FORM_BYTES)
        return stats->has_binary ? PS_SPELLING_UNSTATED : PS_SPELLING_VERBATIM;
    bool may_hold_ids = field->dtype == PS_F64 && field->shape.rank == 0 && !is_named;
    return stats->counts.literals > 0 || may_hold_ids ? PS_SPELLING_CANONICAL
                                                      : PS_SPELLING_UNSTATED;
}
