#include "embedding/key_batch.h"

/* How many keys ahead a bucket is fetched, and about how many cache lines ahead the items are. */
enum { BUCKETS_AHEAD = 64, LINKS_AHEAD = 64, LINES_AHEAD = 96 };

void ps_key_subset_fill(struct ps_key_subset *subset, size_t count)
{
    subset->count = count;
    for (size_t i = 0; i < count; i++)
        subset->at[i] = (uint16_t)i;
}

/* Whether a key is in a table is as good as random, so the loops below sort the keys into subsets
 * without a branch: each key is written to both, and counted in one. */

static inline void prefetch_bucket(const struct ps_hash_map *partitions, uint64_t hash)
{
    const struct ps_hash_map *part = &partitions[ps_partition_of(hash)];
    /* An empty map's index is NULL, which allows no pointer arithmetic. */
    if (part->index)
        __builtin_prefetch(&part->index[ps_hash_map_home(part, hash)]);
}

/* Adds each key to `guessed`, with a number, or to `missing`. */
static void guess_from_index(const struct ps_key_batch *batch, const struct ps_key_subset *wanted,
                             const struct ps_hash_map *partitions, uint32_t *restrict numbers,
                             struct ps_key_subset *restrict guessed,
                             struct ps_key_subset *restrict missing)
{
    size_t count = wanted->count, guessed_count = guessed->count, missing_count = missing->count;
    for (size_t i = 0; i < PS_MIN(count, BUCKETS_AHEAD); i++)
        prefetch_bucket(partitions, batch->hashes[wanted->at[i]]);
    for (size_t i = 0; i < count; i++) {
        if (i + BUCKETS_AHEAD < count)
            prefetch_bucket(partitions, batch->hashes[wanted->at[i + BUCKETS_AHEAD]]);
        uint16_t at = wanted->at[i];
        uint64_t hash = batch->hashes[at];
        uint32_t number = ps_hash_map_guess(&partitions[ps_partition_of(hash)], hash);
        numbers[at] = number;
        guessed->at[guessed_count] = missing->at[missing_count] = at;
        guessed_count += number != PS_KEY_NOT_FOUND;
        missing_count += number == PS_KEY_NOT_FOUND;
    }
    guessed->count = guessed_count;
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

/* Fetches the guessed items, and adds each key to those found or to `wrong`. */
static void verify(const struct ps_key_batch *batch, const struct ps_key_subset *guessed,
                   const uint32_t *numbers, struct ps_item_search search,
                   struct ps_found_items *restrict result, struct ps_key_subset *restrict wrong)
{
    size_t count = guessed->count, found_count = result->found.count;
    const struct ps_item_pool pool = {.item_size = search.pool->item_size,
                                      .shift = search.pool->shift};
    size_t size = sizeof(struct ps_hash_item) + search.used_size;
    for (size_t i = 0; i < count + LINKS_AHEAD; i++) {
        if (i < count) {
            uint16_t at = guessed->at[i];
            __builtin_prefetch(search.partitions[ps_partition_of(batch->hashes[at])].blocks +
                               (numbers[at] >> pool.shift));
        }
        if (i >= LINKS_AHEAD) {
            uint16_t at = guessed->at[i - LINKS_AHEAD];
            result->items[at] = ps_hash_map_at(
                &search.partitions[ps_partition_of(batch->hashes[at])], &pool, numbers[at]);
            ps_prefetch_item(result->items[at], size);
        }
    }
    for (size_t i = 0; i < count; i++) {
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
    const struct ps_hash_map *part = &search.partitions[ps_partition_of(batch->hashes[at])];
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
    struct ps_key_subset guessed, rest, wrong;
    uint32_t own_numbers[PS_KEY_BATCH_MAX], *numbers = own_numbers;
    result->found.count = result->missing.count = 0;
    if (search.leader && search.leader->partitions) {
        guess_from_leader(batch, wanted, search, &guessed, &rest);
        verify(batch, &guessed, search.leader->numbers, search, result, &rest);
        wanted = &rest;
    } else if (search.leader) {
        search.leader->partitions = search.partitions;
        numbers = search.leader->numbers;
    }
    guessed.count = wrong.count = 0;
    guess_from_index(batch, wanted, search.partitions, numbers, &guessed, &result->missing);
    verify(batch, &guessed, numbers, search, result, &wrong);
    for (size_t i = 0; i < wrong.count; i++)
        find_one(batch, wrong.at[i], search, numbers, result);
}

void ps_key_batch_prefetch_room(const struct ps_key_batch *batch, const struct ps_key_subset *keys,
                                const struct ps_hash_map *partitions,
                                const struct ps_item_pool *pool)
{
    for (size_t i = 0; i < keys->count; i++) {
        const struct ps_hash_map *part = &partitions[ps_partition_of(batch->hashes[keys->at[i]])];
        if (part->blocks)
            __builtin_prefetch(part->blocks + (part->count >> pool->shift));
    }
    for (size_t i = 0; i < keys->count; i++) {
        const struct ps_hash_map *part = &partitions[ps_partition_of(batch->hashes[keys->at[i]])];
        if (part->count >> pool->shift < part->block_count)
            ps_prefetch_item(ps_hash_map_at(part, pool, part->count), pool->item_size);
    }
}
