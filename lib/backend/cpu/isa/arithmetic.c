/* Arithmetic, and sums and parts along an axis. */
#include "backend/cpu/isa/blend.h"
#include "backend/cpu/isa/small.h"

#include <math.h>

static void copy(const struct ps_cpu_call *c)
{
    if (c->out[0] != c->in[0])
        memcpy(c->out[0], c->in[0], ps_bundle_total(c) * sizeof(float));
}

static void scale(const struct ps_cpu_call *c)
{
    const float *x = c->in[0], number = c->a->number;
    float *y = c->out[0];
    size_t total = ps_bundle_total(c);
    PS_FOR_VECTORISED (i, total)
        y[i] = x[i] * number;
}

static void shift(const struct ps_cpu_call *c)
{
    const float *x = c->in[0], number = c->a->number;
    float *y = c->out[0];
    size_t total = ps_bundle_total(c);
    PS_FOR_VECTORISED (i, total)
        y[i] = x[i] + number;
}

static void add(const struct ps_cpu_call *c)
{
    const struct ps_blend *blend = &c->unit->after;
    const float *x = c->at[blend->source], *other = c->at[blend->addend];
    float *y = c->at[blend->result];
    size_t total = ps_bundle_total(c);
    PS_FOR_VECTORISED (i, total)
        y[i] = x[i] + other[i];
}

static struct ps_cpu_needs add_needs(const struct ps_unit *unit)
{
    return (struct ps_cpu_needs){.bundle_count = PS_OWN(ps_blend_needs)(unit).bundle_count};
}

const struct ps_cpu_kernel PS_OWN(ps_cpu_add) = {add_needs, .bundle = add};

static void multiply(const struct ps_cpu_call *c)
{
    const float *x = c->in[0], *other = c->in[1];
    float *y = c->out[0];
    size_t total = ps_bundle_total(c);
    PS_FOR_VECTORISED (i, total)
        y[i] = x[i] * other[i];
}

/* In doubles, so that the C library's last bits round away. */
static double value_of(enum ps_map map, double x)
{
    switch (map) {
    case PS_MAP_EXP:
        return exp(x);
    case PS_MAP_LOG:
        return log(x);
    case PS_MAP_SQRT:
        return sqrt(x);
    case PS_MAP_ABS:
        return fabs(x);
    case PS_MAP_SOFTPLUS:
        return fmax(x, 0) + log1p(exp(-fabs(x)));
    default:
        return 1 / x;
    }
}

static double slope_of(enum ps_map map, double x)
{
    switch (map) {
    case PS_MAP_EXP:
        return exp(x);
    case PS_MAP_LOG:
        return 1 / x;
    case PS_MAP_SQRT:
        return 0.5 / sqrt(x);
    case PS_MAP_ABS:
        return (x > 0) - (x < 0);
    case PS_MAP_SOFTPLUS:
        return 1 / (1 + exp(-x));
    default:
        return -1 / (x * x);
    }
}

static void map(const struct ps_cpu_call *c)
{
    for (size_t i = 0, total = ps_bundle_total(c); i < total; i++)
        c->out[0][i] = (float)value_of(c->a->map, c->in[0][i]);
}

static void map_gradient(const struct ps_cpu_call *c)
{
    for (size_t i = 0, total = ps_bundle_total(c); i < total; i++)
        c->out[0][i] = (float)(c->in[0][i] * slope_of(c->a->map, c->in[1][i]));
}

static float add_up(const float *x, size_t count)
{
    ps_vector sums = {0};
    size_t k = 0;
    float total = 0;
    for (; k + PS_LANES <= count; k += PS_LANES)
        sums += PS_VECTOR(x + k);
    for (size_t lane = 0; k > 0 && lane < PS_LANES; lane++)
        total += sums[lane];
    for (; k < count; k++)
        total += x[k];
    return total;
}

