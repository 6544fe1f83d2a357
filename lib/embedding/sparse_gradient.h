/* A sparse gradient: some keys of an embedding table, each with its frequency and its gradient row.
 *
 * Workers send these, and servers sum them key by key. Each belongs to one thread. */
#pragma once

#include "base/bytes.h"
#include "tensor/exact_sum.h"
#include "tensor/table_spec.h"

/* Starts zeroed. Each buffer holds the array of the same name in a ps_batch_rows. */
struct ps_sparse_gradient {
    struct ps_buffer keys, frequencies, gradient;
};

void ps_sparse_gradient_clear(struct ps_sparse_gradient *sparse);
void ps_sparse_gradient_free(struct ps_sparse_gradient *sparse);
struct ps_batch_rows ps_sparse_gradient_set(const struct ps_sparse_gradient *sparse);

/* The sum of sparse gradients, key by key, in the order of first occurrence. Starts zeroed. */
struct ps_sparse_gradient_sum {
    struct ps_sparse_gradient total;
    uint32_t *buckets; /* open addressing: a key's row plus one, or 0 */
    size_t bucket_count, bucket_capacity;
    uint32_t *positions; /* the row that each key of the last set went to */
    size_t position_capacity;
};

#define PS_NO_POSITION UINT32_MAX

void ps_sparse_gradient_sum_clear(struct ps_sparse_gradient_sum *sum);
void ps_sparse_gradient_sum_free(struct ps_sparse_gradient_sum *sum);

/* Adds the set's gradient times share, and its frequencies, which count as 1 if it has none. With a
 * width of 0 it only numbers the keys. */
PS_MUST_CHECK int ps_sparse_gradient_sum_add(struct ps_sparse_gradient_sum *sum,
                                             struct ps_batch_rows set, size_t width, float share,
                                             struct ps_error *err);

/* The same for a table that shares its keys with `leader`, which has just been given this set's
 * keys. Only the gradient of `sum` is filled in. */
PS_MUST_CHECK int ps_sparse_gradient_sum_follow(struct ps_sparse_gradient_sum *sum,
                                                const struct ps_sparse_gradient_sum *leader,
                                                struct ps_batch_rows set, size_t width, float share,
                                                struct ps_error *err);

/* Writes each key's row in the sum, or PS_NO_POSITION. */
void ps_sparse_gradient_sum_find(const struct ps_sparse_gradient_sum *sum, const uint64_t *keys,
                                 size_t count, uint32_t *positions);

/* For clipping. The sum does not depend on the order of the rows. */
void ps_row_set_add_squares(struct ps_exact_sum *sum, struct ps_batch_rows set, size_t width);
void ps_row_set_scale(struct ps_batch_rows set, size_t width, float scale);
