/* Reference kernels for elementwise arithmetic, bias, unary functions and dropout. */
#include "backend/ref/kernel.h"

#include <math.h>

static double unary(enum ps_unary map, double x)
{
    const double values[] = {exp(x), log(x), sqrt(x), fabs(x), 1 / x, x > 40 ? x : log1p(exp(x))};
    return values[map];
}

static double unary_derivative(enum ps_unary map, double x)
{
    const double values[] = {
        exp(x), 1 / x, 0.5 / sqrt(x), (x > 0) - (x < 0), -1 / (x * x), 1 / (1 + exp(-x))};
    return values[map];
}

double ps_ref_elementwise(const struct ps_ref_call *c, size_t i)
{
    const struct ps_attributes *a = c->a;
    const float *x = c->in[0], *other = c->in[1];
    size_t size = ps_extent_count(a->in);
    switch (c->op) {
    case PS_OP_COPY:
        return x[i];
    case PS_OP_SCALE:
        return x[i] * a->number;
    case PS_OP_SHIFT:
        return x[i] + a->number;
    case PS_OP_ADD:
        return x[i] + other[i];
    case PS_OP_MULTIPLY:
        return x[i] * other[i];
    case PS_OP_BIAS:
        return x[i] + other[i % a->in.channels];
    case PS_OP_BIAS_GRADIENT:
        return ps_ref_channel_sum(c, x, i);
    case PS_OP_UNARY:
        return unary(a->unary, x[i]);
    case PS_OP_UNARY_GRADIENT:
        return x[i] * unary_derivative(a->unary, other[i]);
    case PS_OP_DROPOUT:
        return ps_dropout_keeps(a, c->keys[i / size], i % size) ? x[i] / (1 - a->rate) : 0;
    default:
        return NAN;
    }
}
