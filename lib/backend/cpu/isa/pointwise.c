/* Kernels that see a record as a flat array. */
#include "backend/cpu/isa/vector.h"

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

/* As ps_dropout_keeps. Drawing in a loop of its own leaves the choice without a branch, which the
 * processor could never predict. */
static void dropout(const struct ps_cpu_call *c)
{
    enum { RUN = 256 };
    uint64_t key = ps_random_draw(c->key, c->a->salt);
    const float scale = 1 / (1 - c->a->rate);
    int32_t least = (int32_t)ceilf(c->a->rate * 0x1p24F), draws[RUN];
    for (size_t at = 0, total = ps_extent_count(c->a->in); at < total; at += RUN) {
        const float *x = c->in[0] + at;
        float *y = c->out[0] + at;
        size_t count = PS_MIN(RUN, total - at);
        PS_FOR_VECTORISED (i, count)
            draws[i] = (int32_t)(ps_random_draw(key, at + i) >> 40);
        PS_FOR_VECTORISED (i, count) {
            float kept = x[i] * scale;
            y[i] = draws[i] >= least ? kept : 0;
        }
    }
}

/* A record is read as rows of whole pixels, with each channel's numbers repeated along a row. That
 * makes the inner loop long and plain whatever the number of channels. */
static size_t normalize_row_length(const struct ps_attributes *a)
{
    return ps_round_up(128, a->in.channels);
}

static struct ps_cpu_needs normalize_needs(const struct ps_unit *unit)
{
    return (struct ps_cpu_needs){2 * normalize_row_length(unit->attributes) * sizeof(float)};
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

static void observe(const struct ps_cpu_call *c, struct ps_pool *pool)
{
    double count = (double)(c->count * ps_extent_pixels(c->a->in));
    memcpy(c->out[0], c->in[0], c->a->in.channels * sizeof(float));
    for (size_t k = 0; k < c->a->in.channels; k++)
        c->out[1][k] = (float)(c->in[1][k] * (count / fmax(count - 1, 1)));
}

static struct ps_cpu_needs frozen_norm_needs(const struct ps_unit *unit)
{
    return (struct ps_cpu_needs){unit->attributes->in.channels * sizeof(float)};
}

static void frozen_norm_prepare(const struct ps_cpu_call *c)
{
    size_t end;
    for (size_t k = ps_cpu_share(c, c->a->in.channels, &end); k < end; k++)
        c->prepared[k] = c->in[2][k] / sqrtf(c->in[1][k] + c->a->epsilon);
}

static void frozen_norm_gradient(const struct ps_cpu_call *c)
{
    size_t channels = c->a->in.channels, total = c->bundle_count * ps_extent_count(c->a->in);
    const float *scales = c->prepared;
    for (size_t at = 0; at < total; at += channels) {
        const float *dy = c->in[0] + at;
        float *dx = c->out[0] + at;
        PS_FOR_VECTORISED (k, channels)
            dx[k] = dy[k] * scales[k];
    }
}

static const struct ps_cpu_kernel kernels[PS_OP_COUNT] = {
    [PS_OP_CONVERT] = {.record = convert},
    [PS_OP_DROPOUT] = {.record = dropout},
    [PS_OP_NORMALIZE] = {normalize_needs, normalize_prepare, normalize},
    [PS_OP_OBSERVE] = {.batch = observe},
    [PS_OP_FROZEN_NORM_GRADIENT] = {frozen_norm_needs, frozen_norm_prepare,
                                    .bundle = frozen_norm_gradient},
};

const struct ps_cpu_kernel *PS_OWN(ps_cpu_choose_pointwise)(const struct ps_unit *unit)
{
    return ps_cpu_kernel_in(kernels, unit);
}
