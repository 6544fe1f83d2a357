/* A sparse gradient: some keys of an embedding table, each with its frequency and its gradient row.
 *
 * Workers send these, and servers sum them key by key. Each belongs to one thread. */
#pragma once

#include "embedding/hash_map.h"
#include "tensor/exact_sum.h"
#include "tensor/table_spec.h"

/* Starts zeroed. Each buffer holds the array of the same name in a ps_batch_rows. */
struct ps_sparse_gradient {
    struct ps_buffer keys, frequencies, gradient;
};

void ps_sparse_gradient_clear(struct ps_sparse_gradient *sparse);
void ps_sparse_gradient_free(struct ps_sparse_gradient *sparse);
struct ps_batch_rows ps_sparse_gradient_set(const struct ps_sparse_gradient *sparse);

/* The sum of sparse gradients, key by key. Starts zeroed, and must be cleared before its first use.
 */
struct ps_sparse_gradient_sum {
    struct ps_sparse_gradient total;
    struct ps_hash_map part; /* numbers the keys */
    struct ps_item_pool pool;
};

void ps_sparse_gradient_sum_clear(struct ps_sparse_gradient_sum *sum);
void ps_sparse_gradient_sum_free(struct ps_sparse_gradient_sum *sum);

/* A key's row number in the sum, or PS_KEY_NOT_FOUND. */
uint32_t ps_sparse_gradient_sum_find(const struct ps_sparse_gradient_sum *sum, uint64_t key);

/* Adds the set's gradient times share, and its frequencies, which count as 1 if it has none. */
PS_MUST_CHECK int ps_sparse_gradient_sum_add(struct ps_sparse_gradient_sum *sum,
                                             struct ps_batch_rows set, size_t width, float share,
                                             struct ps_error *err);

/* For clipping. The sum does not depend on the order of the rows. */
void ps_row_set_add_squares(struct ps_exact_sum *sum, struct ps_batch_rows set, size_t width);
void ps_row_set_scale(struct ps_batch_rows set, size_t width, float scale);
