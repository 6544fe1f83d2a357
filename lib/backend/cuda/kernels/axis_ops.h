/* CUDA kernels that work along an axis: sum, broadcast, slice and transpose. Average pooling and
 * concat use them too. */
#pragma once

#include "backend/cuda/kernels/host_emulation.h"

INLINE void run_sum(const struct ps_node_arguments *n, struct ps_thread_block block)
{
    uint32_t size = (uint32_t)n->a.axis.size, inner = (uint32_t)n->a.axis.inner;
    EACH_INDEX (uint32_t, i, n->count) {
        uint32_t first = i / inner * size * inner + i % inner;
        double sum = 0;
        for (uint32_t k = 0; k < size; k++)
            sum += load(n->in[0], first + k * inner);
        store(n->out[0], i, (float)sum * n->factor);
    }
}

INLINE void run_broadcast(const struct ps_node_arguments *n, struct ps_thread_block block)
{
    uint32_t size = (uint32_t)n->a.axis.size, inner = (uint32_t)n->a.axis.inner;
    EACH_INDEX (uint32_t, i, n->count)
        store(n->out[0], i, load(n->in[0], i / (inner * size) * inner + i % inner) * n->factor);
}

/* An axis with its inner axes, flattened, and the range [first, first + count) of those
 * elements. */
struct flat_axis {
    uint32_t size, first, count;
};

INLINE struct flat_axis flatten(struct ps_axis axis)
{
    struct flat_axis s = {(uint32_t)(axis.size * axis.inner), (uint32_t)(axis.first * axis.inner),
                          (uint32_t)(axis.count * axis.inner)};
    return s;
}

INLINE void run_slice(const struct ps_node_arguments *n, struct ps_thread_block block)
{
    struct flat_axis s = flatten(n->a.axis);
    EACH_INDEX (uint32_t, i, n->count)
        as_fp32(n->out[0])[i] = as_fp32(n->in[0])[i / s.count * s.size + s.first + i % s.count];
}

/* The first input fills the range. Zeros surround the range, or the second input follows it. */
INLINE void run_concat(const struct ps_node_arguments *n, struct ps_thread_block block)
{
    struct flat_axis s = flatten(n->a.axis);
    EACH_INDEX (uint32_t, i, n->count) {
        uint32_t outer = i / s.size, k = i % s.size;
        float value = 0;
        if (k >= s.first && k - s.first < s.count)
            value = as_fp32(n->in[0])[outer * s.count + k - s.first];
        else if (n->in[1].data)
            value = as_fp32(n->in[1])[outer * (s.size - s.count) + k - s.count];
        as_fp32(n->out[0])[i] = value;
    }
}

/* Each record is a matrix of [size, inner]. */
INLINE void run_swap_axes(const struct ps_node_arguments *n, struct ps_thread_block block)
{
    uint32_t rows = (uint32_t)n->a.axis.size, columns = (uint32_t)n->a.axis.inner;
    EACH_INDEX (uint32_t, i, n->count) {
        uint32_t record = i / rows / columns, column = i / rows % columns, row = i % rows;
        store(n->out[0], i, load(n->in[0], (record * rows + row) * columns + column));
    }
}
