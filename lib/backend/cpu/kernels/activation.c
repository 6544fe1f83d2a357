/* CPU kernels for sigmoid, tanh and GELU. ReLU is in fused_elementwise.c.
 *
 * They call no function of the C library, whose last bits differ by release. */
#include "backend/cpu/kernels/dispatch.h"

#include <math.h>

PS_INLINE ps_vector magnitude(ps_vector x)
{
    return (ps_vector)((ps_bits)x & 0x7FFFFFFF);
}

/* e^x = scale * (1 + rest), for x <= 0. Below -87 it is 0. */
struct power {
    ps_vector scale, rest;
};

PS_INLINE struct power power_of(ps_vector x)
{
    /* Adding this constant leaves the nearest integer in the low bits. */
    const float rounder = 0x1.8p23F;
    /* The first part of ln 2 is so short that its multiples are exact. */
    const float ln2_high = 0x1.63p-1F, ln2_low = (float)(M_LN2 - 0x1.63p-1);
    ps_mask vanishes = x < -87;
    x = ps_where(~vanishes, x);
    ps_vector shifted = x * (float)M_LOG2E + rounder, whole = shifted - rounder;
    ps_vector r = x - whole * ln2_high - whole * ln2_low, series = ps_splat(1.0F / 5040);
    static const float taylor[] = {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1};
    PS_FOR_UNROLLED (i, 6)
        series = ps_multiply_add(ps_splat(taylor[i]), series, r);
    return (struct power){ps_where(~vanishes, (ps_vector)(((ps_bits)shifted + 127) << 23)),
                          series * r};
}

PS_INLINE ps_vector exponential(ps_vector x)
{
    struct power p = power_of(x);
    return ps_multiply_add(p.scale, p.scale, p.rest);
}

/* The standard normal CDF, by formula 7.1.26 of Abramowitz and Stegun, which is within 1e-7. `bell`
 * is e^(-x^2 / 2). */
PS_INLINE ps_vector normal_share(ps_vector x, ps_vector bell)
{
    static const float factors[] = {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F};
    ps_vector t = 1 / (1 + (float)(0.3275911 * M_SQRT1_2) * magnitude(x));
    ps_vector series = ps_splat(1.061405429F);
    PS_FOR_UNROLLED (i, 4)
        series = ps_multiply_add(ps_splat(factors[i]), series, t);
    ps_vector tail = 0.5F * series * t * bell;
    return ps_choose(x < 0, tail, 1 - tail);
}

/* For a gradient, x is dy, and `other` is the op's second input. */
PS_INLINE ps_vector curve(enum ps_op_code op, ps_vector x, ps_vector other)
{
    if (op == PS_OP_SIGMOID) {
        ps_vector e = exponential(-magnitude(x));
        return ps_choose(x < 0, e, ps_splat(1)) / (1 + e);
    }
    if (op == PS_OP_TANH) {
        struct power p = power_of(-2 * magnitude(x));
        ps_vector less_one = ps_multiply_add(p.scale - 1, p.scale, p.rest);
        ps_vector size = magnitude(less_one / (2 + less_one));
        return (ps_vector)((ps_bits)size | ((ps_bits)x & 0x80000000));
    }
    if (op == PS_OP_GELU)
        return x * normal_share(x, exponential(-0.5F * x * x));
    if (op == PS_OP_SIGMOID_GRADIENT)
        return x * other * (1 - other);
    if (op == PS_OP_TANH_GRADIENT)
        return x * (1 - other * other);
    ps_vector bell = exponential(-0.5F * other * other);
    return x * (normal_share(other, bell) + other * bell * (float)(0.5 * M_2_SQRTPI * M_SQRT1_2));
}

PS_INLINE void map(const struct ps_cpu_call *c, enum ps_op_code op)
{
    const float *x = c->in[0], *other = c->in[1] ? c->in[1] : x;
    float *y = c->out[0];
    for (size_t at = 0, total = ps_bundle_total(c); at < total; at += PS_LANES) {
        size_t count = PS_MIN(PS_LANES, total - at);
        ps_store(y + at, curve(op, ps_load(x + at, count), ps_load(other + at, count)), count);
    }
}

#define KERNEL(name, op)                                                                           \
    static void name(const struct ps_cpu_call *c)                                                  \
    {                                                                                              \
        map(c, op);                                                                                \
    }

KERNEL(sigmoid, PS_OP_SIGMOID)
KERNEL(sigmoid_gradient, PS_OP_SIGMOID_GRADIENT)
KERNEL(hyperbolic_tangent, PS_OP_TANH)
KERNEL(hyperbolic_tangent_gradient, PS_OP_TANH_GRADIENT)
KERNEL(gelu, PS_OP_GELU)
KERNEL(gelu_gradient, PS_OP_GELU_GRADIENT)

const struct ps_cpu_kernel PS_OWN(ps_cpu_activation)[PS_OP_COUNT] = {
    [PS_OP_SIGMOID] = {.bundle = sigmoid},
    [PS_OP_SIGMOID_GRADIENT] = {.bundle = sigmoid_gradient},
    [PS_OP_TANH] = {.bundle = hyperbolic_tangent},
    [PS_OP_TANH_GRADIENT] = {.bundle = hyperbolic_tangent_gradient},
    [PS_OP_GELU] = {.bundle = gelu},
    [PS_OP_GELU_GRADIENT] = {.bundle = gelu_gradient},
};
