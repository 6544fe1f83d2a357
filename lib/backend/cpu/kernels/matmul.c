/* CPU kernels for dense layers whose weights stay in the L2 cache. OpenBLAS would pack the whole
 * batch for each product, and so evict every value around it.
 *
 * Each element is one sum in order of depth, so the bits depend on neither tiles nor tasks. */
#include "backend/cpu/kernels/dispatch.h"
#include "backend/gemm.h"

enum { WEIGHTS_MAX = 48 << 10, TALLEST = 6, TASK_INPUTS = 48, CHUNK_RECORDS = 64 };

/* result[r] = sum over k of left[r * row_step + k * depth_step] * right[k * right_step], for one
 * block of columns. With `accumulates`, the sum is added to result[r]. */
struct block {
    const float *left, *right;
    float *result;
    size_t row_count, depth;
    size_t row_step, depth_step, right_step, result_step;
    bool accumulates;
};

PS_INLINE void multiply_tile(const struct block *b, size_t row, size_t rows, size_t vectors)
{
    const float *left = b->left + row * b->row_step, *right = b->right;
    float *result = b->result + row * b->result_step;
    ps_vector sums[TALLEST][PS_WIDEST];
    PS_FOR_UNROLLED (r, rows)
        PS_FOR_UNROLLED (v, vectors) {
            sums[r][v] = (ps_vector){0};
            if (b->accumulates)
                sums[r][v] = PS_VECTOR_AT(result + r * b->result_step, v);
        }
    for (size_t k = b->depth; k > 0; k--, left += b->depth_step, right += b->right_step)
        PS_FOR_UNROLLED (r, rows)
            PS_FOR_UNROLLED (v, vectors)
                sums[r][v] =
                    ps_fma(sums[r][v], ps_splat(left[r * b->row_step]), PS_VECTOR_AT(right, v));
    PS_FOR_UNROLLED (r, rows)
        PS_FOR_UNROLLED (v, vectors)
            PS_VECTOR_AT(result + r * b->result_step, v) = sums[r][v];
}

PS_INLINE void multiply_rows(struct block b, size_t vectors)
{
    size_t row = 0;
    for (; row + TALLEST <= b.row_count && row + 8 != b.row_count; row += TALLEST)
        multiply_tile(&b, row, TALLEST, vectors);
    for (; row + 4 <= b.row_count; row += 4)
        multiply_tile(&b, row, 4, vectors);
    for (; row < b.row_count; row++)
        multiply_tile(&b, row, 1, vectors);
}

/* Takes all columns. A packed `right` has a [depth, block] array for each ps_block_size in turn. */
static void multiply(struct block b, bool is_packed)
{
    for (size_t rest = b.result_step, size; rest > 0; rest -= size) {
        size = ps_block_size(rest);
        b.right_step = is_packed ? size : b.result_step;
        if (size == PS_LANES)
            multiply_rows(b, 1);
        else if (size == (size_t)PS_WIDEST * PS_LANES)
            multiply_rows(b, PS_WIDEST);
        else
            multiply_rows(b, 2);
        b.right += is_packed ? size * b.depth : size;
        b.result += size;
    }
}

static struct ps_cpu_needs needs(const struct ps_fused_op *fused)
{
    size_t count = ps_extent_count(fused->attributes->in) * fused->attributes->out.channels;
    return (struct ps_cpu_needs){.prepared = count * sizeof(float), .sub_batch_records = 24};
}

/* Packs the weights, which are the right operand: as they are, or for dx transposed. */
static void pack(const struct ps_cpu_call *c)
{
    const struct ps_gemm p = ps_gemm_of(c->fused->node, c->in, NULL, 0);
    size_t depth_step = p.right.is_transposed ? 1 : p.right.step;
    size_t column_step = p.right.is_transposed ? p.right.step : 1;
    size_t end, first = ps_cpu_share(c, p.depth, &end);
    for (size_t column = 0, size; column < p.columns; column += size) {
        size = ps_block_size(p.columns - column);
        for (size_t k = first; k < end; k++) {
            const float *from = p.right.data + k * depth_step + column * column_step;
            float *to = c->prepared + column * p.depth + k * size;
            for (size_t at = 0; at < size; at += PS_LANES) {
                if (column_step == 1)
                    PS_VECTOR(to + at) = PS_VECTOR(from + at);
                else
                    PS_FOR_UNROLLED (lane, PS_LANES)
                        to[at + lane] = from[(at + lane) * column_step];
            }
        }
    }
}

static void pass_through(const struct ps_cpu_call *c)
{
    const struct ps_gemm p = ps_gemm_of(c->fused->node, c->in, c->out[0], c->record_count);
    multiply((struct block){.left = p.left.data,
                            .right = c->prepared,
                            .result = p.out,
                            .row_count = p.rows,
                            .depth = p.depth,
                            .row_step = p.left.step,
                            .depth_step = 1,
                            .result_step = p.columns},
             true);
}

static void weight_gradient_task(void *context, size_t task, size_t thread)
{
    const struct ps_cpu_call *c = context;
    size_t ins = ps_extent_count(c->a->in), outs = c->a->out.channels, first = task * TASK_INPUTS;
    for (size_t r = 0; r < c->batch_count; r += CHUNK_RECORDS)
        multiply((struct block){.left = c->in[1] + r * ins + first,
                                .right = c->in[0] + r * outs,
                                .result = c->out[0] + first * outs,
                                .row_count = PS_MIN(TASK_INPUTS, ins - first),
                                .depth = PS_MIN(CHUNK_RECORDS, c->batch_count - r),
                                .row_step = 1,
                                .depth_step = ins,
                                .result_step = outs,
                                .accumulates = r > 0},
                 false);
}

static void weight_gradient(const struct ps_cpu_call *c, struct ps_thread_pool *pool)
{
    ps_thread_pool_run(pool, ps_divide_up(ps_extent_count(c->a->in), TASK_INPUTS),
                       weight_gradient_task, (void *)c);
}

bool PS_PER_ISA(ps_matmul_fits)(const struct ps_attributes *a)
{
    size_t ins = ps_extent_count(a->in), outs = a->out.channels;
    return ins % PS_BLOCK_FLOATS == 0 && outs % PS_BLOCK_FLOATS == 0 && ins * outs <= WEIGHTS_MAX;
}

const struct ps_cpu_kernel PS_PER_ISA(ps_cpu_matmul)[PS_OP_COUNT] = {
    [PS_OP_DENSE] = {.needs = needs, .prepare = pack, .sub_batch = pass_through},
    [PS_OP_DENSE_GRADIENT] = {.needs = needs, .prepare = pack, .sub_batch = pass_through},
    [PS_OP_DENSE_WEIGHT_GRADIENT] = {.batch = weight_gradient},
};
