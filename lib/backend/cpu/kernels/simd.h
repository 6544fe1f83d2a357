/* The portable SIMD layer: one vector type, and the few operations that differ by instruction set.
 *
 * The files of this folder are compiled once for each instruction set, with PS_ISA as that set's
 * name. This header is all that differs between the builds. */
#pragma once

#include "backend/cpu/kernel.h"
#include "tensor/bf16.h"

#include <string.h>

#ifndef PS_ISA
#define PS_ISA portable
#endif

/* Appends the instruction set's name to a symbol, so that all builds can be linked together. A
 * header that defines a function's name as PS_PER_ISA(name) lets callers write the plain name. */
#define PS_JOIN(a, b) a##_##b
#define PS_EXPAND_AND_JOIN(a, b) PS_JOIN(a, b)
#define PS_PER_ISA(name) PS_EXPAND_AND_JOIN(name, PS_ISA)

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

enum {
    PS_WIDEST = PS_REGISTER_COUNT / 8, /* six rows of so many vectors fill 3/4 of the registers */
    PS_BLOCK_FLOATS = 16,              /* a cache line, and whole vectors in any set */
};

/* Aligned like a float, and free to alias one. */
typedef float ps_vector __attribute__((vector_size(PS_LANES * 4), aligned(4), may_alias));
typedef int32_t ps_simd_mask __attribute__((vector_size(PS_LANES * 4)));
typedef uint32_t ps_simd_bits __attribute__((vector_size(PS_LANES * 4)));

#define PS_INLINE static inline __attribute__((always_inline))

/* i from 0 to a count that is known once the function is inlined. With ASan's checks or in plain C,
 * the widest tiles would take minutes to compile. */
#if (defined(__SANITIZE_ADDRESS__) && defined(__AVX512F__)) || defined(PS_LIKE_AVX512)
#define PS_FOR_UNROLLED(i, count) _Pragma("GCC unroll 1") for (size_t i = 0; (i) < (count); (i)++)
#else
#define PS_FOR_UNROLLED(i, count) _Pragma("GCC unroll 16") for (size_t i = 0; (i) < (count); (i)++)
#endif

/* For a loop whose iterations are independent. Its output may be the same array as an input. */
// NOLINTNEXTLINE(bugprone-macro-parentheses): OpenMP needs the plain form of a loop
#define PS_FOR_VECTORISED(i, count) _Pragma("omp simd") for (size_t i = 0; i < (count); i++)

/* Makes the compiler step a pointer, where it would keep dozens of its offsets on the stack. */
#define PS_OPAQUE(pointer) __asm__("" : "+r"(pointer))

/* The index-th vector of an array of floats, and the first. */
#define PS_VECTOR_AT(floats, index) (((ps_vector *)(void *)(floats))[index])
#define PS_VECTOR(floats) PS_VECTOR_AT(floats, 0)

static inline size_t ps_whole_vectors(size_t float_count)
{
    return ps_round_up(float_count, PS_LANES);
}

/* Returns the width of the next block of channels: the most whole vectors that a register tile
 * takes. */
static inline size_t ps_block_size(size_t remaining)
{
    size_t size = (size_t)PS_LANES * PS_WIDEST;
    while (size > remaining)
        size /= 2;
    return size;
}

/* Pixels that are a multiple of 1 KiB apart would crowd into a few sets of the cache. */
static inline size_t ps_skew_step(size_t pixel_step)
{
    return pixel_step + (pixel_step % 256 == 0 ? PS_BLOCK_FLOATS : 0);
}

/* Splits `count` into the fewest equal parts of at most `most`, and returns the size of a part. */
static inline size_t ps_even_part(size_t count, size_t most)
{
    return ps_divide_up(count, ps_divide_up(count, most));
}

/* Lays the blocks out one after another in `memory`, and returns their total in floats. With NULL
 * for `memory` it only measures. */
static inline size_t ps_lay_out_blocks(float *memory, float **const *blocks,
                                       const size_t *float_counts, size_t block_count)
{
    size_t total = 0;
    for (size_t i = 0; i < block_count; i++) {
        *blocks[i] = memory ? memory + total : NULL;
        total += ps_round_up(float_counts[i], PS_BLOCK_FLOATS);
    }
    return total;
}

PS_INLINE ps_vector ps_splat(float scalar)
{
    return scalar - (ps_vector){0};
}

PS_INLINE ps_simd_mask ps_simd_is_nan(ps_vector v)
{
    return v != v; // NOLINT(misc-redundant-expression)
}

PS_INLINE ps_vector ps_simd_keep(ps_simd_mask mask, ps_vector v)
{
    return (ps_vector)(mask & (ps_simd_mask)v);
}

