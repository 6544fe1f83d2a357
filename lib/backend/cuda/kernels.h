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
    X(point, node)                                                                                 \
    X(across, node)                                                                                \
    X(blend, blend)                                                                                \
    X(blend_by_four, blend)                                                                        \
    X(embed, embed)                                                                                \
    X(embed_gradient, embed)                                                                       \
    X(swap_axes, node)                                                                             \
    X(join, node)                                                                                  \
    X(max_pool, node)                                                                              \
    X(max_pool_gradient, node)                                                                     \
    X(moments, moments)                                                                            \
    X(pairs, node)                                                                                 \
    X(pairs_gradient, node)                                                                        \
    X(prepare, prepare)                                                                            \
    X(shortcut, node)                                                                              \
    X(shortcut_gradient, node)                                                                     \
    X(slice, node)                                                                                 \
    X(spread, node)                                                                                \
    X(sum, node)                                                                                   \
    X(survey, node)                                                                                \
    X(tally, tally)                                                                                \
    X(transpose, transpose)

enum {
    PS_GPU_ALIGNMENT = 256, /* of every value, in bytes */
    PS_BLOCK_THREADS = 256,
    PS_ACROSS_PIXELS = 8,  /* that a block of `across` takes */
    PS_TALLY_CHANNELS = 4, /* that a block of `tally` takes */
    PS_TILE_SIDE = 32,     /* of what a block of `transpose` takes */
};

/* A thread block. On the host, one call of a kernel runs the whole block. */
struct ps_block {
    unsigned index, count;
    bool is_reversed; /* the order of its threads */
};

/* An array of fp32 or of bf16. */
struct ps_floats {
    void *data;
    bool is_narrow;
};

/* One op of the graph. Only `point`, the pools and the shortcuts take bf16. */
struct ps_node_arguments {
    struct ps_attributes a; /* its class weights are on the device */
    enum ps_op_code op;
    uint32_t count; /* of items, one for each thread; for `across`, of pixels */
    uint32_t record_count;
    float factor; /* on `sum`, `spread` and reported statistics */
    struct ps_floats in[3], out[2];
    const uint64_t *keys;
    uint32_t *taps; /* like max_pool's y: where each maximum was, or NULL */
};

/* Convert, pad_crop, flip and normalize, in that order. Any may be left out. */
struct ps_prepare_arguments {
    struct ps_attributes crop, flip, normalize;
    bool crops, flips, normalizes;
    enum ps_dtype dtype;
    uint32_t count; /* of elements, which are shaped as normalize.in */
    const void *source;
    struct ps_floats result;
    const uint64_t *keys;
};

/* Batch norm's operands. A step that has no mean is left out. */
struct ps_norm_operands {
    struct ps_floats x;
    const float *mean, *variance, *gain, *bias, *dgain, *dbias;
    float epsilon;
};

enum ps_tally_kind {
    PS_TALLY_NONE,
    PS_TALLY_MOMENTS, /* the mean, and the sum of the squares around it */
    PS_TALLY_SUMS,    /* the sum of the products with the standardised x, and the plain sum */
};

struct ps_tally {
    float count, first, second;
};

/* An elementwise chain over [row_count, channels]. The grid is [part_count, tiles], and a tile is
 * `tile_width` threads wide, which is a power of two. */
struct ps_blend_arguments {
    uint32_t row_count, channels, across, part_count;
    struct ps_floats source, addend, gate, result; /* all but the first may be NULL */
    struct ps_norm_operands slope, norm;
    const float *bias;
    bool has_relu;
    enum ps_tally_kind kind;
    struct ps_norm_operands sum; /* without a mean, its x is taken as it is; that may be NULL too */
    struct ps_tally *tallies;    /* [part_count, channels] */
};

/* Merges the partial sums of an elementwise chain's blocks. */
struct ps_tally_arguments {
    uint32_t channels, part_count;
    enum ps_tally_kind kind;
    const struct ps_tally *tallies;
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
    bool squares, adds;
};

/* One matrix to transpose. Offsets count elements. */
struct ps_transposal {
    uint64_t from, to;
    uint32_t row_count, column_count; /* of the source */
    uint32_t first_tile;
};

struct ps_transpose_arguments {
    const struct ps_transposal *items;
    uint32_t item_count;
    struct ps_floats source, target;
};

#ifndef __CUDACC__
#define PS_DECLARE_KERNEL(name, kind)                                                              \
    void ps_kernel_##name(const void *arguments, struct ps_block block);
PS_CUDA_KERNELS(PS_DECLARE_KERNEL)
#undef PS_DECLARE_KERNEL
#endif
