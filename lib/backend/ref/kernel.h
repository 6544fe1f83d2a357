/* The reference kernels: one function for each op family. graph/op.h gives the operands.
 *
 * Most kernels are just a formula for one element of the result. A family whose ops have several
 * results, or scatter, takes the whole batch. */
#pragma once

#include "graph/op.h"

struct ps_ref_call {
    enum ps_op_code op;
    const struct ps_attributes *a;
    size_t count;         /* of records */
    size_t result_count;  /* of elements in out[0] */
    const uint64_t *keys; /* each record's random seed */
    const float *in[PS_OP_INPUTS_MAX];
    float *out[PS_OP_OUTPUTS_MAX];
};

/* Returns element i of the result. The result may overwrite x if the op is `in_place`. */
typedef double ps_ref_formula(const struct ps_ref_call *call, size_t i);
ps_ref_formula ps_ref_activation, ps_ref_augment, ps_ref_axis_ops, ps_ref_conv, ps_ref_elementwise,
    ps_ref_matmul;

/* Writes all results. */
typedef void ps_ref_kernel(const struct ps_ref_call *call);
ps_ref_kernel ps_ref_embedding, ps_ref_loss, ps_ref_norm, ps_ref_pooling;

static inline void ps_ref_fill(const struct ps_ref_call *call, ps_ref_formula *formula)
{
    for (size_t i = 0; i < call->result_count; i++)
        call->out[0][i] = (float)formula(call, i);
}

/* The number of elements that x has in the batch. */
static inline size_t ps_ref_total(const struct ps_ref_call *call)
{
    return call->count * ps_extent_count(call->a->in);
}

/* The sum of one channel, over the batch, of values that are shaped like x. */
static inline double ps_ref_channel_sum(const struct ps_ref_call *call, const float *values,
                                        size_t channel)
{
    double sum = 0;
    for (size_t i = channel; i < ps_ref_total(call); i += call->a->in.channels)
        sum += values[i];
    return sum;
}

static inline double ps_ref_dot(const float *a, size_t a_step, const float *b, size_t b_step,
                                size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (double)a[i * a_step] * b[i * b_step];
    return sum;
}
