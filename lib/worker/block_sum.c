#include "worker/block_sum.h"

#include "dense/gradient_sum.h"

#include <stdlib.h>

int ps_block_sum_begin(struct ps_block_sum *sum, const struct ps_job *job,
                       const struct ps_msg_train *lease, struct ps_error *err)
{
    sum->batches = (struct ps_slice){0};
    if (job->options.mode == PS_ASYNC || lease->batch_count == 1)
        return 0;
    if (lease->batch_count > PS_BLOCK_BATCHES_MAX)
        return ps_fail(err, "server 0 gave more micro-batches than a worker can sum");
    for (size_t i = 0; (uint64_t)2 << i <= lease->batch_count; i++) {
        if (!sum->partial_sums[i])
            sum->partial_sums[i] = ps_allocate_aligned(job->layout.count * sizeof(float), err);
        if (!sum->partial_sums[i])
            return -1;
    }
    sum->batches = (struct ps_slice){lease->batch, lease->batch + lease->batch_count};
    sum->share = (float)lease->share;
    sum->last_share = (float)lease->last_share;
    return 0;
}

void ps_block_sum_close(struct ps_block_sum *sum)
{
    for (size_t i = 0; i < PS_PARTIAL_SUMS_MAX; i++)
        free(sum->partial_sums[i]);
    *sum = (struct ps_block_sum){0};
}

void ps_block_sum_add(const struct ps_block_sum *sum, uint64_t batch, const float *gradient,
                      struct ps_slice range)
{
    size_t position = batch - sum->batches.first;
    bool is_last = batch + 1 == sum->batches.end;
    /* There is a partial sum for each bit of the position. Those of the bits that adding 1 clears
     * make a whole subtree with this batch, which replaces the first of them. */
    size_t kept_bits = is_last ? 0 : position & (position + 1);
    size_t kept_count = (size_t)__builtin_popcountl(kept_bits), count = 0;
    struct ps_weighted_gradient addends[PS_PARTIAL_SUMS_MAX + 1];
    for (size_t bit = PS_BLOCK_BATCHES_MAX / 2; bit > 0; bit /= 2) {
        if ((position & ~kept_bits & bit) == 0)
            continue;
        addends[count] =
            (struct ps_weighted_gradient){.gradient = sum->partial_sums[kept_count + count],
                                          .share = 1,
                                          .position = position & ~(2 * bit - 1)};
        count++;
    }
    addends[count++] =
        (struct ps_weighted_gradient){.gradient = gradient,
                                      .share = is_last ? sum->last_share : sum->share,
                                      .position = position};
    struct ps_gradient_sum subtree = {.addends = addends, .addend_count = count, .factor = 1};
    for (size_t first = range.first; first < range.end; first += PS_SUM_FLOATS_MAX)
        ps_gradient_sum_write(subtree, first, PS_MIN(range.end - first, PS_SUM_FLOATS_MAX),
                              sum->partial_sums[kept_count] + first);
}
