#include "embedding/item_pool.h"

#include "base/aligned_block.h"

#include <stdlib.h>
#include <string.h>

/* Slabs double in size, so a small table stays small and a big one is nearly all on huge pages. A
 * slab starts with the address of the previous slab, and a free block with that of the next. */
enum { SLAB_HEAD_SIZE = PS_CACHE_LINE_SIZE, SLAB_SIZE_MIN = 16 << 10, SLAB_SIZE_MAX = 8 << 20 };

/* Narrow items in big blocks would have a page for every few. */
enum { SHIFT_MAX = 4 };

struct ps_item_pool ps_item_pool_of(size_t body_size, size_t block_size)
{
    struct ps_item_pool pool = {sizeof(struct ps_hash_item) + body_size};
    while (pool.item_size << pool.shift < block_size && pool.shift < SHIFT_MAX)
        pool.shift++;
    return pool;
}

static void push(uint8_t **list, uint8_t *block)
{
    memcpy(block, list, sizeof *list);
    *list = block;
}

static uint8_t *pop(uint8_t **list)
{
    uint8_t *block = *list;
    memcpy(list, block, sizeof *list);
    return block;
}

void ps_item_pool_free(struct ps_item_pool *pool)
{
    while (pool->slab)
        free(pop(&pool->slab));
}

/* A spin lock, as this folder makes no system call. It is held for a few instructions, except to
 * add a slab. */
static void lock(struct ps_item_pool *pool)
{
    while (atomic_exchange_explicit(&pool->is_locked, true, memory_order_acquire))
        while (atomic_load_explicit(&pool->is_locked, memory_order_relaxed))
            continue;
}

static void unlock(struct ps_item_pool *pool)
{
    atomic_store_explicit(&pool->is_locked, false, memory_order_release);
}

static uint8_t *cut_block(struct ps_item_pool *pool, struct ps_error *err)
{
    size_t size = pool->item_size << pool->shift;
    if (pool->slab_used_size + size > pool->slab_size) {
        size_t slab_size = PS_MIN(PS_MAX(2 * pool->slab_size, SLAB_SIZE_MIN), SLAB_SIZE_MAX);
        while (slab_size < SLAB_HEAD_SIZE + size)
            slab_size *= 2;
        uint8_t *slab = ps_allocate_aligned_untouched(slab_size, err);
        if (!slab)
            return NULL;
        push(&pool->slab, slab);
        pool->slab_size = slab_size;
        pool->slab_used_size = SLAB_HEAD_SIZE;
    }
    pool->slab_used_size += size;
    __builtin_prefetch(pool->slab + pool->slab_used_size);
    return pool->slab + pool->slab_used_size - size;
}

uint8_t *ps_item_pool_take(struct ps_item_pool *pool, struct ps_error *err)
{
    lock(pool);
    uint8_t *block = pool->free_list ? pop(&pool->free_list) : cut_block(pool, err);
    pool->taken_count += block != NULL;
    unlock(pool);
    return block;
}

void ps_item_pool_return(struct ps_item_pool *pool, uint8_t *block)
{
    lock(pool);
    push(&pool->free_list, block);
    pool->taken_count--;
    unlock(pool);
}
