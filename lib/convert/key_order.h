/* The keys of an array in the order of their hashes, as a checkpoint holds them.
 *
 * It sorts a few million at a time, and reads the array once for each such share. */
#pragma once

#include "convert/array.h"

struct ps_placed_key {
    uint64_t hash, key;
    size_t index; /* in the array */
};

/* Starts zeroed but for its first member, and must be freed. */
struct ps_key_order {
    const struct ps_array *keys;
    uint64_t next_share;
    struct ps_placed_key *sorted;
    size_t count, capacity, given_count;
};

/* Returns 1 with the next, 0 after the last, or -1, as it does for a key that comes twice. */
PS_MUST_CHECK int ps_key_order_next(struct ps_key_order *order, struct ps_placed_key *key,
                                    struct ps_error *err);
void ps_key_order_free(struct ps_key_order *order);
