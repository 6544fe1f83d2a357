#include "import/encode/encoder.h"

#include "base/id.h"

#include <math.h>

static int put_missing(const struct ps_conversion *c, size_t count)
{
    enum ps_dtype dtype = c->field->dtype;
    if (c->field->role == PS_FIELD_TARGET)
        return ps_fail(c->err, "it is missing, and is the target");
    if (ps_dtype_is_whole(dtype) && dtype != PS_I64)
        return ps_fail(c->err, "it is missing, which %s cannot say; i64, f32 and f64 can",
                       ps_dtype_name(dtype));
    const void *value = dtype == PS_I64   ? (const void *)&(int64_t){PS_MISSING_I64}
                        : dtype == PS_F32 ? (const void *)&(float){NAN}
                                          : (const void *)&(double){NAN};
    for (size_t i = 0; i < count; i++)
        ps_put_short(&c->binding->room, value, ps_dtype_size(dtype));
    c->binding->missing_count++;
    return 0;
}

/* `word` is how the input spells the number, or empty. */
static int fail_misfit(const struct ps_conversion *c, const struct ps_number *number,
                       struct ps_span word)
{
    const struct ps_field *field = c->field;
    struct ps_word_text text = word.size > 0 ? ps_word_quote(word) : ps_number_text(number);
    ps_error_set(c->err, PS_ERROR_FAILED, "%s does not fit the type %s", text.text,
                 ps_dtype_name(field->dtype));
    if (field->dtype != PS_I64 && field->dtype != PS_F64)
        return -1;
    bool is_integer = number->is_exact || number->kind == PS_NUMBER_ID;
    ps_error_append(c->err, "; %suse --type '%s=%s%s'",
                    c->in->import->like ? "import the data of --like again, and " : "", field->name,
                    is_integer ? "text" : "f64", field->form == PS_FORM_LIST ? "[]" : "");
    return -1;
}

static bool fits(const struct ps_field *field, const struct ps_number *number)
{
    static const int64_t ranges[PS_DTYPE_COUNT][2] = {[PS_U8] = {0, UINT8_MAX},
                                                      [PS_I8] = {INT8_MIN, INT8_MAX},
                                                      [PS_I16] = {INT16_MIN, INT16_MAX},
                                                      [PS_I32] = {INT32_MIN, INT32_MAX},
                                                      [PS_I64] = {-INT64_MAX, INT64_MAX}};
    if (field->dtype == PS_F64)
        return !number->is_rounded || !ps_field_is_canonical(field);
    if (field->dtype == PS_F32)
        return isfinite((float)number->real) || isinf(number->real);
    return number->is_exact && number->whole >= ranges[field->dtype][0] &&
           number->whole <= ranges[field->dtype][1];
}

static int put_number(const struct ps_conversion *c, const struct ps_number *number,
                      struct ps_span word)
{
    enum ps_dtype dtype = c->field->dtype;
    struct ps_buffer *room = &c->binding->room;
    if (isnan(number->real))
        return put_missing(c, 1);
    if (!fits(c->field, number))
        return fail_misfit(c, number, word);
    if (dtype == PS_F64)
        ps_put_short(room, &number->real, sizeof(double));
    else if (dtype == PS_F32)
        ps_put_short(room, &(float){(float)number->real}, sizeof(float));
    else
        ps_put_short(room, &number->whole, ps_dtype_size(dtype));
    return 0;
}

static int put_integer(const struct ps_conversion *c, int64_t integer, struct ps_span word)
{
    struct ps_number number = ps_number_of_integer(integer);
    return put_number(c, &number, word);
}

/* Where no survey has settled the decimal mark, the first word that has one does. */
static int settle_mark(const struct ps_conversion *c, struct ps_span word)
{
    if (ps_survey_marks(c->in, c->column, word, c->err) < 0)
        return -1;
    c->in->proven_marks |= c->column->survey.proven_marks;
    return ps_typing_settle_mark(c->in, c->column, c->err);
}

static int put_with_mark(const struct ps_conversion *c, struct ps_span word,
                         enum ps_import_mark mark)
{
    static const char *const marks[] = {"", " with a decimal point", " with a decimal comma"};
    struct ps_number number;
    bool boolean;
    if (ps_word_to_number(word, mark, &number))
        return put_number(c, &number, word);
    if (ps_id_to_boolean(word, &boolean))
        return put_integer(c, boolean, word);
    return ps_fail(c->err, "`%s` is no number%s", ps_word_quote(word).text, marks[mark]);
}

static int put_word(const struct ps_conversion *c, struct ps_span word)
{
    int64_t count;
    double real;
    if (ps_intake_is_missing(c->in, word, false))
        return put_missing(c, 1);
    if (ps_word_to_count(word, &count))
        return put_integer(c, count, word);
    if (!ps_dtype_is_whole(c->field->dtype) && ps_convert_decimal(c->column, word, &real))
        return put_number(c, &(struct ps_number){.kind = PS_NUMBER_REAL, .real = real}, word);
    if (!c->column->mark && settle_mark(c, word) < 0)
        return -1;
    return put_with_mark(c, word, c->column->mark);
}

