#include "import/sink/record_sink.h"

#include "base/id.h"
#include "import/parse/decimal.h"

#include <math.h>

enum {
    TEXT_LEAD = 256,      /* texts beyond all else, after which a column is plainly text */
    EXACT_WORD_SIZE = 15, /* up to which no integer is rounded */
};

static int note_example(struct ps_intake *in, const char **example, struct ps_span word,
                        struct ps_error *err)
{
    if (*example)
        return 0;
    struct ps_error text;
    ps_error_set(&text, PS_ERROR_FAILED, "`%s`", ps_word_quote(word).text);
    ps_intake_locate(in, &text);
    return (*example = ps_arena_print(&in->arena, err, "%s", text.text)) ? 0 : -1;
}

static bool is_fraction(const struct ps_number *number)
{
    return !number->is_exact && number->kind == PS_NUMBER_REAL;
}

/* `marks` are those under which the word has this value. */
static int note_number(struct ps_intake *in, struct ps_survey *s, const struct ps_number *number,
                       unsigned marks, struct ps_span word, struct ps_error *err)
{
    s->has_ids |= number->kind == PS_NUMBER_ID;
    s->fraction_marks |= is_fraction(number) ? marks : 0;
    return number->is_rounded ? note_example(in, &s->rounded_example, word, err) : 0;
}

/* How a word reads as a number, under each decimal mark that its column may have. */
struct reading {
    unsigned fitting_marks;
    bool has_mark, has_fraction;
};

static int read_number(struct ps_intake *in, struct ps_column *column, struct ps_span word,
                       struct reading *r, struct ps_error *err)
{
    struct ps_survey *s = &column->survey;
    unsigned proving_marks = 0;
    for (unsigned mark = PS_MARK_POINT; mark <= PS_MARK_COMMA; mark++) {
        struct ps_number number;
        if ((column->mark && column->mark != mark) || !ps_word_to_number(word, mark, &number))
            continue;
        r->has_mark = number.has_fraction_mark || number.has_group_mark;
        r->has_fraction |= is_fraction(&number);
        r->fitting_marks |= r->has_mark ? mark : PS_BOTH_MARKS;
        proving_marks |= number.has_fraction_mark ? mark : 0;
        if (note_number(in, s, &number, r->has_mark ? mark : PS_BOTH_MARKS, word, err) < 0)
            return -1;
        if (!r->has_mark || (s->proven_marks == mark && proving_marks))
            break;
    }
    if (!r->has_mark)
        return 0;
    s->proven_marks |= r->fitting_marks == proving_marks ? proving_marks : 0;
    unsigned unfit = s->unfit_marks | (PS_BOTH_MARKS & ~r->fitting_marks);
    if (unfit == PS_BOTH_MARKS && s->unfit_marks != PS_BOTH_MARKS)
        s->mark_example = NULL; /* this is the one that breaks the rule */
    s->unfit_marks = unfit;
    s->has_comma = s->has_comma || (!s->proven_marks && memchr(word.data, ',', word.size));
    return note_example(in, &s->mark_example, word, err);
}

int ps_survey_marks(struct ps_intake *in, struct ps_column *column, struct ps_span word,
                    struct ps_error *err)
{
    return read_number(in, column, word, &(struct reading){0}, err);
}

static void note_array(struct ps_survey *s, enum ps_dtype dtype, struct ps_shape shape)
{
    if (s->array_count++ == 0) {
        s->dtype = dtype;
        s->shape = shape;
    }
    if (dtype != s->dtype)
        s->dtype = ps_dtype_is_whole(dtype) && ps_dtype_is_whole(s->dtype) ? PS_I64 : PS_F64;
    s->has_varied |= !ps_shape_equal(&shape, &s->shape);
}

/* An array of floats is taken as its writer has typed it. A lone float may be an id from a column
 * that pandas has made floats for the sake of a gap. */
static bool holds_fraction(const struct ps_column *column, const struct ps_shape *shape)
{
    const struct ps_cell *cell = &column->cell;
    if (ps_dtype_is_whole(cell->dtype) || cell->bytes.size == 0)
        return false;
    if (shape->rank > 0 || column->is_list)
        return true;
    struct ps_number number = ps_number_of_element(cell->dtype, cell->bytes.data, 0);
    return !isnan(number.real) &&
           (!number.is_exact || (cell->dtype == PS_F32 && fabs(number.real) > 0x1p24));
}

