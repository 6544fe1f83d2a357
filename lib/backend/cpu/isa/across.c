/* Kernels that work across the channels of each pixel: layer norm and concatenation. */
#include "backend/cpu/isa/vector.h"

#include <math.h>

static size_t pixel_count(const struct ps_cpu_call *c)
{
    return c->bundle_count * ps_extent_pixels(c->a->in);
}

static double add_lanes(ps_vector v)
{
    double sum = 0;
    for (size_t i = 0; i < PS_LANES; i++)
        sum += v[i];
    return sum;
}

/* The means of a's numbers, and of their products with b's. */
static void find_means(const float *a, const float *b, size_t count, float means[2])
{
    ps_vector sum = {0}, products = {0};
    for (size_t k = 0; k < count; k += PS_LANES) {
        ps_vector v = ps_load(a + k, PS_MIN(PS_LANES, count - k));
        sum += v;
        products = ps_multiply_add(products, v, ps_load(b + k, PS_MIN(PS_LANES, count - k)));
    }
    means[0] = (float)(add_lanes(sum) / (double)count);
    means[1] = (float)(add_lanes(products) / (double)count);
}

/* Writes (x - mean) / deviation, and returns 1 / deviation. */
static float standardise(const struct ps_attributes *a, const float *x, float *out)
{
    size_t count = a->in.channels;
    float means[2];
    find_means(x, x, count, means);
    float mean = means[0];
    PS_FOR_VECTORISED (k, count)
        out[k] = x[k] - mean;
    find_means(out, out, count, means);
    float inverse = 1 / sqrtf(means[1] + a->epsilon);
    PS_FOR_VECTORISED (k, count)
        out[k] *= inverse;
    return inverse;
}

static struct ps_cpu_needs norm_needs(const struct ps_unit *unit)
{
    size_t channels = unit->attributes->in.channels;
    bool sums = unit->node->op == PS_OP_LAYER_NORM_WEIGHT_GRADIENT;
    return (struct ps_cpu_needs){.scratch = channels * sizeof(float),
                                 .partial = sums ? 2 * channels * sizeof(double) : 0};
}

static void norm(const struct ps_cpu_call *c)
{
    size_t count = c->a->in.channels;
    const float *gain = c->in[1], *bias = c->in[2];
    for (size_t p = 0; p < pixel_count(c); p++) {
        float *y = c->out[0] + p * count;
        standardise(c->a, c->in[0] + p * count, y);
        PS_FOR_VECTORISED (k, count)
            y[k] = y[k] * gain[k] + bias[k];
    }
}

static void norm_weight_gradient(const struct ps_cpu_call *c)
{
    size_t count = c->a->in.channels;
    double *sums = (void *)c->partial;
    const float *standard = c->scratch;
    for (size_t p = 0; p < pixel_count(c); p++) {
        const float *dy = c->in[0] + p * count;
        standardise(c->a, c->in[1] + p * count, c->scratch);
        PS_FOR_VECTORISED (k, count) {
            sums[k] += dy[k] * standard[k];
            sums[count + k] += dy[k];
        }
    }
}

static void norm_weight_gradient_finish(const struct ps_cpu_call *c)
{
    size_t count = c->a->in.channels, end;
    for (size_t k = ps_cpu_share(c, 2 * count, &end); k < end; k++) {
        double sum = 0;
        for (size_t group = 0; group < c->group_count; group++)
            sum += ((const double *)(const void *)(c->partial + group * c->group_step))[k];
        c->out[k / count][k % count] = (float)sum;
    }
}

static void norm_gradient(const struct ps_cpu_call *c)
{
    size_t count = c->a->in.channels;
    const float *gain = c->in[2], *standard = c->scratch;
    for (size_t p = 0; p < pixel_count(c); p++) {
        const float *dy = c->in[0] + p * count;
        float *dx = c->out[0] + p * count, means[2];
        float inverse = standardise(c->a, c->in[1] + p * count, c->scratch);
        PS_FOR_VECTORISED (k, count)
            dx[k] = dy[k] * gain[k];
        find_means(dx, standard, count, means);
        PS_FOR_VECTORISED (k, count)
            dx[k] = (dx[k] - means[0] - standard[k] * means[1]) * inverse;
    }
}

static void copy_channels(const struct ps_cpu_call *c, float *to, size_t to_step, const float *from,
                          size_t from_step)
{
    for (size_t p = 0; p < pixel_count(c); p++)
        memcpy(to + p * to_step, from + p * from_step, PS_MIN(to_step, from_step) * sizeof *to);
}

static void concat(const struct ps_cpu_call *c)
{
    size_t first = c->a->in.channels, all = c->a->out.channels;
    copy_channels(c, c->out[0], all, c->in[0], first);
    copy_channels(c, c->out[0] + first, all, c->in[1], all - first);
}

static void concat_first_gradient(const struct ps_cpu_call *c)
{
    copy_channels(c, c->out[0], c->a->in.channels, c->in[0], c->a->out.channels);
}

static void concat_second_gradient(const struct ps_cpu_call *c)
{
    size_t first = c->a->in.channels, all = c->a->out.channels;
    copy_channels(c, c->out[0], all - first, c->in[0] + first, all);
}

static const struct ps_cpu_kernel kernels[PS_OP_COUNT] = {
    [PS_OP_LAYER_NORM] = {.bundle = norm},
    [PS_OP_LAYER_NORM_WEIGHT_GRADIENT] = {norm_needs, .bundle = norm_weight_gradient,
                                          .finish = norm_weight_gradient_finish},
    [PS_OP_LAYER_NORM_GRADIENT] = {norm_needs, .bundle = norm_gradient},
    [PS_OP_CONCAT] = {.bundle = concat},
    [PS_OP_CONCAT_FIRST_GRADIENT] = {.bundle = concat_first_gradient},
    [PS_OP_CONCAT_SECOND_GRADIENT] = {.bundle = concat_second_gradient},
};

const struct ps_cpu_kernel *PS_OWN(ps_cpu_choose_across)(const struct ps_unit *unit)
{
    return ps_cpu_kernel_in(kernels, unit);
}
