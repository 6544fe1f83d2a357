/* The reference kernels. Each computes one op for a whole batch; graph/op.h gives the operands. */
#pragma once

#include "graph/op.h"

struct ps_ref_call {
    const struct ps_attributes *a;
    size_t count;
    const uint64_t *keys;
    const float *in[PS_OP_INPUTS_MAX];
    float *out[PS_OP_OUTPUTS_MAX];
};

/* How many numbers x has in the batch. */
static inline size_t ps_ref_total(const struct ps_ref_call *call)
{
    return call->count * ps_extent_count(call->a->in);
}

typedef void ps_ref_kernel(const struct ps_ref_call *call);

/* Each op is in one of these. */
extern ps_ref_kernel *const ps_ref_pointwise[PS_OP_COUNT];
extern ps_ref_kernel *const ps_ref_spatial[PS_OP_COUNT];
extern ps_ref_kernel *const ps_ref_across[PS_OP_COUNT];
extern ps_ref_kernel *const ps_ref_arithmetic[PS_OP_COUNT];
extern ps_ref_kernel *const ps_ref_feature[PS_OP_COUNT];
extern ps_ref_kernel *const ps_ref_loss[PS_OP_COUNT];
