/* Evicts an embedding table's least recently used entries, by age and under a memory limit.
 *
 * Each partition decides on its own, so the result does not depend on the number of servers. It
 * keeps a watermark below which all is evicted, and so an incremental checkpoint needs no list of
 * the evicted keys. */
#include "embedding/table_internal.h"

/* A partition is searched for old entries this many times in --table evict-after. One that is full
 * makes room for this share of its quota at once. Both keep the work for each key constant. */
enum { SWEEP_COUNT = 8, CLEARED_SHARE = 16 };

/* How many items ahead a search of a partition fetches. */
enum { AHEAD = 48 };

struct ps_lru_item {
    uint64_t key;
    uint32_t last_used, cost;
};

size_t ps_row_memory_size(struct ps_row_layout form)
{
    return sizeof(struct ps_hash_item) + ps_row_size(form) + PS_HASH_MAP_INDEX_SIZE;
}

static size_t cost_of(const struct ps_embedding_table *t, size_t kind)
{
    return t->current->pools[kind].item_size + PS_HASH_MAP_INDEX_SIZE;
}

static size_t cost_of_partition(const struct ps_embedding_table *t, size_t partition)
{
    return t->current->partitions[PS_ROW][partition].count * cost_of(t, PS_ROW) +
           t->current->partitions[PS_CANDIDATE][partition].count * cost_of(t, PS_CANDIDATE);
}

void ps_embedding_table_add_usage(const struct ps_embedding_table *t, uint64_t *row_count,
                                  uint64_t *size)
{
    for (size_t partition = t->first_partition; partition < t->end_partition; partition++) {
        *row_count += t->current->partitions[PS_ROW][partition].count;
        *size += cost_of_partition(t, partition);
    }
}

bool ps_embedding_table_is_full(const struct ps_embedding_table *t)
{
    return t->is_full;
}

static bool is_evicted(const struct ps_hash_item *item, struct ps_lru_key watermark)
{
    return ps_lru_key_is_below((struct ps_lru_key){item->last_used, item->key}, watermark);
}

/* Makes the snapshot's index fit what is about to be evicted. After a restore that comes in the
 * order of its hashes, and would crowd one end of a growing index. */
static int reserve_in_snapshot(struct ps_embedding_table *t, enum ps_entry_kind kind,
                               size_t partition, struct ps_lru_key watermark, struct ps_error *err)
{
    struct ps_overlay *snapshot = t->current->older;
    const struct ps_hash_map *part = &t->current->partitions[kind][partition];
    struct ps_hash_map *kept = &snapshot->partitions[kind][partition];
    size_t count = kept->count;
    for (uint32_t number = 0; number < part->count; number++) {
        const struct ps_hash_item *item = ps_hash_map_at(part, &t->current->pools[kind], number);
        if (is_evicted(item, watermark) && item->last_used <= snapshot->total_step)
            count++;
    }
    return ps_hash_map_reserve(kept, &snapshot->pools[kind], count, partition, err);
}

/* Goes from the last item to the first, because a removal moves the last into the hole. */
static int evict_below(struct ps_embedding_table *t, enum ps_entry_kind kind, size_t partition,
                       struct ps_lru_key watermark, struct ps_error *err)
{
    struct ps_hash_map *part = &t->current->partitions[kind][partition];
    struct ps_item_pool *pool = &t->current->pools[kind];
    if (t->current->older && reserve_in_snapshot(t, kind, partition, watermark, err) < 0)
        return -1;
    ps_hash_map_prefetch_index(part);
    for (uint32_t number = part->count; number > 0 && part->count - number < AHEAD; number--)
        ps_prefetch_item(ps_hash_map_at(part, pool, number - 1), pool->item_size);
    for (uint32_t number = part->count; number-- > 0;) {
        if (number >= AHEAD)
            __builtin_prefetch(&ps_hash_map_at(part, pool, number - AHEAD)->last_used);
        const struct ps_hash_item *item = ps_hash_map_at(part, pool, number);
        if (!is_evicted(item, watermark))
            continue;
        if (ps_overlay_preserve(t->current->older, kind, item, err) < 0)
            return -1;
        ps_hash_map_remove(part, pool, number);
    }
    return 0;
}

static int raise_watermark(struct ps_embedding_table *t, size_t partition,
                           struct ps_lru_key watermark, struct ps_error *err)
{
    struct ps_lru_key *current = &t->current->state.watermarks[partition];
    if (!ps_lru_key_is_below(*current, watermark))
        return 0;
    *current = watermark;
    if (evict_below(t, PS_ROW, partition, watermark, err) < 0)
        return -1;
    return evict_below(t, PS_CANDIDATE, partition, watermark, err);
}

static struct ps_lru_key lru_key_of(struct ps_lru_item item)
{
    return (struct ps_lru_key){item.last_used, item.key};
}

