/* Reference kernels for layer norm, batch norm, and the standardization of numeric features by
 * running statistics. */
#include "backend/ref/kernel.h"

#include <math.h>

/* The number of pixels in the batch, and so of elements in each channel. */
static double sample_count(const struct ps_ref_call *c)
{
    return (double)(c->count * ps_extent_pixels(c->a->in));
}

struct moments {
    double mean, deviation;
};

static struct moments moments_of(const struct ps_ref_call *c, const float *pixel)
{
    size_t count = c->a->in.channels;
    double mean = 0, variance = 0;
    for (size_t k = 0; k < count; k++)
        mean += pixel[k] / (double)count;
    for (size_t k = 0; k < count; k++)
        variance += (pixel[k] - mean) * (pixel[k] - mean) / (double)count;
    return (struct moments){mean, sqrt(variance + c->a->epsilon)};
}

static void layer_norm(const struct ps_ref_call *c)
{
    size_t count = c->a->in.channels;
    for (size_t at = 0; at < ps_ref_total(c); at += count) {
        const float *x = c->in[0] + at;
        struct moments s = moments_of(c, x);
        for (size_t k = 0; k < count; k++)
            c->out[0][at + k] = (float)((x[k] - s.mean) / s.deviation * c->in[1][k] + c->in[2][k]);
    }
}

static void layer_norm_weight_gradient(const struct ps_ref_call *c)
{
    size_t count = c->a->in.channels;
    for (size_t k = 0; k < count; k++) {
        double dgain = 0, dbias = 0;
        for (size_t at = 0; at < ps_ref_total(c); at += count) {
            const float *dy = c->in[0] + at, *x = c->in[1] + at;
            struct moments s = moments_of(c, x);
            dgain += dy[k] * (x[k] - s.mean) / s.deviation;
            dbias += dy[k];
        }
        c->out[0][k] = (float)dgain;
        c->out[1][k] = (float)dbias;
    }
}

static void layer_norm_gradient(const struct ps_ref_call *c)
{
    size_t count = c->a->in.channels;
    for (size_t at = 0; at < ps_ref_total(c); at += count) {
        const float *dy = c->in[0] + at, *x = c->in[1] + at, *gain = c->in[2];
        struct moments s = moments_of(c, x);
        double mean = 0, projection = 0;
        for (size_t k = 0; k < count; k++) {
            mean += (double)dy[k] * gain[k] / (double)count;
            projection += (double)dy[k] * gain[k] * (x[k] - s.mean) / s.deviation / (double)count;
        }
        for (size_t k = 0; k < count; k++)
            c->out[0][at + k] = (float)(((double)dy[k] * gain[k] - mean -
                                         (x[k] - s.mean) / s.deviation * projection) /
                                        s.deviation);
    }
}

static void batch_moments(const struct ps_ref_call *c)
{
    for (size_t k = 0; k < c->a->in.channels; k++) {
        double mean = ps_ref_channel_sum(c, c->in[0], k) / sample_count(c), squares = 0;
        for (size_t i = k; i < ps_ref_total(c); i += c->a->in.channels)
            squares += (c->in[0][i] - mean) * (c->in[0][i] - mean);
        c->out[0][k] = (float)mean;
        c->out[1][k] = (float)(squares / sample_count(c));
    }
}

static void batch_stats(const struct ps_ref_call *c)
{
    for (size_t k = 0; k < c->a->in.channels; k++) {
        c->out[0][k] = c->in[0][k];
        c->out[1][k] = (float)(c->in[1][k] * sample_count(c) / fmax(sample_count(c) - 1, 1));
    }
}

/* `operands` are x, the mean and the variance. */
static double deviation(const struct ps_ref_call *c, const float *const *operands, size_t i)
{
    return sqrt((double)operands[2][i % c->a->in.channels] + c->a->epsilon);
}

static double standardised(const struct ps_ref_call *c, const float *const *operands, size_t i)
{
    double centred = (double)operands[0][i] - operands[1][i % c->a->in.channels];
    return centred / deviation(c, operands, i);
}

