#include "infer/frozen_table.h"

/* A search compares SCAN_COUNT keys whatever the bucket holds, so that it needs no branch. That
 * many may be read behind the last key. */
enum { ROWS_PER_BUCKET = 4, SCAN_COUNT = 8 };

/* How many keys are searched for side by side, and at most how much of a row is prefetched. */
enum { GROUP = 128, PREFETCH_SIZE_MAX = 256 };

enum { HUGE_PAGE_SIZE = 2 << 20 };

/* A mapping of whole huge pages stays aligned when it moves, and so keeps them. */
static int resize_pages(struct ps_huge_pages *pages, size_t size, struct ps_error *err)
{
    return ps_huge_pages_resize(
        pages, size < HUGE_PAGE_SIZE ? size : ps_round_up(size, HUGE_PAGE_SIZE), err);
}

/* The row behind the last is zeros, and stands for every key that has none. */
static int resize(struct ps_frozen_table *t, size_t capacity, struct ps_error *err)
{
    if (resize_pages(&t->key_pages, (capacity + SCAN_COUNT) * sizeof *t->keys, err) < 0 ||
        resize_pages(&t->row_pages, (capacity + 1) * t->width * sizeof *t->rows, err) < 0)
        return ps_fail(err, "out of memory after %zu embedding rows", t->count);
    t->keys = (const void *)t->key_pages.data;
    t->rows = (const void *)t->row_pages.data;
    return 0;
}

static size_t bucket_of(const struct ps_frozen_table *t, uint64_t key)
{
    return ps_key_hash(key) >> (64 - t->bit_count);
}

static int index_buckets(struct ps_frozen_table *t, struct ps_error *err)
{
    for (t->bit_count = 1; (size_t)ROWS_PER_BUCKET << t->bit_count < t->count;)
        t->bit_count++;
    size_t bucket_count = (size_t)1 << t->bit_count;
    if (ps_huge_pages_map(&t->start_pages, (bucket_count + 1) * sizeof *t->starts, err) < 0)
        return -1;
    size_t *starts = (void *)t->start_pages.data;
    for (size_t i = 0; i < t->count; i++)
        starts[bucket_of(t, t->keys[i]) + 1]++;
    for (size_t b = 0; b < bucket_count; b++)
        starts[b + 1] += starts[b];
    t->starts = starts;
    return 0;
}

bool ps_frozen_table_share_keys(struct ps_frozen_table *t, const struct ps_frozen_table *other)
{
    if (other->count != t->count || memcmp(other->keys, t->keys, t->count * sizeof *t->keys) != 0)
        return false;
    ps_huge_pages_unmap(&t->key_pages);
    ps_huge_pages_unmap(&t->start_pages);
    t->keys = other->keys;
    t->starts = other->starts;
    return true;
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
            capacity += capacity / 2 + 1024;
            if (resize(t, capacity, err) < 0)
                return -1;
        }
        ps_row_read(form, entry.row, state.decay, (float *)t->rows + t->count * t->width);
        ((uint64_t *)t->keys)[t->count++] = entry.key;
    }
    if (got < 0 || resize(t, t->count, err) < 0)
        return -1;
    return index_buckets(t, err);
}

void ps_frozen_table_free(struct ps_frozen_table *t)
{
    ps_huge_pages_unmap(&t->key_pages);
    ps_huge_pages_unmap(&t->row_pages);
    ps_huge_pages_unmap(&t->start_pages);
}

/* The key's position, or the table's count. */
static inline size_t find_key(const struct ps_frozen_table *t, const size_t *bucket, uint64_t key)
{
    size_t low = bucket[0], high = bucket[1];
    /* Bisecting keeps it quick even if someone chose keys whose hashes start alike. */
    while (high - low > SCAN_COUNT) {
        size_t middle = (low + high) / 2;
        if (ps_key_hash(t->keys[middle]) <= ps_key_hash(key))
            low = middle;
        else
            high = middle;
    }
    unsigned matches = 1U << SCAN_COUNT;
    for (unsigned i = 0; i < SCAN_COUNT; i++)
        matches |= (unsigned)(t->keys[low + i] == key) << i;
    size_t position = low + (size_t)__builtin_ctz(matches);
    return position < high ? position : t->count;
}

/* Each step from a key to its row misses the cache, so a group of keys takes each step together. */
static void find_keys(const struct ps_frozen_table *t, const uint64_t *keys, size_t count,
                      size_t *positions)
{
    const size_t *buckets[GROUP];
    for (size_t i = 0; i < count; i++) {
        buckets[i] = t->starts + bucket_of(t, keys[i]);
        __builtin_prefetch(buckets[i]);
        __builtin_prefetch(buckets[i] + 1);
    }
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch(t->keys + *buckets[i]);
        __builtin_prefetch(t->keys + *buckets[i] + SCAN_COUNT - 1);
    }
    for (size_t i = 0; i < count; i++)
        positions[i] = find_key(t, buckets[i], keys[i]);
}

static void prefetch_rows(const struct ps_frozen_table *t, const size_t *positions, size_t count)
{
    size_t size = PS_MIN(t->width * sizeof *t->rows, PREFETCH_SIZE_MAX);
    for (size_t at = 0; at < size; at += PS_CACHE_LINE_SIZE)
        for (size_t i = 0; i < count; i++)
            __builtin_prefetch((const uint8_t *)(t->rows + positions[i] * t->width) + at);
}

/* With a constant width, the inlined copy is no call. */
static inline __attribute__((always_inline)) void copy_rows_of_width(float *out, const float *rows,
                                                                     const size_t *positions,
                                                                     size_t count, size_t width)
{
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * width, rows + positions[i] * width, width * sizeof *out);
}

static void copy_rows(struct ps_frozen_lookup lookup, const size_t *positions, size_t first,
                      size_t count)
{
    const struct ps_frozen_table *t = lookup.table;
    float *out = lookup.out + first * t->width;
    if (t->width == 1)
        copy_rows_of_width(out, t->rows, positions, count, 1);
    else
        copy_rows_of_width(out, t->rows, positions, count, t->width);
    for (size_t i = 0, row_count = t->count; lookup.found && i < count; i++)
        lookup.found[first + i] = positions[i] < row_count;
}

size_t ps_frozen_tables_look_up(const struct ps_frozen_lookup *lookups, size_t lookup_count,
                                const uint64_t *keys, size_t key_count)
{
    /* One group's rows arrive while the next group is searched for. */
    size_t positions[2][GROUP], found_count = 0, ready_count = 0, ready_first = 0;
    for (size_t first = 0, side = 0; first < key_count || ready_count > 0; side ^= 1) {
        size_t count = PS_MIN(key_count - first, GROUP);
        find_keys(lookups->table, keys + first, count, positions[side]);
        for (size_t i = 0; i < count; i++)
            found_count += positions[side][i] < lookups->table->count;
        for (size_t k = 0; k < lookup_count; k++) {
            prefetch_rows(lookups[k].table, positions[side], count);
            copy_rows(lookups[k], positions[side ^ 1], ready_first, ready_count);
        }
        ready_first = first;
        ready_count = count;
        first += count;
    }
    return found_count;
}