/* The lowest watermark that leaves at most `size` bytes of the items, which cost more. It is a
 * quickselect, whose inner loop has no branch. */
static struct ps_lru_key select_watermark(struct ps_lru_item *lru_items, size_t count, size_t size,
                                          uint64_t total_step)
{
    struct ps_lru_key watermark = {(uint32_t)total_step + 1, 0};
    while (count > 0) {
        struct ps_lru_item *drawn = &lru_items[ps_random_draw(total_step, count) % count],
                           pivot = *drawn;
        *drawn = lru_items[--count];
        size_t older_count = 0, newer_size = pivot.cost;
        for (size_t i = 0; i < count; i++) {
            struct ps_lru_item item = lru_items[i];
            bool is_older = ps_lru_key_is_below(lru_key_of(item), lru_key_of(pivot));
            lru_items[i] = lru_items[older_count];
            lru_items[older_count] = item;
            older_count += is_older;
            newer_size += is_older ? 0 : item.cost;
        }
        if (newer_size <= size) {
            watermark = lru_key_of(pivot);
            size -= newer_size;
            count = older_count;
        } else {
            lru_items += older_count;
            count -= older_count;
        }
    }
    return watermark;
}

static int make_room(struct ps_embedding_table *t, size_t partition, size_t size,
                     uint64_t total_step, struct ps_error *err)
{
    size_t count = 0;
    for (size_t kind = 0; kind < PS_ENTRY_KIND_COUNT; kind++) {
        const struct ps_hash_map *part = &t->current->partitions[kind][partition];
        if (ps_grow(&t->lru_items, &t->lru_capacity, count + part->count, sizeof *t->lru_items,
                    err) < 0)
            return -1;
        const struct ps_item_pool *pool = &t->current->pools[kind];
        for (uint32_t number = 0; number < part->count; number++) {
            if (number + AHEAD < part->count)
                __builtin_prefetch(ps_hash_map_at(part, pool, number + AHEAD));
            const struct ps_hash_item *item = ps_hash_map_at(part, pool, number);
            t->lru_items[count++] =
                (struct ps_lru_item){item->key, item->last_used, (uint32_t)cost_of(t, kind)};
        }
    }
    return raise_watermark(t, partition, select_watermark(t->lru_items, count, size, total_step),
                           err);
}

static int sweep(struct ps_embedding_table *t, uint64_t total_step, struct ps_error *err)
{
    uint64_t age = t->config.evict_after, period = ps_divide_up(age, SWEEP_COUNT);
    if (age == 0 || total_step < age)
        return 0;
    /* Each step of a period sweeps its share of the partitions. */
    size_t first = ps_divide_up(total_step % period * PS_PARTITION_COUNT, period);
    size_t end = ps_divide_up((total_step % period + 1) * PS_PARTITION_COUNT, period);
    for (size_t p = PS_MAX(first, t->first_partition); p < PS_MIN(end, t->end_partition); p++)
        if (raise_watermark(t, p, (struct ps_lru_key){(uint32_t)(total_step - age + 1), 0}, err) <
            0)
            return -1;
    return 0;
}

static int keep_quotas(struct ps_embedding_table *t, size_t quota, uint64_t total_step,
                       struct ps_error *err)
{
    size_t kept_size = PS_MAX(quota - quota / CLEARED_SHARE, cost_of(t, PS_ROW));
    for (size_t p = t->first_partition; p < t->end_partition; p++)
        if (cost_of_partition(t, p) > quota && make_room(t, p, kept_size, total_step, err) < 0)
            return -1;
    return 0;
}

static bool costs_more_than(const struct ps_embedding_table *t, size_t limit)
{
    /* Mostly even full blocks would be under the limit, and no partition need be read. */
    size_t bound = 0;
    for (size_t kind = 0; kind < PS_ENTRY_KIND_COUNT; kind++) {
        const struct ps_item_pool *pool = &t->current->pools[kind];
        bound += (pool->taken_count << pool->shift) * cost_of(t, kind);
    }
    if (bound <= limit)
        return false;
    uint64_t row_count = 0, size = 0;
    ps_embedding_table_add_usage(t, &row_count, &size);
    return size > limit;
}

int ps_embedding_table_evict(struct ps_embedding_table *t, uint64_t total_step,
                             struct ps_error *err)
{
    if (sweep(t, total_step, err) < 0)
        return -1;
    if (t->config.memory_size == 0)
        return 0;
    size_t quota = t->config.memory_size / PS_PARTITION_COUNT;
    if (t->config.when_full == PS_FULL_EVICTS)
        return keep_quotas(t, quota, total_step, err);
    t->is_full = costs_more_than(t, quota * (t->end_partition - t->first_partition));
    return 0;
}
