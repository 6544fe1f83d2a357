#include "data/column.h"

#include <math.h>

bool ps_field_may_have_dictionary(const struct ps_field *field)
{
    if (ps_field_has_strings(field))
        return field->form == PS_FORM_TEXT || field->form == PS_FORM_TEXTS;
    return ps_shape_count(&field->shape) == 1 && ps_dtype_size(field->dtype) >= sizeof(uint32_t);
}

void *ps_room_reserve(struct ps_buffer *room, size_t count, size_t size, struct ps_error *err)
{
    room->size = 0;
    room->failed = false;
    /* The byte more keeps an empty array from being NULL. */
    void *elements = ps_buffer_extend(room, count * size + 1);
    if (!elements)
        ps_error_set(err, PS_ERROR_FAILED, "out of memory");
    return elements;
}

static int split_numbers(struct ps_item_column *c, const struct ps_field *field,
                         const struct ps_chunk_column *plain, struct ps_error *err)
{
    uint32_t *ends = ps_room_reserve(&c->room.item_ends, c->record_count, sizeof *ends, err);
    if (!ends)
        return -1;
    int shift = __builtin_ctzl(ps_dtype_size(field->dtype));
    for (size_t r = 0; r < c->record_count; r++)
        ends[r] = plain->ends[r] >> shift;
    c->item_ends = ends;
    c->item_count = ps_start_of(ends, c->record_count);
    return 0;
}

static int split_texts(struct ps_item_column *c, const struct ps_chunk_column *plain,
                       struct ps_error *err)
{
    size_t size = ps_start_of(plain->ends, c->record_count), count = 0, end = 0;
    uint32_t *item_ends = ps_room_reserve(&c->room.item_ends, c->record_count, 4, err);
    uint32_t *entry_ends = ps_room_reserve(&c->room.entry_ends, size / 4, 4, err);
    uint8_t *entries = ps_room_reserve(&c->room.entries, size, 1, err);
    if (!item_ends || !entry_ends || !entries)
        return -1;
    for (size_t r = 0; r < c->record_count; r++) {
        for (struct ps_cursor texts = {ps_chunk_column_value(plain, r)}; texts.rest.size > 0;) {
            struct ps_span text = ps_get_span(&texts);
            if (texts.failed)
                return ps_fail_damaged(err, "a list of texts is malformed");
            memcpy(entries + end, text.data, text.size);
            end += text.size;
            entry_ends[count++] = (uint32_t)end;
        }
        item_ends[r] = (uint32_t)count;
    }
    c->item_count = count;
    c->item_ends = item_ends;
    c->entry_ends = entry_ends;
    c->entries = entries;
    return 0;
}

int ps_item_column_split(struct ps_item_column *c, const struct ps_field *field,
                         const struct ps_chunk_column *plain, size_t record_count,
                         struct ps_error *err)
{
    *c = (struct ps_item_column){.record_count = record_count,
                                 .item_count = record_count * ps_shape_count(&field->shape),
                                 .entries = plain->values,
                                 .room = c->room};
    int result = 0;
    if (field->form == PS_FORM_LIST)
        result = split_numbers(c, field, plain, err);
    else if (field->form == PS_FORM_TEXTS)
        result = split_texts(c, plain, err);
    else if (ps_field_has_strings(field))
        c->entry_ends = plain->ends;
    c->entry_count = c->item_count;
    return result;
}

static uint64_t strings_size(const struct ps_item_column *c)
{
    if (!c->codes)
        return ps_start_of(c->entry_ends, c->entry_count);
    /* Hashed ids are all of one size, which saves looking up each item. */
    uint32_t first_size = c->entry_count > 0 ? c->entry_ends[0] : 0, difference = 0;
    for (size_t e = 1; e < c->entry_count; e++)
        difference |= (c->entry_ends[e] - c->entry_ends[e - 1]) ^ first_size;
    if (difference == 0)
        return (uint64_t)first_size * c->item_count;
    uint64_t size = 0;
    for (size_t i = 0; i < c->item_count; i++)
        size += ps_item_column_string(c, c->codes[i]).size;
    return size;
}