static int survey_numbers(struct ps_intake *in, struct ps_column *column, struct ps_error *err)
{
    struct ps_survey *s = &column->survey;
    const struct ps_cell *cell = &column->cell;
    size_t count = cell->bytes.size / ps_dtype_size(cell->dtype);
    struct ps_shape shape = cell->shape ? *cell->shape : (struct ps_shape){count != 1, {count}};
    note_array(s, cell->dtype, shape);
    s->has_true_lists |= shape.rank > 0;
    s->is_respelled |= cell->is_boolean;
    if (holds_fraction(column, &shape)) {
        s->fraction_count++;
        s->fraction_marks = PS_BOTH_MARKS;
    }
    for (size_t i = 0;
         i < count && (!s->array_example || (cell->dtype == PS_I64 && !s->rounded_example)); i++) {
        struct ps_number number = ps_number_of_element(cell->dtype, cell->bytes.data, i);
        if (isnan(number.real) || (s->array_example && !number.is_rounded))
            continue;
        const char **example = number.is_rounded ? &s->rounded_example : &s->array_example;
        if (note_example(in, example, ps_text_span(ps_number_text(&number).text), err) < 0)
            return -1;
        s->array_example = s->array_example ? s->array_example : *example;
    }
    return 0;
}

static int survey_numerals(struct ps_intake *in, struct ps_survey *s, const struct ps_cell *cell,
                           struct ps_error *err)
{
    bool has_fraction = false;
    for (struct ps_cursor items = {cell->bytes}; items.rest.size > 0;) {
        struct ps_span item = ps_get_span(&items);
        struct ps_number number;
        if (!ps_word_to_plain_number(item, &number))
            continue;
        has_fraction |= is_fraction(&number);
        if (note_number(in, s, &number, PS_BOTH_MARKS, item, err) < 0 ||
            note_example(in, &s->array_example, item, err) < 0)
            return -1;
    }
    s->fraction_count += has_fraction;
    note_array(s, has_fraction ? PS_F64 : PS_I64, *cell->shape);
    return 0;
}

static void survey_strings(struct ps_survey *s, const struct ps_cell *cell)
{
    s->has_empty_lists |= cell->bytes.size == 0;
    s->text_list_count += cell->bytes.size > 0;
    for (struct ps_cursor items = {cell->bytes}; items.rest.size > 0 && !s->has_respelled_items;)
        s->has_respelled_items = !ps_id_is_canonical(ps_get_span(&items));
}

/* For a word or a string that is no number. */
static int survey_text(struct ps_intake *in, struct ps_column *column, struct ps_span text,
                       struct ps_error *err)
{
    struct ps_survey *s = &column->survey;
    const struct ps_cell *list = &in->list.cell;
    int is_list = column->may_be_raw ? 0 : ps_list_literal_read(&in->list, text, false, err);
    if (is_list < 0)
        return -1;
    if (!is_list) {
        s->text_count++;
        return note_example(in, &s->text_example, text, err);
    }
    s->literal_count += list->bytes.size > 0;
    if (list->kind == PS_CELL_NUMERALS)
        return survey_numerals(in, s, list, err);
    survey_strings(s, list);
    return 0;
}

static int survey_boolean(struct ps_intake *in, struct ps_survey *s, struct ps_span word,
                          struct ps_error *err)
{
    s->boolean_count++;
    return note_example(in, &s->boolean_example, word, err);
}

static int survey_word(struct ps_intake *in, struct ps_column *column, struct ps_span word,
                       struct ps_error *err)
{
    struct ps_survey *s = &column->survey;
    struct reading reading = {0};
    if (ps_intake_is_missing(in, word, false)) {
        s->has_blank_words |= !ps_intake_is_missing(in, word, true);
        return 0;
    }
    if (ps_id_to_boolean(word, &(bool){0}))
        return survey_boolean(in, s, word, err);
    if (read_number(in, column, word, &reading, err) < 0)
        return -1;
    if (!reading.fitting_marks)
        return survey_text(in, column, word, err);
    s->number_count++;
    s->fraction_count += reading.has_fraction;
    return 0;
}

static bool is_plainly_text(const struct ps_survey *s)
{
    return s->text_count > s->number_count + s->array_count + s->literal_count + TEXT_LEAD;
}

static void note_image(struct ps_survey *s, const struct ps_image *image)
{
    size_t *sizes = s->image_shape.sizes;
    s->has_varied_images |=
        s->image_count++ > 0 && (sizes[0] != image->height || sizes[1] != image->width);
    s->image_shape =
        (struct ps_shape){3, {image->height, image->width, PS_MAX(sizes[2], image->channels)}};
    s->has_png |= !image->is_jpeg;
}

static int survey_string(struct ps_intake *in, struct ps_column *column, struct ps_span string,
                         struct ps_error *err)
{
    struct ps_survey *s = &column->survey;
    s->has_strings = true;
    if (column->is_image || (ps_image_kind(string) && !ps_word_is_utf8(string))) {
        if (ps_image_read(&in->image, string, false, err) == 0) {
            note_image(s, &in->image);
            return 0;
        }
        /* Among true images, the next pass will find it bad. */
        if (column->is_image || !ps_image_is_chance(string, err))
            return -1;
    }
    if (ps_intake_is_missing(in, string, false))
        return 0;
    s->has_binary = s->has_binary || !ps_word_is_utf8(string);
    struct ps_number number;
    if (is_plainly_text(s))
        return 0;
    if (!ps_word_to_plain_number(string, &number))
        return survey_text(in, column, string, err);
    s->numeral_count++;
    return note_number(in, s, &number, PS_BOTH_MARKS, string, err);
}

