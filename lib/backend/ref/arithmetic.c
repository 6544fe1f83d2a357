/* Reference kernels for arithmetic, and for sums and parts along an axis. */
#include "backend/ref/kernel.h"

#include <math.h>

static void copy(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++)
        c->out[0][i] = c->in[0][i];
}

static void scale(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++)
        c->out[0][i] = c->in[0][i] * c->a->number;
}

static void shift(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++)
        c->out[0][i] = c->in[0][i] + c->a->number;
}

static void multiply(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++)
        c->out[0][i] = c->in[0][i] * c->in[1][i];
}

static void map(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++) {
        double x = c->in[0][i];
        const double values[] = {exp(x),  log(x), sqrt(x),
                                 fabs(x), 1 / x,  x > 40 ? x : log1p(exp(x))};
        c->out[0][i] = (float)values[c->a->map];
    }
}

static void map_gradient(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++) {
        double x = c->in[1][i];
        const double slopes[] = {
            exp(x), 1 / x, 0.5 / sqrt(x), (x > 0) - (x < 0), -1 / (x * x), 1 / (1 + exp(-x))};
        c->out[0][i] = (float)(c->in[0][i] * slopes[c->a->map]);
    }
}

static void softmax(const struct ps_ref_call *c)
{
    size_t channels = c->a->in.channels;
    for (size_t i = 0; i < ps_ref_total(c); i++) {
        double sum = 0;
        for (size_t k = i / channels * channels; k / channels == i / channels; k++)
            sum += exp((double)c->in[0][k] - c->in[0][i]);
        c->out[0][i] = (float)(1 / sum);
    }
}

static void softmax_gradient(const struct ps_ref_call *c)
{
    size_t channels = c->a->in.channels;
    for (size_t i = 0; i < ps_ref_total(c); i++) {
        double sum = 0;
        for (size_t k = i / channels * channels; k / channels == i / channels; k++)
            sum += c->in[0][k] * c->in[1][k] * ((k == i) - (double)c->in[1][i]);
        c->out[0][i] = (float)sum;
    }
}

static void log_softmax(const struct ps_ref_call *c)
{
    size_t channels = c->a->in.channels;
    for (size_t i = 0; i < ps_ref_total(c); i++) {
        const float *x = c->in[0] + i / channels * channels;
        double top = -INFINITY, sum = 0;
        for (size_t k = 0; k < channels; k++)
            top = fmax(top, x[k]);
        for (size_t k = 0; k < channels; k++)
            sum += exp(x[k] - top);
        c->out[0][i] = (float)(c->in[0][i] - top - log(sum));
    }
}

static void log_softmax_gradient(const struct ps_ref_call *c)
{
    size_t channels = c->a->in.channels;
    for (size_t i = 0; i < ps_ref_total(c); i++) {
        double sum = 0;
        for (size_t k = i / channels * channels; k / channels == i / channels; k++)
            sum += c->in[0][k] * ((k == i) - exp((double)c->in[1][i]));
        c->out[0][i] = (float)sum;
    }
}

static void sum(const struct ps_ref_call *c)
{
    struct ps_axis a = c->a->axis;
    for (size_t i = 0; i < c->count * a.outer * a.inner; i++) {
        double total = 0;
        for (size_t k = 0; k < a.size; k++)
            total += c->in[0][(i / a.inner * a.size + k) * a.inner + i % a.inner];
        c->out[0][i] = (float)total;
    }
}

static void spread(const struct ps_ref_call *c)
{
    struct ps_axis a = c->a->axis;
    for (size_t i = 0; i < c->count * a.outer * a.size * a.inner; i++)
        c->out[0][i] = c->in[0][i / a.inner / a.size * a.inner + i % a.inner];
}

/* Where in x element i of the slice lies. */
static size_t sliced_from(struct ps_axis a, size_t i)
{
    size_t length = a.count * a.inner;
    return (i / length * a.size + a.first) * a.inner + i % length;
}

static void slice(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < c->count * ps_extent_count(c->a->out); i++)
        c->out[0][i] = c->in[0][sliced_from(c->a->axis, i)];
}

static void slice_gradient(const struct ps_ref_call *c)
{
    memset(c->out[0], 0, ps_ref_total(c) * sizeof(float));
    for (size_t i = 0; i < c->count * ps_extent_count(c->a->out); i++)
        c->out[0][sliced_from(c->a->axis, i)] = c->in[0][i];
}

/* Where in the transpose element i of x lies. */
static size_t transposed_to(struct ps_axis a, size_t i)
{
    size_t record = i / a.inner / a.size, row = i / a.inner % a.size, column = i % a.inner;
    return (record * a.inner + column) * a.size + row;
}

static void transpose(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++)
        c->out[0][transposed_to(c->a->axis, i)] = c->in[0][i];
}

static void transpose_gradient(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++)
        c->out[0][i] = c->in[0][transposed_to(c->a->axis, i)];
}

ps_ref_kernel *const ps_ref_arithmetic[PS_OP_COUNT] = {
    [PS_OP_COPY] = copy,
    [PS_OP_SCALE] = scale,
    [PS_OP_SHIFT] = shift,
    [PS_OP_MULTIPLY] = multiply,
    [PS_OP_MAP] = map,
    [PS_OP_MAP_GRADIENT] = map_gradient,
    [PS_OP_SOFTMAX] = softmax,
    [PS_OP_SOFTMAX_GRADIENT] = softmax_gradient,
    [PS_OP_SUM] = sum,
    [PS_OP_SPREAD] = spread,
    [PS_OP_SLICE] = slice,
    [PS_OP_SLICE_GRADIENT] = slice_gradient,
    [PS_OP_LOG_SOFTMAX] = log_softmax,
    [PS_OP_LOG_SOFTMAX_GRADIENT] = log_softmax_gradient,
    [PS_OP_TRANSPOSE] = transpose,
    [PS_OP_TRANSPOSE_GRADIENT] = transpose_gradient,
};
