/* The hash table for one partition of an embedding table: items of one size under 64-bit keys.
 *
 * It is our own because memory per key decides how large a table can be. Items lie side by side in
 * small blocks, which never move as the table grows. An open-addressing index of four bytes a slot
 * finds them. Its buckets are cache lines, which are searched without a branch, fill from the front
 * and overflow into the next. They are in the order of their hashes, so a checkpoint can page
 * through them. A map belongs to one thread, but for reading. */
#pragma once

#include "embedding/item_pool.h"
#include "embedding/table_entry.h"

enum { PS_BUCKET_SLOT_COUNT = 16 };

typedef uint32_t ps_four_slots __attribute__((vector_size(16)));

/* A slot is 0, or an item's number + 1 under the map's number_mask, with the rest from its hash. */
union ps_hash_bucket {
    uint32_t slots[PS_BUCKET_SLOT_COUNT];
    ps_four_slots quarters[4];
};

/* Starts zeroed. Items are numbered from 0 to count - 1, in the order in which they were added. */
struct ps_hash_map {
    union ps_hash_bucket *index;
    uint8_t **blocks;
    uint32_t count, bucket_count, block_count, number_mask;
};

enum { PS_HASH_MAP_COUNT_MAX = (1 << 24) - 1 };
#define PS_KEY_NOT_FOUND UINT32_MAX

/* The most bytes of index for each item, except in a nearly empty partition. */
enum { PS_HASH_MAP_INDEX_SIZE = 8 };

/* Returns nothing to the pool. */
void ps_hash_map_free(struct ps_hash_map *part);

static inline struct ps_hash_item *ps_hash_map_at(const struct ps_hash_map *part,
                                                  const struct ps_item_pool *pool, uint32_t number)
{
    size_t within = number & ((1U << pool->shift) - 1);
    return (void *)(part->blocks[number >> pool->shift] + within * pool->item_size);
}

/* Starts to fetch what ps_hash_map_at will read. The number may be that of the next item. */
static inline void ps_hash_map_prefetch_block_address(const struct ps_hash_map *part,
                                                      const struct ps_item_pool *pool,
                                                      uint32_t number)
{
    __builtin_prefetch(part->blocks + (number >> pool->shift));
}

/* The bucket where the search for a hash starts. */
static inline uint32_t ps_hash_map_home(const struct ps_hash_map *part, uint64_t hash)
{
    return (uint32_t)((hash << PS_PARTITION_BITS >> 32) * part->bucket_count >> 32);
}

static inline uint32_t ps_hash_map_after(const struct ps_hash_map *part, uint32_t bucket)
{
    return bucket + 1 == part->bucket_count ? 0 : bucket + 1;
}

/* Searches one bucket of the map's index. Returns false if the search must go on in the next. Else
 * the number is PS_KEY_NOT_FOUND, which is certain, or an item's, which is nearly always right. */
static inline bool ps_hash_bucket_guess(const union ps_hash_bucket *bucket,
                                        const struct ps_hash_map *part, uint64_t hash,
                                        uint32_t *number)
{
    uint32_t tag_mask = ~part->number_mask, tag = (uint32_t)hash & tag_mask;
    ps_four_slots matches = {0};
    for (size_t i = 0; i < PS_COUNT_OF(bucket->quarters); i++)
        matches |= bucket->quarters[i] & (ps_four_slots)((bucket->quarters[i] & tag_mask) == tag);
    matches |= (ps_four_slots){matches[2], matches[3], matches[0], matches[1]};
    uint32_t match = (matches[0] | matches[1]) & part->number_mask;
    /* Two matches mix into a wrong number, which must still be an item's. */
    *number = PS_MIN(match, part->count) - 1;
    /* One test for "found, or not full", because either alone is unpredictable. */
    return (match | (bucket->slots[PS_BUCKET_SLOT_COUNT - 1] == 0)) != 0;
}

/* The item's number, or PS_KEY_NOT_FOUND. Without checks_key it reads only the index, and may name
 * another key's item. */
uint32_t ps_hash_map_find(const struct ps_hash_map *part, const struct ps_item_pool *pool,
                          uint64_t key, uint64_t hash, bool checks_key);

/* Makes the index fit count items. That must come before adding many in the order of their
 * hashes, which would otherwise crowd one end of the index. Partitions of different phases, from 0
 * to 63, grow at different counts, and so never all in one step. */
PS_MUST_CHECK int ps_hash_map_reserve(struct ps_hash_map *part, struct ps_item_pool *pool,
                                      size_t count, size_t phase, struct ps_error *err);

/* Adds a key that is not there yet. The caller writes the rest of the item. */
PS_MUST_CHECK struct ps_hash_item *ps_hash_map_add(struct ps_hash_map *part,
                                                   struct ps_item_pool *pool, uint64_t key,
                                                   struct ps_error *err);

/* Likewise for bulk loading, without indexing: ps_hash_map_reserve must follow the last. */
PS_MUST_CHECK struct ps_hash_item *ps_hash_map_append(struct ps_hash_map *part,
                                                      struct ps_item_pool *pool, uint64_t key,
                                                      struct ps_error *err);

/* Starts to fetch the index, before many removals. */
void ps_hash_map_prefetch_index(const struct ps_hash_map *part);

/* The last item takes over the removed one's number. */
void ps_hash_map_remove(struct ps_hash_map *part, struct ps_item_pool *pool, uint32_t number);

/* Visits the items whose hashes are from first to last, both of which lie in this partition. */
void ps_hash_map_visit(const struct ps_hash_map *part, const struct ps_item_pool *pool,
                       uint64_t first, uint64_t last,
                       void (*visit)(void *context, const struct ps_hash_item *item),
                       void *context);
