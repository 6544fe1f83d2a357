#include "schema/field_item.h"

#include "schema/timestamp.h"

#include <math.h>
#include <stdio.h>

#define SIGN_BIT ((uint64_t)1 << 63)

static bool has_texts(const struct ps_field *field)
{
    return field->form == PS_FORM_TEXT || field->form == PS_FORM_TEXTS;
}

bool ps_field_has_one_item(const struct ps_field *field)
{
    return field->form == PS_FORM_TEXT ||
           (field->form == PS_FORM_ARRAY && ps_shape_count(&field->shape) == 1);
}

struct ps_span ps_field_value(const struct ps_field *field, const uint8_t *column, size_t record)
{
    if (field->form != PS_FORM_ARRAY)
        return ((const struct ps_span *)(const void *)column)[record];
    size_t size = ps_field_size(field);
    return (struct ps_span){column + record * size, size};
}

struct ps_items ps_items_of(const struct ps_field *field, const uint8_t *column, size_t record)
{
    return (struct ps_items){field, {.rest = ps_field_value(field, column, record)}};
}

bool ps_items_next(struct ps_items *items, struct ps_span *item)
{
    const struct ps_field *field = items->field;
    struct ps_cursor *cursor = &items->cursor;
    while (cursor->rest.size > 0) {
        if (field->form == PS_FORM_TEXTS)
            *item = ps_get_span(cursor);
        else if (field->form == PS_FORM_TEXT)
            *item = ps_get_bytes(cursor, cursor->rest.size);
        else
            *item = ps_get_bytes(cursor, ps_dtype_size(field->dtype));
        if (cursor->failed)
            return false;
        if (!ps_item_is_missing(field, *item))
            return true;
    }
    return false;
}

bool ps_item_is_missing(const struct ps_field *field, struct ps_span item)
{
    return has_texts(field) ? item.size == 0 : isnan(ps_dtype_read(field->dtype, item.data, 0));
}

int64_t ps_item_integer(const struct ps_field *field, struct ps_span item)
{
    if (field->dtype != PS_I64)
        return (int64_t)ps_dtype_read(field->dtype, item.data, 0);
    int64_t integer;
    memcpy(&integer, item.data, sizeof integer);
    return integer;
}

uint64_t ps_item_order(const struct ps_field *field, struct ps_span item)
{
    if (ps_dtype_is_integer(field->dtype))
        return (uint64_t)ps_item_integer(field, item) ^ SIGN_BIT;
    double number = ps_dtype_read(field->dtype, item.data, 0) + 0.0; /* -0 equals 0 */
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
}

bool ps_field_spells_texts(const struct ps_field *field)
{
    return has_texts(field) || field->class_names || field->time;
}

/* printf takes longer for an id than a click model does for its prediction. */
static struct ps_span integer_text(int64_t integer, struct ps_item_text_room *room)
{
    char *end = room->text + sizeof room->text, *start = end;
    uint64_t size = integer < 0 ? -(uint64_t)integer : (uint64_t)integer;
    do {
        *--start = (char)('0' + size % 10);
        size /= 10;
    } while (size > 0);
    if (integer < 0)
        *--start = '-';
    return (struct ps_span){(const uint8_t *)start, (size_t)(end - start)};
}

static struct ps_span float_text(double number, bool is_f32, struct ps_item_text_room *room)
{
    for (int precision = is_f32 ? 6 : 15; precision <= 17; precision++) {
        double parsed = NAN;
        snprintf(room->text, sizeof room->text, "%.*g", precision, number + 0.0);
        if (ps_text_to_double(room->text, &parsed) && (is_f32 ? (float)parsed : parsed) == number)
            break;
    }
    return ps_text_span(room->text);
}

struct ps_span ps_item_text(const struct ps_field *field, struct ps_span item,
                            struct ps_item_text_room *room)
{
    if (has_texts(field))
        return item;
    if (!ps_dtype_is_integer(field->dtype))
        return float_text(ps_dtype_read(field->dtype, item.data, 0), field->dtype == PS_F32, room);
    int64_t integer = ps_item_integer(field, item);
    if (field->class_names && (uint64_t)integer < field->class_count)
        return ps_text_span(field->class_names[integer]);
    if (!field->time)
        return integer_text(integer, room);
    snprintf(room->text, sizeof room->text, "%s", ps_time_text(integer, field->time).text);
    return ps_text_span(room->text);
}

const struct ps_field *ps_schema_require(const struct ps_schema *data, const char *name,
                                         struct ps_error *err)
{
    int position = ps_schema_find(data, name);
    if (position >= 0)
        return &data->fields[position];
    ps_error_set(err, PS_ERROR_FAILED, "the data has no field `%s`", name);
    for (size_t i = 0; i < data->field_count; i++)
        ps_error_append(err, "%s`%s`", i ? ", " : "; it has ", data->fields[i].name);
    return NULL;
}

int ps_schema_split_names(const struct ps_schema *data, const struct ps_texts *lists,
                          struct ps_arena *arena, struct ps_texts *names, struct ps_error *err)
{
    *names = (struct ps_texts){0};
    for (size_t i = 0; i < lists->count; i++) {
        const char *separators = ps_schema_find(data, lists->items[i]) < 0 ? "," : "";
        char *rest = ps_arena_print(arena, err, "%s", lists->items[i]);
        if (!rest)
            return -1;
        while (rest) {
            const char *name = strsep(&rest, separators);
            if (!ps_texts_has(names, name) && ps_texts_add(names, arena, name, err) < 0)
                return -1;
        }
    }
    return 0;
}
