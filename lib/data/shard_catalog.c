#include "data/shard_catalog.h"

#include "base/random.h"
#include "container/section.h"
#include "schema/schema_union.h"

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

const struct ps_catalog_shard *ps_catalog_find_lacking(const struct ps_catalog *catalog,
                                                       const char *name)
{
    /* The schemas are numbered in the order of their first shards. */
    for (size_t i = 0, next = 0; next < catalog->stored_schema_count && i < catalog->shard_count;
         i++)
        if (catalog->shards[i].stored_schema == next &&
            ps_schema_find(&catalog->stored_schemas[next++], name) < 0)
            return &catalog->shards[i];
    return NULL;
}

bool ps_catalog_supplies(const struct ps_catalog *catalog, const struct ps_field *field)
{
    return ps_field_can_be_missing(field) || !ps_catalog_find_lacking(catalog, field->name);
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
        ps_put_u32(buffer, catalog->shards[i].stored_schema);
    }
    ps_put_u32(buffer, catalog->stored_schema_count);
    for (size_t i = 0; i < catalog->stored_schema_count; i++)
        ps_schema_put(buffer, &catalog->stored_schemas[i]);
}

/* A stream's catalog is told from any other by having no chunks. */
void ps_catalog_put_stream(struct ps_buffer *buffer, const struct ps_schema *schema)
{
    struct ps_schema stored = {schema->fields, schema->field_count};
    ps_catalog_put(buffer,
                   &(struct ps_catalog){*schema, &(struct ps_catalog_shard){"-"}, 1,
                                        .stored_schemas = &stored, .stored_schema_count = 1});
}

static void get_starts(struct ps_cursor *cursor, struct ps_arena *arena, struct ps_catalog *catalog)
{
    size_t count = ps_get_u32(cursor);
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
        ps_cursor_require(cursor, records > 0);
        catalog->starts[i + 1] = catalog->starts[i] + records;
    }
}

static void check_chunk_sizes(struct ps_cursor *cursor, const struct ps_catalog *catalog,
                              size_t shard)
{
    const struct ps_catalog_shard *listed = &catalog->shards[shard];
    size_t record_size = ps_schema_record_size(&catalog->stored_schemas[listed->stored_schema]);
    for (size_t k = 0; k < ps_catalog_shard_chunks(catalog, shard); k++)
        ps_cursor_require(cursor, ps_catalog_chunk_records(catalog, listed->first_chunk + k) *
                                          record_size <=
                                      PS_SECTION_SIZE_MAX);
}

static void get_stored_schemas(struct ps_cursor *cursor, struct ps_arena *arena,
                               struct ps_catalog *catalog)
{
    catalog->stored_schemas = ps_get_array(cursor, arena, &catalog->stored_schema_count,
                                           sizeof *catalog->stored_schemas, 16);
    for (size_t i = 0; i < catalog->stored_schema_count && !cursor->failed; i++)
        ps_schema_get(cursor, arena, &catalog->stored_schemas[i]);
    size_t used_count = 0;
    for (size_t i = 0; i < catalog->shard_count && !cursor->failed; i++) {
        size_t number = catalog->shards[i].stored_schema;
        used_count += number == used_count;
        if (ps_cursor_require(cursor,
                              number < used_count && number < catalog->stored_schema_count) &&
            !catalog->is_stream)
            check_chunk_sizes(cursor, catalog, i);
    }
    ps_cursor_require(cursor, used_count == catalog->stored_schema_count);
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
        shard->stored_schema = ps_get_u32(cursor);
        ps_cursor_require(cursor, shard->first_chunk <= catalog->chunk_count);
        ps_cursor_require(cursor, i ? shard->first_chunk >= shard[-1].first_chunk
                                    : shard->first_chunk == 0);
    }
    get_stored_schemas(cursor, arena, catalog);
}
