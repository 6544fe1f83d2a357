/* A worker's sum of the dense gradients of a block: consecutive micro-batches of one sync step.
 *
 * It counts in binary: after 6 micro-batches it holds the sums of the first 4 and of the next 2.
 * The last micro-batch joins them all. It does no I/O. */
#pragma once

#include "job/job.h"

/* Starts zeroed. */
struct ps_block_sum {
    struct ps_slice batches; /* empty unless the lease is a block */
    float share, last_share;
    float *partial_sums[PS_PARTIAL_SUMS_MAX]; /* the largest first; allocated when first needed */
};

/* Takes any training lease. The job must be the same until the sum is closed. */
PS_MUST_CHECK int ps_block_sum_begin(struct ps_block_sum *sum, const struct ps_job *job,
                                     const struct ps_msg_train *lease, struct ps_error *err);
void ps_block_sum_close(struct ps_block_sum *sum);

static inline bool ps_block_sum_has(const struct ps_block_sum *sum, uint64_t batch)
{
    return batch >= sum->batches.first && batch < sum->batches.end;
}

/* Adds a range of a batch's gradient. The batches come in order, and each float once. Several
 * threads may call this at once, on ranges that do not overlap. */
void ps_block_sum_add(const struct ps_block_sum *sum, uint64_t batch, const float *gradient,
                      struct ps_slice range);

/* It holds the ranges of the total that the last batch has been added to. */
static inline const float *ps_block_sum_total(const struct ps_block_sum *sum)
{
    return sum->partial_sums[0];
}
