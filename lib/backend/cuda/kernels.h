/* The list of our own CUDA kernels, and their argument structs, which the host and the device
 * share.
 *
 * The source, kernels.cu, compiles as CUDA C and as C. No kernel uses an atomic, and the order of
 * every sum depends only on the sizes, so results are deterministic. A value has fewer than 2^31
 * elements. */
#pragma once

#include "graph/op.h"

/* X(name, kind): ps_kernel_NAME takes a struct ps_KIND_arguments. */
#define PS_CUDA_KERNELS(X)                                                                         \
    X(elementwise, node)                                                                           \
    X(channel_reduce, node)                                                                        \
    X(fused_elementwise, chain)                                                                    \
    X(fused_elementwise_x4, chain)                                                                 \
    X(embed, embed)                                                                                \
    X(embed_gradient, embed)                                                                       \
    X(swap_axes, node)                                                                             \
    X(concat, node)                                                                                \
    X(max_pool, node)                                                                              \
    X(max_pool_gradient, node)                                                                     \
    X(moments, moments)                                                                            \
    X(pairs, node)                                                                                 \
    X(pairs_gradient, node)                                                                        \
    X(augment, augment)                                                                            \
    X(shortcut, node)                                                                              \
    X(shortcut_gradient, node)                                                                     \
    X(slice, node)                                                                                 \
    X(broadcast, node)                                                                             \
    X(sum, node)                                                                                   \
    X(running_stats, node)                                                                         \
    X(merge_partials, merge)                                                                       \
    X(transpose, transpose)

enum {
    PS_GPU_ALIGNMENT = 256, /* of every value, in bytes */
    PS_BLOCK_THREADS = 256,
    PS_REDUCE_PIXELS = 8,  /* that a block of `channel_reduce` takes */
    PS_MERGE_CHANNELS = 4, /* that a block of `merge_partials` takes */
    PS_TILE_SIDE = 32,     /* of what a block of `transpose` takes */
};

/* A thread block. On the host, one call of a kernel runs the whole block. */
struct ps_thread_block {
    unsigned index, count;
    bool is_reversed; /* the order of its threads */
};

/* An array of fp32 or of bf16. */
struct ps_gpu_floats {
    void *data;
    bool is_bf16;
};

/* One op of the graph. Only `elementwise`, the pools and the shortcuts take bf16. */
struct ps_node_arguments {
    struct ps_attributes a; /* its class weights are on the device */
    enum ps_op_code op;
    uint32_t count; /* of items, one for each thread; for `channel_reduce`, of pixels */
    uint32_t record_count;
    float factor; /* on `sum`, `broadcast` and reported statistics */
    struct ps_gpu_floats in[3], out[2];
    const uint64_t *keys;
    uint32_t *argmax; /* like max_pool's y: where each maximum was, or NULL */
};

/* Convert, pad_crop, flip and normalize, in that order. Any may be left out. */
struct ps_augment_arguments {
    struct ps_attributes crop, flip, normalize;
    bool crops, flips, normalizes;
    enum ps_dtype dtype;
    uint32_t count; /* of elements, which are shaped as normalize.in */
    const void *source;
    struct ps_gpu_floats result;
    const uint64_t *keys;
};

/* Batch norm's operands. A step that has no mean is left out. */
struct ps_norm_operands {
    struct ps_gpu_floats x;
    const float *mean, *variance, *gain, *bias, *dgain, *dbias;
    float epsilon;
};

enum ps_gpu_sum_kind {
    PS_GPU_NO_SUMS,
    PS_GPU_MOMENTS, /* the mean, and the sum of the squares around it */
    PS_GPU_SUMS,    /* the sum of the products with the standardised x, and the plain sum */
};

struct ps_gpu_partial {
    float count, first, second;
};

/* An elementwise chain over [row_count, channels]. The grid is [part_count, tiles], and a tile is
 * `tile_width` threads wide, which is a power of two. */
struct ps_chain_arguments {
    uint32_t row_count, channels, tile_width, part_count;
    struct ps_gpu_floats source, addend, relu_y, result; /* all but the first may be NULL */
    struct ps_norm_operands norm_gradient, norm;
    const float *bias;
    bool has_relu;
    enum ps_gpu_sum_kind kind;
    struct ps_norm_operands sum; /* without a mean, its x is taken as it is; that may be NULL too */
    struct ps_gpu_partial *partials; /* [part_count, channels] */
};

/* Merges the partial sums of an elementwise chain's blocks. */
struct ps_merge_arguments {
    uint32_t channels, part_count;
    enum ps_gpu_sum_kind kind;
    const struct ps_gpu_partial *partials;
    float *first, *second; /* the mean and variance, or dgain and dbias; first may be NULL */
};

/* cuDNN keeps 1 / deviation where our graph has the variance. */
struct ps_moments_arguments {
    uint32_t channels;
    float epsilon, mean_factor, variance_factor;
    const float *mean;
    float *variance;
    const float *given_inverse;               /* or NULL; else the variance is made from it */
    float *wanted_inverse;                    /* or NULL */
    float *observed_mean, *observed_variance; /* or both NULL */
};

/* A CSR matrix. Line i has the terms [starts[i], starts[i + 1]). */
struct ps_sparse_term {
    uint32_t index;
    float weight;
};

struct ps_sparse_lines {
    const uint32_t *starts;
    const struct ps_sparse_term *terms;
};

/* A lookup's data for one batch. Kernels read this struct from device memory, so that a captured
 * graph serves batches with any number of keys. */
struct ps_lookup_view {
    struct ps_sparse_lines by_slot; /* of all records; an index is a row */
    struct ps_sparse_lines by_row;  /* in the batch's order; an index is a slot */
    const float *rows;
    float *gradient;
    uint32_t row_count;
};

struct ps_embed_arguments {
    const struct ps_lookup_view *view;
    float *slots; /* y, or dy */
    uint32_t count, width;
    bool squares, accumulates;
};

/* One matrix to transpose. Offsets count elements. */
struct ps_transpose_item {
    uint64_t from, to;
    uint32_t row_count, column_count; /* of the source */
    uint32_t first_tile;
};

struct ps_transpose_arguments {
    const struct ps_transpose_item *items;
    uint32_t item_count;
    struct ps_gpu_floats source, target;
};

#ifndef __CUDACC__
#define PS_DECLARE_KERNEL(name, kind)                                                              \
    void ps_kernel_##name(const void *arguments, struct ps_thread_block block);
PS_CUDA_KERNELS(PS_DECLARE_KERNEL)
#undef PS_DECLARE_KERNEL
#endif
