#include "data/dataset.h"

#include "base/text.h"
#include "format/shard_index.h"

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
    size_t open_count;
    struct ps_chunk_fetcher fetcher;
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

static int list_shards(struct ps_texts *all, struct ps_arena *arena, const char *path,
                       struct ps_error *err)
{
    if (!(path = ps_arena_print(arena, err, "%s", path)))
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

static int add_shard(struct ps_dataset *d, const char *path, struct ps_error *err)
{
    struct ps_catalog *catalog = &d->catalog;
    struct shard *shard = &d->shards[catalog->shard_count];
    const char *absolute = ps_path_absolute(&d->arena, path, err);
    if (!absolute || read_index(d, shard, path, err) < 0)
        return -1;
    catalog->shards[catalog->shard_count++] =
        (struct ps_catalog_shard){absolute, shard->index.digest, catalog->chunk_count};
    catalog->chunk_count += shard->index.chunk_count;
    catalog->raw_size += shard->index.raw_size;
    if (catalog->shard_count == 1)
        catalog->schema = shard->index.schema;
    else if (ps_schema_merge(&catalog->schema, &shard->index.schema, err) < 0)
        return ps_fail_within(err, "%s disagrees with %s", shard->file.name,
                              d->shards[0].file.name);
    return 0;
}

static int build_catalog(struct ps_dataset *d, const struct ps_texts *paths, struct ps_error *err)
{
    struct ps_catalog *catalog = &d->catalog;
    struct ps_texts all = {0};
    for (size_t i = 0; i < paths->count; i++)
        if (list_shards(&all, &d->arena, paths->items[i], err) < 0)
            return -1;
    d->shards = ps_arena_allocate(&d->arena, all.count, sizeof *d->shards, err);
    catalog->shards = ps_arena_allocate(&d->arena, all.count, sizeof *catalog->shards, err);
    if (!d->shards || !catalog->shards)
        return -1;
    for (size_t i = 0; i < all.count; i++)
        if (add_shard(d, all.items[i], err) < 0)
            return -1;
    if (catalog->chunk_count == 0)
        return ps_fail(err, "%s holds no records", all.count ? d->shards[0].file.name : "the data");

    uint64_t *start = ps_arena_allocate(&d->arena, catalog->chunk_count + 1, sizeof *start, err);
    catalog->starts = start;
    for (size_t i = 0; start && i < all.count; i++)
        for (size_t k = 0; k < d->shards[i].index.chunk_count; k++, start++)
            start[1] = start[0] + d->shards[i].index.entries[k].record_count;
    return start ? 0 : -1;
}

struct ps_dataset *ps_dataset_open(const struct ps_texts *paths, struct ps_error *err)
{
    struct ps_dataset *d = ps_allocate(1, sizeof *d, err);
    if (d && build_catalog(d, paths, err) == 0)
        return d;
    ps_dataset_close(d);
    return NULL;
}

struct ps_dataset *ps_dataset_attach(struct ps_span catalog, struct ps_chunk_fetcher fetcher,
                                     struct ps_error *err)
{
    struct ps_dataset *d = ps_allocate(1, sizeof *d, err);
    if (!d)
        return NULL;
    d->fetcher = fetcher;
    struct ps_cursor cursor = {.rest = catalog};
    ps_catalog_get(&cursor, &d->arena, &d->catalog);
    if (!ps_cursor_finished(&cursor))
        ps_error_set(err, PS_ERROR_FAILED, "the job's list of shards makes no sense");
    else if ((d->shards =
                  ps_arena_allocate(&d->arena, d->catalog.shard_count, sizeof *d->shards, err)))
        return d;
    ps_dataset_close(d);
    return NULL;
}

void ps_dataset_close(struct ps_dataset *d)
{
    if (!d)
        return;
    for (size_t i = 0; d->shards && i < d->catalog.shard_count; i++)
        if (d->shards[i].place == HERE)
            ps_file_close(&d->shards[i].file);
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
    if (shard->place == UNSEEN)
        look_for(d, shard, listed);
    if (shard->place == ELSEWHERE || chunk - listed->first_chunk >= shard->index.chunk_count)
        return d->fetcher.fetch(d->fetcher.context, chunk, packed, err);

    struct ps_file file = shard->file;
    int result = shard->file.descriptor < 0 && ps_file_open(&file, listed->path, err) < 0
                     ? -1
                     : ps_shard_index_fetch(&shard->index, &file, chunk - listed->first_chunk,
                                            &d->bytes, packed, err);
    if (shard->file.descriptor < 0)
        ps_file_close(&file);
    /* Our copy may be damaged where server 0's is not. */
    return result < 0 && d->fetcher.fetch ? d->fetcher.fetch(d->fetcher.context, chunk, packed, err)
                                          : result;
}
