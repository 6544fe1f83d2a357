/* Picks the instruction set whose build of kernels/ runs on this CPU. */
#include "backend/cpu/kernel.h"

#include "backend/cpu_features.h"

#include <stdlib.h>
#include <string.h>

ps_cpu_chooser ps_cpu_choose_avx512, ps_cpu_choose_avx2, ps_cpu_choose_portable;

/* The best first. A CPU that has one instruction set has all that follow. */
static const struct ps_cpu_isa isas[] = {
#ifdef __x86_64__
    {"avx512", ps_cpu_choose_avx512},
    {"avx2", ps_cpu_choose_avx2},
#endif
#ifdef __aarch64__
    {"neon", ps_cpu_choose_portable}, /* every such processor has it */
#else
    {"portable", ps_cpu_choose_portable},
#endif
};

const struct ps_cpu_isa *ps_cpu_isa_at(size_t index)
{
#ifdef __x86_64__
    if (!ps_has_avx512())
        index += ps_has_avx2() ? 1 : 2;
#endif
    return index < PS_COUNT_OF(isas) ? &isas[index] : NULL;
}

const struct ps_cpu_isa *ps_cpu_isa_select(struct ps_error *err)
{
    const char *name = getenv("PS_CPU_ISA");
    if (!name || !*name)
        return ps_cpu_isa_at(0);
    ps_error_set(err, PS_ERROR_FAILED, "PS_CPU_ISA is `%s`, but this processor has only", name);
    for (size_t i = 0; ps_cpu_isa_at(i); i++) {
        const struct ps_cpu_isa *isa = ps_cpu_isa_at(i);
        if (strcmp(isa->name, name) == 0)
            return isa;
        ps_error_append(err, "%s %s", i ? "," : "", isa->name);
    }
    return NULL;
}

bool ps_cpu_isa_has_bf16(const struct ps_cpu_isa *isa)
{
#ifdef __x86_64__
    if (isa == isas)
        return __builtin_cpu_supports("avx512bf16");
#endif
    const char *wish = getenv("PS_CPU_BF16");
    return wish && strcmp(wish, "emulate") == 0;
}
