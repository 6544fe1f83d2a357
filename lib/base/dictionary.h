/* Dictionary encoding: a hash table that numbers distinct byte strings from 0, in the order of
 * their first appearance. It owns copies of the keys, and does not lock. */
#pragma once

#include "base/bytes.h"

/* Starts zeroed. */
struct ps_dictionary {
    size_t count;
    struct ps_buffer bytes; /* each key, and a zero byte */
    size_t *starts, start_capacity;
    uint32_t *buckets; /* a key's number plus one, or 0 */
    size_t bucket_count;
};

enum { PS_DICTIONARY_KEYS_MAX = 1 << 26 };

/* The key's number, or -1. */
int64_t ps_dictionary_find(const struct ps_dictionary *dictionary, struct ps_span key);

/* The key's number, after adding the key if it is new. Returns -1 on failure. */
PS_MUST_CHECK int64_t ps_dictionary_add(struct ps_dictionary *dictionary, struct ps_span key,
                                        struct ps_error *err);

/* The key with that number, followed by a zero byte. It is valid until the next key is added. */
struct ps_span ps_dictionary_key(const struct ps_dictionary *dictionary, size_t number);

void ps_dictionary_free(struct ps_dictionary *dictionary);
