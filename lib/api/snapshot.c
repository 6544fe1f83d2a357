#include "api/snapshot.h"

#include "api/argument_check.h"

#include <stdlib.h>

/* The manifest is copied, as keeping the checkpoint open would keep pruned files on the disk. */
static int load(struct ps_snapshot *s, struct ps_checkpoint *checkpoint, struct ps_error *err)
{
    s->reference_count = 1;
    struct ps_buffer buffer = {0};
    ps_manifest_put(&buffer, ps_checkpoint_manifest(checkpoint));
    struct ps_cursor cursor = {ps_buffer_span(&buffer), buffer.failed};
    ps_manifest_get(&cursor, &s->arena, &s->manifest);
    ps_buffer_free(&buffer);
    if (!ps_cursor_finished(&cursor))
        return ps_fail(err, "out of memory");
    s->loaded = ps_loaded_checkpoint_new(checkpoint, err);
    return s->loaded ? 0 : -1;
}

struct ps_snapshot *ps_snapshot_open(const char *name, struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    struct ps_checkpoint *checkpoint = PS_IS_NULL(name, err) ? NULL : ps_checkpoint_open(name, err);
    struct ps_snapshot *s = checkpoint ? ps_allocate(1, sizeof *s, err) : NULL;
    if (s && load(s, checkpoint, err) < 0) {
        ps_snapshot_close(s);
        s = NULL;
    }
    ps_checkpoint_close(checkpoint);
    return s;
}

void ps_snapshot_close(struct ps_snapshot *snapshot)
{
    if (!snapshot || --snapshot->reference_count > 0)
        return;
    ps_loaded_checkpoint_free(snapshot->loaded);
    ps_arena_free(&snapshot->arena);
    free(snapshot);
}

int64_t ps_snapshot_version(const struct ps_snapshot *snapshot, struct ps_error *err)
{
    return PS_IS_NULL(snapshot, err) ? -1 : (int64_t)snapshot->manifest.version;
}

int ps_snapshot_tensor_count(const struct ps_snapshot *snapshot, struct ps_error *err)
{
    return PS_IS_NULL(snapshot, err) ? -1 : (int)snapshot->manifest.layout.tensor_count;
}

static int check_tensor(const struct ps_snapshot *s, int tensor, struct ps_error *err)
{
    return ps_check_index("tensor", tensor, s->manifest.layout.tensor_count, err);
}

int ps_snapshot_tensor(const struct ps_snapshot *snapshot, int tensor, struct ps_tensor_info *info,
                       struct ps_error *err)
{
    if (PS_IS_NULL(snapshot, err) || PS_IS_NULL(info, err) ||
        check_tensor(snapshot, tensor, err) < 0)
        return -1;
    const struct ps_tensor *t = &snapshot->manifest.layout.tensors[tensor];
    *info = (struct ps_tensor_info){.name = t->name,
                                    .is_statistic = t->kind == PS_TENSOR_STATISTIC,
                                    .rank = t->shape.rank,
                                    .shape = t->shape.sizes,
                                    .count = ps_shape_count(&t->shape)};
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
    if (PS_IS_NULL(snapshot, err) || PS_IS_NULL(values, err) ||
        check_tensor(snapshot, tensor, err) < 0)
        return -1;
    const struct ps_tensor *t = &snapshot->manifest.layout.tensors[tensor];
    if (value_count != ps_shape_count(&t->shape))
        return ps_fail_usage(err, "`%s` has %zu floats, and there is room for %zu", t->name,
                             ps_shape_count(&t->shape), value_count);
    memcpy(values, snapshot->loaded->dense + t->offset, value_count * sizeof *values);
    return 0;
}

int ps_snapshot_table_count(const struct ps_snapshot *snapshot, struct ps_error *err)
{
    return PS_IS_NULL(snapshot, err) ? -1 : (int)snapshot->manifest.layout.table_count;
}

static int check_table(const struct ps_snapshot *s, int table, struct ps_error *err)
{
    return ps_check_index("table", table, s->manifest.layout.table_count, err);
}

int ps_snapshot_table(const struct ps_snapshot *snapshot, int table, struct ps_table_info *info,
                      struct ps_error *err)
{
    if (PS_IS_NULL(snapshot, err) || PS_IS_NULL(info, err) || check_table(snapshot, table, err) < 0)
        return -1;
    const struct ps_frozen_table *rows = &snapshot->loaded->tables[table];
    *info = (struct ps_table_info){snapshot->manifest.layout.tables[table].name, rows->width,
                                   rows->count};
    return 0;
}

int ps_snapshot_find_table(const struct ps_snapshot *snapshot, const char *name,
                           struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (PS_IS_NULL(snapshot, err) || PS_IS_NULL(name, err))
        return -1;
    const struct ps_table_spec *t = ps_layout_find_table(&snapshot->manifest.layout, name);
    return t ? (int)(t - snapshot->manifest.layout.tables)
             : ps_fail_usage(err, "there is no table `%s`", name);
}

int64_t ps_snapshot_list(const struct ps_snapshot *snapshot, int table, size_t first,
                         uint64_t *keys, size_t key_count, struct ps_error *err)
{
    if (PS_IS_NULL(snapshot, err) || (key_count > 0 && PS_IS_NULL(keys, err)) ||
        check_table(snapshot, table, err) < 0)
        return -1;
    const struct ps_frozen_table *rows = &snapshot->loaded->tables[table];
    size_t count = first < rows->count ? PS_MIN(key_count, rows->count - first) : 0;
    if (count > 0)
        memcpy(keys, rows->keys + first, count * sizeof *keys);
    return (int64_t)count;
}

int64_t ps_snapshot_look_up(const struct ps_snapshot *snapshot, int table, const uint64_t *keys,
                            size_t key_count, float *values, size_t value_count, uint8_t *found,
                            struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (PS_IS_NULL(snapshot, err) ||
        (key_count > 0 && (PS_IS_NULL(keys, err) || PS_IS_NULL(values, err))) ||
        check_table(snapshot, table, err) < 0)
        return -1;
    const struct ps_frozen_table *rows = &snapshot->loaded->tables[table];
    if (value_count % rows->width != 0 || value_count / rows->width != key_count)
        return ps_fail_usage(
            err, "%zu rows of `%s` have %zu floats each, and there is room for %zu in all",
            key_count, snapshot->manifest.layout.tables[table].name, rows->width, value_count);
    return (int64_t)ps_frozen_table_look_up(rows, keys, key_count, values, found);
}