PS_INLINE ps_vector ps_simd_select(ps_simd_mask mask, ps_vector chosen, ps_vector other)
{
    return (ps_vector)((mask & (ps_simd_mask)chosen) | (~mask & (ps_simd_mask)other));
}

/* sum + a * b, and sum - a * b, rounded once where the processor can. */
#if defined(__AVX512F__)
#define ps_fma(sum, a, b) _mm512_fmadd_ps(a, b, sum)
#define ps_fnma(sum, a, b) _mm512_fnmadd_ps(a, b, sum)
#elif defined(__AVX2__) && !defined(PS_LIKE_AVX512)
#define ps_fma(sum, a, b) _mm256_fmadd_ps(a, b, sum)
#define ps_fnma(sum, a, b) _mm256_fnmadd_ps(a, b, sum)
#elif defined(__aarch64__) && !defined(PS_LIKE_AVX512)
#define ps_fma(sum, a, b) vfmaq_f32(sum, a, b)
#define ps_fnma(sum, a, b) vfmsq_f32(sum, a, b)
#else
#define ps_fma(sum, a, b) ((sum) + (a) * (b))
#define ps_fnma(sum, a, b) ((sum) - (a) * (b))
#endif

/* A NaN passes, so that it reaches the loss and is noticed. */
PS_INLINE ps_vector ps_simd_relu(ps_vector v)
{
#if defined(__AVX512F__)
    return _mm512_max_ps((ps_vector){0}, v);
#elif defined(__AVX2__) && !defined(PS_LIKE_AVX512)
    return _mm256_max_ps((ps_vector){0}, v);
#else
    return ps_simd_keep(~(v < 0), v);
#endif
}

/* With AVX-512 a mask costs less than a test. */
PS_INLINE bool ps_simd_is_whole(size_t count)
{
#if defined(__AVX512F__)
    return __builtin_constant_p(count) && count == PS_LANES;
#else
    return count == PS_LANES;
#endif
}

/* Loads the first `count` lanes. The others read as 0, and their memory is not touched. */
PS_INLINE ps_vector ps_simd_load(const float *floats, size_t count)
{
    if (ps_simd_is_whole(count))
        return PS_VECTOR(floats);
#if defined(__AVX512F__)
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), floats);
#elif defined(__AVX2__) && !defined(PS_LIKE_AVX512)
    return _mm256_maskload_ps(floats,
                              (__m256i)((ps_simd_mask){0, 1, 2, 3, 4, 5, 6, 7} < (int)count));
#else
    ps_vector v = {0};
    if (PS_LANES == 4) { /* a call would spill every register */
        PS_FOR_UNROLLED (lane, 3)
            v[lane] = lane < count ? floats[lane] : 0;
    } else {
        memcpy(&v, floats, PS_MIN(count, PS_LANES) * sizeof *floats);
    }
    return v;
#endif
}

PS_INLINE void ps_simd_store(float *floats, ps_vector v, size_t count)
{
    if (ps_simd_is_whole(count)) {
        PS_VECTOR(floats) = v;
        return;
    }
#if defined(__AVX512F__)
    _mm512_mask_storeu_ps(floats, (__mmask16)((1U << count) - 1), v);
#elif defined(__AVX2__) && !defined(PS_LIKE_AVX512)
    _mm256_maskstore_ps(floats, (__m256i)((ps_simd_mask){0, 1, 2, 3, 4, 5, 6, 7} < (int)count), v);
#else
    if (PS_LANES == 4) {
        PS_FOR_UNROLLED (lane, 3)
            if (lane < count)
                floats[lane] = v[lane];
    } else {
        memcpy(floats, &v, PS_MIN(count, PS_LANES) * sizeof *floats);
    }
#endif
}

#if defined(__AVX2__)
PS_INLINE __m128 ps_simd_load_128(const float *floats, size_t count)
{
    if (count == 2)
        return (__m128)_mm_loadl_epi64((const void *)floats);
    return count == 4 ? _mm_loadu_ps(floats) : _mm_load_ss(floats);
}
#endif

/* As ps_simd_load and ps_simd_store, for a constant power of two. They use no mask, because a load
 * of what a masked store has just written must wait for the cache. */
PS_INLINE ps_vector ps_simd_load_exactly(const float *floats, size_t count)
{
#if defined(__AVX512F__)
    if (count == 8)
        return _mm512_zextps256_ps512(_mm256_loadu_ps(floats));
    if (count <= 4)
        return _mm512_zextps128_ps512(ps_simd_load_128(floats, count));
#elif defined(__AVX2__) && !defined(PS_LIKE_AVX512)
    if (count <= 4)
        return _mm256_zextps128_ps256(ps_simd_load_128(floats, count));
#endif
    return ps_simd_load(floats, count);
}

