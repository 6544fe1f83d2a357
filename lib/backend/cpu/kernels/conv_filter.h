/* What the direct and the Winograd convolution share: reading the filter for packing, and adding up
 * the groups' partial sums of its gradient. */
#pragma once

#include "backend/cpu/kernels/fused_elementwise.h"

#define ps_filter_open PS_PER_ISA(ps_filter_open)
#define ps_filter_read PS_PER_ISA(ps_filter_read)
#define ps_filter_sums_size PS_PER_ISA(ps_filter_sums_size)
#define ps_filter_sums PS_PER_ISA(ps_filter_sums)
#define ps_filter_finish PS_PER_ISA(ps_filter_finish)

/* The weights as the fused op's direction sees them: going backward, input and output channels
 * change places. */
struct ps_filter {
    const float *weights;
    size_t in_count, out_count;
    size_t in_step, out_step;
    const float *scales; /* by output channel, for a folded batch norm */
};

/* Writes the scales to the call's scratch; the elementwise chains' part of that is large enough. */
struct ps_filter ps_filter_open(const struct ps_cpu_call *call);

enum { PS_FILTER_INS = PS_BLOCK_FLOATS };

/* Reads PS_FILTER_INS vectors: for each input channel from `in` on, its weights to the output
 * channels from `out` on. Weights beyond either count are 0. */
void ps_filter_read(const struct ps_filter *filter, size_t tap, size_t in, size_t out,
                    ps_vector *vectors);

/* A group's partial sums of the weight gradient are [size, size, in, out rounded up to whole
 * vectors]. They lie behind the sums of the elementwise chains. */
size_t ps_filter_sums_size(const struct ps_fused_op *fused);
float *ps_filter_sums(const struct ps_cpu_call *call);

/* The `finish` of every convolution. */
void ps_filter_finish(const struct ps_cpu_call *call);
