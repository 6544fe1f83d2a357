#include "convert/key_order.h"

#include "embedding/entry.h"

#include <stdlib.h>

enum { SHARE_KEYS = 2000000, BLOCK_KEYS = 8192 };

static uint64_t share_count(const struct ps_key_order *o)
{
    return ps_divide_up(o->keys->shape.sizes[0], SHARE_KEYS);
}

static int compare_hashes(const void *a, const void *b)
{
    const struct ps_placed_key *left = a, *right = b;
    return (left->hash > right->hash) - (left->hash < right->hash);
}

static int sort_share(struct ps_key_order *o, uint64_t share, struct ps_error *err)
{
    size_t total = o->keys->shape.sizes[0];
    uint64_t keys[BLOCK_KEYS], shares = share_count(o);
    o->count = o->given_count = 0;
    for (size_t first = 0; first < total; first += BLOCK_KEYS) {
        size_t count = PS_MIN(total - first, BLOCK_KEYS);
        if (ps_file_read_at(o->keys->file, keys, count * sizeof *keys,
                            o->keys->offset + first * sizeof *keys, err) < 0)
            return -1;
        for (size_t i = 0; i < count; i++) {
            uint64_t hash = ps_key_hash(keys[i]);
            if ((hash >> 32) * shares >> 32 != share)
                continue;
            if (ps_grow(&o->sorted, &o->capacity, o->count + 1, sizeof *o->sorted, err) < 0)
                return -1;
            o->sorted[o->count++] = (struct ps_placed_key){hash, keys[i], first + i};
        }
    }
    if (o->count > 0)
        qsort(o->sorted, o->count, sizeof *o->sorted, compare_hashes);
    return 0;
}

int ps_key_order_next(struct ps_key_order *o, struct ps_placed_key *key, struct ps_error *err)
{
    while (o->given_count == o->count) {
        if (o->next_share == share_count(o))
            return 0;
        if (sort_share(o, o->next_share++, err) < 0)
            return -1;
    }
    *key = o->sorted[o->given_count++];
    if (o->given_count < o->count && o->sorted[o->given_count].key == key->key)
        return ps_fail(err, "%s has the key %ju twice", o->keys->name, (uintmax_t)key->key);
    return 1;
}

void ps_key_order_free(struct ps_key_order *o)
{
    free(o->sorted);
    *o = (struct ps_key_order){0};
}
