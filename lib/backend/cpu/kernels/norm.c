/* CPU kernels for layer norm, for the standardization of numeric features by running statistics,
 * and for the parts of batch norm that are not fused. fused_elementwise.c has the rest of batch
 * norm. */
#include "backend/cpu/kernels/dispatch.h"

#include <math.h>

static size_t pixel_count(const struct ps_cpu_call *c)
{
    return c->record_count * ps_extent_pixels(c->a->in);
}

static double add_lanes(ps_vector v)
{
    double sum = 0;
    for (size_t i = 0; i < PS_LANES; i++)
        sum += v[i];
    return sum;
}

/* Finds the mean of a, and the mean of a * b. */
static void find_means(const float *a, const float *b, size_t count, float means[2])
{
    ps_vector sum = {0}, products = {0};
    for (size_t k = 0; k < count; k += PS_LANES) {
        ps_vector v = ps_simd_load(a + k, PS_MIN(PS_LANES, count - k));
        sum += v;
        products = ps_fma(products, v, ps_simd_load(b + k, PS_MIN(PS_LANES, count - k)));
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

static struct ps_cpu_needs layer_norm_needs(const struct ps_fused_op *fused)
{
    size_t channels = fused->attributes->in.channels;
    bool sums = fused->node->op == PS_OP_LAYER_NORM_WEIGHT_GRADIENT;
    return (struct ps_cpu_needs){.scratch = channels * sizeof(float),
                                 .partial = sums ? 2 * channels * sizeof(double) : 0};
}

static void layer_norm(const struct ps_cpu_call *c)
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

static void layer_norm_weight_gradient(const struct ps_cpu_call *c)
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

static void layer_norm_weight_gradient_finish(const struct ps_cpu_call *c)
{
    size_t count = c->a->in.channels, end;
    for (size_t k = ps_cpu_share(c, 2 * count, &end); k < end; k++) {
        double sum = 0;
        for (size_t group = 0; group < c->group_count; group++)
            sum += ((const double *)(const void *)(c->partial + group * c->group_step))[k];
        c->out[k / count][k % count] = (float)sum;
    }
}

static void layer_norm_gradient(const struct ps_cpu_call *c)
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

static void batch_stats(const struct ps_cpu_call *c, struct ps_thread_pool *pool)
{
    double count = (double)(c->batch_count * ps_extent_pixels(c->a->in));
    memcpy(c->out[0], c->in[0], c->a->in.channels * sizeof(float));
    for (size_t k = 0; k < c->a->in.channels; k++)
        c->out[1][k] = (float)(c->in[1][k] * (count / fmax(count - 1, 1)));
}

static struct ps_cpu_needs frozen_norm_needs(const struct ps_fused_op *fused)
{
    return (struct ps_cpu_needs){.prepared = fused->attributes->in.channels * sizeof(float)};
}

static void frozen_norm_prepare(const struct ps_cpu_call *c)
{
    size_t end;
    for (size_t k = ps_cpu_share(c, c->a->in.channels, &end); k < end; k++)
        c->prepared[k] = c->in[2][k] / sqrtf(c->in[1][k] + c->a->epsilon);
}

static void frozen_norm_gradient(const struct ps_cpu_call *c)
{
    size_t channels = c->a->in.channels, total = ps_cpu_total(c);
    const float *scales = c->prepared;
    for (size_t at = 0; at < total; at += channels) {
        const float *dy = c->in[0] + at;
        float *dx = c->out[0] + at;
        PS_FOR_VECTORISED (k, channels)
            dx[k] = dy[k] * scales[k];
    }
}

enum { TASK_COLUMNS = 64 };

/* Merges the batch into the running mean and standard deviation of some columns. */
static void running_stats_task(void *context, size_t task, size_t thread)
{
    const struct ps_cpu_call *c = context;
    size_t size = ps_extent_count(c->a->in), first = task * TASK_COLUMNS;
    size_t width = PS_MIN(size - first, TASK_COLUMNS);
    const float *before = c->in[1] + first;
    double counts[TASK_COLUMNS], means[TASK_COLUMNS], squares[TASK_COLUMNS];
    for (size_t k = 0; k < width; k++) {
        counts[k] = before[PS_STATS_COUNT * size + k];
        means[k] = counts[k] * before[PS_STATS_MEAN * size + k];
    }
    for (const float *x = c->in[0] + first; x < c->in[0] + c->batch_count * size; x += size) {
        PS_FOR_VECTORISED (k, width) {
            counts[k] += !isnan(x[k]);
            means[k] += isnan(x[k]) ? 0 : x[k];
        }
    }
    for (size_t k = 0; k < width; k++) {
        means[k] /= fmax(counts[k], 1);
        double moved = means[k] - before[PS_STATS_MEAN * size + k],
               deviation = before[PS_STATS_DEVIATION * size + k];
        squares[k] = before[PS_STATS_COUNT * size + k] * (deviation * deviation + moved * moved);
    }
    for (const float *x = c->in[0] + first; x < c->in[0] + c->batch_count * size; x += size)
        PS_FOR_VECTORISED (k, width)
            squares[k] += isnan(x[k]) ? 0 : (x[k] - means[k]) * (x[k] - means[k]);
    for (size_t k = 0; k < width; k++) {
        const double rows[PS_STATS_ROWS] = {counts[k], means[k],
                                            sqrt(squares[k] / fmax(counts[k], 1))};
        for (size_t row = 0, at = first + k; row < PS_STATS_ROWS; row++, at += size)
            c->out[0][at] = c->out[1][at] = (float)rows[row];
    }
}

static void running_stats(const struct ps_cpu_call *c, struct ps_thread_pool *pool)
{
    ps_thread_pool_run(pool, ps_divide_up(ps_extent_count(c->a->in), TASK_COLUMNS),
                       running_stats_task, (void *)c);
}

/* Also its inverse, rescale, and the gradient of rescale. */
static void standardize(const struct ps_cpu_call *c)
{
    enum ps_op_code op = c->fused->node->op;
    size_t size = ps_extent_count(c->a->in);
    const float *means = c->in[1] + PS_STATS_MEAN * size;
    const float *deviations = c->in[1] + PS_STATS_DEVIATION * size;
    for (size_t r = 0; r < c->record_count; r++) {
        const float *x = c->in[0] + r * size;
        float *y = c->out[0] + r * size;
        if (op == PS_OP_STANDARDIZE) {
            PS_FOR_VECTORISED (k, size)
                y[k] = ps_standardize(x[k], means[k], deviations[k]);
        } else if (op == PS_OP_RESCALE) {
            PS_FOR_VECTORISED (k, size)
                y[k] = x[k] * deviations[k] + means[k];
        } else {
            PS_FOR_VECTORISED (k, size)
                y[k] = x[k] * deviations[k];
        }
    }
}

const struct ps_cpu_kernel PS_PER_ISA(ps_cpu_norm)[PS_OP_COUNT] = {
    [PS_OP_LAYER_NORM] = {.sub_batch = layer_norm},
    [PS_OP_LAYER_NORM_WEIGHT_GRADIENT] = {.needs = layer_norm_needs,
                                          .sub_batch = layer_norm_weight_gradient,
                                          .finish = layer_norm_weight_gradient_finish},
    [PS_OP_LAYER_NORM_GRADIENT] = {.needs = layer_norm_needs, .sub_batch = layer_norm_gradient},
    [PS_OP_BATCH_STATS] = {.batch = batch_stats},
    [PS_OP_FROZEN_NORM_GRADIENT] = {.needs = frozen_norm_needs,
                                    .prepare = frozen_norm_prepare,
                                    .sub_batch = frozen_norm_gradient},
    [PS_OP_RUNNING_STATS] = {.batch = running_stats},
    [PS_OP_STANDARDIZE] = {.needs = ps_cpu_small_needs, .sub_batch = standardize},
    [PS_OP_RESCALE] = {.needs = ps_cpu_small_needs, .sub_batch = standardize},
    [PS_OP_RESCALE_GRADIENT] = {.needs = ps_cpu_small_needs, .sub_batch = standardize},
};
