/* Reference kernels that need not know where a pixel is. */
#include "backend/ref/kernel.h"

#include <math.h>

/* How many values of the batch each channel has. */
static double sample_count(const struct ps_ref_call *c)
{
    return (double)(c->count * ps_extent_pixels(c->a->in));
}

static void convert(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++)
        c->out[0][i] =
            (float)(ps_dtype_read(c->a->dtype, c->in[0], i) / (c->a->dtype == PS_U8 ? 255 : 1));
}

static void normalize(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++) {
        size_t channel = i % c->a->in.channels % PS_NORMALIZE_CHANNELS_MAX;
        c->out[0][i] = (c->in[0][i] - c->a->mean[channel]) / c->a->deviation[channel];
    }
}

static void dropout(const struct ps_ref_call *c)
{
    size_t size = ps_extent_count(c->a->in);
    for (size_t i = 0; i < ps_ref_total(c); i++)
        c->out[0][i] = ps_dropout_keeps(c->a, c->keys[i / size], i % size)
                           ? c->in[0][i] / (1 - c->a->rate)
                           : 0;
}

static void relu(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++)
        c->out[0][i] = c->in[0][i] < 0 ? 0 : c->in[0][i];
}

static void relu_gradient(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++)
        c->out[0][i] = c->in[1][i] > 0 ? c->in[0][i] : 0;
}

static void sigmoid(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++)
        c->out[0][i] = (float)(1 / (1 + exp(-(double)c->in[0][i])));
}

static void sigmoid_gradient(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++)
        c->out[0][i] = (float)(c->in[0][i] * c->in[1][i] * (1.0 - c->in[1][i]));
}

static void hyperbolic_tangent(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++)
        c->out[0][i] = (float)(tanh((double)c->in[0][i]));
}

static void hyperbolic_tangent_gradient(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++)
        c->out[0][i] = (float)(c->in[0][i] * (1 - (double)c->in[1][i] * c->in[1][i]));
}

static double normal_share(double x)
{
    return erfc(-x * M_SQRT1_2) / 2;
}

static double gelu_slope(double x)
{
    return normal_share(x) + x * exp(-x * x / 2) / sqrt(2 * M_PI);
}

static void gelu(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++)
        c->out[0][i] = (float)(c->in[0][i] * normal_share(c->in[0][i]));
}

static void gelu_gradient(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++)
        c->out[0][i] = (float)(c->in[0][i] * gelu_slope(c->in[1][i]));
}

static void add(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++)
        c->out[0][i] = c->in[0][i] + c->in[1][i];
}

static void bias(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++)
        c->out[0][i] = c->in[0][i] + c->in[1][i % c->a->in.channels];
}

static double channel_sum(const struct ps_ref_call *c, const float *values, size_t channel)
{
    double sum = 0;
    for (size_t i = channel; i < ps_ref_total(c); i += c->a->in.channels)
        sum += values[i];
    return sum;
}

static void bias_gradient(const struct ps_ref_call *c)
{
    for (size_t k = 0; k < c->a->in.channels; k++)
        c->out[0][k] = (float)channel_sum(c, c->in[0], k);
}

static void moments(const struct ps_ref_call *c)
{
    for (size_t k = 0; k < c->a->in.channels; k++) {
        double mean = channel_sum(c, c->in[0], k) / sample_count(c), squares = 0;
        for (size_t i = k; i < ps_ref_total(c); i += c->a->in.channels)
            squares += (c->in[0][i] - mean) * (c->in[0][i] - mean);
        c->out[0][k] = (float)mean;
        c->out[1][k] = (float)(squares / sample_count(c));
    }
}

static void observe(const struct ps_ref_call *c)
{
    for (size_t k = 0; k < c->a->in.channels; k++) {
        c->out[0][k] = c->in[0][k];
        c->out[1][k] = (float)(c->in[1][k] * sample_count(c) / fmax(sample_count(c) - 1, 1));
    }
}

/* operands are x, mean and variance. */
static double deviation(const struct ps_ref_call *c, const float *const *operands, size_t i)
{
    return sqrt((double)operands[2][i % c->a->in.channels] + c->a->epsilon);
}

static double standardised(const struct ps_ref_call *c, const float *const *operands, size_t i)
{
    double centred = (double)operands[0][i] - operands[1][i % c->a->in.channels];
    return centred / deviation(c, operands, i);
}

static void norm(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++) {
        size_t k = i % c->a->in.channels;
        c->out[0][i] = (float)(standardised(c, c->in, i) * c->in[3][k] + c->in[4][k]);
    }
}

static void norm_weight_gradient(const struct ps_ref_call *c)
{
    for (size_t k = 0; k < c->a->in.channels; k++) {
        double sum = 0;
        for (size_t i = k; i < ps_ref_total(c); i += c->a->in.channels)
            sum += c->in[0][i] * standardised(c, &c->in[1], i);
        c->out[0][k] = (float)sum;
        c->out[1][k] = (float)channel_sum(c, c->in[0], k);
    }
}

static void norm_gradient(const struct ps_ref_call *c)
{
    const float *dy = c->in[0], *gain = c->in[4], *dgain = c->in[5], *dbias = c->in[6];
    for (size_t i = 0; i < ps_ref_total(c); i++) {
        size_t k = i % c->a->in.channels;
        double through_moments =
            (dbias[k] + standardised(c, &c->in[1], i) * dgain[k]) / sample_count(c);
        c->out[0][i] = (float)(gain[k] * (dy[i] - through_moments) / deviation(c, &c->in[1], i));
    }
}

static void frozen_norm_gradient(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++) {
        size_t k = i % c->a->in.channels;
        c->out[0][i] =
            (float)(c->in[0][i] * c->in[2][k] / sqrt((double)c->in[1][k] + c->a->epsilon));
    }
}

ps_ref_kernel *const ps_ref_pointwise[PS_OP_COUNT] = {
    [PS_OP_CONVERT] = convert,
    [PS_OP_NORMALIZE] = normalize,
    [PS_OP_DROPOUT] = dropout,
    [PS_OP_RELU] = relu,
    [PS_OP_RELU_GRADIENT] = relu_gradient,
    [PS_OP_SIGMOID] = sigmoid,
    [PS_OP_SIGMOID_GRADIENT] = sigmoid_gradient,
    [PS_OP_TANH] = hyperbolic_tangent,
    [PS_OP_TANH_GRADIENT] = hyperbolic_tangent_gradient,
    [PS_OP_GELU] = gelu,
    [PS_OP_GELU_GRADIENT] = gelu_gradient,
    [PS_OP_ADD] = add,
    [PS_OP_BIAS] = bias,
    [PS_OP_BIAS_GRADIENT] = bias_gradient,
    [PS_OP_MOMENTS] = moments,
    [PS_OP_OBSERVE] = observe,
    [PS_OP_NORM] = norm,
    [PS_OP_NORM_WEIGHT_GRADIENT] = norm_weight_gradient,
    [PS_OP_NORM_GRADIENT] = norm_gradient,
    [PS_OP_FROZEN_NORM_GRADIENT] = frozen_norm_gradient,
};
