#include "eval/row_encoder.h"

#include "eval/decimal.h"
#include "schema/field_item.h"
#include "schema/timestamp.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>

/* Most texts are a byte or two, for which this beats the calls of strlen and memcpy. */
static inline void put(struct ps_buffer *out, const char *text)
{
    for (; *text; text++)
        ps_put_bytes_fast(out, text, 1);
}

static bool is_among(uint8_t byte, const char *bytes)
{
    return byte != '\0' && strchr(bytes, byte) != NULL;
}

/* A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. But
 * numbers, handles, phone numbers and base64 start like that too. Those can call nothing, and must
 * stay as they are for a join by id. */
static bool is_formula(struct ps_span text)
{
    if (text.size == 0 || !is_among(*text.data, "=+-@\t\r"))
        return false;
    for (size_t i = 0; i < text.size; i++)
        if (!isalnum(text.data[i]) && !is_among(text.data[i], " _.-+/=@"))
            return true;
    return *text.data == '=';
}

static void put_csv_text(struct ps_buffer *out, struct ps_span text)
{
    bool needs_guard = is_formula(text), needs_quotes = needs_guard;
    for (size_t i = 0; i < text.size; i++)
        needs_quotes |= text.data[i] <= ';' && strchr(i ? ",;\"\r\n" : ",;\"\r\n ", text.data[i]);
    put(out, needs_quotes ? "\"" : "");
    if (needs_guard)
        put(out, "'");
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '"')
            put(out, "\"");
        ps_put_bytes_fast(out, &text.data[i], 1);
    }
    put(out, needs_quotes ? "\"" : "");
}

static void put_json_text(struct ps_buffer *out, struct ps_span text)
{
    put(out, "\"");
    for (struct ps_cursor cursor = {.rest = text}; cursor.rest.size > 0;) {
        uint32_t code = 0;
        size_t size = ps_text_code_point(cursor.rest, &code);
        const uint8_t *character = ps_get_bytes(&cursor, PS_MAX(size, 1)).data;
        char escape[16];
        if (size == 0 || code < ' ') {
            snprintf(escape, sizeof escape, "\\u%04x", size ? code : 0xfffd);
            put(out, escape);
        } else {
            put(out, code == '"' || code == '\\' ? "\\" : "");
            ps_put_bytes_fast(out, character, size);
        }
    }
    put(out, "\"");
}

int ps_row_schema_add(struct ps_row_schema *schema, struct ps_arena *arena, const char *name,
                      enum ps_parquet_type type, struct ps_error *err)
{
    struct ps_buffer text = {0};
    if (schema->format == PS_ROWS_JSON) {
        put(&text, schema->count > 0 ? ", " : "{");
        put_json_text(&text, ps_text_span(name));
        put(&text, ": ");
    } else if (schema->format == PS_ROWS_CSV && schema->count > 0) {
        put(&text, ",");
    }
    struct ps_span opening = {0};
    if (ps_buffer_check(&text, err) == 0)
        opening = (struct ps_span){ps_arena_copy(arena, text.data, text.size, err), text.size};
    ps_buffer_free(&text);
    size_t opening_count = schema->count;
    if (!opening.data || PS_ARENA_APPEND(arena, schema->openings, opening_count, opening, err) < 0)
        return -1;
    struct ps_parquet_column column = {name, type};
    return PS_ARENA_APPEND(arena, schema->columns, schema->count, column, err);
}

enum ps_parquet_type ps_row_item_type(const struct ps_field *field)
{
    if (field->time)
        return field->time == PS_TIME_DATE ? PS_PARQUET_DATE : PS_PARQUET_TIMESTAMP;
    if (ps_field_spells_texts(field))
        return PS_PARQUET_STRING;
    if (ps_dtype_is_integer(field->dtype))
        return PS_PARQUET_INT64;
    return field->dtype == PS_F32 ? PS_PARQUET_FLOAT : PS_PARQUET_DOUBLE;
}

static bool is_packed(const struct ps_row_encoder *e)
{
    return e->schema->format == PS_ROWS_PARQUET;
}

static void begin_value(struct ps_row_encoder *e)
{
    struct ps_span opening = e->schema->openings[e->column];
    if (opening.size == 1)
        ps_put_bytes_fast(e->out, opening.data, 1);
    else if (opening.size > 0)
        ps_put_bytes_fast(e->out, opening.data, opening.size);
}

