#include "convert/sorted_keys.h"

#include "embedding/table_entry.h"

#include <stdlib.h>

enum { KEYS_PER_PASS = 2000000, BLOCK_KEYS = 8192 };

static int compare_hashes(const void *a, const void *b)
{
    const struct ps_indexed_key *left = a, *right = b;
    return (left->hash > right->hash) - (left->hash < right->hash);
}

static int sort_pass(struct ps_sorted_keys *it, uint64_t pass, uint64_t passes,
                     struct ps_error *err)
{
    size_t total = it->keys->shape.sizes[0];
    uint64_t keys[BLOCK_KEYS];
    it->count = it->returned_count = 0;
    for (size_t first = 0; first < total; first += BLOCK_KEYS) {
        size_t count = PS_MIN(total - first, BLOCK_KEYS);
        if (ps_file_read_at(it->keys->file, keys, count * sizeof *keys,
                            it->keys->offset + first * sizeof *keys, err) < 0)
            return -1;
        for (size_t i = 0; i < count; i++) {
            uint64_t hash = ps_key_hash(keys[i]);
            if ((hash >> 32) * passes >> 32 != pass)
                continue;
            if (ps_grow(&it->sorted, &it->capacity, it->count + 1, sizeof *it->sorted, err) < 0)
                return -1;
            it->sorted[it->count++] = (struct ps_indexed_key){hash, keys[i], first + i};
        }
    }
    if (it->count > 0)
        qsort(it->sorted, it->count, sizeof *it->sorted, compare_hashes);
    return 0;
}

int ps_sorted_keys_next(struct ps_sorted_keys *it, struct ps_indexed_key *key, struct ps_error *err)
{
    uint64_t passes = ps_divide_up(it->keys->shape.sizes[0], KEYS_PER_PASS);
    while (it->returned_count == it->count) {
        if (it->next_pass == passes)
            return 0;
        if (sort_pass(it, it->next_pass++, passes, err) < 0)
            return -1;
    }
    *key = it->sorted[it->returned_count++];
    if (it->returned_count < it->count && it->sorted[it->returned_count].key == key->key)
        return ps_fail(err, "%s has the key %ju twice", it->keys->name, (uintmax_t)key->key);
    return 1;
}

void ps_sorted_keys_free(struct ps_sorted_keys *it)
{
    free(it->sorted);
    *it = (struct ps_sorted_keys){0};
}
