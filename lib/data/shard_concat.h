/* Reads the records of several shards one after the other, from files or pipes, as if they were
 * one shard. Fields go by name, and those that a shard lacks are missing. It belongs to one thread.
 */
#pragma once

#include "data/field_conversion.h"
#include "data/shard_reader.h"

/* Callers may read the schema and the values. */
struct ps_shard_concat {
    struct ps_schema schema;      /* covers all the shards */
    const struct ps_span *values; /* of the record that was read last */

    struct ps_shard_reader *readers;
    size_t count, current;
    struct ps_arena arena; /* of the schema and the converted values */
    struct ps_chunk_converter converter;
    struct ps_span *converted;
    bool converts; /* the current shard's chunks */
};

/* Whether it fails or not, it must be closed. The paths are borrowed. With can_rewind, pipes are
 * copied to temporary files. */
PS_MUST_CHECK int ps_shard_concat_open(struct ps_shard_concat *input, const struct ps_texts *paths,
                                       bool can_rewind, struct ps_error *err);
void ps_shard_concat_close(struct ps_shard_concat *input);

/* 1 for a record, 0 after the last, or -1. */
PS_MUST_CHECK int ps_shard_concat_next(struct ps_shard_concat *input, struct ps_error *err);

/* Goes back to the first record. Pointers into the schema become invalid. */
PS_MUST_CHECK int ps_shard_concat_rewind(struct ps_shard_concat *input, struct ps_error *err);
