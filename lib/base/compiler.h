/* Compiler attributes and the small macros that every folder uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PS_MUST_CHECK __attribute__((warn_unused_result))
#define PS_PRINTF(text, first) __attribute__((format(printf, text, first)))

/* Compiles a function once for each x86 vector width, for a plain loop that is worth vectorising.
 * Nothing is contracted or reordered, so every clone gives the same bits. The clone is chosen while
 * the program loads, which is too early for ThreadSanitizer. */
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define PS_FOR_EACH_ISA __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define PS_FOR_EACH_ISA
#endif

/* Marks an inline function that CUDA kernels call too. */
#ifdef __CUDACC__
#define PS_HOST_DEVICE __host__ __device__
#else
#define PS_HOST_DEVICE
#endif

#define PS_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PS_MIN(a, b) ((a) < (b) ? (a) : (b))
#define PS_MAX(a, b) ((a) > (b) ? (a) : (b))

static inline uint64_t ps_divide_up(uint64_t count, uint64_t unit)
{
    return count / unit + (count % unit != 0);
}

static inline uint64_t ps_round_up(uint64_t count, uint64_t unit)
{
    return ps_divide_up(count, unit) * unit;
}
