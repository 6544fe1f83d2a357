/* Batched GEMM: many small matrix products of one shape, as Winograd convolution needs them. */
#pragma once

#include "backend/cpu/kernels/simd.h"

#define ps_batched_gemm_forward PS_PER_ISA(ps_batched_gemm_forward)
#define ps_batched_gemm_correlate PS_PER_ISA(ps_batched_gemm_correlate)

/* `count` matrices of each kind, a step of floats apart. Their rows hold `ins` or `outs` floats,
 * both multiples of PS_LANES. row_count is a multiple of 4. */
struct ps_batched_gemm {
    size_t count, row_count, ins, outs;
    size_t in_step, out_step, weight_step;
    struct ps_cpu_prefetch *prefetch;
};

/* out = in * weights. The weights are packed: one [ins, block] array for each ps_block_size in
 * turn. */
void ps_batched_gemm_forward(const struct ps_batched_gemm *gemm, const float *in,
                             const float *packed, float *out);

/* sums [ins, outs] = transpose(in) * out. With `accumulates`, the product is added to the sums. */
void ps_batched_gemm_correlate(const struct ps_batched_gemm *gemm, const float *in,
                               const float *out, float *sums, bool accumulates);
