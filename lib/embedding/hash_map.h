/* The hash table for one partition of an embedding table: items of one size under 64-bit keys.
 *
 * It is our own because memory per key decides how large a table can be. Items lie side by side in
 * small blocks, which never move as the table grows. An open-addressing index of four bytes a
 * bucket finds them, and is in the order of their hashes but for collisions, so a checkpoint can
 * page through it. It belongs to one thread, but for reading. */
#pragma once

#include "embedding/table_entry.h"

struct __attribute__((packed, aligned(4))) ps_hash_item {
    uint64_t key;
    uint32_t last_used;
    uint8_t body[];
};

/* Allocates the blocks of all partitions with one item size, from slabs. */
struct ps_item_pool {
    size_t item_size;
    unsigned shift; /* a block holds 2^shift items */
    uint8_t *free_list, *slab;
    size_t slab_size, slab_used_size;
};

/* body_size is a multiple of four. A block has at least block_size bytes, or else 16 items. */
struct ps_item_pool ps_item_pool_of(size_t body_size, size_t block_size);
void ps_item_pool_free(struct ps_item_pool *pool);

/* Starts zeroed. Items are numbered from 0 to count - 1. */
struct ps_hash_map {
    uint32_t *index; /* 0, or an item's number + 1 above eight bits of its hash */
    uint8_t **blocks;
    uint32_t count, bucket_count, block_count, block_capacity;
};

enum { PS_HASH_MAP_COUNT_MAX = (1 << 24) - 1 };
#define PS_KEY_NOT_FOUND UINT32_MAX

/* The most bytes of index for each item, except in a nearly empty partition. */
enum { PS_HASH_MAP_INDEX_SIZE = 8 };

/* Neither returns the blocks to their pool. */
void ps_hash_map_free(struct ps_hash_map *part);
void ps_hash_map_clear(struct ps_hash_map *part);

static inline struct ps_hash_item *ps_hash_map_at(const struct ps_hash_map *part,
                                                  const struct ps_item_pool *pool, uint32_t number)
{
    size_t within = number & ((1U << pool->shift) - 1);
    return (void *)(part->blocks[number >> pool->shift] + within * pool->item_size);
}

static inline uint32_t ps_hash_map_home(const struct ps_hash_map *part, uint64_t hash)
{
    return (uint32_t)((hash << PS_PARTITION_BITS >> 32) * part->bucket_count >> 32);
}

static inline uint32_t ps_hash_map_after(const struct ps_hash_map *part, uint32_t bucket)
{
    return bucket + 1 == part->bucket_count ? 0 : bucket + 1;
}

/* The item's number, or PS_KEY_NOT_FOUND. Without checks_key it reads only the index, and
 * may name another key's item. */
static inline uint32_t ps_hash_map_find(const struct ps_hash_map *part,
                                        const struct ps_item_pool *pool, uint64_t key,
                                        uint64_t hash, bool checks_key)
{
    if (part->count == 0)
        return PS_KEY_NOT_FOUND;
    for (uint32_t bucket = ps_hash_map_home(part, hash);;
         bucket = ps_hash_map_after(part, bucket)) {
        uint32_t item = part->index[bucket], number = (item >> 8) - 1;
        if (item == 0 || ((uint8_t)item == (uint8_t)hash &&
                          (!checks_key || ps_hash_map_at(part, pool, number)->key == key)))
            return number;
    }
}

/* Makes the index fit count items. That must come before adding many in the order of their
 * hashes, which would otherwise crowd one end of the index. Partitions of different phases, from 0
 * to 63, grow at different counts, and so never all in one step. */
PS_MUST_CHECK int ps_hash_map_reserve(struct ps_hash_map *part, const struct ps_item_pool *pool,
                                      size_t count, size_t phase, struct ps_error *err);

/* Adds a key that is not there yet. The caller writes the rest of the item. */
PS_MUST_CHECK struct ps_hash_item *ps_hash_map_add(struct ps_hash_map *part,
                                                   struct ps_item_pool *pool, uint64_t key,
                                                   struct ps_error *err);

/* Likewise for bulk loading, without indexing: ps_hash_map_reserve must follow the last. */
PS_MUST_CHECK struct ps_hash_item *ps_hash_map_append(struct ps_hash_map *part,
                                                      struct ps_item_pool *pool, uint64_t key,
                                                      struct ps_error *err);

/* The last item takes over the removed one's number. */
void ps_hash_map_remove(struct ps_hash_map *part, struct ps_item_pool *pool, uint32_t number);

/* Visits the items whose hashes are from first to last, both of which lie in this partition. */
void ps_hash_map_visit(const struct ps_hash_map *part, const struct ps_item_pool *pool,
                       uint64_t first, uint64_t last,
                       void (*visit)(void *context, const struct ps_hash_item *item),
                       void *context);
