#include "embedding/hash_map.h"

#include <stdlib.h>

enum { SLOT_COUNT = PS_BUCKET_SLOT_COUNT, PHASE_COUNT = 64 };
#define GROWTH 1.5

/* How many items' keys are fetched at once for a new index. */
enum { REHASH_RUN = 64 };

/* Indexes of these many buckets come from the pool, and so are on its huge pages. A smaller one
 * would make few blocks when it is returned, and a larger one has huge pages of its own. */
enum { POOLED_BUCKETS_MIN = 32, POOLED_BUCKETS_MAX = 1 << 15 };

static bool is_pooled(size_t bucket_count)
{
    return bucket_count >= POOLED_BUCKETS_MIN && bucket_count < POOLED_BUCKETS_MAX;
}

/* At most four slots in five are used. */
static size_t capacity_of(size_t bucket_count)
{
    return bucket_count * SLOT_COUNT * 4 / 5;
}

static bool is_full(const union ps_hash_bucket *bucket)
{
    return bucket->slots[SLOT_COUNT - 1] != 0;
}

static inline uint32_t used_slot_count(const union ps_hash_bucket *bucket)
{
    /* A true comparison is -1. */
    ps_four_slots counts = {0};
    for (size_t i = 0; i < PS_COUNT_OF(bucket->quarters); i++)
        counts += (ps_four_slots)(bucket->quarters[i] == 0);
    counts += (ps_four_slots){counts[2], counts[3], counts[0], counts[1]};
    return SLOT_COUNT + counts[0] + counts[1];
}

static uint32_t number_in(const struct ps_hash_map *p, uint32_t slot)
{
    return (slot & p->number_mask) - 1;
}

static uint32_t slot_for(const struct ps_hash_map *p, uint64_t hash, uint32_t number)
{
    return ((uint32_t)hash & ~p->number_mask) | (number + 1);
}

void ps_hash_map_free(struct ps_hash_map *p)
{
    if (!is_pooled(p->bucket_count))
        free(p->index);
    free(p->blocks);
}

static uint32_t find_among_collisions(const struct ps_hash_map *p, const struct ps_item_pool *pool,
                                      uint64_t key, uint64_t hash)
{
    for (uint32_t at = ps_hash_map_home(p, hash);; at = ps_hash_map_after(p, at)) {
        for (size_t i = 0; i < SLOT_COUNT; i++) {
            uint32_t slot = p->index[at].slots[i], number = number_in(p, slot);
            if (slot == 0 ||
                (slot == slot_for(p, hash, number) && ps_hash_map_at(p, pool, number)->key == key))
                return number;
        }
    }
}

static uint32_t guess(const struct ps_hash_map *p, uint64_t hash)
{
    if (p->count == 0)
        return PS_KEY_NOT_FOUND;
    for (uint32_t at = ps_hash_map_home(p, hash);; at = ps_hash_map_after(p, at)) {
        uint32_t number;
        if (ps_hash_bucket_guess(&p->index[at], p, hash, &number))
            return number;
    }
}

uint32_t ps_hash_map_find(const struct ps_hash_map *p, const struct ps_item_pool *pool,
                          uint64_t key, uint64_t hash, bool checks_key)
{
    uint32_t number = guess(p, hash);
    if (!checks_key || number == PS_KEY_NOT_FOUND || ps_hash_map_at(p, pool, number)->key == key)
        return number;
    return find_among_collisions(p, pool, key, hash);
}

static inline void index_item(const struct ps_hash_map *p, uint64_t hash, uint32_t number)
{
    uint32_t at = ps_hash_map_home(p, hash);
    while (is_full(&p->index[at]))
        at = ps_hash_map_after(p, at);
    p->index[at].slots[used_slot_count(&p->index[at])] = slot_for(p, hash, number);
}

static int check_count(size_t count, struct ps_error *err)
{
    if (count > PS_HASH_MAP_COUNT_MAX)
        return ps_fail(err,
                       "more than %d keys in one step, or in one of an embedding table's %d "
                       "partitions, are over the limit",
                       PS_HASH_MAP_COUNT_MAX, PS_PARTITION_COUNT);
    return 0;
}

/* Takes the items in runs, each while the next is being fetched. The map is a copy, so that the
 * compiler need not read it again after each store to its index. */
