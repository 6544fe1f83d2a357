/* CPU kernels for DLRM's interaction, the dot product of each pair of a record's slots.
 *
 * Each is a small matrix product for every record: y is the lower triangle of x times its
 * transpose, and dx is dy, mirrored into a symmetric matrix, times x. */
#include "backend/cpu/kernels/dispatch.h"

/* So many sums hide the latency of a fused multiply-add. */
enum { TILE_ROWS = 8 };

/* sums[i] = the sum over k of left[k * left_step + i] times the first `count` lanes of right's row
 * k. `left` is a transposed matrix, whose rows have room for whole tiles. */
PS_INLINE void multiply_tile(ps_vector *sums, const float *left, size_t left_step,
                             const float *right, size_t right_step, size_t depth, size_t count)
{
    PS_FOR_UNROLLED (i, TILE_ROWS)
        sums[i] = (ps_vector){0};
    for (size_t k = 0; k < depth; k++) {
        ps_vector row = ps_simd_load(right + k * right_step, count);
        PS_FOR_UNROLLED (i, TILE_ROWS)
            sums[i] = ps_fma(sums[i], ps_splat(left[k * left_step + i]), row);
    }
}

/* The scratch matrix has a column for each slot, and room for whole tiles and vectors. */
static size_t scratch_step(size_t slot_count)
{
    return ps_round_up(slot_count, PS_BLOCK_FLOATS);
}

static void dots(const float *x, float *y, float *transposed, size_t slot_count, size_t width)
{
    size_t step = scratch_step(slot_count);
    for (size_t slot = 0; slot < slot_count; slot++)
        for (size_t k = 0; k < width; k++)
            transposed[k * step + slot] = x[slot * width + k];
    for (size_t first = 0; first < slot_count; first += TILE_ROWS) {
        size_t end = PS_MIN(first + TILE_ROWS, slot_count);
        for (size_t earlier = 0; earlier + 1 < end; earlier += PS_LANES) {
            ps_vector sums[TILE_ROWS];
            multiply_tile(sums, transposed + first, step, transposed + earlier, step, width,
                          PS_LANES);
            PS_FOR_UNROLLED (i, TILE_ROWS)
                if (first + i < end && first + i > earlier)
                    ps_simd_store(y + ps_dot_position(first + i, earlier), sums[i],
                                  PS_MIN(first + i - earlier, PS_LANES));
        }
    }
}

static void dots_gradient(const float *dy, const float *x, float *dx, float *mirrored,
                          size_t slot_count, size_t width)
{
    size_t step = scratch_step(slot_count);
    for (size_t slot = 1; slot < slot_count; dy += slot++) {
        for (size_t earlier = 0; earlier < slot; earlier += PS_LANES) {
            size_t count = PS_MIN(slot - earlier, PS_LANES);
            ps_simd_store(mirrored + slot * step + earlier, ps_simd_load(dy + earlier, count),
                          count);
        }
        for (size_t earlier = 0; earlier < slot; earlier++)
            mirrored[earlier * step + slot] = dy[earlier];
    }
    for (size_t first = 0; first < slot_count; first += TILE_ROWS) {
        for (size_t k = 0; k < width; k += PS_LANES) {
            size_t count = PS_MIN(width - k, PS_LANES);
            ps_vector sums[TILE_ROWS];
            multiply_tile(sums, mirrored + first, step, x + k, width, slot_count, count);
            PS_FOR_UNROLLED (i, TILE_ROWS)
                if (first + i < slot_count)
                    ps_simd_store(dx + (first + i) * width + k, sums[i], count);
        }
    }
}

static size_t scratch_size(const struct ps_fused_op *fused)
{
    struct ps_extent x = fused->attributes->in;
    size_t row_count = fused->node->op == PS_OP_DOTS ? x.channels : x.height;
    return row_count * scratch_step(x.height) * sizeof(float);
}

static struct ps_cpu_needs needs(const struct ps_fused_op *fused)
{
    return (struct ps_cpu_needs){.scratch = scratch_size(fused),
                                 .sub_batch_records = PS_SUB_BATCH_MAX};
}

static void run(const struct ps_cpu_call *c)
{
    size_t slot_count = c->a->in.height, width = c->a->in.channels;
    size_t size = slot_count * width, pair_count = c->a->out.channels;
    memset(c->scratch, 0, scratch_size(c->fused)); /* no record writes the padding or diagonal */
    for (size_t r = 0; r < c->record_count; r++) {
        if (c->fused->node->op == PS_OP_DOTS)
            dots(c->in[0] + r * size, c->out[0] + r * pair_count, c->scratch, slot_count, width);
        else
            dots_gradient(c->in[0] + r * pair_count, c->in[1] + r * size, c->out[0] + r * size,
                          c->scratch, slot_count, width);
    }
}

const struct ps_cpu_kernel PS_PER_ISA(ps_cpu_dots) = {.needs = needs, .sub_batch = run};
