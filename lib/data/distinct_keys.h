/* Deduplication: numbers distinct 64-bit keys from 0, in the order of their first occurrence. It
 * serves a batch's embedding keys and a column's dictionary, and belongs to one thread. */
#pragma once

#include "base/error.h"

/* Starts zeroed. Callers may read the first two members. */
struct ps_distinct_keys {
    size_t count;
    uint64_t *keys; /* [count] */

    uint32_t *buckets; /* open addressing: a key's number plus one, or 0 */
    unsigned bucket_bits;
    size_t key_capacity, bucket_capacity;
};

/* Forgets all keys, and makes room to add `total`, which is below 2^32, repeats included. */
PS_MUST_CHECK int ps_distinct_keys_reset(struct ps_distinct_keys *distinct, size_t total,
                                         struct ps_error *err);

/* Writes the number of keys[i] to numbers[i]. */
void ps_distinct_keys_add(struct ps_distinct_keys *distinct, const uint64_t *keys, size_t count,
                          uint32_t *numbers);

void ps_distinct_keys_free(struct ps_distinct_keys *distinct);
