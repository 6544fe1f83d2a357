#include "backend/cpu/kernel.h"

#include <stdlib.h>
#include <string.h>

ps_cpu_chooser ps_cpu_choose_avx512, ps_cpu_choose_avx2, ps_cpu_choose_portable;

/* The best first. A processor that has one has all after it. */
static const struct ps_cpu_set sets[] = {
#ifdef __x86_64__
    {"avx512", ps_cpu_choose_avx512},
    {"avx2", ps_cpu_choose_avx2},
#endif
    {"portable", ps_cpu_choose_portable},
};

const struct ps_cpu_set *ps_cpu_set_at(size_t index)
{
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        index += 2;
    else if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512vl") ||
             !__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq"))
        index += 1;
#endif
    return index < PS_COUNT_OF(sets) ? &sets[index] : NULL;
}

const struct ps_cpu_set *ps_cpu_set_select(struct ps_error *err)
{
    const char *name = getenv("PS_CPU_ISA");
    if (!name || !*name)
        return ps_cpu_set_at(0);
    ps_error_set(err, PS_ERROR_FAILED, "PS_CPU_ISA is `%s`, but this processor has only", name);
    const struct ps_cpu_set *set;
    for (size_t i = 0; (set = ps_cpu_set_at(i)) && strcmp(set->name, name) != 0; i++)
        ps_error_append(err, "%s %s", i ? "," : "", set->name);
    return set;
}
