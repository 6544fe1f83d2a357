/* CPU kernels for sigmoid, tanh and GELU. ReLU is in fused_elementwise.c.
 *
 * They call no function of the C library, whose last bits differ by release. */
#include "backend/cpu/kernels/dispatch.h"

#include <math.h>

PS_INLINE ps_vector magnitude(ps_vector x)
{
    return (ps_vector)((ps_simd_bits)x & 0x7FFFFFFF);
}

/* e^x = scale * (1 + rest), for x <= 0. Below -87 it is 0. */
struct split_exp {
    ps_vector scale, rest;
};

PS_INLINE struct split_exp split_exp_of(ps_vector x)
{
    /* Adding this constant leaves the nearest integer in the low bits. */
    const float rounder = 0x1.8p23F;
    /* The first part of ln 2 is so short that its multiples are exact. */
    const float ln2_high = 0x1.63p-1F, ln2_low = (float)(M_LN2 - 0x1.63p-1);
    ps_simd_mask vanishes = x < -87;
    x = ps_simd_keep(~vanishes, x);
    ps_vector shifted = x * (float)M_LOG2E + rounder, rounded = shifted - rounder;
    ps_vector r = x - rounded * ln2_high - rounded * ln2_low, series = ps_splat(1.0F / 5040);
    static const float taylor[] = {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1};
    PS_FOR_UNROLLED (i, 6)
        series = ps_fma(ps_splat(taylor[i]), series, r);
    return (struct split_exp){
        ps_simd_keep(~vanishes, (ps_vector)(((ps_simd_bits)shifted + 127) << 23)), series * r};
}

PS_INLINE ps_vector exponential(ps_vector x)
{
    struct split_exp p = split_exp_of(x);
    return ps_fma(p.scale, p.scale, p.rest);
}

/* The standard normal CDF, by formula 7.1.26 of Abramowitz and Stegun, which is within 1e-7.
 * `gaussian` is e^(-x^2 / 2). */
PS_INLINE ps_vector normal_cdf(ps_vector x, ps_vector gaussian)
{
    static const float factors[] = {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F};
    ps_vector t = 1 / (1 + (float)(0.3275911 * M_SQRT1_2) * magnitude(x));
    ps_vector series = ps_splat(1.061405429F);
    PS_FOR_UNROLLED (i, 4)
        series = ps_fma(ps_splat(factors[i]), series, t);
    ps_vector tail = 0.5F * series * t * gaussian;
    return ps_simd_select(x < 0, tail, 1 - tail);
}

/* For a gradient, x is dy, and `other` is the op's second input. */
PS_INLINE ps_vector activate(enum ps_op_code op, ps_vector x, ps_vector other)
{
    if (op == PS_OP_SIGMOID) {
        ps_vector e = exponential(-magnitude(x));
        return ps_simd_select(x < 0, e, ps_splat(1)) / (1 + e);
    }
    if (op == PS_OP_TANH) {
        struct split_exp p = split_exp_of(-2 * magnitude(x));
        ps_vector less_one = ps_fma(p.scale - 1, p.scale, p.rest);
        ps_vector size = magnitude(less_one / (2 + less_one));
        return (ps_vector)((ps_simd_bits)size | ((ps_simd_bits)x & 0x80000000));
    }
    if (op == PS_OP_GELU)
        return x * normal_cdf(x, exponential(-0.5F * x * x));
    if (op == PS_OP_SIGMOID_GRADIENT)
        return x * other * (1 - other);
    if (op == PS_OP_TANH_GRADIENT)
        return x * (1 - other * other);
    ps_vector gaussian = exponential(-0.5F * other * other);
    return x *
           (normal_cdf(other, gaussian) + other * gaussian * (float)(0.5 * M_2_SQRTPI * M_SQRT1_2));
}

PS_INLINE void apply(const struct ps_cpu_call *c, enum ps_op_code op)
{
    const float *x = c->in[0], *other = c->in[1] ? c->in[1] : x;
    float *y = c->out[0];
    for (size_t at = 0, total = ps_cpu_total(c); at < total; at += PS_LANES) {
        size_t count = PS_MIN(PS_LANES, total - at);
        ps_simd_store(y + at,
                      activate(op, ps_simd_load(x + at, count), ps_simd_load(other + at, count)),
                      count);
    }
}

#define KERNEL(name, op)                                                                           \
    static void name(const struct ps_cpu_call *c)                                                  \
    {                                                                                              \
        apply(c, op);                                                                              \
    }

KERNEL(sigmoid, PS_OP_SIGMOID)
KERNEL(sigmoid_gradient, PS_OP_SIGMOID_GRADIENT)
KERNEL(hyperbolic_tangent, PS_OP_TANH)
KERNEL(hyperbolic_tangent_gradient, PS_OP_TANH_GRADIENT)
KERNEL(gelu, PS_OP_GELU)
KERNEL(gelu_gradient, PS_OP_GELU_GRADIENT)

const struct ps_cpu_kernel PS_PER_ISA(ps_cpu_activation)[PS_OP_COUNT] = {
    [PS_OP_SIGMOID] = {.sub_batch = sigmoid},
    [PS_OP_SIGMOID_GRADIENT] = {.sub_batch = sigmoid_gradient},
    [PS_OP_TANH] = {.sub_batch = hyperbolic_tangent},
    [PS_OP_TANH_GRADIENT] = {.sub_batch = hyperbolic_tangent_gradient},
    [PS_OP_GELU] = {.sub_batch = gelu},
    [PS_OP_GELU_GRADIENT] = {.sub_batch = gelu_gradient},
};
