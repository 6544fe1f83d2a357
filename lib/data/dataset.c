#include "data/dataset.h"

#include "base/dictionary.h"
#include "base/text.h"
#include "data/shard_index.h"
#include "schema/schema_union.h"

#include <stdlib.h>

/* Further shards are opened for each read, to stay within the limit on descriptors. */
enum { OPEN_MAX = 64 };

struct shard {
    enum { UNSEEN, HERE, ELSEWHERE } place;
    struct ps_file file;
    struct ps_shard_index index;
};

struct ps_dataset {
    struct ps_arena arena;
    struct ps_catalog catalog;
    struct shard *shards;
    size_t shard_capacity, open_count;
    uint64_t *starts; /* the catalog's, where it is built here */
    size_t start_capacity;
    struct ps_dictionary encoded_schemas; /* numbered as the catalog's stored schemas */
    struct ps_chunk_fetcher fetcher;
    struct ps_shard_supplier supplier;
    struct ps_buffer bytes;
};

static int read_index(struct ps_dataset *d, struct shard *shard, const char *path,
                      struct ps_error *err)
{
    if (ps_file_open(&shard->file, path, err) < 0)
        return -1;
    bool can_reopen = ps_path_is_file(path);
    if (ps_file_make_seekable(&shard->file, err) < 0 ||
        ps_shard_index_read(&shard->index, &d->arena, &shard->file, err) < 0) {
        ps_file_close(&shard->file);
        return -1;
    }
    shard->place = HERE;
    if (can_reopen && d->open_count++ >= OPEN_MAX)
        ps_file_close(&shard->file);
    return 0;
}

int ps_shards_list(struct ps_texts *all, struct ps_arena *arena, const char *path,
                   struct ps_error *err)
{
    path = ps_arena_print(arena, err, "%s", path);
    if (!path)
        return -1;
    if (!ps_path_is_folder(path))
        return ps_texts_add(all, arena, path, err);
    struct ps_texts held = {0};
    size_t count_before = all->count;
    int result = ps_folder_list(&held, arena, path, err);
    for (size_t i = 0; result == 0 && i < held.count; i++)
        if (ps_text_ends_with(held.items[i], ".shard") && *ps_path_base(held.items[i]) != '.')
            result = ps_texts_add(all, arena, held.items[i], err);
    if (result == 0 && all->count == count_before)
        return ps_fail(err, "%s holds no file named *.shard", path);
    return result;
}

/* Names the shard that brought the conflict, and the first that it conflicts with. */
static void name_conflict(const struct ps_catalog *catalog, const struct ps_schema *schema,
                          const char *path, struct ps_error *err)
{
    const struct ps_catalog_shard *other = catalog->shards;
    for (size_t i = catalog->shard_count; i-- > 0;) {
        struct ps_arena arena = {0};
        struct ps_schema pair;
        struct ps_error cause;
        if (ps_schema_copy(&pair, &arena,
                           &catalog->stored_schemas[catalog->shards[i].stored_schema],
                           &cause) == 0 &&
            ps_schema_merge(&pair, &arena, schema, &cause) < 0)
            other = &catalog->shards[i];
        ps_arena_free(&arena);
    }
    ps_error_prefix(err, "%s disagrees with %s", ps_path_display_name(path),
                    ps_path_base(other->path));
}

/* Most shards share their schema, which the catalog then has once. */
static int add_schema(struct ps_dataset *d, struct ps_catalog_shard *listed,
                      const struct ps_schema *schema, struct ps_error *err)
{
    struct ps_catalog *catalog = &d->catalog;
    struct ps_schema stored = {schema->fields, schema->field_count};
    d->bytes.size = 0;
    ps_schema_put(&d->bytes, &stored);
    if (ps_buffer_check(&d->bytes, err) < 0)
        return -1;
    int64_t number = ps_dictionary_add(&d->encoded_schemas, ps_buffer_span(&d->bytes), err);
    listed->stored_schema = (size_t)number;
    if (number < (int64_t)catalog->stored_schema_count)
        return number < 0 ? -1 : 0;
    if (ps_schema_merge(&catalog->schema, &d->arena, schema, err) == 0)
        return PS_ARENA_APPEND(&d->arena, catalog->stored_schemas, catalog->stored_schema_count,
                               stored, err);
    if (catalog->shard_count > 0)
        name_conflict(catalog, schema, listed->path, err);
    return -1;
}

