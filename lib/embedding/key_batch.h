/* Finds the items of a few hundred keys at once.
 *
 * The way from a key to its item leads through an index, a list of blocks and a block, each of
 * which misses the cache. So all the keys take each of those steps together, and each step fetches
 * ahead. Tables that were given the same keys in the same order have the same item numbers, so the
 * numbers found in one table serve as guesses for the next, which then needs no index.
 *
 * Everything here is a plain value on its thread's stack, and nothing changes a table. */
#pragma once

#include "embedding/hash_map.h"

enum { PS_KEY_BATCH_MAX = 1024 };

struct ps_key_batch {
    size_t count;
    uint64_t keys[PS_KEY_BATCH_MAX], hashes[PS_KEY_BATCH_MAX];
};

/* Writes the hashes of the keys from `first` on. */
void ps_key_batch_hash(struct ps_key_batch *batch, size_t first);

/* Some of a batch's keys, by their positions in it. */
struct ps_key_subset {
    size_t count;
    uint16_t at[PS_KEY_BATCH_MAX];
};

/* Lists the first count positions. */
void ps_key_subset_fill(struct ps_key_subset *subset, size_t count);

/* Where one table's items were, by position in the batch. */
struct ps_item_numbers {
    const struct ps_hash_map *partitions; /* NULL until there has been a search */
    uint32_t numbers[PS_KEY_BATCH_MAX];
};

struct ps_item_search {
    const struct ps_hash_map *partitions; /* all PS_PARTITION_COUNT */
    const struct ps_item_pool *pool;
    size_t used_size; /* how much of each item's body to fetch */
    /* NULL; or what the first search for this subset fills, and later ones take guesses from. */
    struct ps_item_numbers *leader;
};

struct ps_found_items {
    struct ps_key_subset found, missing;
    struct ps_hash_item *items[PS_KEY_BATCH_MAX]; /* by position in the batch, for those found */
};

void ps_key_batch_find(const struct ps_key_batch *batch, const struct ps_key_subset *wanted,
                       struct ps_item_search search, struct ps_found_items *result);

/* Starts to fetch the memory in which the keys' partitions will put their next items. */
void ps_key_batch_prefetch_room(const struct ps_key_batch *batch, const struct ps_key_subset *keys,
                                const struct ps_hash_map *partitions,
                                const struct ps_item_pool *pool);
