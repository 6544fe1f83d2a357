/* A convolution's weight gradient over the whole batch, for layers with many weights and few
 * pixels.
 *
 * A task takes one block of the weights through the whole batch, so no partial sums are kept by
 * group. A weight's sum has the same order in any block, so the blocks may depend on the number of
 * threads. With bf16, each float that the microkernel sees holds two pixels. */
#include "backend/cpu/kernels/conv_microkernel.h"
#include "backend/cpu/kernels/dispatch.h"

/* A block's sums, and a chunk's pixels of x and of dy, share the L2 cache. */
enum { SIDE_MAX = 256, SIDE_MIN = 64, CHUNK_PIXELS = 112, STEP = SIDE_MAX + PS_BLOCK_FLOATS };

struct blocks {
    const struct ps_cpu_call *call;
    size_t in_side, out_side;   /* in channels */
    size_t in_count, out_count; /* of blocks, for each tap */
};

/* Channels from `first` on. */
struct range {
    size_t first, count;
};

static struct ps_cpu_needs needs(const struct ps_fused_op *fused)
{
    return (struct ps_cpu_needs){.scratch =
                                     (size_t)(SIDE_MAX + 2 * CHUNK_PIXELS) * STEP * sizeof(float)};
}

/* Returns the pixel of x that a tap multiplies for one pixel of the batch's y, or NULL in the
 * padding. */
static const float *x_under(const struct ps_cpu_call *c, size_t tap, size_t pixel)
{
    const struct ps_attributes *a = c->a;
    size_t line = pixel / a->out.width, record = line / a->out.height;
    /* Before the image, these wrap around. */
    size_t row = line % a->out.height * a->stride + tap / a->size - a->pad;
    size_t column = pixel % a->out.width * a->stride + tap % a->size - a->pad;
    if (row >= a->in.height || column >= a->in.width)
        return NULL;
    return c->in[1] + ((record * a->in.height + row) * a->in.width + column) * a->in.channels;
}

/* Copies a range of each pixel, in whole vectors. */
static void copy_chunk(float *to, const float *const *pixels, size_t count, struct range r,
                       bool is_bf16)
{
    enum { AHEAD = 4 };
    for (size_t p = 0; p < count; p += is_bf16 ? 2 : 1, to += STEP) {
        const float *from = pixels[p] + r.first,
                    *later = pixels[PS_MIN(p + AHEAD, count - 1)] + r.first;
        const float *second = is_bf16 && p + 1 < count ? pixels[p + 1] + r.first : NULL;
        for (size_t k = 0; k < r.count; k += PS_LANES) {
            size_t lanes = PS_MIN(PS_LANES, r.count - k);
            ps_vector v = ps_simd_load(from + k, lanes);
            __builtin_prefetch(later + k);
            if (is_bf16)
                v = ps_simd_pack_bf16(v, second ? ps_simd_load(second + k, lanes) : (ps_vector){0});
            PS_VECTOR(to + k) = v;
        }
    }
}

static void take_block(void *context, size_t task, size_t thread)
{
    const struct blocks *b = context;
    const struct ps_cpu_call *c = b->call;
    size_t ins = c->a->in.channels, outs = c->a->out.channels;
    size_t tap = task / b->out_count / b->in_count,
           total = c->batch_count * ps_extent_pixels(c->a->out);
    struct range in = {task / b->out_count % b->in_count * b->in_side},
                 out = {task % b->out_count * b->out_side};
    in.count = PS_MIN(b->in_side, ins - in.first);
    out.count = PS_MIN(b->out_side, outs - out.first);
    float *x = c->scratch + thread * c->scratch_step, *dy = x + (size_t)CHUNK_PIXELS * STEP;
    float *sums = memset(dy + (size_t)CHUNK_PIXELS * STEP, 0, in.count * STEP * sizeof(float));
    for (size_t pixel = 0; pixel < total;) {
        const float *xs[CHUNK_PIXELS], *dys[CHUNK_PIXELS];
        size_t count = 0;
        for (; count < CHUNK_PIXELS && pixel < total; pixel++) {
            dys[count] = c->in[0] + pixel * outs;
            xs[count] = x_under(c, tap, pixel);
            if (xs[count])
                count++;
        }
        if (count == 0)
            break;
        copy_chunk(x, xs, count, in, c->is_bf16);
        copy_chunk(dy, dys, count, out, c->is_bf16);
        const struct ps_microkernel tiles = {
            .height = 1,
            .width = ps_divide_up(count, c->is_bf16 ? 2 : 1),
            .channels = ps_whole_vectors(out.count),
            .in_row_step = STEP,
            .in_column_step = STEP,
            .out_column_step = STEP,
            .window_rows = 1,
            .window_columns = 1,
            .run = in.count,
            .sums_step = STEP,
            .is_bf16 = c->is_bf16,
            .prefetch = &(struct ps_cpu_prefetch){0},
        };
        ps_microkernel_correlate(&tiles, x, dy, sums);
    }
    for (size_t i = 0; i < in.count; i++)
        memcpy(c->out[0] + (tap * ins + in.first + i) * outs + out.first, sums + i * STEP,
               out.count * sizeof *sums);
}

/* Halves the blocks until each thread has two tasks. */
static void run(const struct ps_cpu_call *c, struct ps_thread_pool *pool)
{
    struct blocks b = {.call = c, .in_side = SIDE_MAX, .out_side = SIDE_MAX};
    for (;;) {
        b.in_count = ps_divide_up(c->a->in.channels, b.in_side);
        b.out_count = ps_divide_up(c->a->out.channels, b.out_side);
        size_t task_count = c->a->size * c->a->size * b.in_count * b.out_count;
        if (task_count >= 2 * c->thread_count || b.out_side == SIDE_MIN) {
            ps_thread_pool_run(pool, task_count, take_block, &b);
            return;
        }
        size_t *longer_side = b.in_side >= b.out_side ? &b.in_side : &b.out_side;
        *longer_side /= 2;
    }
}

const struct ps_cpu_kernel PS_PER_ISA(ps_cpu_conv_weight_gradient) = {
    .needs = needs, .batch = run, .method = "direct"};
