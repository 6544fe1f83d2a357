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

static struct window window_of(const struct ps_attributes *a, size_t pixel)
{
    size_t row = pixel / a->out.width * a->stride, column = pixel % a->out.width * a->stride;
    return (struct window){
        PS_MAX(row, a->pad) - a->pad, PS_MIN(row + a->size - a->pad, a->in.height),
        PS_MAX(column, a->pad) - a->pad, PS_MIN(column + a->size - a->pad, a->in.width)};
}

static void find_maxima(const struct ps_attributes *a, const float *x, struct window w, float *best)
{
    size_t channels = a->in.channels;
    PS_FOR_VECTORISED (k, channels)
        best[k] = -INFINITY;
    for (size_t row = w.top; row < w.bottom; row++) {
        for (size_t column = w.left; column < w.right; column++) {
            const float *pixel = x + offset_of(a->in, row, column);
            PS_FOR_VECTORISED (k, channels) {
                float value = pixel[k], before = best[k];
                best[k] = ((value > before) | (value != value)) ? value : before;
            }
        }
    }
}

static void max_pool(const struct ps_cpu_call *c)
{
    for (size_t p = 0; p < ps_extent_pixels(c->a->out); p++)
        find_maxima(c->a, c->in[0], window_of(c->a, p), c->out[0] + p * c->a->in.channels);
}

static struct ps_cpu_needs max_pool_gradient_needs(const struct ps_attributes *a)
{
    return (struct ps_cpu_needs){.scratch = a->in.channels * sizeof(float)};
}

/* Gives dy to each channel of a pixel that holds the maximum, and strikes that maximum out. */
static void claim_maxima(const float *x, const float *dy, float *best, float *dx, size_t channels)
{
    PS_FOR_VECTORISED (k, channels) {
        float offered = dy[k], maximum = best[k];
        dx[k] += x[k] == maximum ? offered : 0;
        best[k] = x[k] == maximum ? NAN : maximum;
    }
}

static void max_pool_gradient(const struct ps_cpu_call *c)
{
    const struct ps_attributes *a = c->a;
    size_t channels = a->in.channels;
    float *dx = zeroed(c->out[0], a->in);
    for (size_t p = 0; p < ps_extent_pixels(a->out); p++) {
        struct window w = window_of(a, p);
        find_maxima(a, c->in[1], w, c->scratch);
        for (size_t row = w.top; row < w.bottom; row++) {
            for (size_t column = w.left; column < w.right; column++) {
                size_t at = offset_of(a->in, row, column);
                claim_maxima(c->in[1] + at, c->in[0] + p * channels, c->scratch, dx + at, channels);
            }
        }
    }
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
    [PS_OP_MAX_POOL_GRADIENT] = {max_pool_gradient_needs, .record = max_pool_gradient},
    [PS_OP_MEAN_POOL] = {.record = mean_pool},
    [PS_OP_MEAN_POOL_GRADIENT] = {.record = mean_pool_gradient},
    [PS_OP_SHORTCUT] = {.record = shortcut},
    [PS_OP_SHORTCUT_GRADIENT] = {.record = shortcut_gradient},
};

const struct ps_cpu_kernel *PS_OWN(ps_cpu_choose_spatial)(const struct ps_node *node)
{
    return ps_cpu_kernel_in(kernels, node);
}
