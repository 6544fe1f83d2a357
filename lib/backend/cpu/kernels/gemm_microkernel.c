#include "backend/cpu/kernels/gemm_microkernel.h"

#include "backend/cpu/kernels/prefetch.h"

#include <assert.h>

enum {
    TALLEST = 6,
    SLAB = 512,   /* so much of the depth, of both operands, stays in the L2 cache */
    STRETCH = 64, /* of the depth, for each burst of prefetches */
    PANEL_MAX = PS_WIDEST * PS_LANES,
};

/* How a tile reads `right`. A ragged one is a single vector with fewer columns than lanes. */
enum operand { FP32, BF16, RAGGED };

/* Bursts from within a tile would cost it registers, so they all come first. */
PS_INLINE struct ps_cache_cursor start_prefetch(const struct ps_product *p)
{
    for (size_t k = STRETCH; !PS_PREFETCHES_EACH_STEP && k < p->depth; k += STRETCH)
        ps_cache_cursor_start(p->prefetch, STRETCH, p->right);
    return ps_cache_cursor_start(p->prefetch, p->depth, p->right);
}

/* It stores whole vectors and has no epilogue, because with any more to do the compiler would not
 * keep the sums in registers. */
PS_INLINE void multiply_tile(const struct ps_product *p, size_t row, size_t rows, size_t vectors,
                             enum operand operand)
{
    const float *left = p->left + row * p->left_row_step, *right = p->right;
    size_t row_step = p->left_row_step, depth_step = p->left_depth_step, right_step = p->right_step;
    size_t step = p->result_step, lanes = operand == RAGGED ? p->columns : PS_LANES;
    float *result = p->result + row * step;
    struct ps_cache_cursor cursor = start_prefetch(p);
    ps_vector sums[TALLEST][PS_WIDEST];
    PS_FOR_UNROLLED (r, rows)
        PS_FOR_UNROLLED (v, vectors)
            sums[r][v] = p->accumulates ? PS_VECTOR_AT(result + r * step, v) : (ps_vector){0};
    const float *lower = left + 3 * row_step; /* so that x86 addresses each row in one step */
    size_t rest = p->depth;
    do {
        ps_cache_cursor_step(&cursor);
        PS_FOR_UNROLLED (r, rows)
            PS_FOR_UNROLLED (v, vectors)
                sums[r][v] =
                    ps_fma_scalar(sums[r][v], (r < 3 ? left : lower) + r % 3 * row_step,
                                  ps_simd_load(right + v * PS_LANES, lanes), operand == BF16);
        left += depth_step;
        right += right_step;
        PS_OPAQUE(left);
        PS_OPAQUE(right);
        if (rows > 3) {
            lower += depth_step;
            PS_OPAQUE(lower);
        }
    } while (--rest > 0);
    PS_FOR_UNROLLED (r, rows)
        PS_FOR_UNROLLED (v, vectors)
            PS_VECTOR_AT(result + r * step, v) = sums[r][v];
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

__attribute__((noinline)) static void multiply_tiles(const struct ps_product *p,
                                                     enum operand operand)
{
    if (operand == FP32)
        multiply_vectors(p, FP32);
    else if (operand == BF16)
        multiply_vectors(p, BF16);
    else
        multiply_rows(p, 1, RAGGED);
}

/* Takes `count` columns from `k` on, from the sums to the result. */
PS_INLINE void finish_columns(const struct ps_product *p, const float *sums, size_t sums_step,
                              size_t k, size_t count)
{
    const struct ps_dense_epilogue e = p->epilogue;
    ps_vector bias = e.bias ? ps_simd_load(e.bias + k, count) : (ps_vector){0};
    float *result = p->result;
    for (size_t rest = p->rows, at = k, step = p->result_step; rest > 0; rest--, at += step) {
        ps_vector v = PS_VECTOR(sums + k);
        if (e.bias)
            v += bias;
        if (e.has_relu)
            v = ps_simd_relu(v);
        if (e.relu_y)
            v = ps_simd_keep(ps_simd_load(e.relu_y + at, count) > 0, v);
        ps_simd_store(result + at, v, count);
        sums += sums_step;
    }
}

/* Takes a product that is at most one panel wide and one slab deep. The epilogue finds the sums in
 * the L1 cache. */
static void multiply_panel(const struct ps_product *p, enum operand operand)
{
    ps_vector whole[PS_PRODUCT_ROWS_MAX * PS_WIDEST] __attribute__((aligned(PS_CACHE_LINE_SIZE)));
    struct ps_product tiles = *p;
    size_t last_count = p->columns % PS_LANES;
    if (last_count) {
        tiles.result = (float *)whole;
        tiles.result_step = PANEL_MAX;
        for (size_t r = 0; p->accumulates && r < p->rows; r++)
            for (size_t k = 0; k < p->columns; k += PS_LANES)
                PS_VECTOR(tiles.result + r * PANEL_MAX + k) = ps_simd_load(
                    p->result + r * p->result_step + k, PS_MIN(PS_LANES, p->columns - k));
    }
    multiply_tiles(&tiles, operand);
    if (!last_count && !p->epilogue.bias && !p->epilogue.has_relu && !p->epilogue.relu_y)
        return;
    for (size_t k = 0; k + PS_LANES <= p->columns; k += PS_LANES)
        finish_columns(p, tiles.result, tiles.result_step, k, PS_LANES);
    if (last_count)
        finish_columns(p, tiles.result, tiles.result_step, p->columns - last_count, last_count);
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
    assert(p->rows <= PS_PRODUCT_ROWS_MAX);
    size_t slab = ps_even_part(p->depth, SLAB);
    for (size_t first = 0; first < p->depth; first += slab)
        multiply_slab(p, first, PS_MIN(slab, p->depth - first));
}
