/* CPU kernels that work along an axis: sum, broadcast, slice, transpose and concat. */
#include "backend/cpu/kernels/dispatch.h"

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
    for (size_t i = 0; i < c->record_count * a.outer; i++) {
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

static void broadcast(const struct ps_cpu_call *c)
{
    const struct ps_axis a = c->a->axis;
    for (size_t i = 0; i < c->record_count * a.outer; i++) {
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

/* Copies rows between two matrices, as many floats of each as the narrower matrix has. */
static inline void copy_rows(float *to, size_t to_step, const float *from, size_t from_step,
                             size_t count)
{
    for (size_t i = 0; i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, PS_MIN(to_step, from_step) * sizeof *to);
}

/* Also its gradient. */
static void slice(const struct ps_cpu_call *c)
{
    const struct ps_axis a = c->a->axis;
    size_t rows = c->record_count * a.outer, whole = a.size * a.inner, part = a.count * a.inner;
    if (c->fused->node->op == PS_OP_SLICE) {
        copy_rows(c->out[0], part, c->in[0] + a.first * a.inner, whole, rows);
    } else {
        memset(c->out[0], 0, ps_cpu_total(c) * sizeof(float));
        copy_rows(c->out[0] + a.first * a.inner, whole, c->in[0], part, rows);
    }
}

/* Also its gradient. */
static void transpose(const struct ps_cpu_call *c)
{
    size_t size = c->a->axis.size * c->a->axis.inner;
    size_t rows = c->fused->node->op == PS_OP_TRANSPOSE ? c->a->axis.size : c->a->axis.inner;
    size_t columns = size / rows;
    for (size_t at = 0; at < ps_cpu_total(c); at += size)
        for (size_t row = 0; row < rows; row++)
            for (size_t column = 0; column < columns; column++)
                c->out[0][at + column * rows + row] = c->in[0][at + row * columns + column];
}

/* Also its two gradients. */
static void concat(const struct ps_cpu_call *c)
{
    size_t first = c->a->in.channels, all = c->a->out.channels;
    size_t rows = c->record_count * ps_extent_pixels(c->a->in);
    if (c->fused->node->op == PS_OP_CONCAT) {
        copy_rows(c->out[0], all, c->in[0], first, rows);
        copy_rows(c->out[0] + first, all, c->in[1], all - first, rows);
    } else if (c->fused->node->op == PS_OP_CONCAT_FIRST_GRADIENT) {
        copy_rows(c->out[0], first, c->in[0], all, rows);
    } else {
        copy_rows(c->out[0], all - first, c->in[0] + first, all, rows);
    }
}

const struct ps_cpu_kernel PS_PER_ISA(ps_cpu_axis_ops)[PS_OP_COUNT] = {
    [PS_OP_CONCAT] = {.sub_batch = concat},
    [PS_OP_CONCAT_FIRST_GRADIENT] = {.sub_batch = concat},
    [PS_OP_CONCAT_SECOND_GRADIENT] = {.sub_batch = concat},
    [PS_OP_SUM] = {.needs = ps_cpu_small_needs, .sub_batch = sum},
    [PS_OP_BROADCAST] = {.needs = ps_cpu_small_needs, .sub_batch = broadcast},
    [PS_OP_SLICE] = {.needs = ps_cpu_small_needs, .sub_batch = slice},
    [PS_OP_SLICE_GRADIENT] = {.needs = ps_cpu_small_needs, .sub_batch = slice},
    [PS_OP_TRANSPOSE] = {.needs = ps_cpu_small_needs, .sub_batch = transpose},
    [PS_OP_TRANSPOSE_GRADIENT] = {.needs = ps_cpu_small_needs, .sub_batch = transpose},
};
