#include "convert/key_order.h"

#include "embedding/entry.h"

#include <stdlib.h>

enum { KEYS_PER_PASS = 2000000, BLOCK_KEYS = 8192 };

static uint64_t pass_count(const struct ps_key_order *order)
{
    return ps_divide_up(order->keys->shape.sizes[0], KEYS_PER_PASS);
}

static int compare_hashes(const void *a, const void *b)
{
    const struct ps_placed_key *left = a, *right = b;
    return (left->hash > right->hash) - (left->hash < right->hash);
}

static int sort_pass(struct ps_key_order *order, uint64_t pass, struct ps_error *err)
{
    size_t total = order->keys->shape.sizes[0];
    uint64_t keys[BLOCK_KEYS], passes = pass_count(order);
    order->count = order->returned_count = 0;
    for (size_t first = 0; first < total; first += BLOCK_KEYS) {
        size_t count = PS_MIN(total - first, BLOCK_KEYS);
        if (ps_file_read_at(order->keys->file, keys, count * sizeof *keys,
                            order->keys->offset + first * sizeof *keys, err) < 0)
            return -1;
        for (size_t i = 0; i < count; i++) {
            uint64_t hash = ps_key_hash(keys[i]);
            if ((hash >> 32) * passes >> 32 != pass)
                continue;
            if (ps_grow(&order->sorted, &order->capacity, order->count + 1, sizeof *order->sorted,
                        err) < 0)
                return -1;
            order->sorted[order->count++] = (struct ps_placed_key){hash, keys[i], first + i};
        }
    }
    if (order->count > 0)
        qsort(order->sorted, order->count, sizeof *order->sorted, compare_hashes);
    return 0;
}

int ps_key_order_next(struct ps_key_order *order, struct ps_placed_key *key, struct ps_error *err)
{
    while (order->returned_count == order->count) {
        if (order->next_pass == pass_count(order))
            return 0;
        if (sort_pass(order, order->next_pass++, err) < 0)
            return -1;
    }
    *key = order->sorted[order->returned_count++];
    if (order->returned_count < order->count &&
        order->sorted[order->returned_count].key == key->key)
        return ps_fail(err, "%s has the key %ju twice", order->keys->name, (uintmax_t)key->key);
    return 1;
}

void ps_key_order_free(struct ps_key_order *order)
{
    free(order->sorted);
    *order = (struct ps_key_order){0};
}
