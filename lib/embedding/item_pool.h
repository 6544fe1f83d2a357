/* Allocates the blocks of items for all partitions of a table, from slabs that it keeps until it is
 * freed. Any number of threads may take and return blocks at once. */
#pragma once

#include "base/memory.h"

#include <stdatomic.h>

struct __attribute__((packed, aligned(4))) ps_hash_item {
    uint64_t key;
    uint32_t last_used;
    uint8_t body[];
};

/* Starts to fetch an item's first `size` bytes. In a long one the processor's prefetcher goes on.
 */
static inline void ps_prefetch_item(const struct ps_hash_item *item, size_t size)
{
    enum { FETCHED_SIZE_MAX = 1024 };
    const uint8_t *bytes = (const void *)item;
    size = PS_MIN(size, FETCHED_SIZE_MAX);
    for (size_t at = 0; at < size; at += PS_CACHE_LINE_SIZE)
        __builtin_prefetch(bytes + at);
    __builtin_prefetch(bytes + size - 1);
}

struct ps_item_pool {
    size_t item_size;
    unsigned shift; /* a block holds 2^shift items */

    atomic_bool is_locked;
    size_t taken_count; /* of blocks */
    uint8_t *free_list, *slab;
    size_t slab_size, slab_used_size;
};

/* body_size is a multiple of four. A block has at least block_size bytes, or else 16 items. */
struct ps_item_pool ps_item_pool_of(size_t body_size, size_t block_size);
void ps_item_pool_free(struct ps_item_pool *pool);

/* The block is not zeroed. */
PS_MUST_CHECK uint8_t *ps_item_pool_take(struct ps_item_pool *pool, struct ps_error *err);
void ps_item_pool_return(struct ps_item_pool *pool, uint8_t *block);

/* Zeroed cache lines from the slabs, for an index. Once returned they become blocks, which a table
 * that has outgrown its index soon needs. */
PS_MUST_CHECK void *ps_item_pool_take_lines(struct ps_item_pool *pool, size_t size,
                                            struct ps_error *err);
void ps_item_pool_return_lines(struct ps_item_pool *pool, void *lines, size_t size);
