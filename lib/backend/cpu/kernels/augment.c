/* CPU kernels that prepare the input: conversion to float, normalization, random crop and random
 * flip. */
#include "backend/cpu/kernels/dispatch.h"

#include <math.h>

static void convert(const struct ps_cpu_call *c)
{
    size_t count = ps_extent_count(c->a->in);
    const uint8_t *bytes = (const void *)c->in[0];
    float *y = c->out[0];
    if (c->a->dtype == PS_U8) {
        PS_FOR_VECTORISED (i, count)
            y[i] = (float)bytes[i] / 255;
    } else if (c->a->dtype == PS_F32) {
        memcpy(y, bytes, count * sizeof *y);
    } else {
        for (size_t i = 0; i < count; i++)
            y[i] = (float)ps_dtype_read(c->a->dtype, bytes, i);
    }
}

/* A record is read as rows of whole pixels, with the mean and scale of each channel repeated along
 * a row. That makes the inner loop long and simple for any number of channels. */
static size_t normalize_row_length(const struct ps_attributes *a)
{
    return ps_round_up(128, a->in.channels);
}

static struct ps_cpu_needs normalize_needs(const struct ps_fused_op *fused)
{
    return (struct ps_cpu_needs){.prepared =
                                     2 * normalize_row_length(fused->attributes) * sizeof(float)};
}

static void normalize_prepare(const struct ps_cpu_call *c)
{
    size_t length = normalize_row_length(c->a), end;
    for (size_t i = ps_cpu_share(c, length, &end); i < end; i++) {
        size_t k = i % c->a->in.channels % PS_NORMALIZE_CHANNELS_MAX;
        c->prepared[i] = c->a->mean[k];
        c->prepared[length + i] = 1 / c->a->deviation[k];
    }
}

static void normalize(const struct ps_cpu_call *c)
{
    size_t length = normalize_row_length(c->a), total = ps_extent_count(c->a->in);
    const float *mean = c->prepared, *scale = mean + length;
    for (size_t at = 0; at < total; at += length) {
        const float *x = c->in[0] + at;
        float *y = c->out[0] + at;
        size_t count = PS_MIN(length, total - at);
        PS_FOR_VECTORISED (i, count)
            y[i] = (x[i] - mean[i]) * scale[i];
    }
}

static void pad_crop(const struct ps_cpu_call *c)
{
    struct ps_extent e = c->a->in;
    float *y = zeroed(c->out[0], e);
    ptrdiff_t down = ps_crop_shift(c->a, c->key, 0), right = ps_crop_shift(c->a, c->key, 1);
    size_t from = (size_t)PS_MAX(right, 0), to = (size_t)PS_MAX(-right, 0);
    for (size_t row = 0; row < e.height && from + to < e.width; row++) {
        size_t source = row + (size_t)down; /* above the image, it wraps around */
        if (source < e.height)
            memcpy(y + offset_of(e, row, to), c->in[0] + offset_of(e, source, from),
                   (e.width - from - to) * e.channels * sizeof *y);
    }
}

static void flip(const struct ps_cpu_call *c)
{
    struct ps_extent e = c->a->in;
    float *y = c->out[0];
    if (!ps_flip_mirrors(c->a, c->key)) {
        memcpy(y, c->in[0], ps_extent_count(e) * sizeof *y);
        return;
    }
    for (size_t row = 0; row < e.height; row++)
        for (size_t column = e.width; column-- > 0; y += e.channels)
            memcpy(y, c->in[0] + offset_of(e, row, column), e.channels * sizeof *y);
}

const struct ps_cpu_kernel PS_PER_ISA(ps_cpu_augment)[PS_OP_COUNT] = {
    [PS_OP_CONVERT] = {.record = convert},
    [PS_OP_NORMALIZE] = {.needs = normalize_needs,
                         .prepare = normalize_prepare,
                         .record = normalize},
    [PS_OP_PAD_CROP] = {.record = pad_crop},
    [PS_OP_FLIP] = {.record = flip},
};
