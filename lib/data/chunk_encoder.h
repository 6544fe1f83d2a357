/* Encodes and compresses whole columns as a chunk. An encoder belongs to one thread, and gives the
 * same bytes for the same columns, so any number of threads can make a shard's chunks. */
#pragma once

#include "data/chunk.h"

/* A chunk is full once it has that many records, or at least that size in the plain layout. */
struct ps_chunk_limits {
    size_t record_count, size;
};

struct ps_chunk_limits ps_chunk_limits(const struct ps_schema *schema);

struct ps_chunk_encoder;

PS_MUST_CHECK struct ps_chunk_encoder *ps_chunk_encoder_new(struct ps_error *err);
void ps_chunk_encoder_free(struct ps_chunk_encoder *encoder);

/* Appends the chunk to `packed`. columns is by field, and has at least one record and at most
 * 128 MiB. Only each field's form, type and shape matter, and labels are not checked. */
PS_MUST_CHECK int ps_chunk_encode(struct ps_chunk_encoder *encoder, const struct ps_schema *schema,
                                  const struct ps_chunk_column *columns, size_t record_count,
                                  struct ps_buffer *packed, struct ps_error *err);
