/* CUDA kernels for max pooling, and the subsampling shortcut of a ResNet. Average pooling is in
 * axis_ops.h. */
#pragma once

#include "backend/cuda/kernels/pixel_index.h"

/* Writes y, or for the gradient the index in x of each first maximum. A NaN wins. */
INLINE void run_max_pool(const struct ps_node_arguments *n, struct ps_thread_block block)
{
    struct image in = image_of(n->a.in), out = image_of(n->a.out);
    uint32_t size = (uint32_t)n->a.size, stride = (uint32_t)n->a.stride, pad = (uint32_t)n->a.pad;
    EACH_INDEX (uint32_t, i, n->count) {
        struct position y = position_of(out, i), x = y;
        uint32_t best_index = UINT32_MAX;
        float best = 0;
        for (uint32_t down = 0; down < size; down++) {
            for (uint32_t right = 0; right < size; right++) {
                x.row = y.row * stride + down - pad;
                x.column = y.column * stride + right - pad;
                if (!is_inside(in, x))
                    continue;
                float value = load(n->in[0], index_of(in, x));
                if (best_index == UINT32_MAX || value > best || isnan(value)) {
                    best = value;
                    best_index = index_of(in, x);
                }
            }
        }
        if (n->argmax)
            n->argmax[i] = best_index;
        else
            store(n->out[0], i, best);
    }
}

/* The first window that holds a padded position. */
INLINE uint32_t first_window(uint32_t position, uint32_t size, uint32_t stride)
{
    return position < size ? 0 : (position - size) / stride + 1;
}

INLINE void run_max_pool_gradient(const struct ps_node_arguments *n, struct ps_thread_block block)
{
    struct image in = image_of(n->a.in), out = image_of(n->a.out);
    uint32_t size = (uint32_t)n->a.size, stride = (uint32_t)n->a.stride, pad = (uint32_t)n->a.pad;
    EACH_INDEX (uint32_t, i, n->count) {
        struct position y = position_of(in, i);
        uint32_t row = y.row + pad, column = y.column + pad;
        uint32_t first_column = first_window(column, size, stride);
        float sum = 0;
        for (y.row = first_window(row, size, stride); y.row < out.height && y.row * stride <= row;
             y.row++)
            for (y.column = first_column; y.column < out.width && y.column * stride <= column;
                 y.column++)
                if (n->argmax[index_of(out, y)] == i)
                    sum += load(n->in[0], index_of(out, y));
        store(n->out[0], i, sum);
    }
}

INLINE void run_shortcut(const struct ps_node_arguments *n, struct ps_thread_block block)
{
    struct image in = image_of(n->a.in), out = image_of(n->a.out);
    EACH_INDEX (uint32_t, i, n->count) {
        struct position p = position_of(out, i);
        p.row *= (uint32_t)n->a.stride;
        p.column *= (uint32_t)n->a.stride;
        p.channel -= (out.channels - in.channels) / 2;
        store(n->out[0], i, is_inside(in, p) ? load(n->in[0], index_of(in, p)) : 0);
    }
}

INLINE void run_shortcut_gradient(const struct ps_node_arguments *n, struct ps_thread_block block)
{
    struct image in = image_of(n->a.in), out = image_of(n->a.out);
    uint32_t stride = (uint32_t)n->a.stride;
    EACH_INDEX (uint32_t, i, n->count) {
        struct position p = position_of(in, i);
        bool is_taken = p.row % stride == 0 && p.column % stride == 0;
        p.row /= stride;
        p.column /= stride;
        p.channel += (out.channels - in.channels) / 2;
        store(n->out[0], i, is_taken ? load(n->in[0], index_of(out, p)) : 0);
    }
}
