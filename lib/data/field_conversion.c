#include "data/field_conversion.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { INTEGER_TEXT_SIZE_MAX = 20 };

static int convert_numbers(struct ps_item_column *c, enum ps_dtype from, enum ps_dtype to,
                           struct ps_error *err)
{
    void *out = ps_room_reserve(&c->room.entries, c->entry_count, ps_dtype_size(to), err);
    if (!out)
        return -1;
    for (size_t e = 0; e < c->entry_count; e++) {
        double number = ps_dtype_read(from, c->entries, e);
        if (to == PS_F32)
            number = ((float *)out)[e] = (float)number;
        else if (to == PS_F64)
            ((double *)out)[e] = number;
        else
            ((int64_t *)out)[e] = (int64_t)number;
        if (from == PS_I64 && !isnan(number) &&
            (long double)number != (long double)ps_integer_read(from, c->entries, e))
            return ps_fail(err, "the type %s would round %jd" PS_LIKE_REMEDY, ps_dtype_name(to),
                           (intmax_t)ps_integer_read(from, c->entries, e));
    }
    c->entries = out;
    return 0;
}

static int spell_integers(struct ps_item_column *c, enum ps_dtype from, struct ps_error *err)
{
    if (c->entry_count > UINT32_MAX / INTEGER_TEXT_SIZE_MAX)
        return ps_fail(err, "a chunk has too many integers to read them as texts");
    uint32_t *ends = ps_room_reserve(&c->room.entry_ends, c->entry_count, sizeof *ends, err);
    char *texts = ps_room_reserve(&c->room.entries, c->entry_count, INTEGER_TEXT_SIZE_MAX, err);
    if (!ends || !texts)
        return -1;
    uint32_t end = 0;
    for (size_t e = 0; e < c->entry_count; e++) {
        int64_t integer = ps_integer_read(from, c->entries, e);
        if (integer != PS_MISSING_I64)
            end += (uint32_t)snprintf(texts + end, INTEGER_TEXT_SIZE_MAX + 1, "%jd",
                                      (intmax_t)integer);
        ends[e] = end;
    }
    c->entry_ends = ends;
    c->entries = (const uint8_t *)texts;
    return 0;
}

static bool is_missing(const struct ps_item_column *c, enum ps_dtype dtype, size_t item)
{
    size_t entry = c->codes ? c->codes[item] : item;
    if (c->entry_ends)
        return ps_item_column_string(c, entry).size == 0;
    return isnan(ps_dtype_read(dtype, c->entries, entry));
}

/* A value that is wholly missing becomes an empty list. */
static int make_lists(struct ps_item_column *c, enum ps_dtype dtype, size_t length,
                      struct ps_error *err)
{
    uint32_t *ends = ps_room_reserve(&c->room.item_ends, c->record_count, sizeof *ends, err);
    uint32_t *codes = ps_room_reserve(&c->room.codes, c->item_count, sizeof *codes, err);
    if (!ends || !codes)
        return -1;
    size_t count = 0;
    for (size_t r = 0; r < c->record_count; r++) {
        bool has_value = false;
        for (size_t k = 0, item = r * length; k < length; k++, item++) {
            codes[count + k] = c->codes ? c->codes[item] : (uint32_t)item;
            has_value |= !is_missing(c, dtype, item);
        }
        count += has_value ? length : 0;
        ends[r] = (uint32_t)count;
    }
    c->item_ends = ends;
    c->codes = codes;
    c->item_count = count;
    return 0;
}

/* Only numbers of four or eight bytes may have a dictionary, so narrower ones lose theirs. */
static void drop_codes(struct ps_item_column *c, uint8_t *out, size_t width)
{
    for (size_t i = 0; i < c->item_count; i++)
        memcpy(out + i * width, c->entries + c->codes[i] * width, width);
    c->entries = out;
    c->entry_count = c->item_count;
    c->codes = NULL;
}

static int convert(struct ps_item_column *c, const struct ps_field *stored,
                   const struct ps_field *wanted, struct ps_error *err)
{
    int result = 0;
    if (ps_field_has_strings(wanted) && !ps_field_has_strings(stored))
        result = spell_integers(c, stored->dtype, err);
    else if (stored->dtype != wanted->dtype)
        result = convert_numbers(c, stored->dtype, wanted->dtype, err);
    if (result < 0 || ps_field_is_list(stored) || !ps_field_is_list(wanted))
        return result;
    if (make_lists(c, wanted->dtype, ps_shape_count(&stored->shape), err) < 0)
        return -1;
    if (ps_field_may_have_dictionary(wanted))
        return 0;
    size_t width = ps_dtype_size(wanted->dtype);
    uint8_t *room = ps_room_reserve(&c->room.entries, c->item_count, width, err);
    if (room)
        drop_codes(c, room, width);
    return room ? 0 : -1;
}

