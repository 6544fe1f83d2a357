#include "checkpoint/diff.h"

#include "checkpoint/weights_reader.h"

#include <math.h>

enum { BLOCK_FLOATS = 1 << 16 };

struct comparison {
    struct ps_differences *differences;
    struct ps_arena *arena;
    struct ps_weights_reader readers[2];
    const struct ps_layout *layouts[2];
    struct ps_file second_weights;
    float blocks[2][BLOCK_FLOATS];
};

/* Adds floats to the difference, and returns how many differ. NULL stands for zeros. */
static size_t add_differences(struct ps_difference *d, const float *first, const float *second,
                              size_t count)
{
    size_t changed_count = 0;
    for (size_t i = 0; i < count; i++) {
        double a = first ? first[i] : 0, b = second ? second[i] : 0;
        d->first_squares += a * a;
        if (a == b)
            continue;
        changed_count++;
        d->squares += (a - b) * (a - b);
        d->max_difference = isnan(a - b) ? INFINITY : PS_MAX(d->max_difference, fabs(a - b));
    }
    return changed_count;
}

static struct ps_difference *add(struct comparison *c, const char *name, bool is_table,
                                 struct ps_error *err)
{
    struct ps_difference *d =
        ps_arena_push(c->arena, &c->differences->items, &c->differences->count, sizeof *d, err);
    if (!d)
        return NULL;
    *d = (struct ps_difference){name, is_table};
    for (size_t i = 0; i < 2; i++) {
        const struct ps_tensor *tensor = ps_layout_find(c->layouts[i], name);
        const struct ps_table_spec *table = ps_layout_find_table(c->layouts[i], name);
        d->is_in[i] = is_table ? table != NULL : tensor != NULL;
        if (d->is_in[i])
            d->shapes[i] = is_table ? (struct ps_shape){1, {table->width}} : tensor->shape;
    }
    d->is_compared = d->is_in[0] && d->is_in[1] && ps_shape_equal(&d->shapes[0], &d->shapes[1]);
    return d;
}

static int compare_tensor(struct comparison *c, const struct ps_tensor *tensor,
                          struct ps_error *err)
{
    struct ps_difference *d = add(c, tensor->name, false, err);
    size_t total = ps_shape_count(&tensor->shape);
    if (!d || !d->is_compared)
        return d ? ps_weights_reader_read(&c->readers[0], NULL, total, err) : -1;
    size_t offset = ps_layout_find(c->layouts[1], tensor->name)->offset;
    while (d->count < total) {
        size_t count = PS_MIN(total - d->count, BLOCK_FLOATS);
        if (ps_weights_reader_read(&c->readers[0], c->blocks[0], count, err) < 0 ||
            ps_file_read_at(&c->second_weights, c->blocks[1], count * sizeof(float),
                            (offset + d->count) * sizeof(float), err) < 0)
            return -1;
        d->changed_count += add_differences(d, c->blocks[0], c->blocks[1], count);
        d->count += count;
    }
    return 0;
}

static int compare_table(struct comparison *c, size_t number, struct ps_error *err)
{
    const struct ps_table_spec *table = &c->layouts[0]->tables[number];
    struct ps_difference *d = add(c, table->name, true, err);
    if (!d || !d->is_compared)
        return d ? 0 : -1;
    struct ps_weights_reader *a = &c->readers[0], *b = &c->readers[1];
    const struct ps_table_spec *other = ps_layout_find_table(c->layouts[1], table->name);
    if (ps_weights_reader_seek_table(a, number, err) < 0 ||
        ps_weights_reader_seek_table(b, (size_t)(other - c->layouts[1]->tables), err) < 0)
        return -1;
    while (a->row || b->row) {
        bool has_a = a->row && (!b->row || a->hash <= b->hash);
        bool has_b = b->row && (!a->row || b->hash <= a->hash);
        size_t changed_count =
            add_differences(d, has_a ? a->row : NULL, has_b ? b->row : NULL, table->width);
        if (has_a && has_b) {
            d->count++;
            d->changed_count += PS_MIN(changed_count, 1);
        } else {
            d->unmatched_counts[has_a ? 0 : 1]++;
        }
        if ((has_a && ps_weights_reader_next_row(a, err) < 0) ||
            (has_b && ps_weights_reader_next_row(b, err) < 0))
            return -1;
    }
    return 0;
}

static int compare(struct comparison *c, struct ps_error *err)
{
    const struct ps_layout *first = c->layouts[0], *second = c->layouts[1];
    if (ps_file_open_temporary(&c->second_weights, err) < 0 ||
        ps_weights_reader_copy(&c->readers[1], &c->second_weights, err) < 0)
        return -1;
    for (size_t i = 0; i < first->tensor_count; i++)
        if (compare_tensor(c, &first->tensors[i], err) < 0)
            return -1;
    for (size_t i = 0; i < second->tensor_count; i++)
        if (!ps_layout_find(first, second->tensors[i].name) &&
            !add(c, second->tensors[i].name, false, err))
            return -1;
    for (size_t t = 0; t < first->table_count; t++)
        if (compare_table(c, t, err) < 0)
            return -1;
    for (size_t t = 0; t < second->table_count; t++)
        if (!ps_layout_find_table(first, second->tables[t].name) &&
            !add(c, second->tables[t].name, true, err))
            return -1;
    if (ps_weights_reader_finish(&c->readers[0], err) < 0)
        return -1;
    return ps_weights_reader_finish(&c->readers[1], err);
}

static bool tables_are_in_order(const struct ps_layout *first, const struct ps_layout *second)
{
    const struct ps_table_spec *last = NULL;
    for (size_t t = 0; t < first->table_count; t++) {
        const struct ps_table_spec *found = ps_layout_find_table(second, first->tables[t].name);
        if (found && last && found < last)
            return false;
        last = found ? found : last;
    }
    return true;
}

int ps_checkpoint_compare(struct ps_differences *differences, struct ps_arena *arena,
                          struct ps_checkpoint *first, struct ps_checkpoint *second,
                          struct ps_error *err)
{
    struct comparison *c = ps_arena_allocate(arena, 1, sizeof *c, err);
    if (!c)
        return -1;
    *differences = (struct ps_differences){0};
    c->differences = differences;
    c->arena = arena;
    c->layouts[0] = &ps_checkpoint_manifest(first)->layout;
    c->layouts[1] = &ps_checkpoint_manifest(second)->layout;
    c->readers[0] = (struct ps_weights_reader){first};
    c->readers[1] =
        (struct ps_weights_reader){second, !tables_are_in_order(c->layouts[0], c->layouts[1])};
    int result = compare(c, err);
    ps_file_close(&c->second_weights);
    ps_weights_reader_free(&c->readers[0]);
    ps_weights_reader_free(&c->readers[1]);
    return result;
}
