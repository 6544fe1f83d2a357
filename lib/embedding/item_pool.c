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

static void add_free_blocks(struct ps_item_pool *pool, uint8_t *memory, size_t size)
{
    size_t block_size = pool->item_size << pool->shift;
    for (size_t count = size / block_size; count-- > 0;)
        push(&pool->free_list, memory + count * block_size);
}

static int add_slab(struct ps_item_pool *pool, size_t wanted_size, struct ps_error *err)
{
    size_t slab_size = PS_MIN(PS_MAX(2 * pool->slab_size, SLAB_SIZE_MIN), SLAB_SIZE_MAX);
    while (slab_size < SLAB_HEAD_SIZE + wanted_size)
        slab_size *= 2;
    uint8_t *slab = ps_allocate_aligned_untouched(slab_size, err);
    if (!slab)
        return -1;
    if (pool->slab)
        add_free_blocks(pool, pool->slab + pool->slab_used_size,
                        pool->slab_size - pool->slab_used_size);
    push(&pool->slab, slab);
    pool->slab_size = slab_size;
    pool->slab_used_size = SLAB_HEAD_SIZE;
    return 0;
}

static uint8_t *cut(struct ps_item_pool *pool, size_t size, size_t alignment, struct ps_error *err)
{
    if (ps_round_up(pool->slab_used_size, alignment) + size > pool->slab_size &&
        add_slab(pool, size, err) < 0)
        return NULL;
    uint8_t *memory = pool->slab + ps_round_up(pool->slab_used_size, alignment);
    pool->slab_used_size = (size_t)(memory - pool->slab) + size;
    /* The next block is likely to be on another page. */
    __builtin_prefetch(memory + size);
    return memory;
}

uint8_t *ps_item_pool_take(struct ps_item_pool *pool, struct ps_error *err)
{
    lock(pool);
    uint8_t *block =
        pool->free_list ? pop(&pool->free_list) : cut(pool, pool->item_size << pool->shift, 1, err);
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

void *ps_item_pool_take_lines(struct ps_item_pool *pool, size_t size, struct ps_error *err)
{
    lock(pool);
    uint8_t *lines = cut(pool, size, PS_CACHE_LINE_SIZE, err);
    unlock(pool);
    return lines ? memset(lines, 0, size) : NULL;
}

void ps_item_pool_return_lines(struct ps_item_pool *pool, void *lines, size_t size)
{
    lock(pool);
    add_free_blocks(pool, lines, size);
    unlock(pool);
}
