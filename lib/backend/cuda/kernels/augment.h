/* The CUDA kernel that prepares the input: conversion to float, random crop, random flip and
 * normalization, in one pass. */
#pragma once

#include "backend/cuda/kernels/pixel_index.h"

INLINE float convert(enum ps_dtype dtype, const void *column, uint32_t i)
{
    switch (dtype) {
    case PS_U8:
        return (float)((const uint8_t *)column)[i] / 255;
    case PS_I8:
        return (float)((const int8_t *)column)[i];
    case PS_I16:
        return (float)((const int16_t *)column)[i];
    case PS_I32:
        return (float)((const int32_t *)column)[i];
    case PS_I64:
        return ((const int64_t *)column)[i] == PS_MISSING_I64 ? NAN
                                                              : (float)((const int64_t *)column)[i];
    case PS_F64:
        return (float)((const double *)column)[i];
    default:
        return ((const float *)column)[i];
    }
}

INLINE void run_augment(const struct ps_augment_arguments *n, struct ps_thread_block block)
{
    struct image f = image_of(n->normalize.in);
    EACH_INDEX (uint32_t, i, n->count) {
        struct position p = position_of(f, i);
        if (n->flips && ps_flip_mirrors(&n->flip, n->keys[p.record]))
            p.column = f.width - 1 - p.column;
        if (n->crops) {
            p.row += (uint32_t)ps_crop_shift(&n->crop, n->keys[p.record], 0);
            p.column += (uint32_t)ps_crop_shift(&n->crop, n->keys[p.record], 1);
        }
        float value = is_inside(f, p) ? convert(n->dtype, n->source, index_of(f, p)) : 0;
        uint32_t k = p.channel % PS_NORMALIZE_CHANNELS_MAX;
        if (n->normalizes)
            value = (value - n->normalize.mean[k]) / n->normalize.deviation[k];
        store(n->result, i, value);
    }
}
