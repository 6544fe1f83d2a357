#include "data/distinct_keys.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

enum { PREFETCH_DISTANCE = 16 };

int ps_distinct_keys_reset(struct ps_distinct_keys *d, size_t total, struct ps_error *err)
{
    d->count = 0;
    d->bucket_bits = 4;
    while ((size_t)1 << d->bucket_bits < 2 * total)
        d->bucket_bits++;
    size_t bucket_count = (size_t)1 << d->bucket_bits;
    if (ps_grow(&d->buckets, &d->bucket_capacity, bucket_count, sizeof *d->buckets, err) < 0 ||
        ps_grow(&d->keys, &d->key_capacity, total + 1, sizeof *d->keys, err) < 0)
        return -1;
    memset(d->buckets, 0, bucket_count * sizeof *d->buckets);
    return 0;
}

static size_t home_bucket(uint64_t key, unsigned shift)
{
    return (key * 0x9e3779b97f4a7c15U) >> shift;
}

void ps_distinct_keys_add(struct ps_distinct_keys *d, const uint64_t *keys, size_t count,
                          uint32_t *numbers)
{
    uint64_t *distinct = d->keys;
    uint32_t *buckets = d->buckets, next = (uint32_t)d->count;
    unsigned shift = 64 - d->bucket_bits;
    size_t mask = ((size_t)1 << d->bucket_bits) - 1;
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_DISTANCE < count)
            __builtin_prefetch(&buckets[home_bucket(keys[i + PREFETCH_DISTANCE], shift)]);
        /* Whether a key is new cannot be predicted. So each is appended on trial, where an empty
         * bucket finds it, and only a collision takes a branch. */
        uint64_t key = keys[i];
        size_t at = home_bucket(key, shift);
        distinct[next] = key;
        uint32_t number = PS_MIN(buckets[at] - 1, next);
        while (__builtin_expect(distinct[number] != key, 0)) {
            at = (at + 1) & mask;
            number = PS_MIN(buckets[at] - 1, next);
        }
        buckets[at] = number + 1;
        numbers[i] = number;
        next += number == next;
    }
    d->count = next;
}

void ps_distinct_keys_free(struct ps_distinct_keys *d)
{
    free(d->keys);
    free(d->buckets);
    *d = (struct ps_distinct_keys){0};
}
