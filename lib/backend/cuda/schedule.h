/* A GPU's execution plan for a graph: the steps, each value's type and address, and the segments.
 *
 * The fused ops are cut into segments, so that weights are uploaded and gradients downloaded while
 * other segments run. Each segment becomes one CUDA graph.
 *
 * Making a schedule calls nothing of NVIDIA's. It lives in the caller's arena but for its
 * constants, is then only read, and serves all of a runner's GPUs. */
#pragma once

#include "backend/cuda/environment.h"
#include "backend/cuda/kernels.h"
#include "base/parallel_for.h"
#include "graph/memory_plan.h"
#include "tensor/bf16.h"
#include "tensor/table_spec.h"

enum ps_cuda_region {
    PS_REGION_WORK,
    PS_REGION_WEIGHTS, /* these two are in the parameter layout, as they travel */
    PS_REGION_GRADIENT,
    PS_REGION_PACKED, /* the weights and gradients as the steps use them; see kernels/repack.h */
    PS_REGION_CONSTANTS,
    PS_REGION_INPUT,
    PS_REGION_OUTPUT,
    PS_REGION_COUNT,
};

/* Where a value lies on the GPU. Offsets are in bytes. */
struct ps_cuda_location {
    enum ps_cuda_region region;
    size_t offset;
    bool is_used, is_bf16, is_filter;
};

/* The ops that prepare the input, in the order in which one kernel takes them. */
enum {
    PS_AUGMENT_CONVERT,
    PS_AUGMENT_CROP,
    PS_AUGMENT_FLIP,
    PS_AUGMENT_NORMALIZE,
    PS_AUGMENT_COUNT
};

struct ps_cuda_step {
    /* The ops that prepare the input run as one, in the last one's step; the others are
     * absorbed. */
    const struct ps_node *augment_ops[PS_AUGMENT_COUNT];
    bool is_absorbed;

    /* The step that sums a batch norm's moments also reports them, and absorbs this node. */
    const struct ps_node *batch_stats;

    size_t class_weights_offset; /* in the constants */
};

/* A weight or a gradient, and its offset in the parameter layout. */
struct ps_cuda_tensor {
    ps_value_id id;
    size_t place, count;
};

/* In the order of the parameter layout. */
struct ps_cuda_tensors {
    struct ps_cuda_tensor *items;
    size_t count;
};

/* One copy of neighbouring tensors, and the launch that repacks them. */
struct ps_cuda_transfer {
    size_t offset, size; /* in the parameter layout, in bytes */
    size_t items_offset, item_count, tile_count;
};

struct ps_cuda_segment {
    size_t first, end;                /* of the fused ops */
    struct ps_cuda_transfer upload;   /* weights, before the segment */
    struct ps_cuda_transfer download; /* gradients, after the segment */
    bool ends_embedding;
};

/* A table as one lookup reads it. */
struct ps_cuda_lookup {
    size_t table;
    size_t slot_count; /* of a record; 0 if the graph does not use the lookup */
    bool has_gradient;
};

struct ps_cuda_config {
    size_t device_count;
    size_t batch_capacity, capacity; /* in records: of the whole batch, and of one GPU */
    enum ps_precision precision;
    bool has_tf32; /* the GPUs' tensor cores take it */
    struct ps_cuda_settings settings;
    struct ps_parallel_for threads; /* of the host */
};

struct ps_cuda_schedule {
    const struct ps_graph *graph;
    struct ps_cuda_config config;
    struct ps_fused_ops ops;
    struct ps_cuda_step *steps;         /* by fused op */
    struct ps_cuda_location *locations; /* by value */
    size_t sizes[PS_REGION_COUNT];
    struct ps_buffer constants; /* class weights and what to repack, each aligned to 8 bytes */
    size_t keys_offset, views_offset; /* in the input: the records' keys, and a view by lookup */
    struct ps_cuda_lookup *lookups;
    size_t lookup_count;
    size_t table_widths[PS_TABLES_MAX]; /* 0 for a table that the graph does not use */
    bool trains_table[PS_TABLES_MAX];
    struct ps_cuda_tensors weights, gradients;
    struct ps_cuda_segment *segments;
    size_t segment_count;
};

/* The caller frees the constants, even if this fails. */
PS_MUST_CHECK int ps_cuda_schedule_make(struct ps_cuda_schedule *schedule, struct ps_arena *arena,
                                        const struct ps_graph *graph, struct ps_cuda_config config,
                                        struct ps_error *err);

/* The later parts of ps_cuda_schedule_make: memory_plan.c, and then segments.c. */

PS_MUST_CHECK int ps_cuda_memory_plan(struct ps_cuda_schedule *schedule, struct ps_arena *arena,
                                      struct ps_error *err);
void ps_cuda_segments_make(struct ps_cuda_schedule *schedule);
