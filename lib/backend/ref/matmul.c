/* Reference kernels for a dense layer and its two gradients. */
#include "backend/ref/kernel.h"

double ps_ref_matmul(const struct ps_ref_call *c, size_t i)
{
    size_t ins = ps_extent_count(c->a->in), outs = c->a->out.channels;
    if (c->op == PS_OP_DENSE)
        return ps_ref_dot(c->in[0] + i / outs * ins, 1, c->in[1] + i % outs, outs, ins);
    if (c->op == PS_OP_DENSE_GRADIENT)
        return ps_ref_dot(c->in[0] + i / ins * outs, 1, c->in[1] + i % ins * outs, 1, outs);
    return ps_ref_dot(c->in[0] + i % outs, outs, c->in[1] + i / outs, ins, c->count);
}
