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

static void dropout(const struct ps_cpu_call *c)
{
    const struct ps_attributes a = *c->a;
    size_t count = ps_extent_count(a.in);
    uint64_t key = c->key;
    const float *x = c->in[0], scale = 1 / (1 - a.rate);
    float *y = c->out[0];
    PS_FOR_VECTORISED (i, count) {
        float kept = x[i] * scale;
        y[i] = ps_dropout_keeps(&a, key, i) ? kept : 0;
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

static size_t label_of(const struct ps_cpu_call *c)
{
    return (size_t) * (const int32_t *)(const void *)c->in[1];
}

/* The logarithm of the label's probability; each class's probability too, unless that is NULL. */
static double softmax(const struct ps_cpu_call *c, float *probabilities)
{
    const float *logits = c->in[0];
    size_t classes = c->a->in.channels;
    double top = logits[0], total = 0;
    for (size_t k = 1; k < classes; k++)
        top = logits[k] > top ? logits[k] : top;
    for (size_t k = 0; k < classes; k++)
        total += exp(logits[k] - top);
    for (size_t k = 0; probabilities && k < classes; k++)
        probabilities[k] = (float)(exp(logits[k] - top) / total);
    return logits[label_of(c)] - top - log(total);
}

static void cross_entropy(const struct ps_cpu_call *c)
{
    const float *logits = c->in[0];
    size_t classes = c->a->in.channels;
    double lead = 0; /* of the label's score over the mean */
    for (size_t k = 0; c->a->smoothing > 0 && k < classes; k++)
        lead += ((double)logits[label_of(c)] - logits[k]) / (double)classes;
    *c->out[0] = (float)(c->a->smoothing * lead - softmax(c, NULL));
}

static void cross_entropy_gradient(const struct ps_cpu_call *c)
{
    float *dx = c->out[0];
    double log_probability = softmax(c, dx);
    dx[label_of(c)] = (float)(expm1(log_probability) + c->a->smoothing);
    float spread = c->a->smoothing / (float)c->a->in.channels;
    for (size_t k = 0; k < c->a->in.channels; k++)
        dx[k] = (dx[k] - spread) / (float)c->count;
}

static const struct ps_cpu_kernel kernels[PS_OP_COUNT] = {
    [PS_OP_CONVERT] = {.record = convert},
    [PS_OP_DROPOUT] = {.record = dropout},
    [PS_OP_NORMALIZE] = {normalize_needs, normalize_prepare, normalize},
    [PS_OP_OBSERVE] = {.batch = observe},
    [PS_OP_CROSS_ENTROPY] = {.record = cross_entropy},
    [PS_OP_CROSS_ENTROPY_GRADIENT] = {.record = cross_entropy_gradient},
};

const struct ps_cpu_kernel *PS_OWN(ps_cpu_choose_pointwise)(const struct ps_unit *unit)
{
    return ps_cpu_kernel_in(kernels, unit);
}
