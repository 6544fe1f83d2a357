/* Iterates over an imported embedding table's keys in hash order, which a checkpoint requires.
 *
 * To bound memory, each pass over the array of keys sorts one hash range of a few million keys. */
#pragma once

#include "convert/named_array.h"

struct ps_indexed_key {
    uint64_t hash, key;
    size_t index; /* in the array */
};

/* Starts zeroed except for `keys`, and must be freed. */
struct ps_sorted_keys {
    const struct ps_array *keys;
    uint64_t next_pass;
    struct ps_indexed_key *sorted;
    size_t count, capacity, returned_count;
};

/* Returns 1 with the next key, 0 after the last, or -1. A duplicate key is an error. */
PS_MUST_CHECK int ps_sorted_keys_next(struct ps_sorted_keys *iterator, struct ps_indexed_key *key,
                                      struct ps_error *err);
void ps_sorted_keys_free(struct ps_sorted_keys *iterator);