static void index_all_items(struct ps_hash_map map, const struct ps_item_pool *pool)
{
    const struct ps_hash_item *items[REHASH_RUN];
    uint64_t hashes[REHASH_RUN];
    for (uint32_t first = 0, held_count = 0; first < map.count || held_count > 0;
         first += REHASH_RUN) {
        for (uint32_t i = 0; i < held_count; i++)
            hashes[i] = ps_key_hash(items[i]->key);
        uint32_t count = first < map.count ? PS_MIN(map.count - first, REHASH_RUN) : 0;
        for (uint32_t i = 0; i < count; i++) {
            items[i] = ps_hash_map_at(&map, pool, first + i);
            __builtin_prefetch(items[i]);
        }
        for (uint32_t i = 0; i < held_count; i++)
            index_item(&map, hashes[i], first - REHASH_RUN + i);
        held_count = count;
    }
}

static int replace_index(struct ps_hash_map *p, struct ps_item_pool *pool, uint32_t bucket_count,
                         struct ps_error *err)
{
    size_t size = bucket_count * sizeof *p->index;
    union ps_hash_bucket *index = is_pooled(bucket_count) ? ps_item_pool_take_lines(pool, size, err)
                                                          : ps_allocate_aligned(size, err);
    if (!index)
        return -1;
    if (is_pooled(p->bucket_count))
        ps_item_pool_return_lines(pool, p->index, p->bucket_count * sizeof *p->index);
    else
        free(p->index);
    p->index = index;
    p->bucket_count = bucket_count;
    return 0;
}

int ps_hash_map_reserve(struct ps_hash_map *p, struct ps_item_pool *pool, size_t count,
                        size_t phase, struct ps_error *err)
{
    if (count <= capacity_of(p->bucket_count))
        return 0;
    if (check_count(count, err) < 0)
        return -1;
    double buckets = 1 + (GROWTH - 1) * (double)(phase % PHASE_COUNT) / PHASE_COUNT;
    while (capacity_of((size_t)buckets) < count)
        buckets *= GROWTH;
    if (replace_index(p, pool, (uint32_t)buckets, err) < 0)
        return -1;
    /* The fewer bits the numbers take, the fewer guesses are wrong. */
    size_t number_max = PS_MIN(capacity_of(p->bucket_count), PS_HASH_MAP_COUNT_MAX);
    p->number_mask = UINT32_MAX >> __builtin_clz((uint32_t)number_max);
    index_all_items(*p, pool);
    return 0;
}

static int add_block(struct ps_hash_map *p, struct ps_item_pool *pool, struct ps_error *err)
{
    /* The list has room up to the next power of two, so its capacity need not be stored. */
    size_t capacity = p->block_count;
    if ((capacity & (capacity - 1)) == 0 &&
        ps_grow(&p->blocks, &capacity, capacity + 1, sizeof *p->blocks, err) < 0)
        return -1;
    p->blocks[p->block_count] = ps_item_pool_take(pool, err);
    if (!p->blocks[p->block_count])
        return -1;
    p->block_count++;
    return 0;
}

struct ps_hash_item *ps_hash_map_append(struct ps_hash_map *p, struct ps_item_pool *pool,
                                        uint64_t key, struct ps_error *err)
{
    if (check_count((size_t)p->count + 1, err) < 0)
        return NULL;
    if (p->count >> pool->shift == p->block_count && add_block(p, pool, err) < 0)
        return NULL;
    struct ps_hash_item *item = ps_hash_map_at(p, pool, p->count++);
    item->key = key;
    return item;
}

struct ps_hash_item *ps_hash_map_add(struct ps_hash_map *p, struct ps_item_pool *pool, uint64_t key,
                                     struct ps_error *err)
{
    uint64_t hash = ps_key_hash(key);
    if (p->count >= capacity_of(p->bucket_count) &&
        ps_hash_map_reserve(p, pool, (size_t)p->count + 1, ps_partition_of(hash), err) < 0)
        return NULL;
    struct ps_hash_item *item = ps_hash_map_append(p, pool, key, err);
    if (item)
        index_item(p, hash, p->count - 1);
    return item;
}