const struct ps_item_column *ps_column_convert_items(struct ps_column_converter *converter,
                                                     const struct ps_item_column *column,
                                                     const struct ps_field *stored,
                                                     const struct ps_field *wanted,
                                                     struct ps_error *err)
{
    if (!ps_field_is_converted(stored, wanted))
        return column;
    struct ps_item_column copy = *column;
    copy.room = converter->items.room;
    converter->items = copy;
    if (convert(&converter->items, stored, wanted, err) == 0)
        return &converter->items;
    ps_error_prefix(err, "`%s`", stored->name);
    return NULL;
}

static void fill_missing(void *numbers, enum ps_dtype dtype, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (dtype == PS_F32)
            ((float *)numbers)[i] = NAN;
        else if (dtype == PS_F64)
            ((double *)numbers)[i] = NAN;
        else
            ((int64_t *)numbers)[i] = PS_MISSING_I64;
    }
}

const struct ps_item_column *ps_column_make_missing(struct ps_column_converter *converter,
                                                    const struct ps_field *wanted,
                                                    size_t record_count, struct ps_error *err)
{
    struct ps_item_column *c = &converter->items;
    size_t size = ps_field_size(wanted);
    if (record_count > UINT32_MAX / size) {
        ps_error_set(err, PS_ERROR_FAILED, "%zu missing values of `%s` are over the limit of 4 GiB",
                     record_count, wanted->name);
        return NULL;
    }
    *c = (struct ps_item_column){.record_count = record_count, .room = c->room};
    void *room = ps_room_reserve(&c->room.entries, record_count, size, err);
    if (!room)
        return NULL;
    c->entries = room;
    if (!ps_field_is_list(wanted))
        c->item_count = c->entry_count = record_count * ps_shape_count(&wanted->shape);
    if (wanted->form == PS_FORM_ARRAY) {
        fill_missing(room, wanted->dtype, c->item_count);
        return c;
    }
    memset(room, 0, record_count * size); /* every list and every text ends at 0 */
    c->item_ends = ps_field_is_list(wanted) ? room : NULL;
    c->entry_ends = ps_field_has_strings(wanted) ? room : NULL;
    return c;
}

int ps_column_convert(struct ps_column_converter *converter, struct ps_chunk_column *column,
                      size_t record_count, const struct ps_field *stored,
                      const struct ps_field *wanted, struct ps_error *err)
{
    if (stored && !ps_field_is_converted(stored, wanted))
        return 0;
    if (stored && ps_item_column_split(&converter->split, stored, column, record_count, err) < 0)
        return -1;
    const struct ps_item_column *items =
        stored ? ps_column_convert_items(converter, &converter->split, stored, wanted, err)
               : ps_column_make_missing(converter, wanted, record_count, err);
    if (!items)
        return -1;
    uint64_t size = ps_item_column_plain_size(items, wanted);
    if (size > UINT32_MAX)
        return ps_fail(err, "the values of `%s` are over the limit of 4 GiB", wanted->name);
    uint8_t *room = ps_room_reserve(&converter->plain, size, 1, err);
    if (!room)
        return -1;
    *column = ps_item_column_join(items, wanted, room);
    return 0;
}

void ps_column_converter_free(struct ps_column_converter *converter)
{
    ps_item_column_free(&converter->split);
    ps_item_column_free(&converter->items);
    ps_buffer_free(&converter->plain);
}

static int open_chunk_converter(struct ps_chunk_converter *c, struct ps_error *err)
{
    ps_chunk_converter_free(c);
    c->columns = ps_allocate(c->wanted->field_count, sizeof *c->columns, err);
    c->converters = ps_allocate(c->wanted->field_count, sizeof *c->converters, err);
    if (!c->columns || !c->converters)
        return -1;
    c->count = c->wanted->field_count;
    return 0;
}

int ps_chunk_convert(struct ps_chunk_converter *c, const struct ps_chunk *chunk,
                     const struct ps_schema *stored, struct ps_error *err)
{
    if (c->count != c->wanted->field_count && open_chunk_converter(c, err) < 0)
        return -1;
    int position = -1;
    for (size_t f = 0; f < c->count; f++) {
        const struct ps_field *wanted = &c->wanted->fields[f];
        position = ps_schema_find_near(stored, wanted->name, (size_t)position + 1);
        if (position >= 0)
            c->columns[f] = chunk->columns[position];
        if (ps_column_convert(&c->converters[f], &c->columns[f], chunk->record_count,
                              position < 0 ? NULL : &stored->fields[position], wanted, err) < 0)
            return -1;
    }
    return 0;
}

void ps_chunk_converter_free(struct ps_chunk_converter *c)
{
    for (size_t f = 0; f < c->count; f++)
        ps_column_converter_free(&c->converters[f]);
    free(c->converters);
    free(c->columns);
    *c = (struct ps_chunk_converter){c->wanted};
}

bool ps_chunk_needs_no_conversion(const struct ps_schema *stored, const struct ps_schema *wanted)
{
    bool is_alike = stored->field_count == wanted->field_count;
    for (size_t f = 0; is_alike && f < wanted->field_count; f++)
        is_alike = strcmp(stored->fields[f].name, wanted->fields[f].name) == 0 &&
                   !ps_field_is_converted(&stored->fields[f], &wanted->fields[f]);
    return is_alike;
}
