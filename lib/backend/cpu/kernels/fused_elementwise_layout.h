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

static inline const struct ps_elementwise_chain *chain_of(const struct ps_fused_op *fused,
                                                          enum ps_chain_position position)
{
    return position == PS_PROLOGUE ? &fused->prologue : &fused->epilogue;
}

static inline struct ps_extent extent_of(const struct ps_fused_op *fused,
                                         enum ps_chain_position position)
{
    const struct ps_attributes *a = fused->attributes;
    if (fused->kind == PS_FUSED_CHAIN)
        return (struct ps_extent){ps_extent_pixels(a->in), 1, a->in.channels};
    return (position == PS_PROLOGUE) == (fused->kind == PS_FUSED_CONV) ? a->in : a->out;
}

static inline size_t row_length(struct ps_extent extent)
{
    return ps_round_up(extent.channels, PS_BLOCK_FLOATS);
}

/* What the first `chain_count` chains need, which is also the offset of the next chain's blocks. */
static inline struct ps_cpu_needs needs_up_to(const struct ps_fused_op *fused, size_t chain_count)
{
    struct ps_cpu_needs needs = {0};
    for (enum ps_chain_position position = PS_PROLOGUE; position < chain_count; position++) {
        size_t length = row_length(extent_of(fused, position));
        needs.prepared += FACTOR_ROWS * length * sizeof(float);
        needs.scratch += SUM_ROWS * length * sizeof(float);
        needs.partial +=
            chain_of(fused, position)->steps[PS_CHAIN_SUM] ? 2 * length * sizeof(double) : 0;
    }
    return needs;
}

/* Whether the chain's batch norm is folded into the convolution's weights. */
static inline bool is_folded(const struct ps_fused_op *fused, enum ps_chain_position position)
{
    return position == PS_EPILOGUE && fused->kind == PS_FUSED_CONV &&
           fused->epilogue.steps[PS_CHAIN_NORM];
}
