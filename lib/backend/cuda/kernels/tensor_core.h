/* Products of 16 x 16 tiles in TF32, by one warp, on the tensor cores of Ampere and later.
 *
 * On a GPU a tile is spread over the registers of a warp's 32 lanes, as PTX's mma.m16n8k8 wants it.
 * On the host it is a plain matrix. Tiles are loaded from and stored to shared memory. */
#pragma once

#include "backend/cuda/kernels/vector_access.h"

enum { SIDE = 16 };

/* To the nearest; the tensor cores themselves would round towards zero. */
INLINE float round_to_tf32(float value)
{
    return value != value ? value : float_of((bits_of(value) + 0x1000) & 0xFFFFE000U);
}

#ifdef __CUDACC__

/* Lane 4 * g + q has the rows g and g + 8. Of an operand it has the depths 4 * q to 4 * q + 3; any
 * order of depths gives the product, if both operands have the same. Of a product it has the
 * columns 2 * q and 2 * q + 1 of each half. */
struct operand {
    struct four_words rows[2];
};

struct product {
    float halves[2][4];
};

INLINE struct operand load_operand(const float *from, uint32_t row_step, uint32_t depth_step)
{
    struct operand x;
    UNROLLED
    for (uint32_t i = 0; i < 2; i++) {
        const float *at =
            from + (threadIdx.x % 32 / 4 + 8 * i) * row_step + threadIdx.x % 4 * 4 * depth_step;
        if (depth_step == 1)
            x.rows[i] = *(const struct four_words *)at;
        UNROLLED
        for (uint32_t k = 0; k < 4 && depth_step > 1; k++)
            x.rows[i].words[k] = bits_of(at[k * depth_step]);
    }
    return x;
}

/* Adds a * b', which has a's rows, and a column for each row of b. */
INLINE void add_product(struct product *sum, struct operand a, struct operand b)
{
#if __CUDA_ARCH__ >= 800
    UNROLLED
    for (uint32_t i = 0; i < 4; i++) {
        float *c = sum->halves[i % 2];
        uint32_t k = i / 2 * 2;
        asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
            : "r"(a.rows[0].words[k]), "r"(a.rows[1].words[k]), "r"(a.rows[0].words[k + 1]),
              "r"(a.rows[1].words[k + 1]), "r"(b.rows[i % 2].words[k]),
              "r"(b.rows[i % 2].words[k + 1]));
    }
#else
    __trap();
#endif
}

/* `to` is [SIDE, SIDE]. */
INLINE void store_product(float *to, struct product x)
{
    UNROLLED
    for (uint32_t i = 0; i < 4; i++) {
        const float *c = x.halves[i % 2] + i / 2 * 2;
        struct two_words pair = {{bits_of(c[0]), bits_of(c[1])}};
        uint32_t row = threadIdx.x % 32 / 4 + i / 2 * 8, column = i % 2 * 8 + threadIdx.x % 4 * 2;
        *(struct two_words *)(to + row * SIDE + column) = pair;
    }
}

#else

struct operand {
    float by_depth[SIDE][SIDE];
};

struct product {
    float rows[SIDE][SIDE];
};

INLINE struct operand load_operand(const float *from, size_t row_step, size_t depth_step)
{
    struct operand x;
    for (size_t k = 0; k < SIDE; k++)
        for (size_t i = 0; i < SIDE; i++)
            x.by_depth[k][i] = from[i * row_step + k * depth_step];
    return x;
}

INLINE void add_product(struct product *sum, struct operand a, struct operand b)
{
    for (size_t i = 0; i < SIDE; i++)
        for (size_t k = 0; k < SIDE; k++)
            for (size_t j = 0; j < SIDE; j++)
                sum->rows[i][j] += a.by_depth[k][i] * b.by_depth[k][j];
}

INLINE void store_product(float *to, struct product x)
{
    memcpy(to, x.rows, sizeof x.rows);
}

#endif