static void batch_norm_weight_gradient(const struct ps_ref_call *c)
{
    for (size_t k = 0; k < c->a->in.channels; k++) {
        double sum = 0;
        for (size_t i = k; i < ps_ref_total(c); i += c->a->in.channels)
            sum += c->in[0][i] * standardised(c, &c->in[1], i);
        c->out[0][k] = (float)sum;
        c->out[1][k] = (float)ps_ref_channel_sum(c, c->in[0], k);
    }
}

static double batch_norm_gradient(const struct ps_ref_call *c, size_t i)
{
    const float *dy = c->in[0], *gain = c->in[4], *dgain = c->in[5], *dbias = c->in[6];
    size_t k = i % c->a->in.channels;
    double through_moments =
        (dbias[k] + standardised(c, &c->in[1], i) * dgain[k]) / sample_count(c);
    return gain[k] * (dy[i] - through_moments) / deviation(c, &c->in[1], i);
}

static float statistic(const struct ps_ref_call *c, size_t row, size_t i)
{
    size_t size = ps_extent_count(c->a->in);
    return c->in[1][row * size + i % size];
}

static void running_stats(const struct ps_ref_call *c)
{
    size_t size = ps_extent_count(c->a->in);
    for (size_t k = 0; k < size; k++) {
        double count = statistic(c, PS_STATS_COUNT, k), mean = statistic(c, PS_STATS_MEAN, k);
        double variance = pow(statistic(c, PS_STATS_DEVIATION, k), 2);
        for (size_t i = k; i < ps_ref_total(c); i += size) {
            if (isnan(c->in[0][i]))
                continue;
            double step = (c->in[0][i] - mean) / (count + 1);
            variance = count * (variance / (count + 1) + step * step);
            mean += step;
            count++;
        }
        const double rows[PS_STATS_ROWS] = {count, mean, sqrt(variance)};
        for (size_t row = 0; row < PS_STATS_ROWS; row++)
            c->out[0][row * size + k] = c->out[1][row * size + k] = (float)rows[row];
    }
}

static double element(const struct ps_ref_call *c, size_t i)
{
    const float *x = c->in[0];
    size_t k = i % c->a->in.channels;
    switch (c->op) {
    case PS_OP_BATCH_NORM:
        return standardised(c, c->in, i) * c->in[3][k] + c->in[4][k];
    case PS_OP_BATCH_NORM_GRADIENT:
        return batch_norm_gradient(c, i);
    case PS_OP_FROZEN_NORM_GRADIENT:
        return x[i] * c->in[2][k] / sqrt((double)c->in[1][k] + c->a->epsilon);
    case PS_OP_STANDARDIZE:
        return ps_standardize(x[i], statistic(c, PS_STATS_MEAN, i),
                              statistic(c, PS_STATS_DEVIATION, i));
    case PS_OP_RESCALE:
        return x[i] * statistic(c, PS_STATS_DEVIATION, i) + statistic(c, PS_STATS_MEAN, i);
    case PS_OP_RESCALE_GRADIENT:
        return x[i] * statistic(c, PS_STATS_DEVIATION, i);
    default:
        return NAN;
    }
}

void ps_ref_norm(const struct ps_ref_call *c)
{
    static ps_ref_kernel *const kernels[PS_OP_COUNT] = {
        [PS_OP_LAYER_NORM] = layer_norm,
        [PS_OP_LAYER_NORM_WEIGHT_GRADIENT] = layer_norm_weight_gradient,
        [PS_OP_LAYER_NORM_GRADIENT] = layer_norm_gradient,
        [PS_OP_MOMENTS] = batch_moments,
        [PS_OP_BATCH_STATS] = batch_stats,
        [PS_OP_BATCH_NORM_WEIGHT_GRADIENT] = batch_norm_weight_gradient,
        [PS_OP_RUNNING_STATS] = running_stats,
    };
    if (kernels[c->op])
        kernels[c->op](c);
    else
        ps_ref_fill(c, element);
}
