/* The kernels that dispatch.c chooses from, and a few helpers that they share. */
#pragma once

#include "backend/cpu/kernels/simd.h"

/* By op code. The ops that fusion always takes, such as ReLU, have no entry. */
extern const struct ps_cpu_kernel PS_PER_ISA(ps_cpu_activation)[], PS_PER_ISA(ps_cpu_augment)[],
    PS_PER_ISA(ps_cpu_axis_ops)[], PS_PER_ISA(ps_cpu_elementwise)[], PS_PER_ISA(ps_cpu_embedding)[],
    PS_PER_ISA(ps_cpu_loss)[], PS_PER_ISA(ps_cpu_norm)[], PS_PER_ISA(ps_cpu_pooling)[];

/* For an elementwise chain. One that only adds need not go by channel, and has its own. */
extern const struct ps_cpu_kernel PS_PER_ISA(ps_cpu_chain), PS_PER_ISA(ps_cpu_add);

extern const struct ps_cpu_kernel PS_PER_ISA(ps_cpu_conv), PS_PER_ISA(ps_cpu_winograd),
    PS_PER_ISA(ps_cpu_conv_weight_gradient);

/* Whether a count of operations says that Winograd's method beats direct convolution. */
bool PS_PER_ISA(ps_winograd_wins)(const struct ps_fused_op *fused);

/* For a dense layer or one of its gradients. */
ps_cpu_chooser PS_PER_ISA(ps_matmul_choose);

/* For a dense layer with few outputs, and for its weight gradient. */
extern const struct ps_cpu_kernel PS_PER_ISA(ps_cpu_narrow_dense),
    PS_PER_ISA(ps_cpu_narrow_weight_gradient);

/* For the dot products of slots, and for their gradient. */
extern const struct ps_cpu_kernel PS_PER_ISA(ps_cpu_dots);

ps_cpu_chooser PS_PER_ISA(ps_cpu_choose);

/* For cheap kernels: asks for enough records that a call costs little beside its work. */
static inline struct ps_cpu_needs ps_cpu_small_needs(const struct ps_fused_op *fused)
{
    return (struct ps_cpu_needs){.sub_batch_records = PS_SUB_BATCH_MAX};
}

/* The number of elements that x has in the sub-batch. */
static inline size_t ps_cpu_total(const struct ps_cpu_call *call)
{
    return call->record_count * ps_extent_count(call->a->in);
}

/* The offset of a pixel within a record. */
static inline size_t offset_of(struct ps_extent e, size_t row, size_t column)
{
    return (row * e.width + column) * e.channels;
}

static inline float *zeroed(float *values, struct ps_extent e)
{
    return memset(values, 0, ps_extent_count(e) * sizeof *values);
}
