/* The records of several shards in a row, from files or pipes. */
#pragma once

#include "data/shard_reader.h"

/* Callers may read the schema and the values. */
struct ps_sequence {
    struct ps_schema schema;      /* covers all the shards */
    const struct ps_span *values; /* of the record that was read last */

    struct ps_shard_reader *readers;
    size_t count, current;
};

/* Whether it fails or not, the sequence must be closed. The paths are borrowed. If it can_rewind,
 * pipes are spooled. */
PS_MUST_CHECK int ps_sequence_open(struct ps_sequence *sequence, const struct ps_texts *paths,
                                   bool can_rewind, struct ps_error *err);
void ps_sequence_close(struct ps_sequence *sequence);

/* 1 for a record, 0 after the last, or -1. */
PS_MUST_CHECK int ps_sequence_next(struct ps_sequence *sequence, struct ps_error *err);

/* The schema is made anew. */
PS_MUST_CHECK int ps_sequence_rewind(struct ps_sequence *sequence, struct ps_error *err);