/* Lists a shard with room for its chunks, and gives the last of the starts so far. */
static uint64_t *add_entry(struct ps_dataset *d, struct ps_catalog_shard listed, size_t chunk_count,
                           const struct ps_schema *schema, struct ps_error *err)
{
    struct ps_catalog *catalog = &d->catalog;
    if (add_schema(d, &listed, schema, err) < 0)
        return NULL;
    listed.first_chunk = catalog->chunk_count;
    listed.path = ps_path_absolute(&d->arena, listed.path, err);
    catalog->chunk_count += chunk_count;
    size_t shard_count = catalog->shard_count + 1, start_count = catalog->chunk_count + 1;
    if (!listed.path ||
        ps_grow(&d->shards, &d->shard_capacity, shard_count, sizeof *d->shards, err) < 0 ||
        ps_grow(&d->starts, &d->start_capacity, start_count, sizeof *d->starts, err) < 0 ||
        PS_ARENA_APPEND(&d->arena, catalog->shards, catalog->shard_count, listed, err) < 0)
        return NULL;
    catalog->starts = d->starts;
    return d->starts + listed.first_chunk;
}

static int add_file(struct ps_dataset *d, const char *path, struct ps_error *err)
{
    struct shard shard = {0};
    if (read_index(d, &shard, path, err) < 0)
        return -1;
    const struct ps_shard_index *index = &shard.index;
    uint64_t *start = add_entry(d, (struct ps_catalog_shard){path, index->digest},
                                index->chunk_count, &index->schema, err);
    if (!start) {
        ps_file_close(&shard.file);
        return -1;
    }
    for (size_t k = 0; k < index->chunk_count; k++)
        start[k + 1] = start[k] + index->entries[k].record_count;
    d->catalog.raw_size += index->raw_size;
    d->shards[d->catalog.shard_count - 1] = shard;
    return 0;
}

/* A URL's shards keep their digests, so a job is the same wherever they come from. */
static int add_url(struct ps_dataset *d, const char *url, struct ps_error *err)
{
    struct ps_cursor cursor = {0};
    struct ps_catalog theirs;
    if (d->supplier.fetch(d->supplier.context, url, 0, 0, &cursor.rest, err) < 0)
        return -1;
    ps_catalog_get(&cursor, &d->arena, &theirs);
    if (!ps_cursor_finished(&cursor) || theirs.is_stream)
        return ps_fail(err, "the list of shards that %s sent is malformed", url);
    for (size_t i = 0; i < theirs.shard_count; i++) {
        size_t count = ps_catalog_shard_chunks(&theirs, i);
        struct ps_schema schema = theirs.stored_schemas[theirs.shards[i].stored_schema];
        schema.import_options = theirs.schema.import_options;
        uint64_t *start = add_entry(d, (struct ps_catalog_shard){url, theirs.shards[i].digest},
                                    count, &schema, err);
        if (!start)
            return -1;
        for (size_t k = 0; k < count; k++)
            start[k + 1] =
                start[k] + ps_catalog_chunk_records(&theirs, theirs.shards[i].first_chunk + k);
    }
    d->catalog.raw_size += theirs.raw_size;
    return 0;
}

static int build_catalog(struct ps_dataset *d, const struct ps_texts *paths, struct ps_error *err)
{
    struct ps_texts all = {0};
    for (size_t i = 0; i < paths->count; i++)
        if (ps_shards_list(&all, &d->arena, paths->items[i], err) < 0)
            return -1;
    for (size_t i = 0; i < all.count; i++) {
        const char *path = all.items[i];
        bool is_url = d->supplier.fetch && ps_path_is_url(path);
        if ((is_url ? add_url(d, path, err) : add_file(d, path, err)) < 0)
            return -1;
    }
    if (d->catalog.chunk_count == 0)
        return ps_fail(err, "%s holds no records",
                       all.count ? ps_path_display_name(all.items[0]) : "the data");
    return 0;
}

struct ps_dataset *ps_dataset_open(const struct ps_texts *paths,
                                   const struct ps_shard_supplier *supplier, struct ps_error *err)
{
    struct ps_dataset *d = ps_allocate(1, sizeof *d, err);
    if (d && supplier)
        d->supplier = *supplier;
    if (d && build_catalog(d, paths, err) == 0)
        return d;
    ps_dataset_close(d);
    return NULL;
}

