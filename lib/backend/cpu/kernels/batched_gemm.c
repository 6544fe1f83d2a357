#include "backend/cpu/kernels/batched_gemm.h"

#include "backend/cpu/kernels/prefetch.h"

enum { TALLEST = 8 };

/* The layout of `right`. Weights that outgrow the cache are prefetched one block ahead. */
enum order { PLAIN, PACKED, PREFETCHED };
enum { CACHED_WEIGHTS = 64 * 64 }; /* of one matrix */

/* result[r] = sum over k of left[r * left_row_step + k * left_depth_step] * right[k] */
struct term {
    size_t row_count, depth;
    size_t left_row_step, left_depth_step, right_step, result_step;
    bool accumulates;
    const float *later; /* where a tile starts to prefetch */
    size_t later_step;
};

PS_INLINE void multiply_tile(struct term t, const float *left, const float *right, float *result,
                             size_t rows, size_t vectors, enum order order,
                             struct ps_cpu_prefetch *prefetch)
{
    struct ps_cache_cursor cursor = ps_cache_cursor_start(prefetch, t.depth, right);
    ps_vector sums[TALLEST][PS_WIDEST];
    PS_FOR_UNROLLED (r, rows)
        PS_FOR_UNROLLED (v, vectors)
            sums[r][v] = (ps_vector){0};
    for (size_t k = t.depth; k > 0; k -= 2) {
        if (order == PREFETCHED) {
            __builtin_prefetch(t.later, 0, 2);
            t.later += t.later_step;
        }
        PS_FOR_UNROLLED (step, 2) {
            ps_cache_cursor_step(&cursor);
            PS_FOR_UNROLLED (r, rows)
                PS_FOR_UNROLLED (v, vectors)
                    sums[r][v] = ps_fma(sums[r][v], ps_splat(left[r * t.left_row_step]),
                                        PS_VECTOR_AT(right, v));
            left += t.left_depth_step;
            right += t.right_step;
        }
    }
    if (t.accumulates)
        PS_FOR_UNROLLED (r, rows)
            PS_FOR_UNROLLED (v, vectors)
                sums[r][v] += PS_VECTOR_AT(result + r * t.result_step, v);
    PS_FOR_UNROLLED (r, rows)
        PS_FOR_UNROLLED (v, vectors)
            PS_VECTOR_AT(result + r * t.result_step, v) = sums[r][v];
}

PS_INLINE void multiply_block(struct term t, const float *left, const float *right, float *result,
                              size_t vectors, enum order order, struct ps_cpu_prefetch *prefetch)
{
    size_t tall = vectors == PS_WIDEST ? 6 : TALLEST;
    if (order == PREFETCHED) { /* each tile has a share of the next block */
        t.later = right + t.depth * t.right_step;
        t.later_step = ps_divide_up(2 * t.right_step, ps_divide_up(t.row_count, tall));
    }
    for (size_t rest = t.row_count, rows; rest > 0; rest -= rows) {
        rows = rest == tall || rest >= tall + 4 ? tall : 4;
        if (rows == tall)
            multiply_tile(t, left, right, result, tall, vectors, order, prefetch);
        else
            multiply_tile(t, left, right, result, 4, vectors, order, prefetch);
        if (order == PREFETCHED)
            t.later += t.depth / 2 * t.later_step;
        left += rows * t.left_row_step;
        result += rows * t.result_step;
    }
}

PS_INLINE void multiply(struct term t, const float *left, const float *right, float *result,
                        enum order order, struct ps_cpu_prefetch *prefetch)
{
    bool is_packed = order != PLAIN;
    for (size_t channel = 0, block; channel < t.result_step; channel += block) {
        block = ps_block_size(t.result_step - channel);
        const float *columns = right + (is_packed ? channel * t.depth : channel);
        if (block == (size_t)PS_WIDEST * PS_LANES) {
            t.right_step = is_packed ? (size_t)PS_WIDEST * PS_LANES : t.result_step;
            multiply_block(t, left, columns, result + channel, PS_WIDEST, order, prefetch);
        } else if (block == PS_LANES) {
            t.right_step = is_packed ? PS_LANES : t.result_step;
            multiply_block(t, left, columns, result + channel, 1, order, prefetch);
        } else {
            t.right_step = is_packed ? 2 * (size_t)PS_LANES : t.result_step;
            multiply_block(t, left, columns, result + channel, 2, order, prefetch);
        }
    }
}

PS_INLINE void forward(struct ps_batched_gemm p, const float *in, const float *packed, float *out,
                       enum order order)
{
    const struct term t = {.row_count = p.row_count,
                           .depth = p.ins,
                           .left_row_step = p.ins,
                           .left_depth_step = 1,
                           .result_step = p.outs};
    for (size_t i = 0; i < p.count; i++)
        multiply(t, in + i * p.in_step, packed + i * p.weight_step, out + i * p.out_step, order,
                 p.prefetch);
}

void ps_batched_gemm_forward(const struct ps_batched_gemm *gemm, const float *in,
                             const float *packed, float *out)
{
    if (gemm->ins * gemm->outs > CACHED_WEIGHTS)
        forward(*gemm, in, packed, out, PREFETCHED);
    else
        forward(*gemm, in, packed, out, PACKED);
}

void ps_batched_gemm_correlate(const struct ps_batched_gemm *gemm, const float *in,
                               const float *out, float *sums, bool accumulates)
{
    const struct ps_batched_gemm p = *gemm;
    const struct term t = {.row_count = p.ins,
                           .depth = p.row_count,
                           .left_row_step = 1,
                           .left_depth_step = p.ins,
                           .result_step = p.outs,
                           .accumulates = accumulates};
    for (size_t i = 0; i < p.count; i++)
        multiply(t, in + i * p.in_step, out + i * p.out_step, sums + i * p.weight_step, PLAIN,
                 p.prefetch);
}
