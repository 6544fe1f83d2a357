/* Runs a fused elementwise chain (graph/fusion.h) over rows of pixels, in one pass: alone, or as
 * the prologue or epilogue of a convolution.
 *
 * All memory belongs to the kernel call. */
#pragma once

#include "backend/cpu/kernels/simd.h"

#define ps_blend_needs PS_OWN(ps_blend_needs)
#define ps_blend_prepare PS_OWN(ps_blend_prepare)
#define ps_blend_finish PS_OWN(ps_blend_finish)
#define ps_blend_folded_scale PS_OWN(ps_blend_folded_scale)
#define ps_blender_open PS_OWN(ps_blender_open)
#define ps_blender_run PS_OWN(ps_blender_run)
#define ps_blender_foresee PS_OWN(ps_blender_foresee)
#define ps_blender_close PS_OWN(ps_blender_close)
#define ps_frame_open PS_OWN(ps_frame_open)

/* Which chain of a fused op. The chains' blocks come first in the call's memory, in this order. */
enum ps_side { PS_BEFORE, PS_AFTER };

/* Pixels in a kernel's own memory. Steps are in floats. */
struct ps_grid {
    float *first;
    size_t row_step, pixel_step;
};

/* The state of one chain, for the length of one kernel call. */
struct ps_blender {
    unsigned traits;
    bool is_large; /* so it goes in memory order, for the hardware prefetcher */
    struct ps_extent extent;
    const float *factors;
    const float *source, *slope_x, *addend, *gate, *sum_x;
    float *result;
    float *sums;
    double *totals;
    size_t summed_count; /* of pixels */
};

/* Returns what both chains of a fused op need. The kernel's own blocks begin behind that. */
struct ps_cpu_needs ps_blend_needs(const struct ps_unit *unit);
void ps_blend_prepare(const struct ps_cpu_call *call);
void ps_blend_finish(const struct ps_cpu_call *call);

/* Returns the factor on an output channel's weights, for a batch norm that is folded into the
 * convolution; 1 if there is none. */
float ps_blend_folded_scale(const struct ps_cpu_call *call, size_t channel);

struct ps_blender ps_blender_open(const struct ps_cpu_call *call, enum ps_side side);

/* Processes `row_count` rows, counted through the sub-batch's records. They come from `from`, or if
 * that is NULL from the chain's source. They go to the chain's result if it has one, and to `to`
 * unless that is NULL. */
void ps_blender_run(struct ps_blender *blender, size_t first_row, size_t row_count,
                    const struct ps_grid *from, const struct ps_grid *to);
/* Queues the memory that those rows will touch for prefetching. */
void ps_blender_foresee(const struct ps_blender *blender, size_t first_row, size_t row_count,
                        struct ps_cpu_ahead *ahead);
/* Adds the chain's sums to the partial sums of the call's group. */
void ps_blender_close(const struct ps_blender *blender);

/* A buffer for one record with zero padding, so that the inner loops meet no edge. */
struct ps_frame_shape {
    size_t border; /* the padding above and to the left */
    size_t height, width, pixel_step;
};

static inline size_t ps_frame_count(struct ps_frame_shape shape)
{
    return ps_round_up(shape.height * shape.width * shape.pixel_step, PS_BLOCK_FLOATS);
}

/* Zeroes the padding around a record, and returns the grid of the record's pixels. */
struct ps_grid ps_frame_open(float *frame, struct ps_frame_shape shape, struct ps_extent extent);
