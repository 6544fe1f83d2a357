#include "api/snapshot.h"

#include "api/argument_check.h"
#include "checkpoint/checkpoint.h"
#include "infer/frozen_table.h"

#include <stdatomic.h>
#include <stdlib.h>

struct ps_snapshot {
    atomic_size_t holder_count;
    struct ps_arena arena;
    struct ps_manifest manifest;
    float *block;
    struct ps_frozen_table *albums; /* by table */
};

/* The checkpoint owns its manifest, and to keep that open would keep pruned files on the disk. */
static int copy_manifest(struct ps_snapshot *s, const struct ps_manifest *manifest,
                         struct ps_error *err)
{
    struct ps_buffer buffer = {0};
    ps_manifest_put(&buffer, manifest);
    struct ps_cursor cursor = {0};
    if (ps_buffer_check(&buffer, err) == 0)
        cursor.rest =
            (struct ps_span){ps_arena_copy(&s->arena, buffer.data, buffer.size, err), buffer.size};
    ps_buffer_free(&buffer);
    if (!cursor.rest.data)
        return -1;
    ps_manifest_get(&cursor, &s->arena, &s->manifest);
    return ps_cursor_finished(&cursor) ? 0 : ps_fail(err, "out of memory");
}

static int fill(struct ps_snapshot *s, struct ps_checkpoint *checkpoint, struct ps_error *err)
{
    const struct ps_manifest *m = &s->manifest;
    struct ps_entry_stream entries;
    if (copy_manifest(s, ps_checkpoint_manifest(checkpoint), err) < 0 ||
        !(s->albums =
              ps_arena_allocate(&s->arena, m->layout.table_count, sizeof *s->albums, err)) ||
        !(s->block = ps_allocate_block(m->layout.count * sizeof(float), err)) ||
        ps_checkpoint_read_weights(checkpoint, s->block, err) < 0 ||
        ps_checkpoint_rows(checkpoint, &entries, err) < 0)
        return -1;
    for (size_t t = 0; t < m->layout.table_count; t++)
        if (ps_frozen_table_load(&s->albums[t], entries, t, m->tables[t].form, err) < 0)
            return -1;
    return 0;
}

struct ps_snapshot *ps_snapshot_open(const char *name, struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    struct ps_checkpoint *checkpoint = PS_IS_NULL(name, err) ? NULL : ps_checkpoint_open(name, err);
    struct ps_snapshot *s = checkpoint ? ps_allocate(1, sizeof *s, err) : NULL;
    if (s)
        atomic_init(&s->holder_count, 1);
    if (s && fill(s, checkpoint, err) < 0) {
        ps_snapshot_close(s);
        s = NULL;
    }
    ps_checkpoint_close(checkpoint);
    return s;
}

void ps_snapshot_hold(struct ps_snapshot *s)
{
    s->holder_count++;
}

void ps_snapshot_close(struct ps_snapshot *snapshot)
{
    if (!snapshot || --snapshot->holder_count > 0)
        return;
    for (size_t t = 0; snapshot->albums && t < snapshot->manifest.layout.table_count; t++)
        ps_frozen_table_free(&snapshot->albums[t]);
    free(snapshot->block);
    ps_arena_free(&snapshot->arena);
    free(snapshot);
}

const struct ps_manifest *ps_snapshot_manifest(const struct ps_snapshot *s)
{
    return &s->manifest;
}

const float *ps_snapshot_block(const struct ps_snapshot *s)
{
    return s->block;
}

static int fetch(void *context, struct ps_row_set *sets, struct ps_error *err)
{
    const struct ps_snapshot *s = context;
    for (size_t t = 0; t < s->manifest.layout.table_count; t++)
        ps_frozen_table_look_up(&s->albums[t], sets[t].keys, sets[t].count, sets[t].values,
                                sets[t].has_row);
    return 0;
}

struct ps_row_source ps_snapshot_rows(struct ps_snapshot *s)
{
    return (struct ps_row_source){s, fetch};
}

int64_t ps_snapshot_version(const struct ps_snapshot *snapshot, struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    return PS_IS_NULL(snapshot, err) ? -1 : (int64_t)snapshot->manifest.version;
}

int ps_snapshot_tensor_count(const struct ps_snapshot *snapshot, struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    return PS_IS_NULL(snapshot, err) ? -1 : (int)snapshot->manifest.layout.tensor_count;
}

static const struct ps_tensor *tensor_at(const struct ps_snapshot *s, int tensor,
                                         struct ps_error *err)
{
    const struct ps_layout *layout = &s->manifest.layout;
    return ps_misuse_check_number("tensor", tensor, layout->tensor_count, err) < 0
               ? NULL
               : &layout->tensors[tensor];
}