static int put_items(const struct ps_conversion *c, const struct ps_cell *cell)
{
    for (struct ps_cursor items = {cell->bytes}; items.rest.size > 0;) {
        struct ps_span item = ps_word_trim(ps_get_span(&items));
        bool has_point = cell->kind == PS_CELL_NUMERALS && !ps_word_to_count(item, &(int64_t){0}) &&
                         !ps_intake_is_missing(c->in, item, false);
        if ((has_point ? put_with_mark(c, item, PS_MARK_POINT) : put_word(c, item)) < 0)
            return -1;
    }
    return 0;
}

static int check_axes(const struct ps_conversion *c, const struct ps_cell *cell)
{
    return c->in->import->like ? ps_like_check_axes(c->field, c->column, cell, c->err) : 0;
}

/* In a file with decimal commas, [1,5] is one number, unless the survey has found lists. */
static int put_word_list(const struct ps_conversion *c, struct ps_span list)
{
    struct ps_intake *in = c->in;
    bool has_commas = (in->decimal ? in->decimal : in->proven_marks) == PS_MARK_COMMA;
    int is_literal = 0;
    if (!has_commas || ps_field_is_canonical(c->field))
        is_literal = ps_list_literal_read(&in->list, list, false, c->err);
    if (is_literal < 0)
        return -1;
    if (is_literal)
        return check_axes(c, &in->list.cell) < 0 ? -1 : put_items(c, &in->list.cell);
    const char *separators = has_commas ? "|; []\n" : "|;, []\n";
    c->column->mark = has_commas ? PS_MARK_COMMA : PS_MARK_POINT;
    while (list.size > 0) {
        struct ps_span item =
            ps_word_next_item(&list, in->item_separator ? in->item_separator : separators);
        if (item.size > 0 && put_word(c, item) < 0)
            return -1;
    }
    return 0;
}

static int put_numbers(const struct ps_conversion *c, const struct ps_cell *cell)
{
    if (cell->dtype == c->field->dtype && c->field->role == PS_FIELD_FEATURE) {
        ps_put_bytes(&c->binding->room, cell->bytes.data, cell->bytes.size);
        return 0;
    }
    size_t count = cell->bytes.size / ps_dtype_size(cell->dtype);
    if (count > PS_RECORD_SIZE_MAX / ps_dtype_size(c->field->dtype))
        return ps_fail(c->err, "it is over the limit of 64 MiB");
    for (size_t i = 0; i < count; i++) {
        struct ps_number number = ps_number_of_element(cell->dtype, cell->bytes.data, i);
        if (put_number(c, &number, (struct ps_span){0}) < 0)
            return -1;
    }
    return 0;
}

static int put_pixels(const struct ps_conversion *c, struct ps_span file)
{
    struct ps_cell pixels;
    return ps_convert_pixels(c, file, &pixels) < 0 ? -1 : put_numbers(c, &pixels);
}

/* The bytes have just the array's size, which an image's file may have too. */
static int put_raw(const struct ps_conversion *c, struct ps_span bytes)
{
    if (ps_image_kind(bytes)) {
        if (ps_image_read(&c->in->image, bytes, false, c->err) == 0)
            return put_pixels(c, bytes);
        if (!ps_image_is_chance(bytes, c->err))
            return -1;
    }
    return put_numbers(c, &(struct ps_cell){PS_CELL_NUMBERS, c->field->dtype, bytes});
}

int ps_convert_to_numbers(const struct ps_conversion *c, const struct ps_cell *cell)
{
    const struct ps_field *field = c->field;
    bool is_array = field->form == PS_FORM_ARRAY;
    bool is_scalar = is_array && (field->shape.rank == 0 || c->binding->column_count > 1);
    if (is_scalar && cell->kind == PS_CELL_WORD)
        return put_word(c, cell->bytes);
    size_t count = is_array ? ps_shape_count(&field->shape) / c->binding->column_count : 0;
    if (cell->kind == PS_CELL_NUMBERS && cell->bytes.size > 0)
        return check_axes(c, cell) < 0 ? -1 : put_numbers(c, cell);
    bool may_be_raw = cell->kind == PS_CELL_STRING && c->column->may_be_raw && count > 1;
    if (may_be_raw && cell->bytes.size == ps_field_size(field))
        return put_raw(c, cell->bytes);
    if (cell->kind == PS_CELL_STRING && (c->column->is_image || ps_image_kind(cell->bytes)))
        return put_pixels(c, cell->bytes);
    if (cell->kind == PS_CELL_ABSENT || ps_intake_is_missing(c->in, cell->bytes, false))
        return is_array ? put_missing(c, count) : 0;
    if (cell->kind == PS_CELL_STRINGS || cell->kind == PS_CELL_NUMERALS)
        return check_axes(c, cell) < 0 ? -1 : put_items(c, cell);
    if (may_be_raw)
        return ps_fail(c->err, "it has %zu bytes, where %s has %zu", cell->bytes.size,
                       ps_field_type(field).text, ps_field_size(field));
    if (count == 1 && !ps_list_literal_may_be(cell->bytes))
        return put_word(c, ps_word_trim(cell->bytes));
    size_t start = c->binding->room.size;
    if (put_word_list(c, cell->bytes) < 0)
        return -1;
    return is_array && c->binding->room.size == start ? put_missing(c, count) : 0;
}
