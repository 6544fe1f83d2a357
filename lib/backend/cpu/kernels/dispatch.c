/* Chooses the kernel of this instruction set for each fused op. */
#include "backend/cpu/kernels/dispatch.h"

#include <assert.h>

const struct ps_cpu_kernel *PS_PER_ISA(ps_cpu_choose)(const struct ps_fused_op *fused, bool is_bf16)
{
    static const struct ps_cpu_kernel *const families[] = {
        [PS_FAMILY_ACTIVATION] = PS_PER_ISA(ps_cpu_activation),
        [PS_FAMILY_AUGMENT] = PS_PER_ISA(ps_cpu_augment),
        [PS_FAMILY_AXIS_OPS] = PS_PER_ISA(ps_cpu_axis_ops),
        [PS_FAMILY_ELEMENTWISE] = PS_PER_ISA(ps_cpu_elementwise),
        [PS_FAMILY_EMBEDDING] = PS_PER_ISA(ps_cpu_embedding),
        [PS_FAMILY_LOSS] = PS_PER_ISA(ps_cpu_loss),
        [PS_FAMILY_NORM] = PS_PER_ISA(ps_cpu_norm),
        [PS_FAMILY_POOLING] = PS_PER_ISA(ps_cpu_pooling),
    };
    bool only_adds = ps_chain_step_mask(&fused->epilogue) == 1U << PS_CHAIN_ADD;
    if (fused->kind == PS_FUSED_CHAIN)
        return only_adds ? &PS_PER_ISA(ps_cpu_add) : &PS_PER_ISA(ps_cpu_chain);
    if (fused->kind >= PS_FUSED_CONV)
        return PS_PER_ISA(ps_winograd_wins)(fused) ? &PS_PER_ISA(ps_cpu_winograd)
                                                   : &PS_PER_ISA(ps_cpu_conv);
    enum ps_op_family family = ps_op_of(fused->node->op)->family;
    if (family == PS_FAMILY_CONV) /* only a weight gradient stays unfused */
        return &PS_PER_ISA(ps_cpu_conv_weight_gradient);
    if (family == PS_FAMILY_MATMUL)
        return PS_PER_ISA(ps_matmul_choose)(fused, is_bf16);
    if (fused->node->op == PS_OP_DOTS || fused->node->op == PS_OP_DOTS_GRADIENT)
        return &PS_PER_ISA(ps_cpu_dots);
    const struct ps_cpu_kernel *kernel = &families[family][fused->node->op];
    assert(kernel->record || kernel->sub_batch || kernel->batch);
    return kernel;
}
