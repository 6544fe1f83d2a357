/* CPU kernels for the elementwise ops that are not fused: arithmetic, unary functions and
 * dropout. */
#include "backend/cpu/kernels/dispatch.h"
#include "backend/cpu/kernels/fused_elementwise.h"

#include <math.h>

static void copy(const struct ps_cpu_call *c)
{
    if (c->out[0] != c->in[0])
        memcpy(c->out[0], c->in[0], ps_cpu_total(c) * sizeof(float));
}

/* Scale, shift and multiply. */
static void arithmetic(const struct ps_cpu_call *c)
{
    const float *x = c->in[0], *other = c->in[1], number = c->a->number;
    float *y = c->out[0];
    size_t total = ps_cpu_total(c);
    enum ps_op_code op = c->fused->node->op;
    if (op == PS_OP_SCALE)
        PS_FOR_VECTORISED (i, total)
            y[i] = x[i] * number;
    if (op == PS_OP_SHIFT)
        PS_FOR_VECTORISED (i, total)
            y[i] = x[i] + number;
    if (op == PS_OP_MULTIPLY)
        PS_FOR_VECTORISED (i, total)
            y[i] = x[i] * other[i];
}

static void add(const struct ps_cpu_call *c)
{
    const struct ps_elementwise_chain *chain = &c->fused->epilogue;
    const float *x = c->at[chain->source], *other = c->at[chain->addend];
    float *y = c->at[chain->result];
    size_t total = ps_cpu_total(c);
    PS_FOR_VECTORISED (i, total)
        y[i] = x[i] + other[i];
}

static struct ps_cpu_needs add_needs(const struct ps_fused_op *fused)
{
    return (struct ps_cpu_needs){.sub_batch_records = ps_chain_needs(fused).sub_batch_records};
}

const struct ps_cpu_kernel PS_PER_ISA(ps_cpu_add) = {.needs = add_needs, .sub_batch = add};

/* In doubles, so that the C library's last bits, which differ by release, round away. */
static double unary_value(enum ps_unary map, double x)
{
    switch (map) {
    case PS_UNARY_EXP:
        return exp(x);
    case PS_UNARY_LOG:
        return log(x);
    case PS_UNARY_SQRT:
        return sqrt(x);
    case PS_UNARY_ABS:
        return fabs(x);
    case PS_UNARY_SOFTPLUS:
        return fmax(x, 0) + log1p(exp(-fabs(x)));
    default:
        return 1 / x;
    }
}

static double unary_derivative(enum ps_unary map, double x)
{
    switch (map) {
    case PS_UNARY_EXP:
        return exp(x);
    case PS_UNARY_LOG:
        return 1 / x;
    case PS_UNARY_SQRT:
        return 0.5 / sqrt(x);
    case PS_UNARY_ABS:
        return (x > 0) - (x < 0);
    case PS_UNARY_SOFTPLUS:
        return 1 / (1 + exp(-x));
    default:
        return -1 / (x * x);
    }
}

static void map(const struct ps_cpu_call *c)
{
    for (size_t i = 0, total = ps_cpu_total(c); i < total; i++)
        c->out[0][i] = (float)unary_value(c->a->unary, c->in[0][i]);
}

static void map_gradient(const struct ps_cpu_call *c)
{
    for (size_t i = 0, total = ps_cpu_total(c); i < total; i++)
        c->out[0][i] = (float)(c->in[0][i] * unary_derivative(c->a->unary, c->in[1][i]));
}

/* Draws as ps_dropout_keeps does. With the draws in a loop of their own, the selection needs no
 * branch, which the CPU could never predict. */
static void dropout(const struct ps_cpu_call *c)
{
    enum { RUN = 256 };
    uint64_t key = ps_random_draw(c->key, c->a->salt);
    const float scale = 1 / (1 - c->a->rate);
    int32_t least = (int32_t)ceilf(c->a->rate * 0x1p24F), draws[RUN];
    for (size_t at = 0, total = ps_extent_count(c->a->in); at < total; at += RUN) {
        const float *x = c->in[0] + at;
        float *y = c->out[0] + at;
        size_t count = PS_MIN(RUN, total - at);
        PS_FOR_VECTORISED (i, count)
            draws[i] = (int32_t)(ps_random_draw(key, at + i) >> 40);
        PS_FOR_VECTORISED (i, count) {
            float kept = x[i] * scale;
            y[i] = draws[i] >= least ? kept : 0;
        }
    }
}

const struct ps_cpu_kernel PS_PER_ISA(ps_cpu_elementwise)[PS_OP_COUNT] = {
    [PS_OP_COPY] = {.needs = ps_cpu_small_needs, .sub_batch = copy},
    [PS_OP_SCALE] = {.needs = ps_cpu_small_needs, .sub_batch = arithmetic},
    [PS_OP_SHIFT] = {.needs = ps_cpu_small_needs, .sub_batch = arithmetic},
    [PS_OP_MULTIPLY] = {.needs = ps_cpu_small_needs, .sub_batch = arithmetic},
    [PS_OP_UNARY] = {.needs = ps_cpu_small_needs, .sub_batch = map},
    [PS_OP_UNARY_GRADIENT] = {.needs = ps_cpu_small_needs, .sub_batch = map_gradient},
    [PS_OP_DROPOUT] = {.record = dropout},
};
