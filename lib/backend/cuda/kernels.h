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
    X(chain, chain)                                                                                \
    X(chain_x4, chain)                                                                             \
    X(chain_moments, chain)                                                                        \
    X(chain_moments_bf16, chain)                                                                   \
    X(chain_norm, chain)                                                                           \
    X(chain_norm_bf16, chain)                                                                      \
    X(chain_sums, chain)                                                                           \
    X(chain_sums_bf16, chain)                                                                      \
    X(chain_norm_gradient, chain)                                                                  \
    X(chain_norm_gradient_bf16, chain)                                                             \
    X(conv, conv)                                                                                  \
    X(conv_gradient, conv)                                                                         \
    X(conv_weight_gradient, conv)                                                                  \
    X(conv_fp32, conv)                                                                             \
    X(conv_gradient_fp32, conv)                                                                    \
    X(conv_weight_gradient_fp32, conv)                                                             \
    X(conv_merge_partials, conv)                                                                   \
    X(embed, embed)                                                                                \
    X(embed_gradient, embed)                                                                       \
    X(swap_axes, node)                                                                             \
    X(concat, node)                                                                                \
    X(max_pool, node)                                                                              \
    X(max_pool_gradient, node)                                                                     \
    X(pairs, node)                                                                                 \
    X(pairs_gradient, node)                                                                        \
    X(dots, node)                                                                                  \
    X(dots_gradient, node)                                                                         \
    X(augment, augment)                                                                            \
    X(shortcut, node)                                                                              \
    X(shortcut_gradient, node)                                                                     \
    X(slice, node)                                                                                 \
    X(broadcast, node)                                                                             \
    X(sum, node)                                                                                   \
    X(running_stats, node)                                                                         \
    X(merge_partials, merge)                                                                       \
    X(repack, repack)

enum {
    PS_GPU_ALIGNMENT = 256, /* of every value, in bytes */
    PS_BLOCK_THREADS = 256,
    PS_REDUCE_PIXELS = 8,  /* that a block of `channel_reduce` takes */
    PS_MERGE_CHANNELS = 4, /* that a block of `merge_partials` takes */
    PS_PARTS_MAX = 512,    /* that it merges */
    PS_TILE_SIDE = 32,     /* of what a block of `repack` takes */
    PS_TILE_SIZE = PS_TILE_SIDE * PS_TILE_SIDE,
    PS_CONV_TILE_SIDE = 16, /* in pixels and in channels */
    PS_CONV_PARTS_MAX = 256,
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

/* The steps of a chain as bits, and the sets of them that have kernels of their own. */
enum {
    PS_GPU_NORM_GRADIENT = 1,
    PS_GPU_SCALE_AND_SHIFT = 2, /* a bias, a batch norm, or both */
    PS_GPU_ADD = 4,
    PS_GPU_RELU = 8,
    PS_GPU_RELU_GRADIENT = 16,
    PS_GPU_STORE = 32,
    PS_GPU_MOMENTS = 64, /* the mean, and the sum of the squares around it */
    PS_GPU_SUMS = 128,   /* the sum of the products with the standardised x, and the plain sum */

    PS_GPU_MOMENTS_CHAIN = PS_GPU_MOMENTS,
    PS_GPU_NORM_CHAIN = PS_GPU_SCALE_AND_SHIFT | PS_GPU_ADD | PS_GPU_RELU | PS_GPU_STORE,
    PS_GPU_SUMS_CHAIN = PS_GPU_ADD | PS_GPU_RELU_GRADIENT | PS_GPU_STORE | PS_GPU_SUMS,
    PS_GPU_NORM_GRADIENT_CHAIN = PS_GPU_NORM_GRADIENT | PS_GPU_ADD | PS_GPU_STORE,
    PS_GPU_ANY_CHAIN = 255,
};

struct ps_gpu_partial {
    float count, first, second;
};

/* An elementwise chain over [row_count, channels]. The grid is [part_count, tiles]. A part has
 * `part_rows` rows, and a tile is `tile_width` threads wide, which is a power of two. */
struct ps_chain_arguments {
    unsigned steps;
    uint32_t row_count, channels, tile_width, part_count, part_rows;
    float row_share;                                     /* 1 / row_count */
    struct ps_gpu_floats source, addend, relu_y, result; /* all but the first may be NULL */
    struct ps_norm_operands norm_gradient, norm;
    const float *bias;
    struct ps_norm_operands sum; /* without a mean, its x is taken as it is; that may be NULL too */
    struct ps_gpu_partial *partials; /* [part_count, channels] */
};

/* Merges the partial sums of an elementwise chain's blocks. */
struct ps_merge_arguments {
    uint32_t row_count, channels, part_count;
    bool are_moments;
    const struct ps_gpu_partial *partials;
    float *first, *second; /* the mean and variance, or dgain and dbias; first may be NULL */
    float *reported_mean, *reported_variance; /* for the running statistics, or both NULL */
    float mean_factor, variance_factor;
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

/* A 3x3 convolution of stride 1. The kernel writes y, x or the filter; for a gradient these hold
 * gradients. */
struct ps_conv_arguments {
    struct ps_extent in, out;
    struct ps_gpu_floats x, y, filter;
    uint32_t pad;
    uint32_t tile_count, part_count; /* for the filter's gradient: of y's pixels, and of its sum */
    float *partials;                 /* [part_count, the filter] */
};

/* One tensor to repack. A source of one row is copied, and any other is transposed. */
struct ps_repack_item {
    uint64_t place, offset; /* in the parameter layout, in floats; and packed, in bytes */
    uint32_t row_count, column_count;
    uint32_t first_tile;
    bool is_bf16;
};

struct ps_repack_arguments {
    const struct ps_repack_item *items;
    uint32_t item_count;
    bool unpacks;
    float *plain;
    uint8_t *packed;
};

#ifndef __CUDACC__
#define PS_DECLARE_KERNEL(name, kind)                                                              \
    void ps_kernel_##name(const void *arguments, struct ps_thread_block block);
PS_CUDA_KERNELS(PS_DECLARE_KERNEL)
#undef PS_DECLARE_KERNEL
#endif