PS_INLINE void ps_simd_store_exactly(float *floats, ps_vector v, size_t count)
{
    memcpy(floats, &v, count * sizeof *floats);
}

PS_INLINE float ps_simd_add_lanes(ps_vector v)
{
#if defined(__AVX512F__)
    return _mm512_reduce_add_ps(v);
#else
    float sum = 0;
    PS_FOR_UNROLLED (lane, PS_LANES / 2)
        sum += v[lane] + v[lane + PS_LANES / 2];
    return sum;
#endif
}

/* Interleaves the lanes of the first halves of a and b, or with a `half` of 1, of the second. */
PS_INLINE ps_vector ps_simd_zip(ps_vector a, ps_vector b, size_t half)
{
#if defined(__AVX512F__)
    const ps_simd_mask lanes = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    return _mm512_permutex2var_ps(a, (__m512i)(lanes + 8 * (int)half), b);
#elif defined(__AVX2__) && !defined(PS_LIKE_AVX512)
    __m256 low = _mm256_unpacklo_ps(a, b), high = _mm256_unpackhi_ps(a, b);
    return half ? _mm256_permute2f128_ps(low, high, 0x31) : _mm256_permute2f128_ps(low, high, 0x20);
#else
    ps_simd_bits zipped = {0};
    PS_FOR_UNROLLED (lane, PS_LANES)
        zipped[lane] = ((ps_simd_bits)(lane % 2 ? b : a))[(half * PS_LANES + lane) / 2];
    return (ps_vector)zipped;
#endif
}

#if defined(__AVX512F__)
/* In assembly, so that no other line is compiled for BF16. It takes a subnormal number for 0, as
 * the product would. */
PS_INLINE ps_vector ps_simd_to_bf16(ps_vector first, ps_vector second)
{
    ps_vector halves;
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(halves) : "v"(first), "v"(second));
    return halves;
}

PS_INLINE ps_vector ps_simd_pack_bf16(ps_vector low, ps_vector high)
{
    const ps_simd_bits lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (ps_vector)_mm512_permutexvar_epi16((__m512i)(lanes | (lanes + 16) << 16),
                                               (__m512i)ps_simd_to_bf16(low, high));
}
#else
/* Packs two bf16 into each lane, rounded as ps_float_to_bf16 does. */
PS_INLINE ps_vector ps_simd_pack_bf16(ps_vector low, ps_vector high)
{
    ps_simd_bits halves[2];
    PS_FOR_UNROLLED (i, 2) {
        ps_vector v = i ? high : low;
        ps_simd_bits bits = (ps_simd_bits)v, rounded = bits + 0x7FFF + (bits >> 16 & 1);
        halves[i] = (ps_simd_bits)ps_simd_select(ps_simd_is_nan(v), (ps_vector)(bits | 0x400000),
                                                 (ps_vector)rounded);
    }
    return (ps_vector)(halves[0] >> 16 | (halves[1] & 0xFFFF0000));
}

/* Likewise, but the bf16 keep the order of the floats: all of `first`, then all of `second`. */
PS_INLINE ps_vector ps_simd_to_bf16(ps_vector first, ps_vector second)
{
    ps_vector evens = {0}, odds = {0};
    PS_FOR_UNROLLED (lane, PS_LANES) {
        ps_vector from = lane < PS_LANES / 2 ? first : second;
        evens[lane] = from[2 * lane % PS_LANES];
        odds[lane] = from[2 * lane % PS_LANES + 1];
    }
    return ps_simd_pack_bf16(evens, odds);
}
#endif

/* sum + the dot product of the two bf16 in each lane. Only AVX-512 BF16 has an instruction for
 * this. */
PS_INLINE ps_vector ps_fma_bf16(ps_vector sum, ps_vector a, ps_vector b)
{
#if defined(__AVX512F__)
    /* In assembly, so that no other line is compiled for BF16. */
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    sum = ps_fma(sum, (ps_vector)((ps_simd_bits)a & 0xFFFF0000),
                 (ps_vector)((ps_simd_bits)b & 0xFFFF0000));
    return ps_fma(sum, (ps_vector)((ps_simd_bits)a << 16), (ps_vector)((ps_simd_bits)b << 16));
#endif
}

/* sum + *scalar * v. With `is_bf16`, the scalar and each lane are a pair of bf16. */
PS_INLINE ps_vector ps_fma_scalar(ps_vector sum, const float *scalar, ps_vector v, bool is_bf16)
{
    if (!is_bf16)
        return ps_fma(sum, ps_splat(*scalar), v);
    uint32_t pair; /* as a float, it might be a NaN that arithmetic would change */
    memcpy(&pair, scalar, sizeof pair);
    return ps_fma_bf16(sum, (ps_vector)(pair + (ps_simd_bits){0}), v);
}
