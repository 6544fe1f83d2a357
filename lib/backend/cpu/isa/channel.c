/* Kernels with a number for each channel: batch norm, bias and normalisation.
 *
 * A record is read as rows of several whole pixels, and each channel's number is repeated along a
 * row. That makes the inner loops long and plain whatever the number of channels. */
#include "backend/cpu/isa/vector.h"

#include <math.h>

enum { ROW_FLOATS = 128 };

static size_t row_length(const struct ps_attributes *a)
{
    size_t pixels = ps_divide_up(ROW_FLOATS, a->in.channels);
    return PS_MIN(pixels, ps_extent_pixels(a->in)) * a->in.channels;
}

/* `at` is where each row starts, and `length` its length; the last row may be short. */
#define FOR_EACH_ROW(a)                                                                            \
    for (size_t at = 0, total = ps_extent_count((a)->in), full = row_length(a), length;            \
         (length = PS_MIN(full, total - at)) > 0; at += length)

static double sample_count(const struct ps_cpu_call *c)
{
    return (double)(c->count * ps_extent_pixels(c->a->in));
}

/* Four rows of prepared numbers, three of scratch, and two sums for each channel. */
static struct ps_cpu_needs map_needs(const struct ps_attributes *a)
{
    return (struct ps_cpu_needs){.prepared = 4 * row_length(a) * sizeof(float)};
}

static struct ps_cpu_needs sum_needs(const struct ps_attributes *a)
{
    return (struct ps_cpu_needs){.scratch = 3 * row_length(a) * sizeof(float),
                                 .partial = 2 * a->in.channels * sizeof(double)};
}

static void set_channel(const struct ps_cpu_call *c, size_t row, size_t channel, double number)
{
    size_t length = row_length(c->a);
    for (size_t i = channel; i < length; i += c->a->in.channels)
        c->prepared[row * length + i] = (float)number;
}

static float *repeat_pixel(const struct ps_attributes *a, const float *pixel, float *row)
{
    for (size_t at = 0, length = row_length(a); at < length; at += a->in.channels)
        memcpy(row + at, pixel, a->in.channels * sizeof *row);
    return row;
}

/* Adds a row's pixels to its first. */
static void fold_row(const struct ps_attributes *a, float *row)
{
    size_t channels = a->in.channels;
    for (size_t at = channels, length = row_length(a); at < length; at += channels)
        PS_FOR_VECTORISED (k, channels)
            row[k] += row[at + k];
}

static void merge_sums(const struct ps_cpu_call *c, const void *other)
{
    double *sums = c->partial;
    for (size_t i = 0; i < 2 * c->a->in.channels; i++)
        sums[i] += ((const double *)other)[i];
}

/* y = (x - row 0) * row 1 + row 2 */
static void affine(const struct ps_cpu_call *c)
{
    const float *centre = c->prepared, *scale = centre + row_length(c->a);
    const float *shift = scale + row_length(c->a);
    FOR_EACH_ROW (c->a) {
        const float *x = c->in[0] + at;
        float *y = c->out[0] + at;
        PS_FOR_VECTORISED (i, length)
            y[i] = (x[i] - centre[i]) * scale[i] + shift[i];
    }
}

static void set_affine(const struct ps_cpu_call *c, size_t channel, double centre, double scale,
                       double shift)
{
    set_channel(c, 0, channel, centre);
    set_channel(c, 1, channel, scale);
    set_channel(c, 2, channel, shift);
}

static void normalize_prepare(const struct ps_cpu_call *c)
{
    for (size_t k = 0; k < c->a->in.channels; k++)
        set_affine(c, k, c->a->mean[k % PS_NORMALIZE_CHANNELS_MAX],
                   1.0 / c->a->deviation[k % PS_NORMALIZE_CHANNELS_MAX], 0);
}

static double inverse_deviation(const struct ps_cpu_call *c, float variance)
{
    return 1 / sqrt((double)variance + c->a->epsilon);
}

static void norm_prepare(const struct ps_cpu_call *c)
{
    for (size_t k = 0; k < c->a->in.channels; k++)
        set_affine(c, k, c->in[1][k], c->in[3][k] * inverse_deviation(c, c->in[2][k]), c->in[4][k]);
}

static void bias_prepare(const struct ps_cpu_call *c)
{
    repeat_pixel(c->a, c->in[1], c->prepared);
}

static void bias(const struct ps_cpu_call *c)
{
    const float *shift = c->prepared;
    FOR_EACH_ROW (c->a) {
        const float *x = c->in[0] + at;
        float *y = c->out[0] + at;
        PS_FOR_VECTORISED (i, length)
            y[i] = x[i] + shift[i];
    }
}

static void bias_gradient(const struct ps_cpu_call *c)
{
    float *sum = memset(c->scratch, 0, row_length(c->a) * sizeof *sum);
    FOR_EACH_ROW (c->a) {
        const float *dy = c->in[0] + at;
        PS_FOR_VECTORISED (i, length)
            sum[i] += dy[i];
    }
    fold_row(c->a, sum);
    for (size_t k = 0; k < c->a->in.channels; k++)
        ((double *)c->partial)[k] += sum[k];
}

static void bias_gradient_finish(const struct ps_cpu_call *c)
{
    for (size_t k = 0; k < c->a->in.channels; k++)
        c->out[0][k] = (float)((double *)c->partial)[k];
}

