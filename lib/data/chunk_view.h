/* Reads several shards chunk by chunk, so that other threads can decode only the columns that they
 * need. Columns come with the types of the shards' common schema. */
#pragma once

#include "data/shard_concat.h"

/* A chunk as its shard stores it. Starts zeroed, can be read into again, and the owner frees
 * `packed`. */
struct ps_packed_chunk {
    struct ps_buffer packed;
    size_t record_count;
    uint64_t first_record;                /* within its shard */
    const struct ps_shard_reader *reader; /* for the shard's schema and name */
};

/* Returns 1 for a chunk, 0 after the last, or -1. It does not go with ps_shard_concat_next. */
PS_MUST_CHECK int ps_packed_chunk_read(struct ps_packed_chunk *chunk, struct ps_shard_concat *input,
                                       struct ps_error *err);

/* Starts zeroed but for `wanted`, which is borrowed, and belongs to one thread. */
struct ps_chunk_view {
    const struct ps_schema *wanted;
    const struct ps_packed_chunk *chunk;
    struct ps_chunk_decoder decoder;
    struct ps_column_converter converter;
};

/* Turns to a chunk, which is borrowed while columns are read. */
PS_MUST_CHECK int ps_chunk_view_start(struct ps_chunk_view *view,
                                      const struct ps_packed_chunk *chunk, struct ps_error *err);

/* One of the wanted fields. The column is valid until the next call. */
PS_MUST_CHECK const struct ps_item_column *ps_chunk_view_read(struct ps_chunk_view *view,
                                                              size_t field, struct ps_error *err);

void ps_chunk_view_free(struct ps_chunk_view *view);
