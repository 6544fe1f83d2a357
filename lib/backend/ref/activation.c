/* Reference kernels for ReLU, sigmoid, tanh and GELU. */
#include "backend/ref/kernel.h"

#include <math.h>

static double normal_cdf(double x)
{
    return erfc(-x * M_SQRT1_2) / 2;
}

static double gelu_derivative(double x)
{
    return normal_cdf(x) + x * exp(-x * x / 2) / sqrt(2 * M_PI);
}

double ps_ref_activation(const struct ps_ref_call *c, size_t i)
{
    const float *x = c->in[0], *dy = c->in[0], *y = c->in[1];
    switch (c->op) {
    case PS_OP_RELU:
        return x[i] < 0 ? 0 : x[i];
    case PS_OP_RELU_GRADIENT:
        return y[i] > 0 ? dy[i] : 0;
    case PS_OP_SIGMOID:
        return 1 / (1 + exp(-(double)x[i]));
    case PS_OP_SIGMOID_GRADIENT:
        return dy[i] * y[i] * (1.0 - y[i]);
    case PS_OP_TANH:
        return tanh((double)x[i]);
    case PS_OP_TANH_GRADIENT:
        return dy[i] * (1 - (double)y[i] * y[i]);
    case PS_OP_GELU:
        return x[i] * normal_cdf(x[i]);
    case PS_OP_GELU_GRADIENT:
        return dy[i] * gelu_derivative(c->in[1][i]);
    default:
        return NAN;
    }
}
