#include "embedding/hash_map.h"

#include <stdlib.h>

/* A slab starts with the address of the previous slab, and a free block with that of the next. */
enum { SLAB_HEAD_SIZE = PS_CACHE_LINE_SIZE, SLAB_SIZE_MIN = 16 << 10, SLAB_SIZE_MAX = 8 << 20 };

/* Rows are used in no order, so all but small tables are worth huge pages. */
enum { SMALL_SLAB_SIZE_MAX = 64 << 10, HUGE_SLAB_SIZE_MIN = 2 << 20 };

/* Narrow items in big blocks would have a page for every few. */
enum { SHIFT_MAX = 4 };

enum { PHASE_COUNT = 64, BUCKETS_MIN = 16, VISIT_AHEAD = 12 };
#define LOAD_MAX 0.8
#define GROWTH 1.5

struct ps_item_pool ps_item_pool_of(size_t body_size, size_t block_size)
{
    struct ps_item_pool pool = {sizeof(struct ps_hash_item) + body_size};
    while (pool.item_size << pool.shift < block_size && pool.shift < SHIFT_MAX)
        pool.shift++;
    return pool;
}

static uint8_t *link_of(const uint8_t *block)
{
    uint8_t *link;
    memcpy(&link, block, sizeof link);
    return link;
}

static void link_in(uint8_t **list, uint8_t *block)
{
    memcpy(block, list, sizeof *list);
    *list = block;
}

void ps_item_pool_free(struct ps_item_pool *pool)
{
    while (pool->slab) {
        uint8_t *slab = pool->slab;
        pool->slab = link_of(slab);
        free(slab);
    }
}

static uint8_t *take_block(struct ps_item_pool *c, struct ps_error *err)
{
    uint8_t *block = c->free_list;
    if (block) {
        c->free_list = link_of(block);
        return block;
    }
    size_t size = c->item_size << c->shift;
    if (c->slab_used_size + size > c->slab_size) {
        size_t slab_size = PS_MIN(PS_MAX(2 * c->slab_size, SLAB_SIZE_MIN), SLAB_SIZE_MAX);
        if (slab_size > SMALL_SLAB_SIZE_MAX)
            slab_size = PS_MAX(slab_size, HUGE_SLAB_SIZE_MIN);
        while (slab_size < SLAB_HEAD_SIZE + size)
            slab_size *= 2;
        uint8_t *slab = ps_allocate_aligned(slab_size, err);
        if (!slab)
            return NULL;
        link_in(&c->slab, slab);
        c->slab_size = slab_size;
        c->slab_used_size = SLAB_HEAD_SIZE;
    }
    c->slab_used_size += size;
    return c->slab + c->slab_used_size - size;
}

void ps_hash_map_free(struct ps_hash_map *p)
{
    free(p->index);
    free(p->blocks);
}

void ps_hash_map_clear(struct ps_hash_map *p)
{
    if (p->count > 0)
        memset(p->index, 0, p->bucket_count * sizeof *p->index);
    p->count = 0;
}

