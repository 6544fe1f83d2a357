#include "embedding/key_batch.h"

/* How many keys ahead a bucket, or a block's address, is fetched. */
enum { AHEAD = 64 };

PS_FOR_EACH_ISA void ps_key_batch_hash(struct ps_key_batch *batch, size_t first)
{
    for (size_t i = first, count = batch->count; i < count; i++)
        batch->hashes[i] = ps_key_hash(batch->keys[i]);
}

PS_FOR_EACH_ISA void ps_key_subset_fill(struct ps_key_subset *subset, size_t count)
{
    subset->count = count;
    for (size_t i = 0; i < count; i++)
        subset->at[i] = (uint16_t)i;
}

static const struct ps_hash_map *partition_at(const struct ps_key_batch *batch, size_t at,
                                              const struct ps_hash_map *partitions)
{
    return &partitions[ps_partition_of(batch->hashes[at])];
}

static inline const union ps_hash_bucket *prefetch_home(const struct ps_hash_map *partitions,
                                                        uint64_t hash)
{
    static const union ps_hash_bucket empty;
    const struct ps_hash_map *part = &partitions[ps_partition_of(hash)];
    const union ps_hash_bucket *home =
        (part->index ? part->index : &empty) + ps_hash_map_home(part, hash);
    __builtin_prefetch(home);
    return home;
}

PS_FOR_EACH_ISA static void guess_from_index(const struct ps_key_batch *batch,
                                             const struct ps_key_subset *wanted,
                                             struct ps_item_search search,
                                             uint32_t *restrict numbers)
{
    const union ps_hash_bucket *homes[AHEAD];
    struct ps_key_subset overflowed;
    size_t count = wanted->count, overflowed_count = 0;
    for (size_t i = 0; i < PS_MIN(count, AHEAD); i++)
        homes[i] = prefetch_home(search.partitions, batch->hashes[wanted->at[i]]);
    for (size_t i = 0; i < count; i++) {
        const union ps_hash_bucket *home = homes[i % AHEAD];
        if (i + AHEAD < count)
            homes[i % AHEAD] =
                prefetch_home(search.partitions, batch->hashes[wanted->at[i + AHEAD]]);
        uint16_t at = wanted->at[i];
        if (!ps_hash_bucket_guess(home, partition_at(batch, at, search.partitions),
                                  batch->hashes[at], &numbers[at])) {
            __builtin_prefetch(home + 1);
            overflowed.at[overflowed_count++] = at;
        }
    }
    for (size_t i = 0; i < overflowed_count; i++) {
        uint16_t at = overflowed.at[i];
        numbers[at] = ps_hash_map_find(partition_at(batch, at, search.partitions), search.pool,
                                       batch->keys[at], batch->hashes[at], false);
    }
}

/* Starts `guessed` with the keys that have a number, and `missing` with the others. That is as good
 * as random, so there is no branch: each key is written to both, and counted in one. */
static void split(const struct ps_key_subset *wanted, const uint32_t *numbers,
                  struct ps_key_subset *restrict guessed, struct ps_key_subset *restrict missing)
{
    size_t count = wanted->count, missing_count = 0;
    for (size_t i = 0; i < count; i++) {
        uint16_t at = wanted->at[i];
        guessed->at[i - missing_count] = missing->at[missing_count] = at;
        missing_count += numbers[at] == PS_KEY_NOT_FOUND;
    }
    guessed->count = count - missing_count;
    missing->count = missing_count;
}

/* Starts `guessed` with the keys for which the leader's number is worth a try, and `rest` with the
 * others. The leader may have grown by some of this batch's keys. */
static void guess_from_leader(const struct ps_key_batch *batch, const struct ps_key_subset *wanted,
                              struct ps_item_search search, struct ps_key_subset *restrict guessed,
                              struct ps_key_subset *restrict rest)
{
    enum { LEAD_MAX = 4 };
    size_t guessed_count = 0, rest_count = 0;
    for (size_t i = 0; i < wanted->count; i++) {
        uint16_t at = wanted->at[i];
        size_t partition = ps_partition_of(batch->hashes[at]);
        uint32_t count = search.partitions[partition].count;
        uint32_t lead = search.leader->partitions[partition].count - count;
        size_t is_likely = (size_t)(search.leader->numbers[at] < count) & (lead <= LEAD_MAX);
        guessed->at[guessed_count] = rest->at[rest_count] = at;
        guessed_count += is_likely;
        rest_count += 1 - is_likely;
    }
    guessed->count = guessed_count;
    rest->count = rest_count;
}

