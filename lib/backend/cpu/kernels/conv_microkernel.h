/* The register-tiled microkernels of direct convolution.
 *
 * With channels last, a pixel or a whole row of a window is a contiguous run of floats. Both
 * microkernels broadcast one float of that run against whole vectors of output channels, and keep a
 * tile of sums in registers. */
#pragma once

#include "backend/cpu/kernels/simd.h"

#define ps_microkernel_conv PS_PER_ISA(ps_microkernel_conv)
#define ps_microkernel_correlate PS_PER_ISA(ps_microkernel_correlate)

/* A grid of pixels, each with a window on `in` and `channels` floats in `out`. Steps are in
 * floats. channels is a multiple of PS_LANES. */
struct ps_microkernel {
    size_t height, width, channels;
    size_t in_row_step, in_column_step;
    size_t out_row_step, out_column_step;
    size_t window_rows, window_columns, run; /* a run of floats for each pixel of a window */
    size_t window_row_step, window_column_step;
    size_t sums_step; /* from one float of a run to the next, in ps_microkernel_correlate */
    bool is_bf16;     /* each float that is multiplied is a pair of bf16 */
    struct ps_cpu_prefetch *prefetch;
};

/* out[pixel] = window[pixel] * weights. The weights are packed: one [window rows, columns, run,
 * block] array for each ps_block_size in turn. */
void ps_microkernel_conv(const struct ps_microkernel *tiles, const float *in, const float *packed,
                         float *out);

/* sums[window rows, columns, run, channels] += the outer products of window[pixel] and out[pixel]
 */
void ps_microkernel_correlate(const struct ps_microkernel *tiles, const float *in, const float *out,
                              float *sums);