/* Floats sum the distances from the record's first pixel, which loses nothing to a large mean.
 * Doubles take it from there. */
static void moments(const struct ps_cpu_call *c)
{
    size_t channels = c->a->in.channels, row = row_length(c->a);
    float *sum = memset(c->scratch, 0, 2 * row * sizeof *sum), *squares = sum + row;
    const float *origin = repeat_pixel(c->a, c->in[0], squares + row);
    FOR_EACH_ROW (c->a) {
        const float *x = c->in[0] + at;
        PS_FOR_VECTORISED (i, length) {
            float distance = x[i] - origin[i];
            sum[i] += distance;
            squares[i] += distance * distance;
        }
    }
    fold_row(c->a, sum);
    fold_row(c->a, squares);
    double *sums = c->partial, pixels = (double)ps_extent_pixels(c->a->in);
    PS_FOR_VECTORISED (k, channels) {
        sums[k] += sum[k] + pixels * origin[k];
        sums[channels + k] += squares[k] + origin[k] * (2.0 * sum[k] + pixels * origin[k]);
    }
}

static void moments_finish(const struct ps_cpu_call *c)
{
    const double *sums = c->partial;
    size_t channels = c->a->in.channels;
    for (size_t k = 0; k < channels; k++) {
        double mean = sums[k] / sample_count(c);
        double variance = sums[channels + k] / sample_count(c) - mean * mean;
        c->out[0][k] = (float)mean;
        c->out[1][k] = (float)(variance < 0 ? 0 : variance);
    }
}

static void observe(const struct ps_cpu_call *c, struct ps_pool *pool)
{
    double correction = sample_count(c) / fmax(sample_count(c) - 1, 1);
    memcpy(c->out[0], c->in[0], c->a->in.channels * sizeof(float));
    for (size_t k = 0; k < c->a->in.channels; k++)
        c->out[1][k] = (float)(c->in[1][k] * correction);
}

static void norm_weight_gradient(const struct ps_cpu_call *c)
{
    size_t channels = c->a->in.channels, row = row_length(c->a);
    float *products = memset(c->scratch, 0, 2 * row * sizeof *products), *sum = products + row;
    const float *mean = repeat_pixel(c->a, c->in[2], sum + row);
    FOR_EACH_ROW (c->a) {
        const float *dy = c->in[0] + at, *x = c->in[1] + at;
        PS_FOR_VECTORISED (i, length) {
            products[i] += dy[i] * (x[i] - mean[i]);
            sum[i] += dy[i];
        }
    }
    fold_row(c->a, products);
    fold_row(c->a, sum);
    double *sums = c->partial;
    PS_FOR_VECTORISED (k, channels) {
        sums[k] += products[k];
        sums[channels + k] += sum[k];
    }
}

static void norm_weight_gradient_finish(const struct ps_cpu_call *c)
{
    const double *sums = c->partial;
    for (size_t k = 0; k < c->a->in.channels; k++) {
        c->out[0][k] = (float)(sums[k] * inverse_deviation(c, c->in[3][k]));
        c->out[1][k] = (float)sums[c->a->in.channels + k];
    }
}

static void norm_gradient_prepare(const struct ps_cpu_call *c)
{
    const float *mean = c->in[2], *gain = c->in[4], *dgain = c->in[5], *dbias = c->in[6];
    for (size_t k = 0; k < c->a->in.channels; k++) {
        double inverse = inverse_deviation(c, c->in[3][k]), pass = gain[k] * inverse;
        set_affine(c, k, mean[k], -pass * inverse * dgain[k] / sample_count(c),
                   -dbias[k] / sample_count(c));
        set_channel(c, 3, k, pass);
    }
}

static void norm_gradient(const struct ps_cpu_call *c)
{
    size_t row = row_length(c->a);
    const float *centre = c->prepared, *scale = centre + row, *shift = scale + row;
    const float *pass = shift + row;
    FOR_EACH_ROW (c->a) {
        const float *dy = c->in[0] + at, *x = c->in[1] + at;
        float *dx = c->out[0] + at;
        PS_FOR_VECTORISED (i, length)
            dx[i] = (x[i] - centre[i]) * scale[i] + (dy[i] + shift[i]) * pass[i];
    }
}

static const struct ps_cpu_kernel kernels[PS_OP_COUNT] = {
    [PS_OP_NORMALIZE] = {map_needs, normalize_prepare, affine},
    [PS_OP_BIAS] = {map_needs, bias_prepare, bias},
    [PS_OP_BIAS_GRADIENT] = {sum_needs, NULL, bias_gradient, merge_sums, bias_gradient_finish},
    [PS_OP_MOMENTS] = {sum_needs, NULL, moments, merge_sums, moments_finish},
    [PS_OP_OBSERVE] = {.batch = observe},
    [PS_OP_NORM] = {map_needs, norm_prepare, affine},
    [PS_OP_NORM_WEIGHT_GRADIENT] = {sum_needs, NULL, norm_weight_gradient, merge_sums,
                                    norm_weight_gradient_finish},
    [PS_OP_NORM_GRADIENT] = {map_needs, norm_gradient_prepare, norm_gradient},
};

const struct ps_cpu_kernel *PS_OWN(ps_cpu_choose_channel)(const struct ps_node *node)
{
    return ps_cpu_kernel_in(kernels, node);
}
