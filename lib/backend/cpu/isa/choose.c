#include "backend/cpu/isa/small.h"

#include <assert.h>

static bool only_adds(const struct ps_blend *blend)
{
    for (size_t step = 0; step < PS_BLEND_STEP_COUNT; step++)
        if ((blend->steps[step] != NULL) != (step == PS_BLEND_ADD))
            return false;
    return true;
}

const struct ps_cpu_kernel *PS_OWN(ps_cpu_choose)(const struct ps_unit *unit)
{
    static ps_cpu_chooser *const choosers[] = {
        PS_OWN(ps_cpu_choose_across),     PS_OWN(ps_cpu_choose_curve),
        PS_OWN(ps_cpu_choose_pointwise),  PS_OWN(ps_cpu_choose_spatial),
        PS_OWN(ps_cpu_choose_arithmetic), PS_OWN(ps_cpu_choose_embed),
        PS_OWN(ps_cpu_choose_loss),       PS_OWN(ps_cpu_choose_survey),
        PS_OWN(ps_cpu_choose_dense),      ps_cpu_choose_blas,
    };
    if (unit->kind == PS_UNIT_BLEND)
        return only_adds(&unit->after) ? &PS_OWN(ps_cpu_add) : &PS_OWN(ps_cpu_blend);
    if (unit->kind != PS_UNIT_NODE)
        return PS_OWN(ps_winograd_wins)(unit) ? &PS_OWN(ps_cpu_winograd) : &PS_OWN(ps_cpu_direct);
    if (unit->node->op == PS_OP_CONV_WEIGHT_GRADIENT)
        return &PS_OWN(ps_cpu_outer);
    const struct ps_cpu_kernel *kernel = NULL;
    for (size_t i = 0; !kernel && i < PS_COUNT_OF(choosers); i++)
        kernel = choosers[i](unit);
    assert(kernel);
    return kernel;
}
