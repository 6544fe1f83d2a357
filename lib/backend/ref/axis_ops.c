/* Reference kernels that work along an axis: sum, broadcast, slice, transpose and concat. */
#include "backend/ref/kernel.h"

#include <math.h>

static double sum(struct ps_axis a, const float *x, size_t i)
{
    return ps_ref_dot(x + i / a.inner * a.size * a.inner + i % a.inner, a.inner, &(float){1}, 0,
                      a.size);
}

static double slice_gradient(struct ps_axis a, const float *dy, size_t i)
{
    size_t k = i / a.inner % a.size - a.first; /* before the slice, it wraps round */
    return k < a.count ? dy[(i / a.inner / a.size * a.count + k) * a.inner + i % a.inner] : 0;
}

/* Each record of x is a matrix of [rows, columns]. */
static double transpose(const float *x, size_t rows, size_t columns, size_t i)
{
    size_t record = i / rows / columns, column = i / rows % columns, row = i % rows;
    return x[(record * rows + row) * columns + column];
}

double ps_ref_axis_ops(const struct ps_ref_call *c, size_t i)
{
    const struct ps_axis a = c->a->axis;
    const float *x = c->in[0];
    size_t length = a.count * a.inner;
    /* The channels of concat's two inputs, and of its result. */
    size_t first = c->a->in.channels, all = c->a->out.channels, second = all - first;
    switch (c->op) {
    case PS_OP_SUM:
        return sum(a, x, i);
    case PS_OP_BROADCAST:
        return x[i / a.inner / a.size * a.inner + i % a.inner];
    case PS_OP_SLICE:
        return x[(i / length * a.size + a.first) * a.inner + i % length];
    case PS_OP_SLICE_GRADIENT:
        return slice_gradient(a, x, i);
    case PS_OP_TRANSPOSE:
        return transpose(x, a.size, a.inner, i);
    case PS_OP_TRANSPOSE_GRADIENT:
        return transpose(x, a.inner, a.size, i);
    case PS_OP_CONCAT:
        if (i % all < first)
            return x[i / all * first + i % all];
        return c->in[1][i / all * second + i % all - first];
    case PS_OP_CONCAT_FIRST_GRADIENT:
        return x[i / first * all + i % first];
    case PS_OP_CONCAT_SECOND_GRADIENT:
        return x[i / second * all + first + i % second];
    default:
        return NAN;
    }
}
