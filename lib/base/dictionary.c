#include "base/dictionary.h"

#include <stdlib.h>
#include <xxhash.h>

struct ps_span ps_dictionary_key(const struct ps_dictionary *d, size_t number)
{
    size_t start = d->starts[number];
    size_t end = number + 1 < d->count ? d->starts[number + 1] : d->bytes.size;
    return (struct ps_span){d->bytes.data + start, end - start - 1};
}

/* The key's bucket, or the empty bucket where the key belongs. */
static uint32_t *find_bucket(const struct ps_dictionary *d, struct ps_span key)
{
    for (size_t at = XXH3_64bits(key.data, key.size);; at++) {
        uint32_t *bucket = &d->buckets[at & (d->bucket_count - 1)];
        if (*bucket == 0)
            return bucket;
        struct ps_span held = ps_dictionary_key(d, *bucket - 1);
        if (held.size == key.size && (key.size == 0 || memcmp(held.data, key.data, key.size) == 0))
            return bucket;
    }
}

int64_t ps_dictionary_find(const struct ps_dictionary *d, struct ps_span key)
{
    return d->buckets ? (int64_t)*find_bucket(d, key) - 1 : -1;
}

static int rehash(struct ps_dictionary *d, struct ps_error *err)
{
    size_t count = PS_MAX(2 * d->bucket_count, 16);
    uint32_t *buckets = ps_allocate(count, sizeof *buckets, err);
    if (!buckets)
        return -1;
    free(d->buckets);
    d->buckets = buckets;
    d->bucket_count = count;
    for (size_t i = 0; i < d->count; i++)
        *find_bucket(d, ps_dictionary_key(d, i)) = (uint32_t)i + 1;
    return 0;
}

int64_t ps_dictionary_add(struct ps_dictionary *d, struct ps_span key, struct ps_error *err)
{
    int64_t number = ps_dictionary_find(d, key);
    if (number >= 0)
        return number;
    if (d->count == PS_DICTIONARY_KEYS_MAX)
        return ps_fail(err, "there are more than %d distinct values, which is the limit",
                       PS_DICTIONARY_KEYS_MAX);
    if (((!d->buckets || 2 * d->count >= d->bucket_count) && rehash(d, err) < 0) ||
        ps_grow(&d->starts, &d->start_capacity, d->count + 1, sizeof *d->starts, err) < 0)
        return -1;
    uint32_t *bucket = find_bucket(d, key);
    d->starts[d->count] = d->bytes.size;
    ps_put_bytes(&d->bytes, key.data, key.size);
    ps_put_u8(&d->bytes, 0);
    if (ps_buffer_check(&d->bytes, err) < 0)
        return -1;
    *bucket = (uint32_t)d->count + 1;
    return (int64_t)d->count++;
}

void ps_dictionary_free(struct ps_dictionary *d)
{
    ps_buffer_free(&d->bytes);
    free(d->starts);
    free(d->buckets);
    *d = (struct ps_dictionary){0};
}
