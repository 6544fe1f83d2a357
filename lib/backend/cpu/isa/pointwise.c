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

/* A NaN passes, so that it reaches the loss and is noticed. */
static void relu(const struct ps_cpu_call *c)
{
    size_t count = ps_extent_count(c->a->in);
    const float *x = c->in[0];
    float *y = c->out[0];
    PS_FOR_VECTORISED (i, count)
        y[i] = x[i] < 0 ? 0 : x[i];
}

static void relu_gradient(const struct ps_cpu_call *c)
{
    size_t count = ps_extent_count(c->a->in);
    const float *dy = c->in[0], *y = c->in[1];
    float *dx = c->out[0];
    PS_FOR_VECTORISED (i, count) {
        float passed = dy[i];
        dx[i] = y[i] > 0 ? passed : 0;
    }
}

static void add(const struct ps_cpu_call *c)
{
    size_t count = ps_extent_count(c->a->in);
    const float *x = c->in[0], *other = c->in[1];
    float *y = c->out[0];
    PS_FOR_VECTORISED (i, count)
        y[i] = x[i] + other[i];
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
    return logits[*(const int32_t *)(const void *)c->in[1]] - top - log(total);
}

static void cross_entropy(const struct ps_cpu_call *c)
{
    *c->out[0] = (float)-softmax(c, NULL);
}

static void cross_entropy_gradient(const struct ps_cpu_call *c)
{
    float *dx = c->out[0];
    double log_probability = softmax(c, dx);
    dx[*(const int32_t *)(const void *)c->in[1]] = (float)expm1(log_probability);
    for (size_t k = 0; k < c->a->in.channels; k++)
        dx[k] /= (float)c->count;
}

static const struct ps_cpu_kernel kernels[PS_OP_COUNT] = {
    [PS_OP_CONVERT] = {.record = convert},
    [PS_OP_DROPOUT] = {.record = dropout},
    [PS_OP_RELU] = {.record = relu},
    [PS_OP_RELU_GRADIENT] = {.record = relu_gradient},
    [PS_OP_ADD] = {.record = add},
    [PS_OP_CROSS_ENTROPY] = {.record = cross_entropy},
    [PS_OP_CROSS_ENTROPY_GRADIENT] = {.record = cross_entropy_gradient},
};

const struct ps_cpu_kernel *PS_OWN(ps_cpu_choose_pointwise)(const struct ps_node *node)
{
    return ps_cpu_kernel_in(kernels, node);
}
