/* What the kernels for small records share. */
#pragma once

#include "backend/cpu/isa/vector.h"

/* Enough records that a call costs little beside its work. */
static inline struct ps_cpu_needs ps_small_needs(const struct ps_unit *unit)
{
    return (struct ps_cpu_needs){.bundle_count = 16};
}

/* How many numbers x has in the bundle. */
static inline size_t ps_bundle_total(const struct ps_cpu_call *call)
{
    return call->bundle_count * ps_extent_count(call->a->in);
}

/* For a blend that only adds, which need not go by channel. */
extern const struct ps_cpu_kernel PS_OWN(ps_cpu_add);

ps_cpu_chooser PS_OWN(ps_cpu_choose_arithmetic);
ps_cpu_chooser PS_OWN(ps_cpu_choose_dense);
ps_cpu_chooser PS_OWN(ps_cpu_choose_embed);
ps_cpu_chooser PS_OWN(ps_cpu_choose_loss);
ps_cpu_chooser PS_OWN(ps_cpu_choose_survey);