int ps_snapshot_tensor(const struct ps_snapshot *snapshot, int tensor, struct ps_tensor_info *info,
                       struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (PS_IS_NULL(snapshot, err) || PS_IS_NULL(info, err))
        return -1;
    const struct ps_tensor *t = tensor_at(snapshot, tensor, err);
    if (!t)
        return -1;
    *info = (struct ps_tensor_info){t->name, t->kind == PS_TENSOR_STATISTIC, t->shape.rank,
                                    t->shape.sizes, ps_shape_count(&t->shape)};
    return 0;
}

int ps_snapshot_find_tensor(const struct ps_snapshot *snapshot, const char *name,
                            struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (PS_IS_NULL(snapshot, err) || PS_IS_NULL(name, err))
        return -1;
    const struct ps_tensor *t = ps_layout_find(&snapshot->manifest.layout, name);
    return t ? (int)(t - snapshot->manifest.layout.tensors)
             : ps_fail_usage(err, "there is no tensor `%s`", name);
}

int ps_snapshot_read(const struct ps_snapshot *snapshot, int tensor, float *values,
                     size_t value_count, struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (PS_IS_NULL(snapshot, err) || PS_IS_NULL(values, err))
        return -1;
    const struct ps_tensor *t = tensor_at(snapshot, tensor, err);
    if (!t)
        return -1;
    if (value_count != ps_shape_count(&t->shape))
        return ps_fail_usage(err, "`%s` has %zu floats, and there is room for %zu", t->name,
                             ps_shape_count(&t->shape), value_count);
    memcpy(values, snapshot->block + t->offset, value_count * sizeof *values);
    return 0;
}

int ps_snapshot_table_count(const struct ps_snapshot *snapshot, struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    return PS_IS_NULL(snapshot, err) ? -1 : (int)snapshot->manifest.layout.table_count;
}

static const struct ps_frozen_table *frozen_table_at(const struct ps_snapshot *s, int table,
                                                     struct ps_error *err)
{
    return ps_misuse_check_number("table", table, s->manifest.layout.table_count, err) < 0
               ? NULL
               : &s->albums[table];
}

int ps_snapshot_table(const struct ps_snapshot *snapshot, int table, struct ps_table_info *info,
                      struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (PS_IS_NULL(snapshot, err) || PS_IS_NULL(info, err))
        return -1;
    const struct ps_frozen_table *frozen_table = frozen_table_at(snapshot, table, err);
    if (!frozen_table)
        return -1;
    *info = (struct ps_table_info){snapshot->manifest.layout.tables[table].name,
                                   frozen_table->width, frozen_table->count};
    return 0;
}

int ps_snapshot_find_table(const struct ps_snapshot *snapshot, const char *name,
                           struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (PS_IS_NULL(snapshot, err) || PS_IS_NULL(name, err))
        return -1;
    const struct ps_table *t = ps_layout_find_table(&snapshot->manifest.layout, name);
    return t ? (int)(t - snapshot->manifest.layout.tables)
             : ps_fail_usage(err, "there is no table `%s`", name);
}

int64_t ps_snapshot_list(const struct ps_snapshot *snapshot, int table, size_t first,
                         uint64_t *keys, size_t key_count, struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (PS_IS_NULL(snapshot, err) || (key_count > 0 && PS_IS_NULL(keys, err)))
        return -1;
    const struct ps_frozen_table *frozen_table = frozen_table_at(snapshot, table, err);
    if (!frozen_table)
        return -1;
    size_t count = first < frozen_table->count ? PS_MIN(key_count, frozen_table->count - first) : 0;
    if (count > 0)
        memcpy(keys, frozen_table->keys + first, count * sizeof *keys);
    return (int64_t)count;
}

int64_t ps_snapshot_look_up(const struct ps_snapshot *snapshot, int table, const uint64_t *keys,
                            size_t key_count, float *values, size_t value_count, uint8_t *found,
                            struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (PS_IS_NULL(snapshot, err) ||
        (key_count > 0 && (PS_IS_NULL(keys, err) || PS_IS_NULL(values, err))))
        return -1;
    const struct ps_frozen_table *frozen_table = frozen_table_at(snapshot, table, err);
    if (!frozen_table)
        return -1;
    if (value_count % frozen_table->width != 0 || value_count / frozen_table->width != key_count)
        return ps_fail_usage(
            err, "%zu rows of `%s` have %zu floats each, and there is room for %zu in all",
            key_count, snapshot->manifest.layout.tables[table].name, frozen_table->width,
            value_count);
    return (int64_t)ps_frozen_table_look_up(frozen_table, keys, key_count, values, found);
}
