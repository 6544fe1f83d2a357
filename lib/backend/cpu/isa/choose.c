#include "backend/cpu/isa/vector.h"

#include <assert.h>

const struct ps_cpu_kernel *PS_OWN(ps_cpu_choose)(const struct ps_node *node)
{
    static ps_cpu_chooser *const choosers[] = {
        PS_OWN(ps_cpu_choose_conv),
        PS_OWN(ps_cpu_choose_channel),
        PS_OWN(ps_cpu_choose_pointwise),
        PS_OWN(ps_cpu_choose_spatial),
        ps_cpu_choose_blas,
    };
    const struct ps_cpu_kernel *kernel = NULL;
    for (size_t i = 0; !kernel && i < PS_COUNT_OF(choosers); i++)
        kernel = choosers[i](node);
    assert(kernel);
    return kernel;
}
