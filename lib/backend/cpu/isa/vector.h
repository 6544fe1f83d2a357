/* The files of this folder are compiled once for each instruction set, with PS_ISA as its name.
 * This is all that differs between those builds. */
#pragma once

#include "backend/cpu/kernel.h"

#include <string.h>

#ifndef PS_ISA
#define PS_ISA portable
#endif

/* Gives a name of each build its own ending. */
#define PS_JOIN(a, b) a##_##b
#define PS_EXPAND_AND_JOIN(a, b) PS_JOIN(a, b)
#define PS_OWN(name) PS_EXPAND_AND_JOIN(name, PS_ISA)

/* PS_LIKE_AVX512 lets the tests run AVX-512's tiles on any processor. */
#if defined(__AVX512F__) || defined(PS_LIKE_AVX512)
enum { PS_LANES = 16, PS_REGISTER_COUNT = 32 };
#elif defined(__AVX2__)
enum { PS_LANES = 8, PS_REGISTER_COUNT = 16 };
#elif defined(__aarch64__)
enum { PS_LANES = 4, PS_REGISTER_COUNT = 32 };
#else
enum { PS_LANES = 4, PS_REGISTER_COUNT = 16 };
#endif

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

/* Aligned like a float, and free to alias one. */
typedef float ps_vector __attribute__((vector_size(PS_LANES * 4), aligned(4), may_alias));

#define PS_INLINE static inline __attribute__((always_inline))

/* i from 0 to a count that is known once the function is inlined. */
#define PS_FOR_UNROLLED(i, count) _Pragma("GCC unroll 16") for (size_t i = 0; (i) < (count); (i)++)

/* For a loop whose rounds are independent. Its output may be the same array as an input. */
// NOLINTNEXTLINE(bugprone-macro-parentheses): OpenMP needs the plain form of a loop
#define PS_FOR_VECTORISED(i, count) _Pragma("omp simd") for (size_t i = 0; i < (count); i++)

/* The index-th vector of an array of floats. */
#define PS_VECTOR_AT(floats, index) (((ps_vector *)(void *)(floats))[index])

/* sum + scalar * vector, rounded once where the processor can. */
#if defined(__AVX512F__)
#define PS_MULTIPLY_ADD(sum, scalar, vector) _mm512_fmadd_ps(_mm512_set1_ps(scalar), vector, sum)
#elif defined(__AVX2__) && !defined(PS_LIKE_AVX512)
#define PS_MULTIPLY_ADD(sum, scalar, vector) _mm256_fmadd_ps(_mm256_set1_ps(scalar), vector, sum)
#elif defined(__aarch64__) && !defined(PS_LIKE_AVX512)
#define PS_MULTIPLY_ADD(sum, scalar, vector) vfmaq_n_f32(sum, vector, scalar)
#else
#define PS_MULTIPLY_ADD(sum, scalar, vector) ((sum) + (scalar) * (vector))
#endif

/* Each gives NULL for a node that it does not take, but for the last, which takes all. */
ps_cpu_chooser PS_OWN(ps_cpu_choose_conv);
ps_cpu_chooser PS_OWN(ps_cpu_choose_channel);
ps_cpu_chooser PS_OWN(ps_cpu_choose_pointwise);
ps_cpu_chooser PS_OWN(ps_cpu_choose_spatial);
ps_cpu_chooser PS_OWN(ps_cpu_choose);

static inline const struct ps_cpu_kernel *ps_cpu_kernel_in(const struct ps_cpu_kernel *table,
                                                           const struct ps_node *node)
{
    const struct ps_cpu_kernel *kernel = &table[node->op];
    return kernel->record || kernel->batch ? kernel : NULL;
}