static int survey_cell(struct ps_intake *in, struct ps_column *column, struct ps_error *err)
{
    struct ps_survey *s = &column->survey;
    const struct ps_cell *cell = &column->cell;
    switch (cell->kind) {
    case PS_CELL_WORD:
        return survey_word(in, column, cell->bytes, err);
    case PS_CELL_STRING:
        return survey_string(in, column, cell->bytes, err);
    case PS_CELL_STRINGS:
        s->has_true_lists |= cell->bytes.size > 0;
        survey_strings(s, cell);
        return 0;
    case PS_CELL_NUMERALS:
        s->has_true_lists |= cell->shape->rank > 0;
        return survey_numerals(in, s, cell, err);
    default:
        if (!cell->is_boolean || cell->shape)
            return survey_numbers(in, column, err);
        s->is_respelled = true;
        return survey_boolean(in, s, ps_text_span(cell->bytes.data[0] ? "true" : "false"), err);
    }
}

/* Only --type makes a list of a word that has no brackets. */
static bool has_respelled_item(const struct ps_intake *in, struct ps_span word)
{
    while (word.size > 0)
        if (!ps_id_is_canonical(ps_intake_next_text(in, &word)))
            return true;
    return false;
}

/* Any column may yet turn out to be text. */
static inline void note_spelling(const struct ps_intake *in, struct ps_survey *s,
                                 struct ps_span text, bool is_word)
{
    if (s->is_respelled || text.size == 0)
        return;
    s->is_respelled = !ps_id_is_canonical(text) ||
                      (is_word && ps_intake_is_missing(in, text, true) && !in->has_given_missing);
    if (ps_list_literal_may_be(text))
        s->has_respelled_items = true;
    else if (is_word && in->import->type.count > 0 && !s->has_respelled_items)
        s->has_respelled_items = has_respelled_item(in, text);
}

static bool takes_usual_number(struct ps_survey *s, struct ps_span word)
{
    bool is_settled = s->proven_marks && s->unfit_marks == (s->proven_marks ^ PS_BOTH_MARKS);
    enum ps_import_mark mark = is_settled ? s->proven_marks : PS_MARK_AUTO;
    if (!(s->fraction_marks & mark)) {
        int64_t count;
        if (!ps_word_to_padded_count(word, mark, &count))
            return false;
        s->is_respelled |= mark && word.size > 2 && word.data[word.size - 2] == '.';
        return count <= PS_EXACT_SUM_INTEGER_MAX || s->rounded_example;
    }
    struct ps_decimal decimal;
    if (!ps_decimal_read(&decimal, word, mark == PS_MARK_COMMA ? ',' : '.'))
        return false;
    bool has_fraction = ps_decimal_has_fraction(decimal);
    s->fraction_count += has_fraction;
    s->is_respelled |=
        !has_fraction && (decimal.scale > 0 || (decimal.is_negative && !decimal.digits));
    return has_fraction || word.size <= EXACT_WORD_SIZE;
}

/* The quick way, for the words that change nothing but a count. */
static bool takes_usual_word(const struct ps_intake *in, struct ps_column *column)
{
    struct ps_survey *s = &column->survey;
    struct ps_span word = column->cell.bytes;
    if (column->cell.kind != PS_CELL_WORD)
        return false;
    if (word.size == 0)
        return true;
    if (is_plainly_text(s)) {
        note_spelling(in, s, word, true);
        return true;
    }
    if (in->ends_missing[word.data[word.size - 1]] || !takes_usual_number(s, word))
        return false;
    s->number_count++;
    return true;
}

static int survey_column(struct ps_intake *in, struct ps_column *column, struct ps_error *err)
{
    if (column->role == PS_FIELD_LABEL)
        return ps_classes_survey(in, column, err);
    const struct ps_cell *cell = &column->cell;
    if (takes_usual_word(in, column))
        return 0;
    if (cell->kind == PS_CELL_WORD || cell->kind == PS_CELL_STRING)
        note_spelling(in, &column->survey, cell->bytes, cell->kind == PS_CELL_WORD);
    return survey_cell(in, column, err);
}

int ps_survey_record(struct ps_intake *in, struct ps_error *err)
{
    for (size_t i = 0; i < in->filled_count; i++) {
        struct ps_column *column = in->filled[i];
        if (!column->is_unwanted && survey_column(in, column, err) < 0)
            return in->place.unit ? ps_fail_within(err, "`%s`", column->source) : -1;
    }
    return 0;
}

bool ps_survey_is_empty(const struct ps_survey *s)
{
    return s->number_count + s->numeral_count + s->array_count + s->boolean_count + s->text_count +
               s->text_list_count ==
           0;
}