static uint64_t hash_of(const struct ps_hash_map *p, const struct ps_item_pool *pool,
                        uint32_t number)
{
    return ps_key_hash(ps_hash_map_at(p, pool, number)->key);
}

struct place {
    uint32_t bucket;
    uint32_t *slot;
};

static struct place place_of(const struct ps_hash_map *p, const struct ps_item_pool *pool,
                             uint32_t number)
{
    uint64_t hash = hash_of(p, pool, number);
    uint32_t slot = slot_for(p, hash, number);
    for (uint32_t at = ps_hash_map_home(p, hash);; at = ps_hash_map_after(p, at))
        for (size_t i = 0; i < SLOT_COUNT; i++)
            if (p->index[at].slots[i] == slot)
                return (struct place){at, &p->index[at].slots[i]};
}

static uint32_t distance(const struct ps_hash_map *p, uint32_t from, uint32_t to)
{
    return to >= from ? to - from : to + p->bucket_count - from;
}

/* An item in a later bucket whose search passes through this one; or none, with a NULL slot. */
static struct place find_overflow(const struct ps_hash_map *p, const struct ps_item_pool *pool,
                                  uint32_t bucket)
{
    for (uint32_t at = bucket; is_full(&p->index[at]);) {
        at = ps_hash_map_after(p, at);
        uint32_t *slots = p->index[at].slots;
        /* What overflowed came late, so it is likely to be near the end. */
        for (size_t i = used_slot_count(&p->index[at]); i-- > 0;) {
            uint32_t home = ps_hash_map_home(p, hash_of(p, pool, number_in(p, slots[i])));
            if (distance(p, home, at) >= distance(p, bucket, at))
                return (struct place){at, &slots[i]};
        }
    }
    return (struct place){0};
}

/* Backward-shift deletion: later items move into the hole, so that no search stops short. */
static void vacate(const struct ps_hash_map *p, const struct ps_item_pool *pool, struct place hole)
{
    for (struct place next = find_overflow(p, pool, hole.bucket); next.slot;
         next = find_overflow(p, pool, hole.bucket)) {
        *hole.slot = *next.slot;
        hole = next;
    }
    uint32_t *last = &p->index[hole.bucket].slots[used_slot_count(&p->index[hole.bucket]) - 1];
    *hole.slot = *last;
    *last = 0;
}

void ps_hash_map_prefetch_index(const struct ps_hash_map *p)
{
    for (uint32_t at = 0; at < p->bucket_count; at++)
        __builtin_prefetch(&p->index[at]);
}

void ps_hash_map_remove(struct ps_hash_map *p, struct ps_item_pool *pool, uint32_t number)
{
    vacate(p, pool, place_of(p, pool, number));
    uint32_t last = --p->count;
    if (number != last) {
        *place_of(p, pool, last).slot -= last - number;
        memcpy(ps_hash_map_at(p, pool, number), ps_hash_map_at(p, pool, last), pool->item_size);
    }
    if (p->count <= (p->block_count - 1) << pool->shift)
        ps_item_pool_return(pool, p->blocks[--p->block_count]);
}

void ps_hash_map_visit(const struct ps_hash_map *p, const struct ps_item_pool *pool, uint64_t first,
                       uint64_t last, void (*visit)(void *context, const struct ps_hash_item *item),
                       void *context)
{
    if (p->count == 0)
        return;
    uint32_t at = ps_hash_map_home(p, first), home_count = ps_hash_map_home(p, last) - at + 1;
    for (uint32_t done = 1; done <= p->bucket_count; done++) {
        const union ps_hash_bucket *bucket = &p->index[at];
        at = ps_hash_map_after(p, at);
        const union ps_hash_bucket *next = &p->index[at];
        for (size_t i = 0, count = used_slot_count(next); i < count; i++)
            __builtin_prefetch(ps_hash_map_at(p, pool, number_in(p, next->slots[i])));
        for (size_t i = 0, count = used_slot_count(bucket); i < count; i++) {
            const struct ps_hash_item *item =
                ps_hash_map_at(p, pool, number_in(p, bucket->slots[i]));
            if (ps_key_hash(item->key) - first <= last - first)
                visit(context, item);
        }
        if (done >= home_count && !is_full(bucket))
            return;
    }
}
