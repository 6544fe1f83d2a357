/* Run-time detection of the SIMD instruction sets that both the CPU and the operating system
 * support. */
#pragma once

#include <stdbool.h>

#ifdef __x86_64__
static inline bool ps_has_avx2(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

static inline bool ps_has_avx512(void)
{
    return ps_has_avx2() && __builtin_cpu_supports("avx512f") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq");
}
#endif
