#include "data/shard_catalog.h"

#include "base/random.h"
#include "container/section.h"

size_t ps_catalog_record_size(const struct ps_catalog *catalog)
{
    size_t least = ps_schema_record_size(&catalog->schema);
    return PS_MAX(least, catalog->raw_size / ps_catalog_record_count(catalog));
}

uint64_t ps_catalog_digest(const struct ps_catalog *catalog)
{
    uint64_t digest = 0;
    for (size_t i = 0; i < catalog->shard_count; i++)
        digest = ps_random_draw(digest, catalog->shards[i].digest);
    return digest;
}

size_t ps_catalog_shard_of(const struct ps_catalog *catalog, size_t chunk)
{
    size_t low = 0;
    for (size_t count = catalog->shard_count; count > 1; count -= count / 2)
        low += catalog->shards[low + count / 2].first_chunk <= chunk ? count / 2 : 0;
    return low;
}

size_t ps_find_start(const uint64_t *starts, size_t count, uint64_t value)
{
    size_t low = 0;
    for (; count > 1; count -= count / 2)
        low += starts[low + count / 2] <= value ? count / 2 : 0;
    return low;
}

void ps_catalog_put(struct ps_buffer *buffer, const struct ps_catalog *catalog)
{
    ps_schema_put(buffer, &catalog->schema);
    ps_put_u64(buffer, catalog->raw_size);
    ps_put_u32(buffer, catalog->chunk_count);
    for (size_t i = 0; i < catalog->chunk_count; i++)
        ps_put_u32(buffer, ps_catalog_chunk_records(catalog, i));
    ps_put_u32(buffer, catalog->shard_count);
    for (size_t i = 0; i < catalog->shard_count; i++) {
        ps_put_text(buffer, catalog->shards[i].path);
        ps_put_u64(buffer, catalog->shards[i].digest);
        ps_put_u32(buffer, catalog->shards[i].first_chunk);
    }
}

/* A stream's catalog is told from any other by having no chunks. */
void ps_catalog_put_stream(struct ps_buffer *buffer, const struct ps_schema *schema)
{
    ps_catalog_put(buffer, &(struct ps_catalog){*schema, &(struct ps_catalog_shard){"-"}, 1});
}

static void get_starts(struct ps_cursor *cursor, struct ps_arena *arena, struct ps_catalog *catalog)
{
    size_t count = ps_get_u32(cursor), record_size = ps_schema_record_size(&catalog->schema);
    struct ps_error ignored;
    if (count == 0) {
        catalog->is_stream = true;
        catalog->chunk_count = PS_STREAM_RECORDS;
        return;
    }
    if (ps_cursor_require(cursor, count <= cursor->rest.size / 4))
        catalog->starts = ps_arena_allocate(arena, count + 1, sizeof *catalog->starts, &ignored);
    if (!ps_cursor_require(cursor, catalog->starts))
        return;
    catalog->chunk_count = count;
    for (size_t i = 0; i < count; i++) {
        size_t records = ps_get_u32(cursor);
        ps_cursor_require(cursor, records > 0 && records * record_size <= PS_SECTION_SIZE_MAX);
        catalog->starts[i + 1] = catalog->starts[i] + records;
    }
}

void ps_catalog_get(struct ps_cursor *cursor, struct ps_arena *arena, struct ps_catalog *catalog)
{
    *catalog = (struct ps_catalog){0};
    ps_schema_get(cursor, arena, &catalog->schema);
    catalog->raw_size = ps_get_u64(cursor);
    get_starts(cursor, arena, catalog);
    catalog->shards =
        ps_get_array(cursor, arena, &catalog->shard_count, sizeof *catalog->shards, 16);
    ps_cursor_require(cursor, catalog->shard_count > 0);
    for (size_t i = 0; i < catalog->shard_count; i++) {
        struct ps_catalog_shard *shard = &catalog->shards[i];
        shard->path = ps_get_text(cursor, arena);
        shard->digest = ps_get_u64(cursor);
        shard->first_chunk = ps_get_u32(cursor);
        ps_cursor_require(cursor, shard->first_chunk <= catalog->chunk_count);
        ps_cursor_require(cursor, i ? shard->first_chunk >= shard[-1].first_chunk
                                    : shard->first_chunk == 0);
    }
}