static inline void prefetch_block_address(const struct ps_key_batch *batch, size_t at,
                                          const uint32_t *numbers, struct ps_item_search search)
{
    ps_hash_map_prefetch_block_address(partition_at(batch, at, search.partitions), search.pool,
                                       numbers[at]);
}

/* Finds and fetches the items that the numbers name. */
static void fetch_items(const struct ps_key_batch *batch, const struct ps_key_subset *guessed,
                        const uint32_t *numbers, struct ps_item_search search,
                        struct ps_hash_item **restrict items)
{
    size_t count = guessed->count, size = sizeof(struct ps_hash_item) + search.used_size;
    for (size_t i = 0; i < PS_MIN(count, AHEAD); i++)
        prefetch_block_address(batch, guessed->at[i], numbers, search);
    for (size_t i = 0; i < count; i++) {
        if (i + AHEAD < count)
            prefetch_block_address(batch, guessed->at[i + AHEAD], numbers, search);
        uint16_t at = guessed->at[i];
        items[at] =
            ps_hash_map_at(partition_at(batch, at, search.partitions), search.pool, numbers[at]);
        ps_prefetch_item(items[at], size);
    }
}

/* Adds each guessed key to those found, or to `wrong`. */
static void verify(const struct ps_key_batch *batch, const struct ps_key_subset *guessed,
                   const uint32_t *numbers, struct ps_item_search search,
                   struct ps_found_items *restrict result, struct ps_key_subset *restrict wrong)
{
    fetch_items(batch, guessed, numbers, search, result->items);
    size_t found_count = result->found.count;
    for (size_t i = 0, count = guessed->count; i < count; i++) {
        uint16_t at = guessed->at[i];
        if (result->items[at]->key == batch->keys[at])
            result->found.at[found_count++] = at;
        else
            wrong->at[wrong->count++] = at;
    }
    result->found.count = found_count;
}

static void find_one(const struct ps_key_batch *batch, uint16_t at, struct ps_item_search search,
                     uint32_t *numbers, struct ps_found_items *result)
{
    const struct ps_hash_map *part = partition_at(batch, at, search.partitions);
    numbers[at] = ps_hash_map_find(part, search.pool, batch->keys[at], batch->hashes[at], true);
    if (numbers[at] == PS_KEY_NOT_FOUND) {
        result->missing.at[result->missing.count++] = at;
    } else {
        result->items[at] = ps_hash_map_at(part, search.pool, numbers[at]);
        result->found.at[result->found.count++] = at;
    }
}

void ps_key_batch_find(const struct ps_key_batch *batch, const struct ps_key_subset *wanted,
                       struct ps_item_search search, struct ps_found_items *result)
{
    struct ps_key_subset guessed = {0}, rest, wrong;
    uint32_t own_numbers[PS_KEY_BATCH_MAX], *numbers = own_numbers;
    result->found.count = 0;
    if (search.leader && search.leader->partitions) {
        guess_from_leader(batch, wanted, search, &guessed, &rest);
        verify(batch, &guessed, search.leader->numbers, search, result, &rest);
        wanted = &rest;
    } else if (search.leader) {
        search.leader->partitions = search.partitions;
        numbers = search.leader->numbers;
    }
    guess_from_index(batch, wanted, search, numbers);
    split(wanted, numbers, &guessed, &result->missing);
    wrong.count = 0;
    verify(batch, &guessed, numbers, search, result, &wrong);
    for (size_t i = 0; i < wrong.count; i++)
        find_one(batch, wrong.at[i], search, numbers, result);
}

void ps_key_batch_prefetch_room(const struct ps_key_batch *batch, const struct ps_key_subset *keys,
                                const struct ps_hash_map *partitions,
                                const struct ps_item_pool *pool)
{
    for (size_t i = 0; i < keys->count; i++) {
        const struct ps_hash_map *part = partition_at(batch, keys->at[i], partitions);
        if (part->blocks)
            ps_hash_map_prefetch_block_address(part, pool, part->count);
    }
    for (size_t i = 0; i < keys->count; i++) {
        const struct ps_hash_map *part = partition_at(batch, keys->at[i], partitions);
        if (part->count >> pool->shift < part->block_count)
            ps_prefetch_item(ps_hash_map_at(part, pool, part->count), pool->item_size);
    }
}
