/* Collects records one at a time for a chunk. It belongs to one thread. */
#pragma once

#include "data/chunk_encoder.h"

/* Starts zeroed but for its schema. A caller may also append to the columns itself, if it keeps the
 * count and the size. */
struct ps_chunk_builder {
    const struct ps_schema *schema;
    size_t record_count, size;
    struct ps_column_buffers {
        struct ps_buffer ends, values; /* as in struct ps_chunk_column */
    } * columns;                       /* by field; NULL until the builder is opened */
};

/* Allocates the columns, unless the builder has them. ps_chunk_builder_add does so too. */
PS_MUST_CHECK int ps_chunk_builder_open(struct ps_chunk_builder *builder, struct ps_error *err);

/* values[f] is the record's field f, and has the size of that field unless it varies. */
PS_MUST_CHECK int ps_chunk_builder_add(struct ps_chunk_builder *builder,
                                       const struct ps_span *values, struct ps_error *err);

/* One field's values so far, which are valid until the builder changes. */
struct ps_chunk_column ps_chunk_builder_column(const struct ps_chunk_builder *builder,
                                               size_t field);

/* Appends the records, of which there must be some, to `packed` as a chunk, and starts anew. */
PS_MUST_CHECK int ps_chunk_builder_finish(struct ps_chunk_builder *builder,
                                          struct ps_chunk_encoder *encoder,
                                          struct ps_buffer *packed, struct ps_error *err);

/* The builder can be used again afterwards. */
void ps_chunk_builder_free(struct ps_chunk_builder *builder);
