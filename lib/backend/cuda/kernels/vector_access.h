/* Loads and stores of `width` neighbouring numbers, which is 1 or VECTOR_WIDTH, in fp32 or bf16.
 * The index of the first must be a multiple of the width. */
#pragma once

#include "backend/cuda/kernels/host_emulation.h"

enum { VECTOR_WIDTH = 4 };

typedef uint32_t __attribute__((may_alias)) one_word;

/* Aligned, so that each is one load or store. */
struct __attribute__((aligned(16), may_alias)) four_words {
    uint32_t words[4];
};

struct __attribute__((aligned(8), may_alias)) two_words {
    uint32_t words[2];
};

/* Leaves bf16 packed, so that a thread need not wait for one load before it starts the next. */
INLINE struct four_words load_packed(struct ps_gpu_floats from, uint32_t i, uint32_t width)
{
    struct four_words raw = {{0, 0, 0, 0}};
    if (width == 1) {
        raw.words[0] = from.is_bf16 ? ((uint16_t *)from.data)[i] : ((one_word *)from.data)[i];
    } else if (from.is_bf16) {
        struct two_words packed = ((const struct two_words *)from.data)[i / 4];
        raw.words[0] = packed.words[0];
        raw.words[1] = packed.words[1];
    } else {
        raw = ((const struct four_words *)from.data)[i / 4];
    }
    return raw;
}

INLINE float unpack(struct ps_gpu_floats from, struct four_words raw, uint32_t k)
{
    if (!from.is_bf16)
        return float_of(raw.words[k]);
    uint32_t word = raw.words[k / 2];
    return float_of(k % 2 ? word & 0xFFFF0000U : word << 16);
}

INLINE uint32_t pack_bf16(float low, float high)
{
#if defined __CUDA_ARCH__ && __CUDA_ARCH__ >= 800
    uint32_t word;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
#else
    return ps_float_to_bf16(low) | (uint32_t)ps_float_to_bf16(high) << 16;
#endif
}

INLINE void store_vector(struct ps_gpu_floats to, uint32_t i, uint32_t width, const float *v)
{
    if (width == 1) {
        store(to, i, v[0]);
    } else if (to.is_bf16) {
        struct two_words packed = {{pack_bf16(v[0], v[1]), pack_bf16(v[2], v[3])}};
        ((struct two_words *)to.data)[i / 4] = packed;
    } else {
        struct four_words raw = {{bits_of(v[0]), bits_of(v[1]), bits_of(v[2]), bits_of(v[3])}};
        ((struct four_words *)to.data)[i / 4] = raw;
    }
}
