/* Reference kernels that work across the channels of each pixel. */
#include "backend/ref/kernel.h"

#include <math.h>

static size_t pixel_count(const struct ps_ref_call *c)
{
    return c->count * ps_extent_pixels(c->a->in);
}

struct spread {
    double mean, deviation;
};

static struct spread spread_of(const struct ps_ref_call *c, const float *pixel)
{
    size_t count = c->a->in.channels;
    double mean = 0, variance = 0;
    for (size_t k = 0; k < count; k++)
        mean += pixel[k] / (double)count;
    for (size_t k = 0; k < count; k++)
        variance += (pixel[k] - mean) * (pixel[k] - mean) / (double)count;
    return (struct spread){mean, sqrt(variance + c->a->epsilon)};
}

static void norm(const struct ps_ref_call *c)
{
    size_t count = c->a->in.channels;
    for (size_t p = 0; p < pixel_count(c); p++) {
        const float *x = c->in[0] + p * count;
        struct spread s = spread_of(c, x);
        for (size_t k = 0; k < count; k++)
            c->out[0][p * count + k] =
                (float)((x[k] - s.mean) / s.deviation * c->in[1][k] + c->in[2][k]);
    }
}

static void norm_weight_gradient(const struct ps_ref_call *c)
{
    size_t count = c->a->in.channels;
    for (size_t k = 0; k < count; k++) {
        double dgain = 0, dbias = 0;
        for (size_t p = 0; p < pixel_count(c); p++) {
            const float *dy = c->in[0] + p * count, *x = c->in[1] + p * count;
            struct spread s = spread_of(c, x);
            dgain += dy[k] * (x[k] - s.mean) / s.deviation;
            dbias += dy[k];
        }
        c->out[0][k] = (float)dgain;
        c->out[1][k] = (float)dbias;
    }
}

static void norm_gradient(const struct ps_ref_call *c)
{
    size_t count = c->a->in.channels;
    for (size_t p = 0; p < pixel_count(c); p++) {
        const float *dy = c->in[0] + p * count, *x = c->in[1] + p * count, *gain = c->in[2];
        struct spread s = spread_of(c, x);
        double mean = 0, slope = 0;
        for (size_t k = 0; k < count; k++) {
            mean += (double)dy[k] * gain[k] / (double)count;
            slope += (double)dy[k] * gain[k] * (x[k] - s.mean) / s.deviation / (double)count;
        }
        for (size_t k = 0; k < count; k++)
            c->out[0][p * count + k] =
                (float)(((double)dy[k] * gain[k] - mean - (x[k] - s.mean) / s.deviation * slope) /
                        s.deviation);
    }
}

static void concat(const struct ps_ref_call *c)
{
    size_t first = c->a->in.channels, all = c->a->out.channels;
    for (size_t p = 0; p < pixel_count(c); p++)
        for (size_t k = 0; k < all; k++)
            c->out[0][p * all + k] =
                k < first ? c->in[0][p * first + k] : c->in[1][p * (all - first) + k - first];
}

static void take_channels(const struct ps_ref_call *c, size_t first, size_t count)
{
    for (size_t p = 0; p < pixel_count(c); p++)
        for (size_t k = 0; k < count; k++)
            c->out[0][p * count + k] = c->in[0][p * c->a->out.channels + first + k];
}

static void concat_first_gradient(const struct ps_ref_call *c)
{
    take_channels(c, 0, c->a->in.channels);
}

static void concat_second_gradient(const struct ps_ref_call *c)
{
    take_channels(c, c->a->in.channels, c->a->out.channels - c->a->in.channels);
}

ps_ref_kernel *const ps_ref_across[PS_OP_COUNT] = {
    [PS_OP_LAYER_NORM] = norm,
    [PS_OP_LAYER_NORM_WEIGHT_GRADIENT] = norm_weight_gradient,
    [PS_OP_LAYER_NORM_GRADIENT] = norm_gradient,
    [PS_OP_CONCAT] = concat,
    [PS_OP_CONCAT_FIRST_GRADIENT] = concat_first_gradient,
    [PS_OP_CONCAT_SECOND_GRADIENT] = concat_second_gradient,
};
