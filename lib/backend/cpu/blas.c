/* Dense layers as matrix products.
 * OpenBLAS always runs on the calling thread, on blocks that depend on the shapes alone. */
#include "backend/cpu/kernel.h"

#include <cblas.h>

/* A row-major matrix with `step` floats a row, perhaps read as its transpose. */
struct matrix {
    const float *data;
    size_t step;
    bool is_transposed;
};

/* out [rows, columns] = left [rows, depth] * right [depth, columns] */
struct product {
    struct matrix left, right;
    float *out;
    size_t rows, columns, depth;
};

static void multiply_block(const struct product *p, size_t row, size_t rows, size_t column,
                           size_t columns)
{
    const struct matrix *left = &p->left, *right = &p->right;
    cblas_sgemm(CblasRowMajor, left->is_transposed ? CblasTrans : CblasNoTrans,
                right->is_transposed ? CblasTrans : CblasNoTrans, (int)rows, (int)columns,
                (int)p->depth, 1, left->data + row * (left->is_transposed ? 1 : left->step),
                (int)left->step, right->data + column * (right->is_transposed ? right->step : 1),
                (int)right->step, 0, p->out + row * p->columns + column, (int)p->columns);
}

/* Each block packs the other matrix again, so narrow blocks cost more than they gain. */
static size_t block_size(const struct product *p)
{
    return ps_round_up(ps_divide_up(PS_MAX(p->rows, p->columns), 16), 64);
}

static void multiply_task(void *context, size_t task, size_t thread)
{
    const struct product *p = context;
    size_t size = block_size(p), first = task * size;
    if (p->rows > p->columns)
        multiply_block(p, first, PS_MIN(size, p->rows - first), 0, p->columns);
    else
        multiply_block(p, 0, p->rows, first, PS_MIN(size, p->columns - first));
}

static void multiply_shared(struct ps_pool *pool, struct product p)
{
    ps_pool_run(pool, ps_divide_up(PS_MAX(p.rows, p.columns), block_size(&p)), multiply_task, &p);
}

static void dense(const struct ps_cpu_call *c, struct ps_pool *pool)
{
    size_t ins = ps_extent_count(c->a->in), outs = c->a->out.channels;
    multiply_shared(
        pool, (struct product){{c->in[0], ins}, {c->in[1], outs}, c->out[0], c->count, outs, ins});
}

static void dense_gradient(const struct ps_cpu_call *c, struct ps_pool *pool)
{
    size_t ins = ps_extent_count(c->a->in), outs = c->a->out.channels;
    multiply_shared(
        pool,
        (struct product){{c->in[0], outs}, {c->in[1], outs, true}, c->out[0], c->count, ins, outs});
}

static void dense_weight_gradient(const struct ps_cpu_call *c, struct ps_pool *pool)
{
    size_t ins = ps_extent_count(c->a->in), outs = c->a->out.channels;
    multiply_shared(
        pool,
        (struct product){{c->in[1], ins, true}, {c->in[0], outs}, c->out[0], ins, outs, c->count});
}

static const struct ps_cpu_kernel kernels[PS_OP_COUNT] = {
    [PS_OP_DENSE] = {.batch = dense},
    [PS_OP_DENSE_GRADIENT] = {.batch = dense_gradient},
    [PS_OP_DENSE_WEIGHT_GRADIENT] = {.batch = dense_weight_gradient},
};

const struct ps_cpu_kernel *ps_cpu_choose_blas(const struct ps_unit *unit)
{
    const struct ps_cpu_kernel *kernel = &kernels[unit->node->op];
    if (!kernel->batch)
        return NULL;
    openblas_set_num_threads(1);
    return kernel;
}
