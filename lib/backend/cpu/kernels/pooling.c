/* CPU kernels for max pooling, global average pooling, and the subsampling shortcut of a ResNet. */
#include "backend/cpu/kernels/dispatch.h"

#include <math.h>

/* The pixels of x that one pixel of y pools, without the padding. */
struct window {
    size_t top, bottom, left, right;
};

static struct window window_of(const struct ps_attributes *a, size_t row, size_t column)
{
    row *= a->stride;
    column *= a->stride;
    return (struct window){.top = PS_MAX(row, a->pad) - a->pad,
                           .bottom = PS_MIN(row + a->size - a->pad, a->in.height),
                           .left = PS_MAX(column, a->pad) - a->pad,
                           .right = PS_MIN(column + a->size - a->pad, a->in.width)};
}

/* A NaN wins. */
PS_INLINE ps_vector find_maxima(struct ps_extent e, const float *x, struct window w, size_t count)
{
    ps_vector best = ps_splat(-INFINITY);
    for (size_t row = w.top; row < w.bottom; row++) {
        for (size_t column = w.left; column < w.right; column++) {
            ps_vector v = ps_simd_load(x + offset_of(e, row, column), count);
            best = ps_simd_select((v > best) | ps_simd_is_nan(v), v, best);
        }
    }
    return best;
}

/* Gives dy to the first pixel that holds the maximum. Where windows overlap, dx adds up. */
PS_INLINE void claim_maxima(struct ps_extent e, const float *x, struct window w, ps_vector dy,
                            float *dx, bool accumulates, size_t count)
{
    ps_vector best = find_maxima(e, x, w, count);
    for (size_t row = w.top; row < w.bottom; row++) {
        for (size_t column = w.left; column < w.right; column++) {
            size_t at = offset_of(e, row, column);
            ps_simd_mask holds = ps_simd_load(x + at, count) == best;
            ps_vector claimed = ps_simd_keep(holds, dy);
            if (accumulates)
                claimed += ps_simd_load(dx + at, count);
            ps_simd_store(dx + at, claimed, count);
            dy = ps_simd_keep(~holds, dy);
        }
    }
}

struct pooling {
    struct ps_extent in;
    const float *x, *dy;
    float *out; /* y, or dx */
};

PS_INLINE void pool_lanes(struct pooling p, struct window w, size_t corner, size_t at,
                          bool accumulates, bool is_forward, size_t count)
{
    if (is_forward)
        ps_simd_store(p.out + at, find_maxima(p.in, p.x + corner, w, count), count);
    else
        claim_maxima(p.in, p.x + corner, w, ps_simd_load(p.dy + at, count), p.out + corner,
                     accumulates, count);
}

/* A `size` other than 0 promises that all windows are size x size, and cover x without overlap. */
PS_INLINE void pool(const struct ps_cpu_call *c, bool is_forward, size_t size)
{
    const struct ps_attributes a = *c->a; /* a copy, which no store can alias */
    const struct pooling p = {
        .in = a.in, .x = c->in[is_forward ? 0 : 1], .dy = c->in[0], .out = c->out[0]};
    size_t left = a.in.channels % PS_LANES, whole = a.in.channels - left;
    if (!is_forward && !size)
        zeroed(p.out, a.in);
    for (size_t row = 0, at = 0; row < a.out.height; row++) {
        for (size_t column = 0; column < a.out.width; column++, at += a.in.channels) {
            size_t corner = offset_of(a.in, row * size, column * size);
            struct window w = size ? (struct window){0, size, 0, size} : window_of(&a, row, column);
            for (size_t k = 0; k < whole; k += PS_LANES)
                pool_lanes(p, w, corner + k, at + k, !size, is_forward, PS_LANES);
            if (left)
                pool_lanes(p, w, corner + whole, at + whole, !size, is_forward, left);
        }
    }
}

static bool halves(const struct ps_attributes *a)
{
    return a->size == 2 && a->stride == 2 && a->pad == 0 && a->in.height % 2 == 0 &&
           a->in.width % 2 == 0;
}

static void max_pool(const struct ps_cpu_call *c)
{
    if (halves(c->a))
        pool(c, true, 2);
    else
        pool(c, true, 0);
}

static void max_pool_gradient(const struct ps_cpu_call *c)
{
    if (halves(c->a))
        pool(c, false, 2);
    else
        pool(c, false, 0);
}

static void mean_pool(const struct ps_cpu_call *c)
{
    size_t channels = c->a->in.channels, pixels = ps_extent_pixels(c->a->in);
    float *y = zeroed(c->out[0], c->a->out);
    for (const float *x = c->in[0]; x < c->in[0] + pixels * channels; x += channels)
        PS_FOR_VECTORISED (k, channels)
            y[k] += x[k];
    for (size_t k = 0; k < channels; k++)
        y[k] /= (float)pixels;
}

static void mean_pool_gradient(const struct ps_cpu_call *c)
{
    size_t channels = c->a->in.channels, pixels = ps_extent_pixels(c->a->in);
    float *dx = c->out[0];
    for (size_t k = 0; k < channels; k++)
        dx[k] = c->in[0][k] / (float)pixels;
    for (size_t p = 1; p < pixels; p++)
        memcpy(dx + p * channels, dx, channels * sizeof *dx);
}

/* Also its gradient. */
static void shortcut(const struct ps_cpu_call *c)
{
    bool is_forward = c->fused->node->op == PS_OP_SHORTCUT;
    const struct ps_attributes *a = c->a;
    float *result = zeroed(c->out[0], is_forward ? a->out : a->in);
    size_t margin = (a->out.channels - a->in.channels) / 2;
    for (size_t row = 0; row < a->out.height; row++) {
        for (size_t column = 0; column < a->out.width; column++) {
            size_t x = offset_of(a->in, row * a->stride, column * a->stride);
            size_t y = offset_of(a->out, row, column) + margin;
            memcpy(result + (is_forward ? y : x), c->in[0] + (is_forward ? x : y),
                   a->in.channels * sizeof *result);
        }
    }
}

const struct ps_cpu_kernel PS_PER_ISA(ps_cpu_pooling)[PS_OP_COUNT] = {
    [PS_OP_MAX_POOL] = {.record = max_pool},
    [PS_OP_MAX_POOL_GRADIENT] = {.record = max_pool_gradient},
    [PS_OP_MEAN_POOL] = {.record = mean_pool},
    [PS_OP_MEAN_POOL_GRADIENT] = {.record = mean_pool_gradient},
    [PS_OP_SHORTCUT] = {.record = shortcut},
    [PS_OP_SHORTCUT_GRADIENT] = {.record = shortcut},
};
