/* Kernels that move whole pixels: augmentation, pooling and shortcuts. */
#include "backend/cpu/isa/vector.h"

#include <math.h>

static size_t offset_of(struct ps_extent e, size_t row, size_t column)
{
    return (row * e.width + column) * e.channels;
}

static float *zeroed(float *values, struct ps_extent e)
{
    return memset(values, 0, ps_extent_count(e) * sizeof *values);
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

/* The pixels of x under one of y, without the padding. */
struct window {
    size_t top, bottom, left, right;
};

static struct window window_of(const struct ps_attributes *a, size_t row, size_t column)
{
    row *= a->stride;
    column *= a->stride;
    return (struct window){
        PS_MAX(row, a->pad) - a->pad, PS_MIN(row + a->size - a->pad, a->in.height),
        PS_MAX(column, a->pad) - a->pad, PS_MIN(column + a->size - a->pad, a->in.width)};
}

/* A NaN wins. */
PS_INLINE ps_vector find_maxima(struct ps_extent e, const float *x, struct window w, size_t count)
{
    ps_vector best = ps_splat(-INFINITY);
    for (size_t row = w.top; row < w.bottom; row++) {
        for (size_t column = w.left; column < w.right; column++) {
            ps_vector v = ps_load(x + offset_of(e, row, column), count);
            best = ps_choose((v > best) | ps_is_nan(v), v, best);
        }
    }
    return best;
}

/* Gives dy to the first pixel that holds the maximum. Where windows overlap, dx adds up. */
PS_INLINE void claim_maxima(struct ps_extent e, const float *x, struct window w, ps_vector dy,
                            float *dx, bool adds, size_t count)
{
    ps_vector best = find_maxima(e, x, w, count);
    for (size_t row = w.top; row < w.bottom; row++) {
        for (size_t column = w.left; column < w.right; column++) {
            size_t at = offset_of(e, row, column);
            ps_mask holds = ps_load(x + at, count) == best;
            ps_vector claimed = ps_where(holds, dy);
            if (adds)
                claimed += ps_load(dx + at, count);
            ps_store(dx + at, claimed, count);
            dy = ps_where(~holds, dy);
        }
    }
}

struct pooling {
    struct ps_extent in;
    const float *x, *dy;
    float *y, *dx;
};

PS_INLINE void pool_lanes(struct pooling p, struct window w, size_t corner, size_t at, bool adds,
                          bool is_forward, size_t count)
{
    if (is_forward)
        ps_store(p.y + at, find_maxima(p.in, p.x + corner, w, count), count);
    else
        claim_maxima(p.in, p.x + corner, w, ps_load(p.dy + at, count), p.dx + corner, adds, count);
}

/* With a `size`, all windows are whole and of that size, and tile x. */
PS_INLINE void pool(const struct ps_cpu_call *c, bool is_forward, size_t size)
{
    const struct ps_attributes a = *c->a; /* a copy, which no store can alias */
    const struct pooling p = {a.in, c->in[!is_forward], c->in[0], c->out[0], c->out[0]};
    size_t left = a.in.channels % PS_LANES, whole = a.in.channels - left;
    if (!is_forward && !size)
        zeroed(p.dx, a.in);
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

static void copy_shortcut(const struct ps_cpu_call *c, bool is_forward)
{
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

static void shortcut(const struct ps_cpu_call *c)
{
    copy_shortcut(c, true);
}

static void shortcut_gradient(const struct ps_cpu_call *c)
{
    copy_shortcut(c, false);
}

static const struct ps_cpu_kernel kernels[PS_OP_COUNT] = {
    [PS_OP_PAD_CROP] = {.record = pad_crop},
    [PS_OP_FLIP] = {.record = flip},
    [PS_OP_MAX_POOL] = {.record = max_pool},
    [PS_OP_MAX_POOL_GRADIENT] = {.record = max_pool_gradient},
    [PS_OP_MEAN_POOL] = {.record = mean_pool},
    [PS_OP_MEAN_POOL_GRADIENT] = {.record = mean_pool_gradient},
    [PS_OP_SHORTCUT] = {.record = shortcut},
    [PS_OP_SHORTCUT_GRADIENT] = {.record = shortcut_gradient},
};

const struct ps_cpu_kernel *PS_OWN(ps_cpu_choose_spatial)(const struct ps_unit *unit)
{
    return ps_cpu_kernel_in(kernels, unit);
}