uint64_t ps_item_column_plain_size(const struct ps_item_column *c, const struct ps_field *field)
{
    uint64_t size = field->form == PS_FORM_ARRAY ? 0 : c->record_count * sizeof(uint32_t);
    if (!ps_field_has_strings(field))
        return size + c->item_count * ps_dtype_size(field->dtype);
    if (field->form == PS_FORM_TEXTS)
        size += c->item_count * sizeof(uint32_t);
    return size + strings_size(c);
}

static void join_numbers(const struct ps_item_column *c, size_t width, uint8_t *values)
{
    if (!c->codes) {
        memcpy(values, c->entries, c->item_count * width);
    } else if (width == 4) {
        for (size_t i = 0; i < c->item_count; i++)
            memcpy(values + 4 * i, c->entries + (size_t)4 * c->codes[i], 4);
    } else {
        for (size_t i = 0; i < c->item_count; i++)
            memcpy(values + 8 * i, c->entries + (size_t)8 * c->codes[i], 8);
    }
}

static void join_strings(const struct ps_item_column *c, uint32_t *ends, uint8_t *values)
{
    uint8_t *out = values;
    for (size_t r = 0, i = 0; r < c->record_count; r++) {
        for (size_t end = c->item_ends ? c->item_ends[r] : r + 1; i < end; i++) {
            struct ps_span string = ps_item_column_string(c, c->codes ? c->codes[i] : i);
            if (c->item_ends) {
                memcpy(out, &(uint32_t){(uint32_t)string.size}, sizeof(uint32_t));
                out += sizeof(uint32_t);
            }
            memcpy(out, string.data, string.size);
            out += string.size;
        }
        ends[r] = (uint32_t)(out - values);
    }
}

struct ps_chunk_column ps_item_column_join(const struct ps_item_column *c,
                                           const struct ps_field *field, uint8_t *room)
{
    if (field->form == PS_FORM_ARRAY) {
        join_numbers(c, ps_dtype_size(field->dtype), room);
        return (struct ps_chunk_column){.values = room, .value_size = ps_field_size(field)};
    }
    uint32_t *ends = (void *)room;
    uint8_t *values = room + c->record_count * sizeof *ends;
    if (ps_field_has_strings(field)) {
        join_strings(c, ends, values);
    } else {
        size_t width = ps_dtype_size(field->dtype);
        for (size_t r = 0; r < c->record_count; r++)
            ends[r] = (uint32_t)(c->item_ends[r] * width);
        join_numbers(c, width, values);
    }
    return (struct ps_chunk_column){values, ends, ps_field_size(field)};
}

#define WIDEN(type, value)                                                                         \
    for (size_t i = 0; i < count; i++) {                                                           \
        type element;                                                                              \
        memcpy(&element, array + (first + i) * sizeof element, sizeof element);                    \
        out[i] = (value);                                                                          \
    }

void ps_numbers_widen(double *out, enum ps_dtype dtype, const uint8_t *array, size_t first,
                      size_t count)
{
    if (dtype == PS_I64) {
        WIDEN(int64_t, element == PS_MISSING_I64 ? NAN : (double)element)
    } else if (dtype == PS_F32) {
        WIDEN(float, element)
    } else if (dtype == PS_F64) {
        WIDEN(double, element)
    } else if (dtype == PS_I32) {
        WIDEN(int32_t, element)
    } else if (dtype == PS_U8) {
        WIDEN(uint8_t, element)
    } else {
        for (size_t i = 0; i < count; i++)
            out[i] = ps_dtype_read(dtype, array, first + i);
    }
}

void ps_item_column_free(struct ps_item_column *c)
{
    ps_buffer_free(&c->room.item_ends);
    ps_buffer_free(&c->room.codes);
    ps_buffer_free(&c->room.entry_ends);
    ps_buffer_free(&c->room.entries);
    *c = (struct ps_item_column){0};
}
