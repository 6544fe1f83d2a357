/* What a GPU does for a graph, and where each value lies. It calls nothing of NVIDIA's, and serves
 * all of a runner's GPUs.
 *
 * The units are cut into segments, so that weights can arrive and gradients leave while others
 * run. Each segment becomes one CUDA graph. */
#pragma once

#include "backend/cuda/kernels.h"
#include "graph/plan.h"
#include "tensor/bf16.h"

enum ps_cuda_region {
    PS_REGION_WORK,
    PS_REGION_WEIGHTS,
    PS_REGION_GRADIENT,
    PS_REGION_FILTERS, /* those of the convolutions, and their gradients, as cuDNN has them */
    PS_REGION_CONSTANTS,
    PS_REGION_INPUT,
    PS_REGION_OUTPUT,
    PS_REGION_COUNT,
};

/* Offsets are in bytes. */
struct ps_cuda_home {
    enum ps_cuda_region region;
    size_t offset;
    size_t filter_offset; /* if it is one */
    bool is_used, is_narrow, is_filter;
};

enum { PS_CHAIN_MAX = 4 };

struct ps_cuda_step {
    /* The ops that prepare the input run as one, in the last one's step. */
    const struct ps_node *chain[PS_CHAIN_MAX];
    bool is_absorbed;

    /* cuDNN does all of a batch norm, or of its gradient, at once. `norm` is the unit at which it
     * would do so: this one, or a later one whose sum or observation this one makes. */
    const struct ps_unit *norm;
    const struct ps_node *observation; /* of that unit's moments */

    size_t class_weights_offset; /* in the constants */
};

static inline bool ps_cuda_step_prepares(const struct ps_cuda_step *step)
{
    return step->chain[0] || step->chain[1] || step->chain[2] || step->chain[3];
}

/* Weights, or gradients, in the layout's order. On the GPU each is aligned. */
struct ps_cuda_tensor {
    ps_value_id id;
    size_t place, count;
};

/* The tensors [first, end) of a list, and the transposals of the filters among them. */
struct ps_cuda_parcel {
    size_t first, end;
    size_t offset, size; /* in their region */
    size_t transposals_offset, transposal_count, tile_count;
};

struct ps_cuda_segment {
    size_t first, end;              /* of the units */
    struct ps_cuda_parcel arriving; /* before it */
    struct ps_cuda_parcel leaving;  /* after it */
    bool ends_rows;
};

/* A table as one lookup reads it. */
struct ps_cuda_lookup {
    size_t table, width;
    size_t slot_count; /* of a record; 0 if the graph does not use the lookup */
    bool has_gradient;
};

struct ps_cuda_config {
    size_t capacity; /* of one GPU */
    enum ps_precision precision;
    size_t segment_count; /* of floats, or 0 */
};

struct ps_cuda_schedule {
    const struct ps_graph *graph;
    struct ps_cuda_config config;
    bool is_training;
    struct ps_units units;
    struct ps_cuda_step *steps; /* by unit */
    struct ps_cuda_home *homes; /* by value */
    size_t sizes[PS_REGION_COUNT];
    struct ps_buffer constants;
    size_t keys_offset, views_offset; /* in the input: the records' keys, and a view by lookup */
    struct ps_cuda_lookup *lookups;
    size_t lookup_count;
    struct ps_cuda_tensor *weights, *gradients;
    size_t weight_count, gradient_count;
    struct ps_cuda_segment *segments;
    size_t segment_count;
};

/* Whether it has a backward pass. */
bool ps_cuda_graph_trains(const struct ps_graph *graph);

/* Free it even if this fails. */
PS_MUST_CHECK int ps_cuda_schedule_make(struct ps_cuda_schedule *schedule, struct ps_arena *arena,
                                        const struct ps_graph *graph, struct ps_cuda_config config,
                                        struct ps_error *err);
void ps_cuda_schedule_free(struct ps_cuda_schedule *schedule);

/* Its parts, in the order in which they run. */

PS_MUST_CHECK int ps_cuda_steps_make(struct ps_cuda_schedule *schedule, struct ps_arena *arena,
                                     struct ps_error *err);
PS_MUST_CHECK int ps_cuda_segments_make(struct ps_cuda_schedule *schedule, struct ps_arena *arena,
                                        struct ps_error *err);

/* Returns their offset. */
size_t ps_cuda_schedule_add_constants(struct ps_cuda_schedule *schedule, const void *bytes,
                                      size_t size);
