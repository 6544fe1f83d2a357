#include "convert/sorted_keys.h"

#include "embedding/entry.h"

#include <stdlib.h>

enum { KEYS_PER_PASS = 2000000, BLOCK_KEYS = 8192 };

static uint64_t pass_count(const struct ps_sorted_keys *iterator)
{
    return ps_divide_up(iterator->keys->shape.sizes[0], KEYS_PER_PASS);
}

static int compare_hashes(const void *a, const void *b)
{
    const struct ps_indexed_key *left = a, *right = b;
    return (left->hash > right->hash) - (left->hash < right->hash);
}

static int sort_pass(struct ps_sorted_keys *iterator, uint64_t pass, struct ps_error *err)
{
    size_t total = iterator->keys->shape.sizes[0];
    uint64_t keys[BLOCK_KEYS], passes = pass_count(iterator);
    iterator->count = iterator->returned_count = 0;
    for (size_t first = 0; first < total; first += BLOCK_KEYS) {
        size_t count = PS_MIN(total - first, BLOCK_KEYS);
        if (ps_file_read_at(iterator->keys->file, keys, count * sizeof *keys,
                            iterator->keys->offset + first * sizeof *keys, err) < 0)
            return -1;
        for (size_t i = 0; i < count; i++) {
            uint64_t hash = ps_key_hash(keys[i]);
            if ((hash >> 32) * passes >> 32 != pass)
                continue;
            if (ps_grow(&iterator->sorted, &iterator->capacity, iterator->count + 1,
                        sizeof *iterator->sorted, err) < 0)
                return -1;
            iterator->sorted[iterator->count++] = (struct ps_indexed_key){hash, keys[i], first + i};
        }
    }
    if (iterator->count > 0)
        qsort(iterator->sorted, iterator->count, sizeof *iterator->sorted, compare_hashes);
    return 0;
}

int ps_sorted_keys_next(struct ps_sorted_keys *iterator, struct ps_indexed_key *key,
                        struct ps_error *err)
{
    while (iterator->returned_count == iterator->count) {
        if (iterator->next_pass == pass_count(iterator))
            return 0;
        if (sort_pass(iterator, iterator->next_pass++, err) < 0)
            return -1;
    }
    *key = iterator->sorted[iterator->returned_count++];
    if (iterator->returned_count < iterator->count &&
        iterator->sorted[iterator->returned_count].key == key->key)
        return ps_fail(err, "%s has the key %ju twice", iterator->keys->name, (uintmax_t)key->key);
    return 1;
}

void ps_sorted_keys_free(struct ps_sorted_keys *iterator)
{
    free(iterator->sorted);
    *iterator = (struct ps_sorted_keys){0};
}
