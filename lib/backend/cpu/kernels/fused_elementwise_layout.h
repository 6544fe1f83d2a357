/* The layout of an elementwise chain's per-channel memory.
 *
 * fused_elementwise_channels.c fills and reads that memory once a batch, and fused_elementwise.c
 * uses it for each pixel. */
#pragma once

#include "backend/cpu/kernels/fused_elementwise.h"

/* Rows with one float for each channel: the prepared factors, and the sums in scratch. */
enum { CENTRES, SCALES, SHIFTS, PASS_FACTORS, MEANS, FACTOR_ROWS };
enum { FIRST_SUMS, SECOND_SUMS, ORIGINS, SUM_ROWS };

/* So many floats stay in the L1 cache while each vector of channels passes over them. */
enum { CHUNK = 2048 };

static inline const struct ps_blend *blend_of(const struct ps_unit *unit, enum ps_side side)
{
    return side == PS_BEFORE ? &unit->before : &unit->after;
}

static inline struct ps_extent extent_of(const struct ps_unit *unit, enum ps_side side)
{
    const struct ps_attributes *a = unit->attributes;
    if (unit->kind == PS_UNIT_BLEND)
        return (struct ps_extent){ps_extent_pixels(a->in), 1, a->in.channels};
    return (side == PS_BEFORE) == (unit->kind == PS_UNIT_FORWARD) ? a->in : a->out;
}

static inline size_t row_length(struct ps_extent extent)
{
    return ps_round_up(extent.channels, PS_BLOCK_FLOATS);
}

/* What the first `side_count` chains need, which is also the offset of the next chain's blocks. */
static inline struct ps_cpu_needs needs_up_to(const struct ps_unit *unit, size_t side_count)
{
    struct ps_cpu_needs needs = {0};
    for (enum ps_side side = PS_BEFORE; side < side_count; side++) {
        size_t length = row_length(extent_of(unit, side));
        needs.prepared += FACTOR_ROWS * length * sizeof(float);
        needs.scratch += SUM_ROWS * length * sizeof(float);
        needs.partial +=
            blend_of(unit, side)->steps[PS_BLEND_SUM] ? 2 * length * sizeof(double) : 0;
    }
    return needs;
}

/* Whether the chain's batch norm is folded into the convolution's weights. */
static inline bool is_folded(const struct ps_unit *unit, enum ps_side side)
{
    return side == PS_AFTER && unit->kind == PS_UNIT_FORWARD && unit->after.steps[PS_BLEND_NORM];
}
