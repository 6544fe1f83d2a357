/* A chunk: consecutive records of a shard that are stored together, like a Parquet row group.
 *
 * From shard format 4 on, each column is compressed on its own, so a reader decodes only those that
 * it needs. Before, a chunk was one zstd frame. A chunk's first bytes tell which kind it is, as a
 * stream or a data set may mix them. A decoder or a decoded chunk belongs to one thread. */
#pragma once

#include "container/section.h"
#include "data/column_codec.h"

enum { PS_SHARD_FORMAT = 4 };
#define PS_TAG_CHUNK PS_TAG('C', 'H', 'N', 'K')
#define PS_TAG_INDEX PS_TAG('I', 'N', 'D', 'X')

/* Of a chunk's entry in its shard's index. */
enum { PS_CHUNK_ENTRY_SIZE = 20 };

/* For readers: an entry of format 1 ends before the raw size. */
static inline size_t ps_chunk_entry_size(uint32_t format)
{
    return format == 1 ? PS_CHUNK_ENTRY_SIZE - sizeof(uint32_t) : PS_CHUNK_ENTRY_SIZE;
}

/* Writes the index entry of a chunk's section, whose metadata is its u32 record count. */
void ps_chunk_entry_encode(uint8_t entry[PS_CHUNK_ENTRY_SIZE], const struct ps_section *section);

/* The size that a chunk declares for its records in the plain layout. It is 0 if the chunk is
 * malformed, or the size is over the limit. */
size_t ps_chunk_plain_size(struct ps_span packed);

/* A chunk with all its columns in the plain layout. Starts zeroed, and can be decoded into again.
 */
struct ps_chunk {
    size_t record_count;
    struct ps_chunk_column *columns; /* by field; they lie in `room` */
    struct ps_buffer room;
};

/* Decodes one chunk after another, column by column. Starts zeroed. */
struct ps_chunk_decoder {
    const struct ps_schema *schema;
    size_t record_count;
    uint64_t first_record;
    struct ps_item_column column;

    struct ps_stored_column *stored; /* by field; it lies in `room`, or is NULL before format 4 */
    struct ps_buffer room;
    struct ps_plane_reader planes;

    struct ps_decompressor decompressor; /* before format 4 */
    struct ps_chunk whole;
};

/* Turns to a chunk. The schema and the bytes are borrowed while columns are read. first_record only
 * serves messages. */
PS_MUST_CHECK int ps_chunk_decoder_start(struct ps_chunk_decoder *decoder,
                                         const struct ps_schema *schema, struct ps_span packed,
                                         size_t record_count, uint64_t first_record,
                                         struct ps_error *err);

/* Decodes one field, and checks its sizes and labels. The column is valid until the next call. */
PS_MUST_CHECK const struct ps_item_column *
ps_chunk_decoder_read(struct ps_chunk_decoder *decoder, size_t field, struct ps_error *err);
void ps_chunk_decoder_free(struct ps_chunk_decoder *decoder);

/* Decodes and checks every field. The chunk borrows nothing. */
PS_MUST_CHECK int ps_chunk_decode(struct ps_chunk *chunk, struct ps_chunk_decoder *decoder,
                                  const struct ps_schema *schema, struct ps_span packed,
                                  size_t record_count, uint64_t first_record, struct ps_error *err);
void ps_chunk_free(struct ps_chunk *chunk);

/* One field of one record. The bytes need not be aligned. */
static inline struct ps_span ps_chunk_value(const struct ps_chunk *chunk, size_t field,
                                            size_t record)
{
    return ps_chunk_column_value(&chunk->columns[field], record);
}

/* Fails if a label's value is not one of its classes. */
PS_MUST_CHECK int ps_label_check(const struct ps_field *field, int64_t label, struct ps_error *err);
