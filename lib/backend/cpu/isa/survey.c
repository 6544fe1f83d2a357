/* The running mean and deviation of each number of a record, and what is scaled by them. */
#include "backend/cpu/isa/small.h"

#include <math.h>

enum { TASK_COLUMNS = 64 };

static void survey_task(void *context, size_t task, size_t thread)
{
    const struct ps_cpu_call *c = context;
    size_t size = ps_extent_count(c->a->in), first = task * TASK_COLUMNS;
    size_t width = PS_MIN(size - first, TASK_COLUMNS);
    const float *before = c->in[1] + first;
    double counts[TASK_COLUMNS], means[TASK_COLUMNS], squares[TASK_COLUMNS];
    for (size_t k = 0; k < width; k++) {
        counts[k] = before[PS_SURVEY_COUNT * size + k];
        means[k] = counts[k] * before[PS_SURVEY_MEAN * size + k];
    }
    for (const float *x = c->in[0] + first; x < c->in[0] + c->count * size; x += size) {
        PS_FOR_VECTORISED (k, width) {
            counts[k] += !isnan(x[k]);
            means[k] += isnan(x[k]) ? 0 : x[k];
        }
    }
    for (size_t k = 0; k < width; k++) {
        means[k] /= fmax(counts[k], 1);
        double moved = means[k] - before[PS_SURVEY_MEAN * size + k],
               deviation = before[PS_SURVEY_DEVIATION * size + k];
        squares[k] = before[PS_SURVEY_COUNT * size + k] * (deviation * deviation + moved * moved);
    }
    for (const float *x = c->in[0] + first; x < c->in[0] + c->count * size; x += size)
        PS_FOR_VECTORISED (k, width)
            squares[k] += isnan(x[k]) ? 0 : (x[k] - means[k]) * (x[k] - means[k]);
    for (size_t k = 0; k < width; k++) {
        const double rows[PS_SURVEY_ROWS] = {counts[k], means[k],
                                             sqrt(squares[k] / fmax(counts[k], 1))};
        for (size_t row = 0, at = first + k; row < PS_SURVEY_ROWS; row++, at += size)
            c->out[0][at] = c->out[1][at] = (float)rows[row];
    }
}

static void survey(const struct ps_cpu_call *c, struct ps_pool *pool)
{
    ps_pool_run(pool, ps_divide_up(ps_extent_count(c->a->in), TASK_COLUMNS), survey_task,
                (void *)c);
}

PS_INLINE void scale(const struct ps_cpu_call *c, enum ps_op_code op)
{
    size_t size = ps_extent_count(c->a->in);
    const float *means = c->in[1] + PS_SURVEY_MEAN * size,
                *deviations = c->in[1] + PS_SURVEY_DEVIATION * size;
    for (size_t r = 0; r < c->bundle_count; r++) {
        const float *x = c->in[0] + r * size;
        float *y = c->out[0] + r * size;
        PS_FOR_VECTORISED (k, size)
            y[k] = op == PS_OP_STANDARDIZE ? ps_standardize(x[k], means[k], deviations[k])
                   : op == PS_OP_RESCALE   ? x[k] * deviations[k] + means[k]
                                           : x[k] * deviations[k];
    }
}

static void standardize(const struct ps_cpu_call *c)
{
    scale(c, PS_OP_STANDARDIZE);
}

static void rescale(const struct ps_cpu_call *c)
{
    scale(c, PS_OP_RESCALE);
}

static void rescale_gradient(const struct ps_cpu_call *c)
{
    scale(c, PS_OP_RESCALE_GRADIENT);
}

static const struct ps_cpu_kernel kernels[PS_OP_COUNT] = {
    [PS_OP_SURVEY] = {.batch = survey},
    [PS_OP_STANDARDIZE] = {ps_small_needs, .bundle = standardize},
    [PS_OP_RESCALE] = {ps_small_needs, .bundle = rescale},
    [PS_OP_RESCALE_GRADIENT] = {ps_small_needs, .bundle = rescale_gradient},
};

const struct ps_cpu_kernel *PS_OWN(ps_cpu_choose_survey)(const struct ps_unit *unit)
{
    return ps_cpu_kernel_in(kernels, unit);
}
