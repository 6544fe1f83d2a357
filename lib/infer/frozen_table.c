#include "infer/frozen_table.h"

#include "embedding/entry_convert.h"

#include <stdlib.h>

enum { ROWS_PER_START = 4 };

/* ps_grow would zero the spare room, and so make the system provide it. */
static int resize(struct ps_frozen_table *a, size_t capacity, struct ps_error *err)
{
    uint64_t *keys = reallocarray(a->keys, capacity, sizeof *keys);
    a->keys = keys ? keys : a->keys;
    float *rows = reallocarray(a->rows, capacity, a->width * sizeof *rows);
    a->rows = rows ? rows : a->rows;
    return keys && rows ? 0 : ps_fail(err, "out of memory after %zu rows", a->count);
}

static int read_rows(struct ps_frozen_table *a, struct ps_entry_converter *recast,
                     struct ps_error *err)
{
    int got;
    size_t capacity = 0;
    for (struct ps_entry entry; (got = ps_entry_converter_next(recast, &entry, err)) > 0;
         a->count++) {
        if (a->count == capacity && resize(a, capacity += capacity / 2 + 64, err) < 0)
            return -1;
        a->keys[a->count] = entry.key;
        memcpy(a->rows + a->count * a->width, entry.row, a->width * sizeof(float));
    }
    return got < 0 ? -1 : resize(a, a->count + 1, err);
}

static size_t start_of(const struct ps_frozen_table *a, uint64_t hash)
{
    return hash >> (64 - a->bit_count);
}

static int make_starts(struct ps_frozen_table *a, struct ps_error *err)
{
    for (a->bit_count = 1; (size_t)ROWS_PER_START << a->bit_count < a->count;)
        a->bit_count++;
    size_t start_count = (size_t)1 << a->bit_count;
    if (!(a->starts = ps_allocate(start_count + 1, sizeof *a->starts, err)))
        return -1;
    for (size_t i = 0; i < a->count; i++)
        a->starts[start_of(a, ps_key_hash(a->keys[i])) + 1]++;
    for (size_t s = 0; s < start_count; s++)
        a->starts[s + 1] += a->starts[s];
    return 0;
}

int ps_frozen_table_load(struct ps_frozen_table *a, struct ps_entry_stream entries, size_t table,
                         struct ps_row_form form, struct ps_error *err)
{
    struct ps_entry_converter recast = {entries, form, {form.width}};
    a->width = form.width;
    int result =
        ps_entry_converter_begin(&recast, table, err) < 0 ? -1 : read_rows(a, &recast, err);
    ps_entry_converter_free(&recast);
    return result < 0 ? -1 : make_starts(a, err);
}

void ps_frozen_table_free(struct ps_frozen_table *a)
{
    free(a->keys);
    free(a->rows);
    free(a->starts);
}

/* Halving keeps it quick even if someone chose keys whose hashes start alike. */
static const float *find(const struct ps_frozen_table *a, uint64_t key)
{
    uint64_t hash = ps_key_hash(key);
    const size_t *start = &a->starts[start_of(a, hash)];
    for (size_t low = start[0], high = start[1]; low < high;) {
        size_t middle = (low + high) / 2;
        if (a->keys[middle] == key)
            return a->rows + middle * a->width;
        if (ps_key_hash(a->keys[middle]) < hash)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

size_t ps_frozen_table_look_up(const struct ps_frozen_table *a, const uint64_t *keys, size_t count,
                               float *out, uint8_t *found)
{
    size_t found_count = 0, size = a->width * sizeof *out;
    for (size_t i = 0; i < count; i++, out += a->width) {
        const float *row = find(a, keys[i]);
        if (row)
            memcpy(out, row, size);
        else
            memset(out, 0, size);
        found_count += row != NULL;
        if (found)
            found[i] = row != NULL;
    }
    return found_count;
}
