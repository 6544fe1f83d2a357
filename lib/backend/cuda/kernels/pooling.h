/* CUDA kernels for max pooling, and the subsampling shortcut of a ResNet. Average pooling is in
 * axis_ops.h. */
#pragma once

#include "backend/cuda/kernels/pixel_index.h"
#include "backend/cuda/kernels/vector_access.h"

/* Writes `width` channels of y, or for the gradient the index in x of each first maximum. A NaN
 * wins. */
INLINE void pool(const struct ps_node_arguments *n, uint32_t i, uint32_t width)
{
    struct image in = image_of(n->a.in);
    uint32_t size = (uint32_t)n->a.size, stride = (uint32_t)n->a.stride, pad = (uint32_t)n->a.pad;
    struct position y = position_of(image_of(n->a.out), i), x = y;
    struct four_words argmax = {{UINT32_MAX, UINT32_MAX, UINT32_MAX, UINT32_MAX}};
    float best[VECTOR_WIDTH] = {0};
    for (uint32_t down = 0; down < size; down++) {
        for (uint32_t right = 0; right < size; right++) {
            x.row = y.row * stride + down - pad;
            x.column = y.column * stride + right - pad;
            if (!is_inside(in, x))
                continue;
            struct four_words raw = load_packed(n->in[0], index_of(in, x), width);
            UNROLLED
            for (uint32_t k = 0; k < width; k++) {
                float value = unpack(n->in[0], raw, k);
                if (argmax.words[k] == UINT32_MAX || value > best[k] || isnan(value)) {
                    best[k] = value;
                    argmax.words[k] = index_of(in, x) + k;
                }
            }
        }
    }
    if (!n->argmax)
        store_vector(n->out[0], i, width, best);
    else if (width == 1)
        n->argmax[i] = argmax.words[0];
    else
        *(struct four_words *)(n->argmax + i) = argmax;
}

INLINE void run_max_pool(const struct ps_node_arguments *n, struct ps_thread_block block)
{
    bool has_vectors = n->a.in.channels % VECTOR_WIDTH == 0;
    EACH_INDEX (uint32_t, i, has_vectors ? n->count / VECTOR_WIDTH : n->count) {
        if (has_vectors)
            pool(n, i * VECTOR_WIDTH, VECTOR_WIDTH);
        else
            pool(n, i, 1);
    }
}

/* The first window that holds a padded position. */
INLINE uint32_t first_window(uint32_t position, uint32_t size, uint32_t stride)
{
    return position < size ? 0 : (position - size) / stride + 1;
}

INLINE void unpool(const struct ps_node_arguments *n, uint32_t i, uint32_t width)
{
    struct image out = image_of(n->a.out);
    uint32_t size = (uint32_t)n->a.size, stride = (uint32_t)n->a.stride, pad = (uint32_t)n->a.pad;
    struct position y = position_of(image_of(n->a.in), i);
    uint32_t row = y.row + pad, column = y.column + pad;
    uint32_t first_column = first_window(column, size, stride);
    struct ps_gpu_floats indices = {n->argmax};
    float sums[VECTOR_WIDTH] = {0};
    for (y.row = first_window(row, size, stride); y.row < out.height && y.row * stride <= row;
         y.row++) {
        for (y.column = first_column; y.column < out.width && y.column * stride <= column;
             y.column++) {
            struct four_words argmax = load_packed(indices, index_of(out, y), width);
            struct four_words dy = load_packed(n->in[0], index_of(out, y), width);
            UNROLLED
            for (uint32_t k = 0; k < width; k++)
                if (argmax.words[k] == i + k)
                    sums[k] += unpack(n->in[0], dy, k);
        }
    }
    store_vector(n->out[0], i, width, sums);
}

INLINE void run_max_pool_gradient(const struct ps_node_arguments *n, struct ps_thread_block block)
{
    bool has_vectors = n->a.in.channels % VECTOR_WIDTH == 0;
    EACH_INDEX (uint32_t, i, has_vectors ? n->count / VECTOR_WIDTH : n->count) {
        if (has_vectors)
            unpool(n, i * VECTOR_WIDTH, VECTOR_WIDTH);
        else
            unpool(n, i, 1);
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
