/* Chooses the kernel of this instruction set for each fused op. */
#include "backend/cpu/kernels/dispatch.h"

#include <assert.h>

const struct ps_cpu_kernel *PS_OWN(ps_cpu_choose)(const struct ps_unit *unit)
{
    static const struct ps_cpu_kernel *const families[] = {
        [PS_FAMILY_ACTIVATION] = PS_OWN(ps_cpu_activation),
        [PS_FAMILY_AUGMENT] = PS_OWN(ps_cpu_augment),
        [PS_FAMILY_AXIS_OPS] = PS_OWN(ps_cpu_axis_ops),
        [PS_FAMILY_ELEMENTWISE] = PS_OWN(ps_cpu_elementwise),
        [PS_FAMILY_EMBEDDING] = PS_OWN(ps_cpu_embedding),
        [PS_FAMILY_LOSS] = PS_OWN(ps_cpu_loss),
        [PS_FAMILY_MATMUL] = PS_OWN(ps_cpu_matmul),
        [PS_FAMILY_NORM] = PS_OWN(ps_cpu_norm),
        [PS_FAMILY_POOLING] = PS_OWN(ps_cpu_pooling),
    };
    bool only_adds = ps_chain_step_mask(&unit->after) == 1U << PS_BLEND_ADD;
    if (unit->kind == PS_UNIT_BLEND)
        return only_adds ? &PS_OWN(ps_cpu_add) : &PS_OWN(ps_cpu_blend);
    if (unit->kind != PS_UNIT_NODE)
        return PS_OWN(ps_winograd_wins)(unit) ? &PS_OWN(ps_cpu_winograd) : &PS_OWN(ps_cpu_direct);
    enum ps_op_family family = ps_op_of(unit->node->op)->family;
    if (family == PS_FAMILY_CONV) /* only a weight gradient stays unfused */
        return &PS_OWN(ps_cpu_outer);
    if (family == PS_FAMILY_MATMUL && !PS_OWN(ps_matmul_fits)(unit->attributes))
        return ps_cpu_blas_kernel();
    const struct ps_cpu_kernel *kernel = &families[family][unit->node->op];
    assert(kernel->record || kernel->bundle || kernel->batch);
    return kernel;
}
