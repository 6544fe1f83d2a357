/* A convolution's weights on their way into a kernel, and their gradient on its way out. */
#pragma once

#include "backend/cpu/isa/blend.h"

/* The weights as the unit's direction sees them: going backward, ins and outs change places. */
struct ps_filter {
    const float *weights;
    size_t in_count, out_count;
    size_t in_step, out_step;
    const float *scales; /* by out */
};

/* The scales are in the call's scratch, of which the blends' needs are enough. */
struct ps_filter PS_OWN(ps_filter_open)(const struct ps_cpu_call *call);

enum { PS_FILTER_INS = PS_BLOCK_FLOATS };

/* The weights from each of PS_FILTER_INS ins to a vector of outs. They are 0 beyond either count.
 */
void PS_OWN(ps_filter_read)(const struct ps_filter *filter, size_t tap, size_t in, size_t out,
                            ps_vector *vectors);

/* A group's sums for the gradient are [size, size, in, out in whole vectors], behind the blends'.
 */
size_t PS_OWN(ps_filter_sums_size)(const struct ps_unit *unit);
float *PS_OWN(ps_filter_sums)(const struct ps_cpu_call *call);

/* The `finish` of every convolution. */
void PS_OWN(ps_filter_finish)(const struct ps_cpu_call *call);
