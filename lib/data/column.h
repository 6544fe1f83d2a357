/* One field's values for a run of records, in two layouts.
 *
 * The plain layout has each record's bytes as the schema describes them. The itemised layout takes
 * a value apart into items, which are numbers or strings, and may hold each distinct item once, in
 * a dictionary. Shards store that layout, and feature hashing reads it. */
#pragma once

#include "schema/schema.h"

/* The plain layout. It owns nothing. */
struct ps_chunk_column {
    const uint8_t *values; /* end to end; they need not be aligned */
    const uint32_t *ends;  /* of each value, in bytes; NULL if they all have value_size */
    size_t value_size;
};

static inline struct ps_span ps_chunk_column_value(const struct ps_chunk_column *column,
                                                   size_t record)
{
    if (!column->ends)
        return (struct ps_span){column->values + record * column->value_size, column->value_size};
    uint32_t start = record > 0 ? column->ends[record - 1] : 0;
    return (struct ps_span){column->values + start, column->ends[record] - start};
}

/* The itemised layout. Starts zeroed, and can be filled again. Its arrays lie in its own room, or
 * are borrowed from the plain column that it was split from. */
struct ps_item_column {
    size_t record_count, item_count, entry_count;
    const uint32_t *item_ends; /* by record, for a list; else every record has as many items */
    const uint32_t *codes; /* by item: its entry. Without a dictionary NULL: item i is entry i */
    const uint32_t *entry_ends; /* by entry, in bytes, for strings; else NULL */
    const uint8_t *entries;     /* end to end; they need not be aligned */
    struct {
        struct ps_buffer item_ends, codes, entry_ends, entries;
    } room;
};

static inline bool ps_field_is_list(const struct ps_field *field)
{
    return field->form == PS_FORM_LIST || field->form == PS_FORM_TEXTS;
}

static inline bool ps_field_has_strings(const struct ps_field *field)
{
    return field->form > PS_FORM_LIST;
}

/* Texts, and scalars and lists of numbers that are no narrower than a code. */
bool ps_field_may_have_dictionary(const struct ps_field *field);

/* Where the element at `index` starts, given where each one ends. */
static inline size_t ps_start_of(const uint32_t *ends, size_t index)
{
    return index > 0 ? ends[index - 1] : 0;
}

static inline struct ps_span ps_item_column_string(const struct ps_item_column *column,
                                                   size_t entry)
{
    size_t start = ps_start_of(column->entry_ends, entry);
    return (struct ps_span){column->entries + start, column->entry_ends[entry] - start};
}

/* Orders two strings byte by byte, as memcmp does. */
static inline int ps_span_compare(struct ps_span a, struct ps_span b)
{
    int order = memcmp(a.data, b.data, PS_MIN(a.size, b.size));
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

/* ps_dtype_read for an array of integers, but exact. A missing one is PS_MISSING_I64. */
static inline int64_t ps_integer_read(enum ps_dtype dtype, const uint8_t *array, size_t index)
{
    if (dtype == PS_U8)
        return array[index];
    if (dtype != PS_I64)
        return (int64_t)ps_dtype_read(dtype, array, index);
    int64_t integer;
    memcpy(&integer, array + index * sizeof integer, sizeof integer);
    return integer;
}

/* memcpy, with no call for the sizes of scalars. */
static inline void ps_copy_value(uint8_t *out, const uint8_t *value, size_t size)
{
    if (size == 4)
        memcpy(out, value, 4);
    else if (size == 8)
        memcpy(out, value, 8);
    else
        memcpy(out, value, size);
}

/* Empties a buffer, and gives room for `count` elements in it, aligned as by malloc. */
PS_MUST_CHECK void *ps_room_reserve(struct ps_buffer *room, size_t count, size_t size,
                                    struct ps_error *err);

/* Itemises a plain column, with no dictionary. Fails if a list of texts is malformed. */
PS_MUST_CHECK int ps_item_column_split(struct ps_item_column *column, const struct ps_field *field,
                                       const struct ps_chunk_column *plain, size_t record_count,
                                       struct ps_error *err);

/* The bytes of the plain layout, its ends included. */
uint64_t ps_item_column_plain_size(const struct ps_item_column *column,
                                   const struct ps_field *field);

/* Writes the plain layout to `room`, which has that size and is aligned for the ends. */
struct ps_chunk_column ps_item_column_join(const struct ps_item_column *column,
                                           const struct ps_field *field, uint8_t *room);

/* ps_dtype_read for `count` elements of an array, from `first` on. */
void ps_numbers_widen(double *out, enum ps_dtype dtype, const uint8_t *array, size_t first,
                      size_t count);

void ps_item_column_free(struct ps_item_column *column);
