#include "backend/cpu/kernels/gemm_microkernel.h"

#include "backend/cpu/kernels/prefetch.h"

enum {
    TALLEST = 6,
    SLAB = 512,   /* so much of the depth, of both operands, stays in the L2 cache */
    STRETCH = 64, /* of the depth, between two prefetches */
};

/* How a tile reads `right`. A ragged one is a single vector with fewer columns than lanes. */
enum operand { FP32, BF16, RAGGED };

#define FOR_TILE(r, v)                                                                             \
    PS_FOR_UNROLLED (r, rows)                                                                      \
        PS_FOR_UNROLLED (v, vectors)

/* Only the last vector of a tile's row may lack columns. */
#define LANE_COUNT(v) ((v) + 1 < vectors ? PS_LANES : last_count)

PS_INLINE void multiply_tile(const struct ps_product *p, size_t row, size_t rows, size_t vectors,
                             enum operand operand)
{
    const float *left = p->left + row * p->left_row_step, *right = p->right;
    size_t row_step = p->left_row_step, depth_step = p->left_depth_step, right_step = p->right_step;
    size_t step = p->result_step, last_count = p->columns - (vectors - 1) * PS_LANES;
    size_t right_count = operand == RAGGED ? last_count : PS_LANES;
    float *result = p->result + row * step;
    ps_vector sums[TALLEST][PS_WIDEST];
    FOR_TILE (r, v)
        sums[r][v] = (ps_vector){0};
    if (p->accumulates)
        FOR_TILE (r, v)
            sums[r][v] = ps_simd_load(result + r * step + v * PS_LANES, LANE_COUNT(v));
    size_t rest = p->depth;
    do {
        size_t count = PS_PREFETCHES_EACH_STEP ? rest : PS_MIN(rest, STRETCH);
        struct ps_cache_cursor cursor = ps_cache_cursor_start(p->prefetch, count, right);
        rest -= count;
        do {
            ps_cache_cursor_step(&cursor);
            FOR_TILE (r, v)
                sums[r][v] =
                    ps_fma_scalar(sums[r][v], left + r * row_step,
                                  ps_simd_load(right + v * PS_LANES, right_count), operand == BF16);
            left += depth_step;
            right += right_step;
            PS_OPAQUE(left);
            PS_OPAQUE(right);
        } while (--count > 0);
    } while (rest > 0);

    const float *bias = p->epilogue.bias, *relu_y = p->epilogue.relu_y;
    if (bias)
        FOR_TILE (r, v)
            sums[r][v] += ps_simd_load(bias + v * PS_LANES, LANE_COUNT(v));
    if (p->epilogue.has_relu)
        FOR_TILE (r, v)
            sums[r][v] = ps_simd_relu(sums[r][v]);
    if (relu_y)
        FOR_TILE (r, v)
            sums[r][v] = ps_simd_keep(
                ps_simd_load(relu_y + (row + r) * step + v * PS_LANES, LANE_COUNT(v)) > 0,
                sums[r][v]);
    FOR_TILE (r, v)
        ps_simd_store(result + r * step + v * PS_LANES, sums[r][v], LANE_COUNT(v));
}

PS_INLINE void multiply_rows(const struct ps_product *p, size_t vectors, enum operand operand)
{
    size_t row = 0;
    /* Two tiles of 4 are faster than one of 6 and two of 1. */
    for (; operand != RAGGED && row + TALLEST <= p->rows && row + 8 != p->rows; row += TALLEST)
        multiply_tile(p, row, TALLEST, vectors, operand);
    for (; row + 4 <= p->rows; row += 4)
        multiply_tile(p, row, 4, vectors, operand);
    for (; row < p->rows; row++)
        multiply_tile(p, row, 1, vectors, operand);
}

PS_INLINE void multiply_vectors(const struct ps_product *p, enum operand operand)
{
    size_t vectors = ps_divide_up(p->columns, PS_LANES);
    if (vectors == 1)
        multiply_rows(p, 1, operand);
    else if (vectors == PS_WIDEST)
        multiply_rows(p, PS_WIDEST, operand);
    else if (PS_WIDEST > 2 && vectors == 2)
        multiply_rows(p, 2, operand);
    else if (PS_WIDEST > 2)
        multiply_rows(p, PS_WIDEST - 1, operand);
}

/* Takes a product that is at most one panel wide and one slab deep. */
__attribute__((noinline)) static void multiply_panel(const struct ps_product *p,
                                                     enum operand operand)
{
    if (operand == FP32)
        multiply_vectors(p, FP32);
    else if (operand == BF16)
        multiply_vectors(p, BF16);
    else
        multiply_rows(p, 1, RAGGED);
}

/* An unpacked `right` has no zeros behind its columns, so its last few are a panel of their own. */
static size_t panel_width(const struct ps_product *p, size_t column)
{
    size_t rest = p->columns - column;
    if (p->right_step && rest >= PS_LANES)
        rest -= rest % PS_LANES;
    return ps_panel_width(rest);
}

/* Queues the packed panel that follows the one before `column`, in the slab from `first` on. */
static void prefetch_next(const struct ps_product *p, size_t column, size_t first, size_t depth)
{
    if (column >= p->columns) {
        column = 0;
        first += depth;
    }
    size_t width = panel_width(p, column);
    if (first < p->depth)
        ps_cache_prefetch(p->prefetch, p->right + column * p->depth + first * width,
                          PS_MIN(depth, p->depth - first) * width);
}

static void multiply_slab(const struct ps_product *p, size_t first, size_t depth)
{
    struct ps_product panel = *p;
    panel.left += first * p->left_depth_step;
    panel.depth = depth;
    panel.accumulates |= first > 0;
    panel.epilogue = (struct ps_dense_epilogue){0};
    const struct ps_dense_epilogue e = first + depth == p->depth ? p->epilogue : panel.epilogue;
    for (size_t column = 0, width; column < p->columns; column += width) {
        width = panel_width(p, column);
        size_t stream_count = p->prefetch->count;
        panel.columns = PS_MIN(width, p->columns - column);
        panel.result = p->result + column;
        panel.epilogue = (struct ps_dense_epilogue){e.bias ? e.bias + column : NULL, e.has_relu,
                                                    e.relu_y ? e.relu_y + column : NULL};
        if (p->right_step) {
            panel.right = p->right + first * p->right_step + column;
            multiply_panel(&panel, panel.columns < PS_LANES ? RAGGED : FP32);
            continue;
        }
        panel.right = p->right + column * p->depth + first * width;
        panel.right_step = width;
        prefetch_next(p, column + width, first, depth);
        multiply_panel(&panel, p->is_bf16 ? BF16 : FP32);
        p->prefetch->count = PS_MIN(p->prefetch->count, stream_count);
    }
}

void ps_product_run(const struct ps_product *p)
{
    size_t slab = ps_even_part(p->depth, SLAB);
    for (size_t first = 0; first < p->depth; first += slab)
        multiply_slab(p, first, PS_MIN(slab, p->depth - first));
}
