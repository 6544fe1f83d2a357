/* Evicts an embedding table's least recently used entries, by age and under a memory limit.
 *
 * Each partition decides on its own, so the result does not depend on the number of servers. It
 * keeps a watermark below which all is evicted, and so an incremental checkpoint needs no list of
 * the evicted keys. */
#include "embedding/table_state.h"

/* A partition is searched for old entries this many times in --table evict-after. One that is full
 * makes room for this share of its quota at once. Both keep the work for each key constant. */
enum { SWEEP_COUNT = 8, CLEARED_SHARE = 16 };

struct ps_senior {
    uint64_t key;
    uint32_t stamp, cost;
};

size_t ps_rows_cost(struct ps_row_form form)
{
    return sizeof(struct ps_record) + ps_row_size(form) + PS_HASH_PARTITION_INDEX_SIZE;
}

static size_t cost_of(const struct ps_rows *r, size_t kind)
{
    return r->present->chunks[kind].record_size + PS_HASH_PARTITION_INDEX_SIZE;
}

static size_t cost_of_partition(const struct ps_rows *r, size_t partition)
{
    return r->present->shelves[PS_ROW][partition].count * cost_of(r, PS_ROW) +
           r->present->shelves[PS_CANDIDATE][partition].count * cost_of(r, PS_CANDIDATE);
}

void ps_rows_add_up(const struct ps_rows *r, uint64_t *row_count, uint64_t *size)
{
    for (size_t partition = r->first_partition; partition < r->end_partition; partition++) {
        *row_count += r->present->shelves[PS_ROW][partition].count;
        *size += cost_of_partition(r, partition);
    }
}

bool ps_rows_are_full(const struct ps_rows *r)
{
    return r->is_full;
}

static bool is_evicted(const struct ps_record *record, struct ps_age floor)
{
    return ps_age_is_below((struct ps_age){record->stamp, record->key}, floor);
}

static int clear_hash_partition(struct ps_rows *r, enum ps_entry_kind kind, size_t partition,
                                struct ps_age floor, struct ps_error *err)
{
    struct ps_hash_partition *hash_partition = &r->present->shelves[kind][partition];
    struct ps_chunks *chunks = &r->present->chunks[kind];
    struct ps_layer *pinned = r->present->older;
    if (pinned) {
        struct ps_hash_partition *kept = &pinned->shelves[kind][partition];
        size_t count = kept->count;
        for (uint32_t number = 0; number < hash_partition->count; number++) {
            const struct ps_record *record = ps_hash_partition_at(hash_partition, chunks, number);
            if (is_evicted(record, floor) && record->stamp <= pinned->stamp)
                count++;
        }
        if (ps_hash_partition_reserve(kept, &pinned->chunks[kind], count, partition, err) < 0)
            return -1;
    }
    for (uint32_t number = hash_partition->count; number-- > 0;) {
        const struct ps_record *record = ps_hash_partition_at(hash_partition, chunks, number);
        if (!is_evicted(record, floor))
            continue;
        if (ps_rows_preserve(r, kind, record, err) < 0)
            return -1;
        ps_hash_partition_remove(hash_partition, chunks, number);
    }
    return 0;
}

static int raise_floor(struct ps_rows *r, size_t partition, struct ps_age floor,
                       struct ps_error *err)
{
    struct ps_age *present = &r->present->state.floors[partition];
    if (!ps_age_is_below(*present, floor))
        return 0;
    *present = floor;
    if (clear_hash_partition(r, PS_ROW, partition, floor, err) < 0)
        return -1;
    return clear_hash_partition(r, PS_CANDIDATE, partition, floor, err);
}

static struct ps_age age_of(struct ps_senior senior)
{
    return (struct ps_age){senior.stamp, senior.key};
}

/* The lowest watermark that leaves at most `size` bytes of the items, which cost more. It is a
 * quickselect, whose inner loop has no branch. */
static struct ps_age select_floor(struct ps_senior *seniors, size_t count, size_t size,
                                  uint64_t stamp)
{
    struct ps_age floor = {(uint32_t)stamp + 1, 0};
    while (count > 0) {
        struct ps_senior *drawn = &seniors[ps_random_draw(stamp, count) % count], pivot = *drawn;
        *drawn = seniors[--count];
        size_t older_count = 0, newer_size = pivot.cost;
        for (size_t i = 0; i < count; i++) {
            struct ps_senior senior = seniors[i];
            bool is_older = ps_age_is_below(age_of(senior), age_of(pivot));
            seniors[i] = seniors[older_count];
            seniors[older_count] = senior;
            older_count += is_older;
            newer_size += is_older ? 0 : senior.cost;
        }
        if (newer_size <= size) {
            floor = age_of(pivot);
            size -= newer_size;
            count = older_count;
        } else {
            seniors += older_count;
            count -= older_count;
        }
    }
    return floor;
}

static int make_room(struct ps_rows *r, size_t partition, size_t size, uint64_t stamp,
                     struct ps_error *err)
{
    size_t count = 0;
    for (size_t kind = 0; kind < PS_ENTRY_KIND_COUNT; kind++) {
        const struct ps_hash_partition *hash_partition = &r->present->shelves[kind][partition];
        if (ps_grow(&r->seniors, &r->senior_capacity, count + hash_partition->count,
                    sizeof *r->seniors, err) < 0)
            return -1;
        for (uint32_t number = 0; number < hash_partition->count; number++) {
            const struct ps_record *record =
                ps_hash_partition_at(hash_partition, &r->present->chunks[kind], number);
            r->seniors[count++] =
                (struct ps_senior){record->key, record->stamp, (uint32_t)cost_of(r, kind)};
        }
    }
    return raise_floor(r, partition, select_floor(r->seniors, count, size, stamp), err);
}

static int sweep(struct ps_rows *r, uint64_t stamp, struct ps_error *err)
{
    uint64_t age = r->rules.evict_after, period = ps_divide_up(age, SWEEP_COUNT);
    if (age == 0 || stamp < age)
        return 0;
    /* Each step of a period sweeps its share of the partitions. */
    size_t first = ps_divide_up(stamp % period * PS_PARTITION_COUNT, period);
    size_t end = ps_divide_up((stamp % period + 1) * PS_PARTITION_COUNT, period);
    for (size_t p = PS_MAX(first, r->first_partition); p < PS_MIN(end, r->end_partition); p++)
        if (raise_floor(r, p, (struct ps_age){(uint32_t)(stamp - age + 1), 0}, err) < 0)
            return -1;
    return 0;
}

int ps_rows_evict(struct ps_rows *r, uint64_t stamp, struct ps_error *err)
{
    if (sweep(r, stamp, err) < 0)
        return -1;
    size_t quota = r->rules.memory_size / PS_PARTITION_COUNT, total = 0;
    for (size_t p = r->first_partition; r->rules.memory_size && p < r->end_partition; p++) {
        size_t size = cost_of_partition(r, p);
        size_t kept_size = PS_MAX(quota - quota / CLEARED_SHARE, cost_of(r, PS_ROW));
        if (r->rules.when_full == PS_FULL_STOPS)
            total += size;
        else if (size > quota && make_room(r, p, kept_size, stamp, err) < 0)
            return -1;
    }
    r->is_full = total > quota * (r->end_partition - r->first_partition);
    return 0;
}
