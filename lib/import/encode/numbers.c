/* Encodes a cell as an array or a list of numbers. A value outside the dtype is an error. */
#include "import/encode/encoder.h"

#include "base/canonical_id.h"
#include "import/schema/reference_schema.h"
#include "import/schema/type_inference.h"
#include "schema/schema_union.h"

#include <math.h>

static int put_missing(const struct ps_cell_encoder *e, size_t count)
{
    enum ps_dtype dtype = e->field->dtype;
    if (e->field->role == PS_FIELD_TARGET)
        return ps_fail(e->err, "it is missing, and is the target");
    if (ps_dtype_is_integer(dtype) && dtype != PS_I64)
        return ps_fail(e->err, "it is missing, and %s has no missing value; use i64, f32 or f64",
                       ps_dtype_name(dtype));
    const void *const missing[PS_DTYPE_COUNT] = {
        [PS_I64] = &(int64_t){PS_MISSING_I64}, [PS_F32] = &(float){NAN}, [PS_F64] = &(double){NAN}};
    for (size_t i = 0; i < count; i++)
        ps_put_bytes_fast(&e->mapping->scratch.value, missing[dtype], ps_dtype_size(dtype));
    e->mapping->missing_count++;
    return 0;
}

/* `token` is the number as the input spells it, or empty. */
static int fail_out_of_range(const struct ps_cell_encoder *e, const struct ps_number *number,
                             struct ps_span token)
{
    const struct ps_field *field = e->field;
    struct ps_short_string text = token.size > 0 ? ps_string_quote(token) : ps_number_text(number);
    ps_error_set(e->err, PS_ERROR_FAILED, "%s does not fit the type %s", text.text,
                 ps_dtype_name(field->dtype));
    if (field->dtype != PS_I64 && field->dtype != PS_F64)
        return -1;
    bool is_integer = number->is_exact || number->kind == PS_NUMBER_ID;
    bool starts_over = e->sink->import->like && (is_integer || !ps_field_can_gain_fractions(field));
    ps_error_append(e->err, "; %s", starts_over ? "import the data of --like again, and " : "");
    ps_error_append(e->err, "use --type '%s=%s", field->name, is_integer ? "text" : "f64");
    ps_error_append(e->err, "%s'", field->form == PS_FORM_LIST ? "[]" : "");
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
        return isfinite((float)number->f64) || isinf(number->f64);
    return number->is_exact && number->i64 >= ranges[field->dtype][0] &&
           number->i64 <= ranges[field->dtype][1];
}

static int put_number(const struct ps_cell_encoder *e, const struct ps_number *number,
                      struct ps_span token)
{
    enum ps_dtype dtype = e->field->dtype;
    struct ps_buffer *buffer = &e->mapping->scratch.value;
    if (isnan(number->f64))
        return put_missing(e, 1);
    if (!fits(e->field, number))
        return fail_out_of_range(e, number, token);
    if (dtype == PS_F64)
        ps_put_bytes_fast(buffer, &number->f64, sizeof(double));
    else if (dtype == PS_F32)
        ps_put_bytes_fast(buffer, &(float){(float)number->f64}, sizeof(float));
    else
        ps_put_bytes_fast(buffer, &number->i64, ps_dtype_size(dtype));
    return 0;
}

static int put_integer(const struct ps_cell_encoder *e, int64_t integer, struct ps_span token)
{
    struct ps_number number = ps_number_of_integer(integer);
    return put_number(e, &number, token);
}

static int put_with_mark(const struct ps_cell_encoder *e, struct ps_span token,
                         enum ps_import_mark mark)
{
    static const char *const marks[] = {"", " with a decimal point", " with a decimal comma"};
    struct ps_number number;
    bool boolean;
    if (ps_number_parse(token, mark, &number))
        return put_number(e, &number, token);
    if (ps_id_to_boolean(token, &boolean))
        return put_integer(e, boolean, token);
    return ps_fail(e->err, "`%s` is not a number%s", ps_string_quote(token).text, marks[mark]);
}

static int put_token(const struct ps_cell_encoder *e, struct ps_span token)
{
    int64_t count;
    double f64;
    if (ps_sink_is_missing(e->sink, token, false))
        return put_missing(e, 1);
    if (ps_number_parse_count(token, &count))
        return put_integer(e, count, token);
    if (!ps_dtype_is_integer(e->field->dtype) && ps_encode_decimal(e->column, token, &f64))
        return put_number(e, &(struct ps_number){.kind = PS_NUMBER_FLOAT, .f64 = f64}, token);
    /* Under --like there is no first pass, so the first token with a decimal mark decides it. */
    if (!e->column->mark) {
        ps_column_stats_add_number(e->sink, e->column, token);
        e->sink->proven_marks |= e->column->stats.proven_marks;
        if (ps_column_type_resolve_mark(e->sink, e->column) < 0)
            return -1;
    }
    return put_with_mark(e, token, e->column->mark);
}

