/* Reference kernels that prepare the input: conversion to float, normalization, random crop and
 * random flip. */
#include "backend/ref/kernel.h"
#include "backend/ref/pixel_index.h"

double ps_ref_augment(const struct ps_ref_call *c, size_t i)
{
    const struct ps_attributes *a = c->a;
    struct position p = position_of(a->out, i);
    size_t k = p.channel % PS_NORMALIZE_CHANNELS_MAX;
    if (c->op == PS_OP_CONVERT)
        return ps_dtype_read(a->dtype, c->in[0], i) / (a->dtype == PS_U8 ? 255 : 1);
    if (c->op == PS_OP_NORMALIZE)
        return (c->in[0][i] - a->mean[k]) / a->deviation[k];
    if (c->op == PS_OP_PAD_CROP) {
        p.row += ps_crop_shift(a, c->keys[p.record], 0);
        p.column += ps_crop_shift(a, c->keys[p.record], 1);
    } else if (ps_flip_mirrors(a, c->keys[p.record])) {
        p.column = (ptrdiff_t)a->in.width - 1 - p.column;
    }
    return read_or_zero(c->in[0], a->in, p);
}
