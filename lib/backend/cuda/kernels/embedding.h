/* CUDA kernels for embedding lookups and their gradients, and for the pairwise interactions of a
 * factorization machine and of DLRM. */
#pragma once

#include "backend/cuda/kernels/host_emulation.h"

INLINE void run_embed(const struct ps_embed_arguments *e, struct ps_thread_block block)
{
    struct ps_sparse_lines lines = e->view->by_slot;
    const float *rows = e->view->rows;
    EACH_INDEX (uint32_t, i, e->count) {
        uint32_t slot = i / e->width, k = i % e->width;
        float sum = 0;
        for (uint32_t t = lines.starts[slot], end = lines.starts[slot + 1]; t < end; t++) {
            float term = lines.terms[t].weight * rows[(size_t)lines.terms[t].index * e->width + k];
            sum += e->squares ? term * term : term;
        }
        e->slots[i] = sum;
    }
}

/* The scatter is a gather by row, which fixes the order of each sum. */
INLINE void run_embed_gradient(const struct ps_embed_arguments *e, struct ps_thread_block block)
{
    struct ps_lookup_view view = *e->view;
    struct ps_sparse_lines lines = view.by_row;
    EACH_INDEX (size_t, i, (size_t)view.row_count * e->width) {
        uint32_t row = (uint32_t)(i / e->width), k = (uint32_t)(i % e->width);
        float sum = e->accumulates ? view.gradient[i] : 0, value = view.rows[i];
        /* A common key has thousands of terms, whose loads must not wait for each other. */
        UNROLLED_BY(16)
        for (uint32_t t = lines.starts[row], end = lines.starts[row + 1]; t < end; t++) {
            float weight = lines.terms[t].weight;
            float derivative = e->squares ? 2 * weight * weight * value : weight;
            sum += derivative * e->slots[lines.terms[t].index * e->width + k];
        }
        view.gradient[i] = sum;
    }
}

INLINE void run_pairs(const struct ps_node_arguments *n, struct ps_thread_block block)
{
    uint32_t width = (uint32_t)n->a.in.channels, size = (uint32_t)ps_extent_count(n->a.in);
    const float *x = as_fp32(n->in[0]);
    EACH_INDEX (uint32_t, i, n->count) {
        uint32_t first = i / width * size + i % width;
        float before = 0, sum = 0;
        for (uint32_t k = first; k < first + size; k += width) {
            sum += before * x[k];
            before += x[k];
        }
        as_fp32(n->out[0])[i] = sum;
    }
}

/* A thread takes one element of dy. */
INLINE void run_pairs_gradient(const struct ps_node_arguments *n, struct ps_thread_block block)
{
    uint32_t width = (uint32_t)n->a.in.channels, size = (uint32_t)ps_extent_count(n->a.in);
    const float *x = as_fp32(n->in[1]);
    EACH_INDEX (uint32_t, i, n->count) {
        uint32_t first = i / width * size + i % width;
        float sum = 0, dy = as_fp32(n->in[0])[i];
        for (uint32_t k = first; k < first + size; k += width)
            sum += x[k];
        for (uint32_t k = first; k < first + size; k += width)
            as_fp32(n->out[0])[k] = (sum - x[k]) * dy;
    }
}

INLINE void run_dots(const struct ps_node_arguments *n, struct ps_thread_block block)
{
    uint32_t width = (uint32_t)n->a.in.channels, size = (uint32_t)ps_extent_count(n->a.in);
    uint32_t pair_count = (uint32_t)n->a.out.channels;
    EACH_INDEX (uint32_t, i, n->count) {
        /* The root inverts ps_dot_position, but for its rounding. */
        uint32_t pair = i % pair_count, slot = (uint32_t)sqrtf(2 * (float)pair);
        while (ps_dot_position(slot + 1, 0) <= pair)
            slot++;
        const float *x = as_fp32(n->in[0]) + (size_t)(i / pair_count) * size;
        const float *own = x + (size_t)slot * width;
        const float *earlier = x + (pair - ps_dot_position(slot, 0)) * width;
        float sum = 0;
        for (uint32_t k = 0; k < width; k++)
            sum += own[k] * earlier[k];
        as_fp32(n->out[0])[i] = sum;
    }
}

INLINE void run_dots_gradient(const struct ps_node_arguments *n, struct ps_thread_block block)
{
    uint32_t width = (uint32_t)n->a.in.channels, size = (uint32_t)ps_extent_count(n->a.in);
    uint32_t slot_count = size / width;
    EACH_INDEX (uint32_t, i, n->count) {
        uint32_t record = i / size, slot = i % size / width;
        const float *dy = as_fp32(n->in[0]) + record * n->a.out.channels;
        const float *x = as_fp32(n->in[1]) + (size_t)record * size + i % width;
        float sum = 0;
        for (uint32_t earlier = 0; earlier < slot; earlier++)
            sum += dy[ps_dot_position(slot, earlier)] * x[(size_t)earlier * width];
        for (uint32_t later = slot + 1; later < slot_count; later++)
            sum += dy[ps_dot_position(later, slot)] * x[(size_t)later * width];
        as_fp32(n->out[0])[i] = sum;
    }
}
