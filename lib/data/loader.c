#include "data/loader.h"

#include "format/chunk.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#define NO_CHUNK SIZE_MAX

struct entry {
    TAILQ_ENTRY(entry) by_use;
    size_t chunk;
    uint8_t columns[];
};

struct column {
    uint8_t *values; /* NULL if the data lacks the field */
    size_t size;     /* of a record's value */
    size_t before;   /* bytes of a stored record in front of it */
};

struct ps_loader {
    struct ps_arena arena;
    struct ps_dataset *dataset;
    const struct ps_catalog *catalog;
    struct column *columns;
    const uint8_t **batch_columns;
    size_t column_count;

    struct entry **cached;       /* by chunk */
    TAILQ_HEAD(, entry) entries; /* the longest unused first */
    size_t entry_size, cache_size, cache_size_max;
    struct ps_unpacker unpacker;
};

int ps_catalog_check_fit(const struct ps_catalog *catalog, const struct ps_schema *wanted,
                         bool needs_labels, struct ps_error *err)
{
    const char *path = catalog->shards[0].path;
    path = strcmp(path, "-") == 0 ? "standard input" : path;
    for (size_t i = 0; i < wanted->field_count; i++) {
        const struct ps_field *field = &wanted->fields[i];
        int position = ps_schema_find(&catalog->schema, field->name);
        if (position < 0 && (needs_labels || field->role != PS_FIELD_LABEL))
            return ps_fail(err, "%s does not fit the model: it has no field `%s`", path,
                           field->name);
        if (position >= 0 && ps_field_check_fit(&catalog->schema.fields[position], field, err) < 0)
            return ps_fail_within(err, "%s does not fit the model", path);
    }
    return 0;
}

static int bind_columns(struct ps_loader *l, const struct ps_schema *wanted, size_t capacity,
                        struct ps_error *err)
{
    const struct ps_schema *stored = &l->catalog->schema;
    l->column_count = wanted->field_count;
    l->columns = ps_arena_allocate(&l->arena, l->column_count, sizeof *l->columns, err);
    l->batch_columns = ps_arena_allocate(&l->arena, l->column_count, sizeof *l->batch_columns, err);
    if (!l->columns || !l->batch_columns)
        return -1;
    for (size_t i = 0; i < l->column_count; i++) {
        int position = ps_schema_find(stored, wanted->fields[i].name);
        if (position < 0)
            continue;
        struct column *column = &l->columns[i];
        column->size = ps_field_size(&stored->fields[position]);
        column->before =
            ps_schema_record_size(&(struct ps_schema){stored->fields, (size_t)position});
        if (!(column->values = ps_arena_allocate(&l->arena, capacity, column->size, err)))
            return -1;
        l->batch_columns[i] = column->values;
    }
    return 0;
}

struct ps_loader *ps_loader_new(struct ps_dataset *dataset, const struct ps_schema *wanted,
                                size_t capacity, struct ps_error *err)
{
    struct ps_loader *l = ps_allocate(1, sizeof *l, err);
    if (!l)
        return NULL;
    l->dataset = dataset;
    l->catalog = ps_dataset_catalog(dataset);
    TAILQ_INIT(&l->entries);
    for (size_t i = 0; i < l->catalog->chunk_count; i++)
        l->entry_size = PS_MAX(l->entry_size, ps_catalog_chunk_records(l->catalog, i));
    l->entry_size *= ps_schema_record_size(&l->catalog->schema);
    l->cached = ps_arena_allocate(&l->arena, l->catalog->chunk_count, sizeof(struct entry *), err);
    if (l->cached && bind_columns(l, wanted, capacity, err) == 0)
        return l;
    ps_loader_free(l);
    return NULL;
}

void ps_loader_free(struct ps_loader *l)
{
    if (!l)
        return;
    ps_unpacker_free(&l->unpacker);
    ps_arena_free(&l->arena);
    free(l);
}

void ps_loader_allow(struct ps_loader *l, size_t cache_size)
{
    l->cache_size_max = cache_size;
}

/* An entry without a chunk, at the head of the list. */
static struct entry *vacate(struct ps_loader *l, struct ps_error *err)
{
    struct entry *entry = TAILQ_FIRST(&l->entries);
    if (!entry || l->cache_size + l->entry_size <= l->cache_size_max) {
        if (!(entry = ps_arena_allocate(&l->arena, 1, sizeof *entry + l->entry_size, err)))
            return NULL;
        l->cache_size += l->entry_size;
        TAILQ_INSERT_HEAD(&l->entries, entry, by_use);
    } else if (entry->chunk != NO_CHUNK) {
        l->cached[entry->chunk] = NULL;
    }
    entry->chunk = NO_CHUNK;
    return entry;
}

static struct entry *decode(struct ps_loader *l, size_t chunk, struct ps_error *err)
{
    const struct ps_catalog *catalog = l->catalog;
    struct entry *entry = vacate(l, err);
    struct ps_span packed;
    if (!entry || ps_dataset_read(l->dataset, chunk, &packed, err) < 0)
        return NULL;
    const struct ps_catalog_shard *shard = &catalog->shards[ps_catalog_shard_of(catalog, chunk)];
    if (ps_chunk_decode(entry->columns, &l->unpacker, &catalog->schema, packed,
                        ps_catalog_chunk_records(catalog, chunk),
                        catalog->starts[chunk] - catalog->starts[shard->first_chunk], err) < 0) {
        ps_error_prefix(err, "%s", shard->path);
        return NULL;
    }
    entry->chunk = chunk;
    return l->cached[chunk] = entry;
}

int ps_loader_gather(struct ps_loader *l, const uint64_t *records, size_t count,
                     struct ps_batch *batch, struct ps_error *err)
{
    for (size_t i = 0; i < count; i++) {
        size_t chunk = ps_find_start(l->catalog->starts, l->catalog->chunk_count, records[i]);
        struct entry *entry = l->cached[chunk] ? l->cached[chunk] : decode(l, chunk, err);
        if (!entry)
            return -1;
        TAILQ_REMOVE(&l->entries, entry, by_use);
        TAILQ_INSERT_TAIL(&l->entries, entry, by_use);
        size_t held = ps_catalog_chunk_records(l->catalog, chunk);
        size_t position = records[i] - l->catalog->starts[chunk];
        for (const struct column *c = l->columns; c < l->columns + l->column_count; c++)
            if (c->values)
                memcpy(c->values + i * c->size,
                       entry->columns + held * c->before + position * c->size, c->size);
    }
    *batch = (struct ps_batch){count, l->batch_columns, NULL};
    return 0;
}
