#include "embedding/sparse_gradient.h"

#include <stdlib.h>

enum { BUCKETS_MIN = 16, BUCKETS_PER_KEY = 3, KEYS_MAX = 1 << 30 };

void ps_sparse_gradient_clear(struct ps_sparse_gradient *sparse)
{
    sparse->keys.size = sparse->frequencies.size = sparse->gradient.size = 0;
}

void ps_sparse_gradient_free(struct ps_sparse_gradient *sparse)
{
    ps_buffer_free(&sparse->keys);
    ps_buffer_free(&sparse->frequencies);
    ps_buffer_free(&sparse->gradient);
}

struct ps_batch_rows ps_sparse_gradient_set(const struct ps_sparse_gradient *sparse)
{
    return (struct ps_batch_rows){.count = sparse->keys.size / sizeof(uint64_t),
                                  .keys = (const void *)sparse->keys.data,
                                  .frequencies = (const void *)sparse->frequencies.data,
                                  .gradient = (void *)sparse->gradient.data};
}

void ps_sparse_gradient_sum_clear(struct ps_sparse_gradient_sum *sum)
{
    ps_sparse_gradient_clear(&sum->total);
    sum->bucket_count = 0;
}

void ps_sparse_gradient_sum_free(struct ps_sparse_gradient_sum *sum)
{
    ps_sparse_gradient_free(&sum->total);
    free(sum->buckets);
    free(sum->positions);
}

/* The bucket that holds the key, or else the empty one where it belongs. The C API's keys may be
 * any numbers, so they are mixed by Fibonacci hashing. */
static inline uint32_t *bucket_of(const struct ps_sparse_gradient_sum *sum, const uint64_t *keys,
                                  uint64_t key)
{
    size_t at = key * UINT64_C(0x9e3779b97f4a7c15) >> (__builtin_clzll(sum->bucket_count) + 1);
    while (sum->buckets[at] && keys[sum->buckets[at] - 1] != key)
        at = (at + 1) & (sum->bucket_count - 1);
    return &sum->buckets[at];
}

/* Makes room for that many more keys, without counting them yet. */
static int reserve_keys(struct ps_sparse_gradient_sum *sum, size_t count, struct ps_error *err)
{
    struct ps_sparse_gradient *total = &sum->total;
    size_t old_count = ps_sparse_gradient_set(total).count;
    if (count > KEYS_MAX - old_count)
        return ps_fail(err, "a step has over 2^30 keys of one table; reduce the batch size");
    if (!ps_buffer_extend(&total->keys, count * sizeof(uint64_t)) ||
        !ps_buffer_extend(&total->frequencies, count * sizeof(uint32_t)))
        return ps_fail(err, "out of memory");
    total->keys.size = old_count * sizeof(uint64_t);
    total->frequencies.size = old_count * sizeof(uint32_t);
    if (ps_grow(&sum->positions, &sum->position_capacity, count, sizeof *sum->positions, err) < 0)
        return -1;
    size_t bucket_count = PS_MAX(sum->bucket_count, BUCKETS_MIN);
    while (bucket_count < BUCKETS_PER_KEY * (old_count + count))
        bucket_count *= 2;
    if (bucket_count == sum->bucket_count)
        return 0;
    if (ps_grow(&sum->buckets, &sum->bucket_capacity, bucket_count, sizeof *sum->buckets, err) < 0)
        return -1;
    sum->bucket_count = bucket_count;
    memset(sum->buckets, 0, bucket_count * sizeof *sum->buckets);
    const uint64_t *keys = ps_sparse_gradient_set(total).keys;
    for (size_t i = 0; i < old_count; i++)
        *bucket_of(sum, keys, keys[i]) = (uint32_t)i + 1;
    return 0;
}

static void add_keys(struct ps_sparse_gradient_sum *sum, struct ps_batch_rows set)
{
    uint64_t *keys = (void *)sum->total.keys.data;
    uint32_t *frequencies = (void *)sum->total.frequencies.data;
    size_t count = sum->total.keys.size / sizeof *keys;
    for (size_t i = 0; i < set.count; i++) {
        uint32_t *bucket = bucket_of(sum, keys, set.keys[i]);
        if (!*bucket) {
            keys[count] = set.keys[i];
            frequencies[count] = 0;
            *bucket = (uint32_t)++count;
        }
        sum->positions[i] = *bucket - 1;
        uint32_t *frequency = &frequencies[sum->positions[i]];
        *frequency += PS_MIN(set.frequencies ? set.frequencies[i] : 1, UINT32_MAX - *frequency);
    }
    sum->total.keys.size = count * sizeof *keys;
    sum->total.frequencies.size = count * sizeof *frequencies;
}

PS_FOR_EACH_ISA static void add_rows(float *restrict sum, const uint32_t *positions,
                                     const float *restrict terms, size_t count, size_t width,
                                     float share)
{
    for (size_t row = 0; row < count; row++)
        for (size_t i = 0; i < width; i++)
            sum[positions[row] * width + i] += share * terms[row * width + i];
}

int ps_sparse_gradient_sum_follow(struct ps_sparse_gradient_sum *sum,
                                  const struct ps_sparse_gradient_sum *leader,
                                  struct ps_batch_rows set, size_t width, float share,
                                  struct ps_error *err)
{
    struct ps_buffer *gradient = &sum->total.gradient;
    size_t size = ps_sparse_gradient_set(&leader->total).count * width * sizeof(float);
    if (size > gradient->size) {
        size_t added_size = size - gradient->size;
        uint8_t *added = ps_buffer_extend(gradient, added_size);
        if (!added)
            return ps_fail(err, "out of memory");
        memset(added, 0, added_size);
    }
    add_rows((void *)gradient->data, leader->positions, set.gradient, set.count, width, share);
    return 0;
}

int ps_sparse_gradient_sum_add(struct ps_sparse_gradient_sum *sum, struct ps_batch_rows set,
                               size_t width, float share, struct ps_error *err)
{
    if (set.count == 0)
        return 0;
    if (reserve_keys(sum, set.count, err) < 0)
        return -1;
    add_keys(sum, set);
    return width > 0 ? ps_sparse_gradient_sum_follow(sum, sum, set, width, share, err) : 0;
}

void ps_sparse_gradient_sum_find(const struct ps_sparse_gradient_sum *sum, const uint64_t *keys,
                                 size_t count, uint32_t *positions)
{
    const uint64_t *held = ps_sparse_gradient_set(&sum->total).keys;
    for (size_t i = 0; i < count; i++)
        positions[i] = sum->bucket_count ? *bucket_of(sum, held, keys[i]) - 1 : PS_NO_POSITION;
}

void ps_row_set_add_squares(struct ps_exact_sum *sum, struct ps_batch_rows set, size_t width)
{
    for (size_t row = 0; row < set.count; row++) {
        double squares = 0;
        for (size_t i = row * width; i < (row + 1) * width; i++)
            squares += (double)set.gradient[i] * set.gradient[i];
        ps_exact_sum_add(sum, squares);
    }
}

void ps_row_set_scale(struct ps_batch_rows set, size_t width, float scale)
{
    for (size_t i = 0; scale != 1 && i < set.count * width; i++)
        set.gradient[i] *= scale;
}