static int put_items(const struct ps_cell_encoder *e, const struct ps_cell *cell)
{
    if (ps_reference_check_axes(e->sink, e->field, e->column, cell) < 0)
        return -1;
    for (struct ps_cursor items = {cell->bytes}; items.rest.size > 0;) {
        struct ps_span item = ps_string_trim(ps_get_span(&items));
        int64_t count;
        bool is_count = ps_number_parse_count(item, &count);
        if (is_count && e->field->dtype == PS_I64 && !e->sink->has_missing_counts) {
            ps_put_bytes_fast(&e->mapping->scratch.value, &count, sizeof count);
            continue;
        }
        bool has_point = cell->kind == PS_CELL_NUMERALS && !is_count &&
                         !ps_sink_is_missing(e->sink, item, false);
        if ((has_point ? put_with_mark(e, item, PS_MARK_POINT) : put_token(e, item)) < 0)
            return -1;
    }
    return 0;
}

/* In a file with decimal commas, [1,5] is one number, unless the first pass has found lists. */
static int put_token_list(const struct ps_cell_encoder *e, struct ps_span list)
{
    struct ps_sink *sink = e->sink;
    bool has_commas = (sink->decimal ? sink->decimal : sink->proven_marks) == PS_MARK_COMMA;
    bool may_be_literal = !has_commas || ps_field_is_canonical(e->field);
    if (may_be_literal && ps_list_literal_read(&sink->list, list, false))
        return put_items(e, &sink->list.cell);
    const char *separators = has_commas ? "|; []\n" : "|;, []\n";
    if (sink->item_separator)
        separators = sink->item_separator;
    e->column->mark = has_commas ? PS_MARK_COMMA : PS_MARK_POINT;
    while (list.size > 0) {
        struct ps_span item = ps_string_next_item(&list, separators);
        if (item.size > 0 && put_token(e, item) < 0)
            return -1;
    }
    return 0;
}

static int put_numbers(const struct ps_cell_encoder *e, const struct ps_cell *cell)
{
    if (cell->dtype == e->field->dtype && e->field->role == PS_FIELD_FEATURE) {
        ps_put_bytes(&e->mapping->scratch.value, cell->bytes.data, cell->bytes.size);
        return 0;
    }
    size_t count = cell->bytes.size / ps_dtype_size(cell->dtype);
    if (count > PS_RECORD_SIZE_MAX / ps_dtype_size(e->field->dtype))
        return ps_fail(e->err, "it is over the limit of 64 MiB");
    for (size_t i = 0; i < count; i++) {
        struct ps_number number = ps_number_of_element(cell->dtype, cell->bytes.data, i);
        if (put_number(e, &number, (struct ps_span){0}) < 0)
            return -1;
    }
    return 0;
}

static int put_pixels(const struct ps_cell_encoder *e, struct ps_span file)
{
    if (ps_encode_pixels(e, file) < 0)
        return -1;
    struct ps_cell pixels = ps_cell_of_numbers(PS_U8, ps_buffer_span(&e->sink->image.pixels), NULL);
    return put_numbers(e, &pixels);
}

/* The bytes have exactly the array's size, but may still be an image file of that size. */
static int put_raw(const struct ps_cell_encoder *e, struct ps_span bytes)
{
    if (ps_image_format(bytes)) {
        if (ps_image_read(&e->sink->image, bytes, false, e->err) == 0)
            return put_pixels(e, bytes);
        if (!ps_image_magic_may_be_chance(bytes, e->err))
            return -1;
    }
    return put_numbers(e, &(struct ps_cell){PS_CELL_NUMBERS, e->field->dtype, bytes});
}

int ps_encode_numbers(const struct ps_cell_encoder *e, const struct ps_cell *cell)
{
    const struct ps_field *field = e->field;
    bool is_array = field->form == PS_FORM_ARRAY;
    bool is_scalar = is_array && (field->shape.rank == 0 || e->mapping->column_count > 1);
    if (is_scalar && cell->kind == PS_CELL_TOKEN)
        return put_token(e, cell->bytes);
    size_t count = is_array ? ps_shape_count(&field->shape) / e->mapping->column_count : 0;
    if (cell->time && cell->kind == PS_CELL_NUMBERS)
        return ps_fail(e->err, "it is a date or a time, where %s is expected",
                       ps_field_type(field).text);
    if (cell->kind == PS_CELL_NUMBERS && cell->bytes.size > 0)
        return ps_reference_check_axes(e->sink, e->field, e->column, cell) < 0
                   ? -1
                   : put_numbers(e, cell);
    bool may_be_raw = cell->kind == PS_CELL_STRING && e->column->may_be_raw && count > 1;
    if (may_be_raw && cell->bytes.size == ps_field_size(field))
        return put_raw(e, cell->bytes);
    if (cell->kind == PS_CELL_STRING && (e->column->is_image || ps_image_format(cell->bytes)))
        return put_pixels(e, cell->bytes);
    if (cell->kind == PS_CELL_ABSENT || ps_sink_is_missing(e->sink, cell->bytes, false))
        return is_array ? put_missing(e, count) : 0;
    if (cell->kind == PS_CELL_STRINGS || cell->kind == PS_CELL_NUMERALS)
        return put_items(e, cell);
    if (may_be_raw)
        return ps_fail(e->err, "it has %zu bytes, where %s has %zu", cell->bytes.size,
                       ps_field_type(field).text, ps_field_size(field));
    if (count == 1 && !ps_list_literal_may_be(cell->bytes))
        return put_token(e, ps_string_trim(cell->bytes));
    size_t start = e->mapping->scratch.value.size;
    if (put_token_list(e, cell->bytes) < 0)
        return -1;
    return is_array && e->mapping->scratch.value.size == start ? put_missing(e, count) : 0;
}
