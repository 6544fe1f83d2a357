/* Gives the shards of a live stream the fields of its first one, as its job cannot change. Fields
 * go by name: one that a later shard lacks is missing, and a new one is left out, each with one
 * warning. A converter belongs to one thread. */
#pragma once

#include "base/dictionary.h"
#include "base/log.h"
#include "data/chunk_encoder.h"
#include "data/field_conversion.h"

/* Starts zeroed but for its first two members, which are borrowed. Until a shard begins, chunks are
 * taken to have the stream's schema. */
struct ps_stream_converter {
    const struct ps_schema *schema;
    const struct ps_log *log;

    struct ps_arena arena; /* of the current shard's schema */
    struct ps_schema stored;
    bool converts;
    struct ps_dictionary warned_fields;
    struct ps_chunk_decoder decoder;
    struct ps_chunk chunk;
    struct ps_chunk_converter columns;
    struct ps_chunk_encoder *encoder;
    struct ps_buffer packed;
};

/* Reads a shard's first section. It fails if the stream's fields cannot be read from that shard. */
PS_MUST_CHECK int ps_stream_converter_begin_shard(struct ps_stream_converter *converter,
                                                  struct ps_sections *sections,
                                                  struct ps_error *err);

/* Replaces a chunk of the current shard by one of the stream's schema, which is valid until the
 * next call. */
PS_MUST_CHECK int ps_stream_convert(struct ps_stream_converter *converter, struct ps_span *packed,
                                    size_t record_count, struct ps_error *err);
void ps_stream_converter_free(struct ps_stream_converter *converter);
