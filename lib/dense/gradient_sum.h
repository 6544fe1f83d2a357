/* The sum of a step's dense gradients, in one fixed order.
 *
 * The micro-batches are the leaves of a binary tree: (0 + 1) + (2 + 3), and so on. A missing leaf
 * is left out. So a worker can sum any subtree by itself, and the total has the same bits whichever
 * subtrees the workers have summed. These functions keep no state. */
#pragma once

#include "base/compiler.h"

/* Floats that are summed, and then used, while they are in the first-level cache. */
enum { PS_SUM_FLOATS_MAX = 1024 };

/* A leaf, with its micro-batch's share of the step's records; or a subtree, with a share of 1. */
struct ps_weighted_gradient {
    const float *gradient;
    float share;
    size_t position; /* of the first micro-batch, in the step */
};

/* The sum is multiplied by `factor`, which makes up for the shares of skipped micro-batches. */
struct ps_gradient_sum {
    const struct ps_weighted_gradient *addends; /* by ascending position */
    size_t addend_count;
    float factor;
};

/* Writes `count` floats of the sum, from offset `first` on, to out[0] and the following. There must
 * be an addend, and no more than PS_SUM_FLOATS_MAX floats. `out` may be those floats of the first
 * addend, if its share is 1. */
void ps_gradient_sum_write(struct ps_gradient_sum sum, size_t first, size_t count, float *out);

/* Returns those floats times `scale`: in `room`, or in place if one addend is the result. */
const float *ps_gradient_sum_read(struct ps_gradient_sum sum, float scale, size_t first,
                                  size_t count, float *room);
