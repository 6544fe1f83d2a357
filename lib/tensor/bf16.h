/* bfloat16, which is the upper half of a float, for mixed precision and smaller messages. */
#pragma once

#include "base/compiler.h"

#include <string.h>

/* TF32 is a way to multiply floats, so nothing is stored or sent in it. With "auto", as in PyTorch,
 * a GPU convolves in TF32, and all else is fp32. */
#define PS_WIRE_PRECISIONS "fp32|bf16"
#define PS_PRECISIONS PS_WIRE_PRECISIONS "|tf32|auto"
enum ps_precision { PS_FP32, PS_BF16, PS_TF32, PS_AUTO_PRECISION };

/* Rounds to the nearest, ties to even. NaNs stay NaNs. */
static inline PS_HOST_DEVICE uint16_t ps_float_to_bf16(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint32_t rounded = bits + 0x7FFF + (bits >> 16 & 1);
    return (uint16_t)((value != value ? bits | 0x400000 : rounded) >> 16);
}

/* Convert arrays between floats and little-endian bf16, which need not be aligned. */
void ps_floats_to_bf16(uint8_t *restrict out, const float *restrict values, size_t count);
void ps_floats_from_bf16(float *restrict out, const uint8_t *restrict bytes, size_t count);
