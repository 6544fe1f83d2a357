/* A chunk: consecutive records of a shard that are compressed together, like a Parquet row group.
 *
 * It holds one column for each field in turn: [record_count, shape of the field], or, where the
 * values vary in size, each one's u32 size and then all the values. Columns are byte-shuffled. A
 * decoded chunk owns its memory. */
#pragma once

#include "container/section.h"
#include "schema/schema.h"

enum { PS_SHARD_FORMAT = 3 };
#define PS_TAG_CHUNK PS_TAG('C', 'H', 'N', 'K')
#define PS_TAG_INDEX PS_TAG('I', 'N', 'D', 'X')

/* Of a chunk's entry in its shard's index. */
enum { PS_CHUNK_ENTRY_SIZE = 20 };

/* For readers: an entry of format 1 ends before the raw size. Formats 2 and 3 differ only in the
 * schema. */
static inline size_t ps_chunk_entry_size(uint32_t format)
{
    return format == 1 ? PS_CHUNK_ENTRY_SIZE - sizeof(uint32_t) : PS_CHUNK_ENTRY_SIZE;
}

/* Writes the index entry of a chunk's section, whose metadata is its u32 record count. */
void ps_chunk_entry_encode(uint8_t entry[PS_CHUNK_ENTRY_SIZE], const struct ps_section *section);

/* A decoded chunk. Starts zeroed, and can be decoded into again. */
struct ps_chunk {
    size_t record_count, size;
    struct ps_chunk_column {
        const uint8_t *values;
        const uint8_t *ends; /* of each value, as u32; NULL if they all have value_size */
        size_t value_size;
    } * columns; /* the values follow in the same block */
};

/* Checks each size and each label. first_record only serves messages. */
PS_MUST_CHECK int ps_chunk_decode(struct ps_chunk *chunk, struct ps_decompressor *decompressor,
                                  const struct ps_schema *schema, struct ps_span packed,
                                  size_t record_count, uint64_t first_record, struct ps_error *err);
void ps_chunk_free(struct ps_chunk *chunk);

/* One field of one record. The bytes need not be aligned. */
static inline struct ps_span ps_chunk_value(const struct ps_chunk *chunk, size_t field,
                                            size_t record)
{
    const struct ps_chunk_column *column = &chunk->columns[field];
    if (!column->ends)
        return (struct ps_span){column->values + record * column->value_size, column->value_size};
    uint32_t start = 0, end;
    if (record > 0)
        memcpy(&start, column->ends + 4 * (record - 1), 4);
    memcpy(&end, column->ends + 4 * record, 4);
    return (struct ps_span){column->values + start, end - start};
}

/* Fails if a label's value is not one of its classes. */
PS_MUST_CHECK int ps_label_check(const struct ps_field *field, int64_t label, struct ps_error *err);