struct ps_dataset *ps_dataset_attach(struct ps_span catalog, struct ps_chunk_fetcher fetcher,
                                     struct ps_shard_supplier supplier, struct ps_error *err)
{
    struct ps_dataset *d = ps_allocate(1, sizeof *d, err);
    if (!d)
        return NULL;
    d->fetcher = fetcher;
    d->supplier = supplier;
    struct ps_cursor cursor = {.rest = catalog};
    ps_catalog_get(&cursor, &d->arena, &d->catalog);
    if (ps_cursor_finished(&cursor))
        d->shards = ps_allocate(d->catalog.shard_count, sizeof *d->shards, err);
    else
        ps_error_set(err, PS_ERROR_FAILED, "the job's list of shards is malformed");
    if (d->shards)
        return d;
    ps_dataset_close(d);
    return NULL;
}

struct ps_dataset *ps_dataset_proxy(const struct ps_catalog *catalog,
                                    struct ps_chunk_fetcher fetcher, struct ps_error *err)
{
    struct ps_dataset *d = ps_allocate(1, sizeof *d, err);
    if (!d)
        return NULL;
    d->catalog = *catalog;
    d->fetcher = fetcher;
    d->shards = ps_allocate(catalog->shard_count, sizeof *d->shards, err);
    if (!d->shards) {
        ps_dataset_close(d);
        return NULL;
    }
    for (size_t i = 0; i < catalog->shard_count; i++)
        d->shards[i].place = ELSEWHERE;
    return d;
}

void ps_dataset_close(struct ps_dataset *d)
{
    if (!d)
        return;
    for (size_t i = 0; d->shards && i < d->catalog.shard_count; i++)
        if (d->shards[i].place == HERE)
            ps_file_close(&d->shards[i].file);
    free(d->shards);
    free(d->starts);
    ps_dictionary_free(&d->encoded_schemas);
    ps_buffer_free(&d->bytes);
    ps_arena_free(&d->arena);
    free(d);
}

const struct ps_catalog *ps_dataset_catalog(const struct ps_dataset *d)
{
    return &d->catalog;
}

static void look_for(struct ps_dataset *d, struct shard *shard,
                     const struct ps_catalog_shard *listed)
{
    /* What was a pipe for server 0, such as /dev/fd/63, is something else here. */
    struct ps_error ignored;
    shard->place = ELSEWHERE;
    if (!ps_path_is_file(listed->path) || read_index(d, shard, listed->path, &ignored) < 0)
        return;
    if (shard->index.digest != listed->digest) {
        ps_file_close(&shard->file);
        shard->place = ELSEWHERE;
    }
}

int ps_dataset_read(struct ps_dataset *d, size_t chunk, struct ps_span *packed,
                    struct ps_error *err)
{
    size_t number = ps_catalog_shard_of(&d->catalog, chunk);
    const struct ps_catalog_shard *listed = &d->catalog.shards[number];
    struct shard *shard = &d->shards[number];
    if (d->supplier.fetch && ps_path_is_url(listed->path)) {
        int result = d->supplier.fetch(d->supplier.context, listed->path, listed->digest,
                                       chunk - listed->first_chunk, packed, err);
        if (result == 0 || !d->fetcher.fetch)
            return result;
    }
    if (shard->place == UNSEEN)
        look_for(d, shard, listed);
    if (shard->place == ELSEWHERE || chunk - listed->first_chunk >= shard->index.chunk_count)
        return d->fetcher.fetch(d->fetcher.context, chunk, packed, err);

    struct ps_file file = shard->file;
    int result = file.descriptor < 0 ? ps_file_open(&file, listed->path, err) : 0;
    if (result == 0)
        result = ps_shard_index_fetch(&shard->index, &file, chunk - listed->first_chunk, &d->bytes,
                                      packed, err);
    if (shard->file.descriptor < 0)
        ps_file_close(&file);
    /* Our copy may be damaged where server 0's is not. */
    return result < 0 && d->fetcher.fetch ? d->fetcher.fetch(d->fetcher.context, chunk, packed, err)
                                          : result;
}