static void end_value(struct ps_row_encoder *e)
{
    if (++e->column < e->schema->count)
        return;
    e->column = 0;
    if (!is_packed(e))
        put(e->out, e->schema->format == PS_ROWS_JSON ? "}\n" : "\n");
}

static inline void pack(struct ps_row_encoder *e, const void *bytes, size_t size)
{
    uint32_t stored_size = (uint32_t)size;
    ps_put_bytes_fast(e->out, &stored_size, sizeof stored_size);
    ps_put_bytes_fast(e->out, bytes, size);
}

void ps_row_put_header(struct ps_row_encoder *e)
{
    for (size_t i = 0; e->schema->format == PS_ROWS_CSV && i < e->schema->count; i++)
        ps_row_put_text(e, ps_text_span(e->schema->columns[i].name));
}

void ps_row_put_count(struct ps_row_encoder *e, uint64_t count)
{
    begin_value(e);
    if (is_packed(e))
        pack(e, &count, sizeof count);
    else
        ps_put_decimal_count(e->out, count);
    end_value(e);
}

void ps_row_put_text(struct ps_row_encoder *e, struct ps_span text)
{
    begin_value(e);
    if (is_packed(e))
        pack(e, text.data, text.size);
    else if (e->schema->format == PS_ROWS_JSON)
        put_json_text(e->out, text);
    else
        put_csv_text(e->out, text);
    end_value(e);
}

static void pack_item(struct ps_row_encoder *e, const struct ps_field *field, struct ps_span item)
{
    enum ps_parquet_type type = e->schema->columns[e->column].type;
    if (ps_item_is_missing(field, item)) {
        ps_put_u32(e->out, PS_PACKED_NULL);
    } else if (type == PS_PARQUET_DATE) {
        int32_t days = (int32_t)ps_time_divide(ps_item_integer(field, item), PS_DAY_US);
        pack(e, &days, sizeof days);
    } else if (type == PS_PARQUET_INT64) {
        int64_t integer = ps_item_integer(field, item);
        pack(e, &integer, sizeof integer);
    } else {
        struct ps_item_text_room room;
        item = type == PS_PARQUET_STRING ? ps_item_text(field, item, &room) : item;
        pack(e, item.data, item.size);
    }
}

void ps_row_put_item(struct ps_row_encoder *e, const struct ps_field *field, struct ps_span item)
{
    struct ps_item_text_room room;
    bool has_value =
        field->form > PS_FORM_LIST || isfinite(ps_dtype_read(field->dtype, item.data, 0));
    if (!is_packed(e) && has_value && ps_field_spells_texts(field)) {
        ps_row_put_text(e, ps_item_text(field, item, &room));
        return;
    }
    begin_value(e);
    if (is_packed(e)) {
        pack_item(e, field, item);
    } else if (has_value) {
        struct ps_span numeral = ps_item_text(field, item, &room);
        ps_put_bytes_fast(e->out, numeral.data, numeral.size);
    } else if (e->schema->format == PS_ROWS_JSON) {
        put(e->out, "null");
    }
    end_value(e);
}

static void put_numeral(const struct ps_row_encoder *e, double number)
{
    if (isfinite(number) || e->schema->format == PS_ROWS_CSV)
        ps_put_decimal_number(e->out, number);
    else
        put(e->out, "null");
}

void ps_row_put_number(struct ps_row_encoder *e, double number)
{
    float narrow = (float)number;
    if (e->list_start > 0 && is_packed(e)) {
        ps_put_bytes_fast(e->out, &narrow, sizeof narrow);
        return;
    }
    if (e->list_start > 0) {
        put(e->out, e->out->size > e->list_start ? "," : "");
        put_numeral(e, number);
        return;
    }
    begin_value(e);
    if (!is_packed(e))
        put_numeral(e, number);
    else if (e->schema->columns[e->column].type == PS_PARQUET_FLOAT)
        pack(e, &narrow, sizeof narrow);
    else
        pack(e, &number, sizeof number);
    end_value(e);
}

void ps_row_begin_list(struct ps_row_encoder *e)
{
    begin_value(e);
    if (is_packed(e))
        ps_put_u32(e->out, 0);
    else
        put(e->out, "[");
    e->list_start = PS_MAX(e->out->size, 1);
}

void ps_row_end_list(struct ps_row_encoder *e)
{
    if (!is_packed(e))
        put(e->out, "]");
    else if (!e->out->failed)
        ps_store_integer(e->out->data + e->list_start - sizeof(uint32_t),
                         e->out->size - e->list_start, sizeof(uint32_t));
    e->list_start = 0;
    end_value(e);
}