static void sum(const struct ps_cpu_call *c)
{
    const struct ps_axis a = c->a->axis;
    for (size_t i = 0; i < c->bundle_count * a.outer; i++) {
        const float *x = c->in[0] + i * a.size * a.inner;
        float *y = c->out[0] + i * a.inner;
        if (a.inner == 1) {
            *y = add_up(x, a.size);
            continue;
        }
        memcpy(y, x, a.inner * sizeof *y);
        for (size_t s = 1; s < a.size; s++)
            PS_FOR_VECTORISED (k, a.inner)
                y[k] += x[s * a.inner + k];
    }
}

static void spread(const struct ps_cpu_call *c)
{
    const struct ps_axis a = c->a->axis;
    for (size_t i = 0; i < c->bundle_count * a.outer; i++) {
        const float *x = c->in[0] + i * a.inner, first = *x;
        float *y = c->out[0] + i * a.size * a.inner;
        if (a.inner == 1) {
            PS_FOR_VECTORISED (s, a.size)
                y[s] = first;
            continue;
        }
        for (size_t s = 0; s < a.size; s++)
            memcpy(y + s * a.inner, x, a.inner * sizeof *y);
    }
}

static void slice(const struct ps_cpu_call *c)
{
    const struct ps_axis a = c->a->axis;
    for (size_t i = 0; i < c->bundle_count * a.outer; i++)
        memcpy(c->out[0] + i * a.count * a.inner, c->in[0] + (i * a.size + a.first) * a.inner,
               a.count * a.inner * sizeof(float));
}

static void slice_gradient(const struct ps_cpu_call *c)
{
    const struct ps_axis a = c->a->axis;
    memset(c->out[0], 0, ps_bundle_total(c) * sizeof(float));
    for (size_t i = 0; i < c->bundle_count * a.outer; i++)
        memcpy(c->out[0] + (i * a.size + a.first) * a.inner, c->in[0] + i * a.count * a.inner,
               a.count * a.inner * sizeof(float));
}

static void transpose_records(const struct ps_cpu_call *c, size_t rows, size_t columns)
{
    for (size_t at = 0; at < ps_bundle_total(c); at += rows * columns)
        for (size_t row = 0; row < rows; row++)
            for (size_t column = 0; column < columns; column++)
                c->out[0][at + column * rows + row] = c->in[0][at + row * columns + column];
}

static void transpose(const struct ps_cpu_call *c)
{
    transpose_records(c, c->a->axis.size, c->a->axis.inner);
}

static void transpose_gradient(const struct ps_cpu_call *c)
{
    transpose_records(c, c->a->axis.inner, c->a->axis.size);
}

static const struct ps_cpu_kernel kernels[PS_OP_COUNT] = {
    [PS_OP_COPY] = {ps_small_needs, .bundle = copy},
    [PS_OP_SCALE] = {ps_small_needs, .bundle = scale},
    [PS_OP_SHIFT] = {ps_small_needs, .bundle = shift},
    [PS_OP_MULTIPLY] = {ps_small_needs, .bundle = multiply},
    [PS_OP_MAP] = {ps_small_needs, .bundle = map},
    [PS_OP_MAP_GRADIENT] = {ps_small_needs, .bundle = map_gradient},
    [PS_OP_SUM] = {ps_small_needs, .bundle = sum},
    [PS_OP_SPREAD] = {ps_small_needs, .bundle = spread},
    [PS_OP_SLICE] = {ps_small_needs, .bundle = slice},
    [PS_OP_SLICE_GRADIENT] = {ps_small_needs, .bundle = slice_gradient},
    [PS_OP_TRANSPOSE] = {ps_small_needs, .bundle = transpose},
    [PS_OP_TRANSPOSE_GRADIENT] = {ps_small_needs, .bundle = transpose_gradient},
};

const struct ps_cpu_kernel *PS_OWN(ps_cpu_choose_arithmetic)(const struct ps_unit *unit)
{
    return ps_cpu_kernel_in(kernels, unit);
}
