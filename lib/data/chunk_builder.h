/* Collects records column by column for a chunk. It belongs to one thread. */
#pragma once

#include "data/chunk.h"

/* Starts zeroed but for its schema. */
struct ps_chunk_builder {
    const struct ps_schema *schema;
    size_t record_count, size;
    struct ps_column_buffers {
        struct ps_buffer sizes, values;
    } * columns;
    struct ps_buffer shuffled;
};

/* values[f] is the record's field f, and has the size of that field unless it varies. */
PS_MUST_CHECK int ps_chunk_builder_add(struct ps_chunk_builder *builder,
                                       const struct ps_span *values, struct ps_error *err);

/* Moves the records to `shuffled`, as a chunk's uncompressed contents, and starts a new chunk. */
PS_MUST_CHECK int ps_chunk_builder_finish(struct ps_chunk_builder *builder, struct ps_error *err);

/* The builder can be used again afterwards. */
void ps_chunk_builder_free(struct ps_chunk_builder *builder);
