/* Batched GEMM: many small matrix products of one shape, as Winograd convolution needs them. */
#pragma once

#include "backend/cpu/kernels/simd.h"

#define ps_products_forward PS_OWN(ps_products_forward)
#define ps_products_correlate PS_OWN(ps_products_correlate)

/* `count` matrices of each kind, a step of floats apart. Their rows hold `ins` or `outs` floats,
 * both multiples of PS_LANES. row_count is a multiple of 4. */
struct ps_products {
    size_t count, row_count, ins, outs;
    size_t in_step, out_step, weight_step;
    struct ps_cpu_ahead *ahead;
};

/* out = in * weights. The weights are packed: one [ins, block] array for each ps_block_size in
 * turn. */
void ps_products_forward(const struct ps_products *products, const float *in, const float *packed,
                         float *out);

/* sums [ins, outs] = transpose(in) * out. With `adds`, the product is added to the sums. */
void ps_products_correlate(const struct ps_products *products, const float *in, const float *out,
                           float *sums, bool adds);
