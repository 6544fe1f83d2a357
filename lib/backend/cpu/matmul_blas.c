/* Dense layers by OpenBLAS, for the shapes that kernels/matmul.c does not take.
 *
 * OpenBLAS always runs on the calling thread, on blocks that depend only on the shapes. So the bits
 * do not depend on the number of threads. */
#include "backend/cpu/kernel.h"
#include "backend/gemm.h"

#include <cblas.h>

static struct ps_gemm gemm_of(const struct ps_cpu_call *c)
{
    float *out = c->fused->kind == PS_FUSED_DENSE ? c->at[c->fused->result] : c->out[0];
    return ps_gemm_of(c->fused->node, c->in, out, c->batch_count);
}

static void multiply_block(const struct ps_cpu_call *c, const struct ps_gemm *p, size_t row,
                           size_t rows, size_t column, size_t columns)
{
    const struct ps_gemm_operand *left = &p->left, *right = &p->right;
    cblas_sgemm(CblasRowMajor, left->is_transposed ? CblasTrans : CblasNoTrans,
                right->is_transposed ? CblasTrans : CblasNoTrans, (int)rows, (int)columns,
                (int)p->depth, 1, left->data + row * (left->is_transposed ? 1 : left->step),
                (int)left->step, right->data + column * (right->is_transposed ? right->step : 1),
                (int)right->step, 0, p->out + row * p->columns + column, (int)p->columns);
    for (size_t r = row; c->fused->kind == PS_FUSED_DENSE && r < row + rows; r++)
        ps_dense_epilogue_apply(ps_dense_epilogue_of(c), p->out, r * p->columns + column, column,
                                columns);
}

/* Each block packs the other matrix again, so narrow blocks cost more than they gain. */
static size_t block_size(const struct ps_gemm *p)
{
    return ps_round_up(ps_divide_up(PS_MAX(p->rows, p->columns), 16), 64);
}

static void multiply_task(void *context, size_t task, size_t thread)
{
    const struct ps_gemm p = gemm_of(context);
    size_t size = block_size(&p), first = task * size;
    if (p.rows > p.columns)
        multiply_block(context, &p, first, PS_MIN(size, p.rows - first), 0, p.columns);
    else
        multiply_block(context, &p, 0, p.rows, first, PS_MIN(size, p.columns - first));
}

static void multiply(const struct ps_cpu_call *c, struct ps_thread_pool *pool)
{
    const struct ps_gemm p = gemm_of(c);
    ps_thread_pool_run(pool, ps_divide_up(PS_MAX(p.rows, p.columns), block_size(&p)), multiply_task,
                       (void *)c);
}

const struct ps_cpu_kernel *ps_cpu_blas_kernel(void)
{
    static const struct ps_cpu_kernel kernel = {.batch = multiply};
    openblas_set_num_threads(1);
    return &kernel;
}
