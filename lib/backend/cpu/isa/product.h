/* Many small matrix products of one shape, as Winograd's method needs them. */
#pragma once

#include "backend/cpu/isa/vector.h"

/* `count` matrices of each kind, each a step of floats behind the last. Their rows hold `ins` or
 * `outs` floats, both in whole vectors. row_count is a multiple of 4. */
struct ps_products {
    size_t count, row_count, ins, outs;
    size_t in_step, out_step, weight_step;
    struct ps_cpu_ahead *ahead;
};

/* out = in * weights. Those are packed: one [ins, block] array for each ps_block_size in turn. */
void PS_OWN(ps_products_forward)(const struct ps_products *products, const float *in,
                                 const float *packed, float *out);

/* sums [ins, outs] = transposed in * out, on top of what they hold if `adds`. */
void PS_OWN(ps_products_correlate)(const struct ps_products *products, const float *in,
                                   const float *out, float *sums, bool adds);
