/* Random access to a shard file's chunks, by the index at the file's end. The index points into an
 * arena, and is read-only once it has been read. */
#pragma once

#include "data/chunk.h"

struct ps_shard_index {
    struct ps_schema schema;
    struct ps_chunk_entry {
        uint32_t record_count, stored_size;
        uint64_t checksum, offset;
    } * entries;
    size_t chunk_count;
    uint64_t record_count, raw_size;
    uint64_t salt;
    uint64_t digest; /* of the whole file */
};

/* The file must be seekable, and at its start. */
PS_MUST_CHECK int ps_shard_index_read(struct ps_shard_index *index, struct ps_arena *arena,
                                      const struct ps_file *file, struct ps_error *err);

/* Reads a chunk into the buffer, checks it, and gives its packed bytes. */
PS_MUST_CHECK int ps_shard_index_fetch(const struct ps_shard_index *index,
                                       const struct ps_file *file, size_t chunk,
                                       struct ps_buffer *buffer, struct ps_span *packed,
                                       struct ps_error *err);
