/* Reads a shard from its first record to its last, from a file or a pipe, and verifies all of it.
 * A reader belongs to one thread. */
#pragma once

#include "data/chunk.h"

/* All is read-only for callers. */
struct ps_shard_reader {
    struct ps_sections sections;
    struct ps_arena arena;
    struct ps_schema schema;
    uint64_t record_count;  /* read so far */
    struct ps_span *values; /* the fields of the record that was read last */

    struct ps_chunk_decoder decoder;
    struct ps_chunk chunk;
    size_t chunk_position;
    uint64_t entries_digest; /* of the index that it expects, which may be long */
};

/* Whether it fails or not, the reader must be closed. The path is borrowed. */
PS_MUST_CHECK int ps_shard_reader_open(struct ps_shard_reader *reader, const char *path,
                                       struct ps_error *err);

/* Likewise, from an open file's current position. The reader takes the file over. */
PS_MUST_CHECK int ps_shard_reader_start(struct ps_shard_reader *reader, struct ps_file file,
                                        struct ps_error *err);

/* Returns 1 for a record, 0 at a valid end, or -1. */
PS_MUST_CHECK int ps_shard_reader_next(struct ps_shard_reader *reader, struct ps_error *err);

/* In place of that, gives the next chunk as it is stored, which is valid until the next call. Its
 * checksum has been verified, but not its contents. */
PS_MUST_CHECK int ps_shard_reader_next_packed(struct ps_shard_reader *reader,
                                              struct ps_span *packed, size_t *record_count,
                                              struct ps_error *err);

void ps_shard_reader_close(struct ps_shard_reader *reader);

/* Reads a shard's first section. */
PS_MUST_CHECK int ps_shard_read_schema(struct ps_sections *sections, struct ps_arena *arena,
                                       struct ps_schema *schema, struct ps_error *err);
