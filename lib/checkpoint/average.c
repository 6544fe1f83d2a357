#include "checkpoint/average.h"

#include "checkpoint/weights_reader.h"

#include <assert.h>

struct averaging {
    struct ps_weights_reader readers[PS_AVERAGED_MAX];
    size_t count;
    const struct ps_layout *layout;
    size_t width; /* of the table at hand */
    double sums[PS_DENSE_CHUNK_MAX];
    float values[PS_DENSE_CHUNK_MAX];
};

_Static_assert((int)PS_TABLE_WIDTH_MAX <= (int)PS_DENSE_CHUNK_MAX, "a row fits a chunk");

/* Adding to -0 changes nothing, not even the sign of a zero. */
static void clear_sums(struct averaging *a, size_t count)
{
    for (size_t i = 0; i < count; i++)
        a->sums[i] = -0.0;
}

static void add(struct averaging *a, const float *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        a->sums[i] += values[i];
}

static const float *divide(struct averaging *a, size_t count)
{
    for (size_t i = 0; i < count; i++)
        a->values[i] = (float)(a->sums[i] / (double)a->count);
    return a->values;
}

static const float *mean_chunk(void *context, const struct ps_dense_chunk *chunk,
                               struct ps_error *err)
{
    struct averaging *a = context;
    size_t count = chunk->slice.end - chunk->slice.first;
    clear_sums(a, count);
    for (size_t i = 0; i < a->count; i++) {
        if (ps_weights_reader_read(&a->readers[i], a->values, count, err) < 0)
            return NULL;
        add(a, a->values, count);
    }
    /* Damage further on must leave the output short, so that its reader fails too. */
    bool is_last = chunk->slice.end == a->layout->count && a->layout->table_count == 0;
    for (size_t i = 0; is_last && i < a->count; i++)
        if (ps_weights_reader_finish(&a->readers[i], err) < 0)
            return NULL;
    return divide(a, count);
}

static int begin_table(void *context, size_t table, struct ps_table_state *state,
                       struct ps_error *err)
{
    struct averaging *a = context;
    *state = (struct ps_table_state){PS_NO_DECAY};
    a->width = a->layout->tables[table].width;
    for (size_t i = 0; i < a->count; i++)
        if (ps_weights_reader_seek_table(&a->readers[i], table, err) < 0)
            return -1;
    return 0;
}

static int mean_row(void *context, struct ps_table_entry *entry, struct ps_error *err)
{
    struct averaging *a = context;
    const struct ps_weights_reader *first = NULL;
    for (const struct ps_weights_reader *s = a->readers; s < a->readers + a->count; s++)
        if (s->row && (!first || s->hash < first->hash))
            first = s;
    if (!first)
        return 0;
    *entry = (struct ps_table_entry){first->key};
    clear_sums(a, a->width);
    for (struct ps_weights_reader *s = a->readers; s < a->readers + a->count; s++) {
        if (!s->row || s->key != entry->key)
            continue;
        add(a, s->row, a->width);
        if (ps_weights_reader_next_row(s, err) < 0)
            return -1;
    }
    entry->row = (const uint8_t *)divide(a, a->width);
    return 1;
}

static int check_alike(const struct ps_manifest *found, const struct ps_manifest *wanted,
                       struct ps_error *err)
{
    if (ps_layout_check_same(&found->layout, &wanted->layout, err) < 0)
        return -1;
    struct ps_buffer both = {0};
    ps_schema_put(&both, &found->schema);
    size_t size = both.size;
    ps_schema_put(&both, &wanted->schema);
    int result = ps_buffer_check(&both, err);
    if (result == 0 && (both.size != 2 * size || memcmp(both.data, both.data + size, size) != 0))
        result = ps_fail(err, "its data has other fields or classes");
    ps_buffer_free(&both);
    return result;
}

static int describe(struct ps_manifest *mean, struct ps_arena *arena,
                    struct ps_checkpoint *const *checkpoints, size_t count, struct ps_error *err)
{
    uint64_t identity = 0;
    *mean = *ps_checkpoint_manifest(checkpoints[0]);
    for (size_t i = 0; i < count; i++) {
        const struct ps_manifest *m = ps_checkpoint_manifest(checkpoints[i]);
        if (check_alike(m, ps_checkpoint_manifest(checkpoints[0]), err) < 0)
            return ps_fail_prefix(err, "%s does not fit the model of %s",
                                  ps_checkpoint_path(checkpoints[i]),
                                  ps_checkpoint_path(checkpoints[0]));
        identity = ps_random_draw(identity, m->identity);
        if (m->version > mean->version)
            *mean = *m;
    }
    mean->identity = identity;
    return ps_manifest_strip(mean, arena, err);
}

int ps_checkpoint_average(const struct ps_file *out, struct ps_checkpoint *const *checkpoints,
                          size_t count, struct ps_error *err)
{
    assert(count > 0 && count <= PS_AVERAGED_MAX);
    struct ps_arena arena = {0};
    struct ps_manifest mean;
    struct averaging *a = ps_arena_allocate(&arena, 1, sizeof *a, err);
    int result = a ? describe(&mean, &arena, checkpoints, count, err) : -1;
    if (result == 0) {
        a->layout = &mean.layout;
        for (; a->count < count; a->count++)
            a->readers[a->count].checkpoint = checkpoints[a->count];
        struct ps_checkpoint_source source = {mean_chunk, a,
                                              .all_rows = {a, begin_table, mean_row}};
        result = ps_checkpoint_write_stream(out, &mean, source, err);
        for (size_t i = 0; i < count; i++)
            ps_weights_reader_free(&a->readers[i]);
    }
    ps_arena_free(&arena);
    return result;
}
