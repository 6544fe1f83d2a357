/* Reference kernels for convolution and its two gradients. */
#include "backend/ref/kernel.h"
#include "backend/ref/pixel_index.h"

static double conv(const struct ps_ref_call *c, size_t i)
{
    const struct ps_attributes *a = c->a;
    struct position y = position_of(a->out, i);
    double sum = 0;
    for (size_t tap = 0; tap < a->size * a->size; tap++) {
        struct position x = under_tap(a, y, tap);
        for (x.channel = 0; is_inside(a->in, x); x.channel++)
            sum += (double)c->in[0][index_of(a->in, x)] *
                   c->in[1][(tap * a->in.channels + x.channel) * a->out.channels + y.channel];
    }
    return sum;
}

static double conv_gradient(const struct ps_ref_call *c, size_t i)
{
    const struct ps_attributes *a = c->a;
    struct position x = position_of(a->in, i);
    double sum = 0;
    for (size_t tap = 0; tap < a->size * a->size; tap++) {
        struct position y = x;
        if (over_tap(a, &y, tap))
            for (; y.channel < a->out.channels; y.channel++)
                sum += (double)c->in[0][index_of(a->out, y)] *
                       c->in[1][(tap * a->in.channels + x.channel) * a->out.channels + y.channel];
    }
    return sum;
}

static double conv_weight_gradient(const struct ps_ref_call *c, size_t i)
{
    const struct ps_attributes *a = c->a;
    size_t ins = a->in.channels, outs = a->out.channels;
    double sum = 0;
    for (size_t k = i % outs; k < c->count * ps_extent_count(a->out); k += outs) {
        struct position x = under_tap(a, position_of(a->out, k), i / outs / ins);
        x.channel = i / outs % ins;
        sum += (double)c->in[0][k] * read_or_zero(c->in[1], a->in, x);
    }
    return sum;
}

double ps_ref_conv(const struct ps_ref_call *c, size_t i)
{
    if (c->op == PS_OP_CONV)
        return conv(c, i);
    return c->op == PS_OP_CONV_GRADIENT ? conv_gradient(c, i) : conv_weight_gradient(c, i);
}
