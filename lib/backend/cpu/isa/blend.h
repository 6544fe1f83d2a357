/* Runs a blend over rows of pixels, in one pass. graph/fuse.h says what a blend is. */
#pragma once

#include "backend/cpu/isa/vector.h"

/* Which of its unit's blends. Their blocks come first in the call's, in this order. */
enum ps_side { PS_BEFORE, PS_AFTER };

/* Pixels in a kernel's own memory. Steps are in floats. */
struct ps_grid {
    float *first;
    size_t row_step, pixel_step;
};

/* One blend, for the length of one call. */
struct ps_blender {
    unsigned traits;
    bool is_large; /* so it goes in the order of memory, which the processor can foresee */
    struct ps_extent extent;
    const float *factors;
    const float *source, *slope_x, *addend, *gate, *sum_x;
    float *result;
    float *sums;
    double *totals;
    size_t summed_count; /* of pixels */
};

/* What both blends of a unit need. The kernel's own blocks begin behind that. */
struct ps_cpu_needs PS_OWN(ps_blend_needs)(const struct ps_unit *unit);
void PS_OWN(ps_blend_prepare)(const struct ps_cpu_call *call);
void PS_OWN(ps_blend_finish)(const struct ps_cpu_call *call);

/* What a convolution must multiply a channel's weights by, for a batch norm that is folded away. */
float PS_OWN(ps_blend_folded_scale)(const struct ps_cpu_call *call, size_t channel);

struct ps_blender PS_OWN(ps_blender_open)(const struct ps_cpu_call *call, enum ps_side side);

/* Takes row_count rows, counted through the bundle's records, from the grid or else from the
 * blend's source. They go to its result, if it has one, and to the other grid. */
void PS_OWN(ps_blender_run)(struct ps_blender *blender, size_t first_row, size_t row_count,
                            const struct ps_grid *from, const struct ps_grid *to);
/* Has the memory that those rows will touch fetched meanwhile. */
void PS_OWN(ps_blender_foresee)(const struct ps_blender *blender, size_t first_row,
                                size_t row_count, struct ps_cpu_ahead *ahead);
void PS_OWN(ps_blender_close)(const struct ps_blender *blender);

/* A record within zeros, so that the inner loops meet no edge. */
struct ps_frame_shape {
    size_t top, left, height, width, pixel_step;
};

static inline size_t ps_frame_count(struct ps_frame_shape shape)
{
    return ps_round_up(shape.height * shape.width * shape.pixel_step, PS_BLOCK_FLOATS);
}

/* Clears the frame around a record of that extent, and gives the grid of the record's pixels. */
struct ps_grid PS_OWN(ps_frame_open)(float *frame, struct ps_frame_shape shape,
                                     struct ps_extent extent);
