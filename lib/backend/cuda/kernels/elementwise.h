/* The CUDA kernel for all elementwise ops that are not fused, of any family. */
#pragma once

#include "backend/cuda/kernels/activation.h"
#include "backend/cuda/kernels/loss_formulas.h"
#include "backend/cuda/kernels/moments.h"

INLINE float unary_value(enum ps_unary map, float x)
{
    switch (map) {
    case PS_UNARY_EXP:
        return expf(x);
    case PS_UNARY_LOG:
        return logf(x);
    case PS_UNARY_SQRT:
        return sqrtf(x);
    case PS_UNARY_ABS:
        return fabsf(x);
    case PS_UNARY_SOFTPLUS:
        return softplus(x);
    default:
        return 1 / x;
    }
}

INLINE float unary_derivative(enum ps_unary map, float x)
{
    switch (map) {
    case PS_UNARY_EXP:
        return expf(x);
    case PS_UNARY_LOG:
        return 1 / x;
    case PS_UNARY_SQRT:
        return 0.5F / sqrtf(x);
    case PS_UNARY_ABS:
        return (float)((x > 0) - (x < 0));
    case PS_UNARY_SOFTPLUS:
        return sigmoid(x);
    default:
        return -1 / (x * x);
    }
}

/* The ops whose second input is shaped like the first. */
INLINE float binary_op(const struct ps_node_arguments *n, uint32_t i, float first, float second)
{
    const struct ps_attributes *a = &n->a;
    switch (n->op) {
    case PS_OP_UNARY_GRADIENT:
        return first * unary_derivative(a->unary, second);
    case PS_OP_SIGMOID_GRADIENT:
        return first * second * (1 - second);
    case PS_OP_TANH_GRADIENT:
        return first * (1 - second * second);
    case PS_OP_GELU_GRADIENT:
        return first * (normal_cdf(second) + second * normal_density(second));
    case PS_OP_LOGISTIC_LOSS:
        return logistic_loss(a, first, second);
    case PS_OP_LOGISTIC_LOSS_GRADIENT:
        return load(n->in[2], i) * logistic_loss_derivative(a, first, second);
    default:
        return first * second;
    }
}

INLINE float drop_out(const struct ps_node_arguments *n, uint32_t i, float x)
{
    uint32_t size = (uint32_t)ps_extent_count(n->a.in);
    return ps_dropout_keeps(&n->a, n->keys[i / size], i % size) ? x / (1 - n->a.rate) : 0;
}

INLINE float unary_op(const struct ps_node_arguments *n, uint32_t i, float x)
{
    switch (n->op) {
    case PS_OP_COPY:
        return x;
    case PS_OP_SCALE:
        return x * n->a.number;
    case PS_OP_SHIFT:
        return x + n->a.number;
    case PS_OP_MEAN_GRADIENT:
        return n->factor / (float)n->record_count;
    case PS_OP_UNARY:
        return unary_value(n->a.unary, x);
    case PS_OP_SIGMOID:
        return sigmoid(x);
    case PS_OP_TANH:
        return tanhf(x);
    case PS_OP_GELU:
        return x * normal_cdf(x);
    case PS_OP_DROPOUT:
        return drop_out(n, i, x);
    case PS_OP_FROZEN_NORM_GRADIENT:
        return x * frozen_gain(n, i);
    case PS_OP_STANDARDIZE:
        return ps_standardize(x, statistic(n, PS_STATS_MEAN, i),
                              statistic(n, PS_STATS_DEVIATION, i));
    case PS_OP_RESCALE:
        return x * statistic(n, PS_STATS_DEVIATION, i) + statistic(n, PS_STATS_MEAN, i);
    case PS_OP_RESCALE_GRADIENT:
        return x * statistic(n, PS_STATS_DEVIATION, i);
    default:
        return binary_op(n, i, x, load(n->in[1], i));
    }
}

INLINE void run_elementwise(const struct ps_node_arguments *n, struct ps_thread_block block)
{
    EACH_INDEX (uint32_t, i, n->count)
        store(n->out[0], i, unary_op(n, i, load(n->in[0], i)));
}
