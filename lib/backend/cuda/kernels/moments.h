/* The CUDA kernel for the running statistics of numeric features, and what the norms share.
 * Batch norm itself is in fused_elementwise.h, and layer norm in softmax_layer_norm.h. */
#pragma once

#include "backend/cuda/kernels/host_emulation.h"

INLINE float inverse_deviation(float variance, float epsilon)
{
    return 1 / sqrtf(variance + epsilon);
}

INLINE float statistic(const struct ps_node_arguments *n, uint32_t row, uint32_t i)
{
    uint32_t size = (uint32_t)ps_extent_count(n->a.in);
    return as_fp32(n->in[1])[row * size + i % size];
}

INLINE float frozen_gain(const struct ps_node_arguments *n, uint32_t i)
{
    uint32_t k = i % (uint32_t)n->a.in.channels;
    return as_fp32(n->in[2])[k] * inverse_deviation(as_fp32(n->in[1])[k], n->a.epsilon);
}

/* A thread takes a column. Its sums are around the old mean, or else around the first sample. */
INLINE void run_running_stats(const struct ps_node_arguments *n, struct ps_thread_block block)
{
    const float *old = as_fp32(n->in[1]);
    uint32_t size = n->count;
    EACH_INDEX (uint32_t, k, size) {
        double count = old[PS_STATS_COUNT * size + k], pivot = old[PS_STATS_MEAN * size + k];
        double deviation = old[PS_STATS_DEVIATION * size + k];
        double sum = 0, squares = count * deviation * deviation;
        for (uint32_t r = 0; r < n->record_count; r++) {
            float x = as_fp32(n->in[0])[r * size + k];
            if (isnan(x))
                continue;
            pivot = count == 0 ? x : pivot;
            sum += x - pivot;
            squares += (x - pivot) * (x - pivot);
            count++;
        }
        double step = count > 0 ? sum / count : 0;
        double variance = count > 0 ? squares / count - step * step : deviation * deviation;
        const double rows[PS_STATS_ROWS] = {count, pivot + step, sqrt(variance < 0 ? 0 : variance)};
        for (uint32_t row = 0; row < PS_STATS_ROWS; row++) {
            as_fp32(n->out[0])[row * size + k] = (float)rows[row];
            as_fp32(n->out[1])[row * size + k] = (float)rows[row] * n->factor;
        }
    }
}
