/* A data set's table of contents: its shards, with their chunks and records numbered through.
 *
 * Server 0 sends it to every worker, so that all agree on the records whether or not they can see
 * the files. It is a plain value that points into an arena. */
#pragma once

#include "schema/schema.h"

struct ps_catalog_shard {
    const char *path;
    uint64_t digest;
    size_t first_chunk;
    size_t stored_schema; /* among the catalog's */
};

/* A live stream counts as this many records. Its chunks are its batches, as ps_spool_read gives
 * them, and it has no `starts`. */
#define PS_STREAM_RECORDS ((uint64_t)1 << 50)

struct ps_catalog {
    struct ps_schema schema; /* the union of the shards' */
    struct ps_catalog_shard *shards;
    size_t shard_count, chunk_count;
    uint64_t *starts;  /* [chunk_count + 1]: each chunk's first record */
    uint64_t raw_size; /* of all records */
    bool is_stream;
    struct ps_schema *stored_schemas; /* the distinct ones, by which chunks are decoded */
    size_t stored_schema_count;
};

static inline uint64_t ps_catalog_record_count(const struct ps_catalog *catalog)
{
    return catalog->is_stream ? PS_STREAM_RECORDS : catalog->starts[catalog->chunk_count];
}

static inline size_t ps_catalog_chunk_records(const struct ps_catalog *catalog, size_t chunk)
{
    return catalog->starts[chunk + 1] - catalog->starts[chunk];
}

static inline size_t ps_catalog_shard_chunks(const struct ps_catalog *catalog, size_t shard)
{
    size_t end = shard + 1 < catalog->shard_count ? catalog->shards[shard + 1].first_chunk
                                                  : catalog->chunk_count;
    return end - catalog->shards[shard].first_chunk;
}

/* A record's mean size in bytes. */
size_t ps_catalog_record_size(const struct ps_catalog *catalog);

/* Depends on the shards' contents and order, not on their paths. */
uint64_t ps_catalog_digest(const struct ps_catalog *catalog);

size_t ps_catalog_shard_of(const struct ps_catalog *catalog, size_t chunk);

/* The first shard that has no field of that name, or NULL. */
const struct ps_catalog_shard *ps_catalog_find_lacking(const struct ps_catalog *catalog,
                                                       const char *name);

/* Whether the field can be read from each shard, if only as missing. */
bool ps_catalog_supplies(const struct ps_catalog *catalog, const struct ps_field *field);

/* Binary search: the last position below count whose start is at most `value`, as starts[0] is. */
size_t ps_find_start(const uint64_t *starts, size_t count, uint64_t value);

void ps_catalog_put(struct ps_buffer *buffer, const struct ps_catalog *catalog);
void ps_catalog_put_stream(struct ps_buffer *buffer, const struct ps_schema *schema);
void ps_catalog_get(struct ps_cursor *cursor, struct ps_arena *arena, struct ps_catalog *catalog);
