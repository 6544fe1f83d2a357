#include "infer/frozen_table.h"

#include <stdlib.h>

enum { ROWS_PER_BUCKET = 4, SCAN_COUNT_MAX = 8 };

/* How many keys are searched for side by side, and at most how much of a row is prefetched. */
enum { GROUP = 32, PREFETCH_SIZE_MAX = 256 };

/* ps_grow would zero the spare room, and so make the system provide it. */
static int resize(struct ps_frozen_table *t, size_t capacity, struct ps_error *err)
{
    uint64_t *keys = reallocarray(t->keys, capacity, sizeof *keys);
    t->keys = keys ? keys : t->keys;
    float *rows = reallocarray(t->rows, capacity, t->width * sizeof *rows);
    t->rows = rows ? rows : t->rows;
    return keys && rows ? 0 : ps_fail(err, "out of memory after %zu embedding rows", t->count);
}

static size_t *bucket_of(const struct ps_frozen_table *t, uint64_t key)
{
    return &t->starts[ps_key_hash(key) >> (64 - t->bit_count)];
}

static int index_buckets(struct ps_frozen_table *t, struct ps_error *err)
{
    for (t->bit_count = 1; (size_t)ROWS_PER_BUCKET << t->bit_count < t->count;)
        t->bit_count++;
    size_t bucket_count = (size_t)1 << t->bit_count;
    t->starts = ps_allocate(bucket_count + 1, sizeof *t->starts, err);
    if (!t->starts)
        return -1;
    for (size_t i = 0; i < t->count; i++)
        bucket_of(t, t->keys[i])[1]++;
    for (size_t b = 0; b < bucket_count; b++)
        t->starts[b + 1] += t->starts[b];
    return 0;
}

int ps_frozen_table_load(struct ps_frozen_table *t, struct ps_entry_stream entries, size_t number,
                         struct ps_row_layout form, struct ps_error *err)
{
    struct ps_table_state state;
    struct ps_table_entry entry;
    t->width = form.width;
    if (entries.begin(entries.context, number, &state, err) < 0)
        return -1;
    int got = entries.next(entries.context, &entry, err);
    for (size_t capacity = 0; got > 0; got = entries.next(entries.context, &entry, err)) {
        if (entry.frequency > 0)
            continue; /* a candidate has no row */
        if (t->count == capacity) {
            capacity += capacity / 2 + 64;
            if (resize(t, capacity, err) < 0)
                return -1;
        }
        ps_row_read(form, entry.row, state.decay, t->rows + t->count * t->width);
        t->keys[t->count++] = entry.key;
    }
    return got < 0 || resize(t, t->count + 1, err) < 0 ? -1 : index_buckets(t, err);
}

void ps_frozen_table_free(struct ps_frozen_table *t)
{
    free(t->keys);
    free(t->rows);
    free(t->starts);
}

static const float *find_row(const struct ps_frozen_table *t, const size_t *bucket, uint64_t key)
{
    size_t low = bucket[0], high = bucket[1];
    /* Bisecting keeps it quick even if someone chose keys whose hashes start alike. */
    while (high - low > SCAN_COUNT_MAX) {
        size_t middle = (low + high) / 2;
        if (ps_key_hash(t->keys[middle]) <= ps_key_hash(key))
            low = middle;
        else
            high = middle;
    }
    for (; low < high; low++)
        if (t->keys[low] == key)
            return t->rows + low * t->width;
    return NULL;
}

/* Each step from a key to its row misses the cache, so a group of keys takes each step together. */
static void find_rows(const struct ps_frozen_table *t, const uint64_t *keys, size_t count,
                      const float **rows)
{
    const size_t *buckets[GROUP];
    size_t prefetch_size = PS_MIN(t->width * sizeof **rows, PREFETCH_SIZE_MAX);
    for (size_t i = 0; i < count; i++) {
        buckets[i] = bucket_of(t, keys[i]);
        __builtin_prefetch(buckets[i]);
    }
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(t->keys + *buckets[i]);
    for (size_t i = 0; i < count; i++) {
        rows[i] = find_row(t, buckets[i], keys[i]);
        for (size_t at = 0; rows[i] && at <= prefetch_size; at += PS_CACHE_LINE_SIZE)
            __builtin_prefetch((const uint8_t *)rows[i] + at);
    }
}

size_t ps_frozen_table_look_up(const struct ps_frozen_table *t, const uint64_t *keys, size_t count,
                               float *out, uint8_t *found)
{
    const float *rows[GROUP];
    size_t found_count = 0, size = t->width * sizeof *out;
    for (size_t i = 0; i < count; i++, out += t->width) {
        if (i % GROUP == 0)
            find_rows(t, keys + i, PS_MIN(count - i, GROUP), rows);
        const float *row = rows[i % GROUP];
        if (found)
            found[i] = row != NULL;
        if (row) {
            memcpy(out, row, size);
            found_count++;
        } else {
            memset(out, 0, size);
        }
    }
    return found_count;
}