static void index_item(struct ps_hash_map *p, uint64_t key, uint32_t number)
{
    uint64_t hash = ps_key_hash(key);
    uint32_t bucket = ps_hash_map_home(p, hash);
    while (p->index[bucket])
        bucket = ps_hash_map_after(p, bucket);
    p->index[bucket] = (number + 1) << 8 | (uint8_t)hash;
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

int ps_hash_map_reserve(struct ps_hash_map *p, const struct ps_item_pool *pool, size_t count,
                        size_t phase, struct ps_error *err)
{
    if ((double)count <= p->bucket_count * LOAD_MAX)
        return 0;
    if (check_count(count, err) < 0)
        return -1;
    double buckets = BUCKETS_MIN * (1 + (GROWTH - 1) * (double)(phase % PHASE_COUNT) / PHASE_COUNT);
    while ((uint32_t)buckets * LOAD_MAX < (double)count)
        buckets *= GROWTH;
    uint32_t *index = ps_allocate((size_t)buckets, sizeof *index, err);
    if (!index)
        return -1;
    free(p->index);
    p->index = index;
    p->bucket_count = (uint32_t)buckets;
    for (uint32_t number = 0; number < p->count; number++) {
        __builtin_prefetch(ps_hash_map_at(p, pool, PS_MIN(number + 2 * VISIT_AHEAD, p->count - 1)));
        index_item(p, ps_hash_map_at(p, pool, number)->key, number);
    }
    return 0;
}

struct ps_hash_item *ps_hash_map_append(struct ps_hash_map *p, struct ps_item_pool *pool,
                                        uint64_t key, struct ps_error *err)
{
    if (p->count >> pool->shift == p->block_count) {
        size_t capacity = p->block_capacity;
        if (ps_grow(&p->blocks, &capacity, (size_t)p->block_count + 1, sizeof *p->blocks, err) < 0)
            return NULL;
        p->block_capacity = (uint32_t)capacity;
        p->blocks[p->block_count] = take_block(pool, err);
        if (!p->blocks[p->block_count])
            return NULL;
        p->block_count++;
    }
    if (check_count((size_t)p->count + 1, err) < 0)
        return NULL;
    struct ps_hash_item *item = ps_hash_map_at(p, pool, p->count++);
    item->key = key;
    return item;
}

struct ps_hash_item *ps_hash_map_add(struct ps_hash_map *p, struct ps_item_pool *pool, uint64_t key,
                                     struct ps_error *err)
{
    if (ps_hash_map_reserve(p, pool, (size_t)p->count + 1, ps_partition_of(ps_key_hash(key)), err) <
        0)
        return NULL;
    struct ps_hash_item *item = ps_hash_map_append(p, pool, key, err);
    if (item)
        index_item(p, key, p->count - 1);
    return item;
}

static uint32_t home_of(const struct ps_hash_map *p, const struct ps_item_pool *pool,
                        uint32_t number)
{
    return ps_hash_map_home(p, ps_key_hash(ps_hash_map_at(p, pool, number)->key));
}

static uint32_t bucket_of(const struct ps_hash_map *p, const struct ps_item_pool *pool,
                          uint32_t number)
{
    uint32_t bucket = home_of(p, pool, number);
    while (p->index[bucket] >> 8 != number + 1)
        bucket = ps_hash_map_after(p, bucket);
    return bucket;
}

static uint32_t distance(const struct ps_hash_map *p, uint32_t from, uint32_t to)
{
    return to >= from ? to - from : to + p->bucket_count - from;
}

void ps_hash_map_remove(struct ps_hash_map *p, struct ps_item_pool *pool, uint32_t number)
{
    /* Backward-shift deletion: later items move into the hole, so that no search stops short. */
    uint32_t hole = bucket_of(p, pool, number), last = --p->count;
    for (uint32_t at = ps_hash_map_after(p, hole); p->index[at]; at = ps_hash_map_after(p, at)) {
        if (distance(p, home_of(p, pool, (p->index[at] >> 8) - 1), at) >= distance(p, hole, at)) {
            p->index[hole] = p->index[at];
            hole = at;
        }
    }
    p->index[hole] = 0;
    if (number != last) {
        p->index[bucket_of(p, pool, last)] -= (last - number) << 8;
        memcpy(ps_hash_map_at(p, pool, number), ps_hash_map_at(p, pool, last), pool->item_size);
    }
    if (p->count <= (p->block_count - 1) << pool->shift)
        link_in(&pool->free_list, p->blocks[--p->block_count]);
}

void ps_hash_map_visit(const struct ps_hash_map *p, const struct ps_item_pool *pool, uint64_t first,
                       uint64_t last, void (*visit)(void *context, const struct ps_hash_item *item),
                       void *context)
{
    if (p->count == 0)
        return;
    uint32_t bucket = ps_hash_map_home(p, first),
             home_count = ps_hash_map_home(p, last) - bucket + 1;
    for (uint32_t done = 0; done < p->bucket_count && (done < home_count || p->index[bucket]);
         done++, bucket = ps_hash_map_after(p, bucket)) {
        uint32_t ahead = p->index[PS_MIN(bucket + VISIT_AHEAD, p->bucket_count - 1)];
        if (ahead)
            __builtin_prefetch(ps_hash_map_at(p, pool, (ahead >> 8) - 1));
        if (!p->index[bucket])
            continue;
        const struct ps_hash_item *item = ps_hash_map_at(p, pool, (p->index[bucket] >> 8) - 1);
        if (ps_key_hash(item->key) - first <= last - first)
            visit(context, item);
    }
}
