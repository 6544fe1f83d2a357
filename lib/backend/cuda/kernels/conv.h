/* CUDA kernels for 3x3 convolutions of stride 1 with few channels, and their gradients. cuDNN's
 * tiles are made for 64 channels or more, and waste most of their work on these.
 *
 * A block takes 16 x 16 pixels of one record, and 16 channels on each side. It copies those pixels
 * with their border, a patch, to shared memory. Each tap of the filter is then a product of tiles
 * in TF32, which holds a bf16 number exactly. Filters are [outputs, taps, inputs].
 *
 * For fp32, each number is split into a TF32 number and a TF32 remainder, and there are three
 * passes: of the numbers, and of each side's remainders with the other's numbers (3xTF32). What
 * that leaves out is about as small as fp32's own rounding. */
#pragma once

#include "backend/cuda/kernels/pixel_index.h"
#include "backend/cuda/kernels/tensor_core.h"

enum {
    TAPS = 9,
    PATCH_SIDE = SIDE + 2,
    QUADS = SIDE / VECTOR_WIDTH, /* in a pixel's channels */
    /* A tile whose depth runs across pixels or outputs meets no bank twice at this distance. */
    ODD_PITCH = SIDE + 2,
};
static_assert((int)SIDE == (int)PS_CONV_TILE_SIDE && SIDE * SIDE == PS_BLOCK_THREADS, "");

enum { FIRST_REMAINDER_PASS = 1, SECOND_REMAINDER_PASS = 2 };

INLINE float part_of(float value, bool is_remainder)
{
    return round_to_tf32(is_remainder ? value - round_to_tf32(value) : value);
}

/* The first element of a tile of pixels; they are numbered by record, row and column. */
INLINE struct position corner_of(struct image f, uint32_t tile, uint32_t channel)
{
    uint32_t across = (f.width + SIDE - 1) / SIDE, down = (f.height + SIDE - 1) / SIDE;
    struct position p = {tile / across / down, tile / across % down * SIDE, tile % across * SIDE,
                         channel};
    return p;
}

/* The i-th run of `width` channels in a square of `side` pixels. */
INLINE struct position position_in(struct position corner, uint32_t side, uint32_t i,
                                   uint32_t width)
{
    uint32_t pixel = i / (SIDE / width);
    corner.row += pixel / side;
    corner.column += pixel % side;
    corner.channel += i % (SIDE / width) * width;
    return corner;
}

/* One thread's part of copying a square of pixels to [pixels, pitch], with zeros outside the
 * image. */
INLINE void fill_square(float *to, uint32_t pitch, uint32_t side, struct ps_gpu_floats from,
                        struct image f, struct position corner, bool is_remainder, uint32_t t)
{
    enum { ROUNDS = (PATCH_SIDE * PATCH_SIDE * QUADS - 1) / PS_BLOCK_THREADS + 1 };
    struct four_words raw[ROUNDS];
    bool is_wanted[ROUNDS];
    if (f.channels % VECTOR_WIDTH != 0) {
        for (uint32_t i = t; i < side * side * SIDE; i += PS_BLOCK_THREADS) {
            struct position p = position_in(corner, side, i, 1);
            float value = is_inside(f, p) ? load(from, index_of(f, p)) : 0;
            to[i / SIDE * pitch + i % SIDE] = part_of(value, is_remainder);
        }
        return;
    }
    UNROLLED
    for (uint32_t round = 0; round < ROUNDS; round++) {
        uint32_t i = round * PS_BLOCK_THREADS + t;
        struct position p = position_in(corner, side, i, VECTOR_WIDTH);
        is_wanted[round] = is_inside(f, p);
        if (round * PS_BLOCK_THREADS < side * side * QUADS) /* no branch, so all are in flight */
            raw[round] = load_packed(from, is_wanted[round] ? index_of(f, p) : 0, VECTOR_WIDTH);
    }
    UNROLLED
    for (uint32_t round = 0; round < ROUNDS; round++) {
        uint32_t i = round * PS_BLOCK_THREADS + t;
        struct four_words quad;
        if (i >= side * side * QUADS)
            continue;
        UNROLLED
        for (uint32_t k = 0; k < VECTOR_WIDTH; k++) {
            float value = is_wanted[round] ? unpack(from, raw[round], k) : 0;
            quad.words[k] = bits_of(part_of(value, is_remainder));
        }
        float *at = to + (size_t)(i / QUADS * pitch + i % QUADS * VECTOR_WIDTH);
        struct two_words low = {{quad.words[0], quad.words[1]}};
        struct two_words high = {{quad.words[2], quad.words[3]}};
        if (pitch % VECTOR_WIDTH == 0) {
            *(struct four_words *)at = quad;
        } else {
            ((struct two_words *)at)[0] = low;
            ((struct two_words *)at)[1] = high;
        }
    }
}

/* Thread t copies the taps of one output and one input to [taps, outputs, pitch]. */
struct taps {
    bool exist;
    struct four_words raw[TAPS];
};

INLINE struct taps load_taps(const struct ps_conv_arguments *n, uint32_t first_output,
                             uint32_t first_input, uint32_t t)
{
    uint32_t output = first_output + t / SIDE, input = first_input + t % SIDE;
    uint32_t input_count = (uint32_t)n->in.channels;
    struct taps taps = {output < n->out.channels && input < input_count};
    uint32_t first = taps.exist ? output * TAPS * input_count + input : 0;
    UNROLLED
    for (uint32_t tap = 0; tap < TAPS; tap++)
        taps.raw[tap] = load_packed(n->filter, first + tap * input_count, 1);
    return taps;
}

INLINE void store_taps(float *to, uint32_t pitch, const struct ps_conv_arguments *n,
                       struct taps taps, bool is_remainder, uint32_t t)
{
    UNROLLED
    for (uint32_t tap = 0; tap < TAPS; tap++) {
        float value = taps.exist ? unpack(n->filter, taps.raw[tap], 0) : 0;
        to[(tap * SIDE + t / SIDE) * pitch + t % SIDE] = part_of(value, is_remainder);
    }
}

/* One thread's part of copying [pixels, SIDE] to a tile of the image. */
INLINE void write_tile(struct ps_gpu_floats to, struct image f, struct position corner,
                       const float *from, uint32_t width, uint32_t t)
{
    UNROLLED
    for (uint32_t round = 0; round < SIDE / width; round++) {
        uint32_t i = round * PS_BLOCK_THREADS + t;
        struct position p = position_in(corner, SIDE, i, width);
        if (is_inside(f, p))
            store_vector(to, index_of(f, p), width, from + (size_t)i * width);
    }
}

/* Adds to two rows of pixels; `patch` begins at the first. The gradient of x is the convolution of
 * dy with the filter mirrored, and its inputs and outputs swapped. */
INLINE void convolve_rows(struct product *sums, const float *patch, const float *filter,
                          bool is_gradient)
{
    UNROLLED
    for (size_t right = 0; right < 3; right++) {
        struct operand upper = load_operand(patch + right * SIDE, SIDE, 1);
        UNROLLED
        for (size_t down = 0; down < 3; down++) {
            size_t tap = down * 3 + right;
            struct operand lower =
                load_operand(patch + ((down + 1) * PATCH_SIDE + right) * SIDE, SIDE, 1);
            struct operand weights =
                is_gradient
                    ? load_operand(filter + (TAPS - 1 - tap) * SIDE * ODD_PITCH, 1, ODD_PITCH)
                    : load_operand(filter + tap * SIDE * SIDE, SIDE, 1);
            add_product(&sums[0], upper, weights);
            add_product(&sums[1], lower, weights);
            upper = lower;
        }
    }
}

struct __attribute__((aligned(16))) conv_memory {
    float patch[PATCH_SIDE * PATCH_SIDE * SIDE]; /* and at the end, the result */
    float filter[TAPS * SIDE * ODD_PITCH];
};

/* The grid is [tiles of pixels, tiles of the result's channels]. A warp makes two rows. */
INLINE void convolve(const struct ps_conv_arguments *n, struct ps_thread_block block,
                     bool is_gradient, uint32_t pass_count, struct conv_memory *m)
{
    struct image source = image_of(is_gradient ? n->out : n->in);
    struct image result = image_of(is_gradient ? n->in : n->out);
    uint32_t pad = is_gradient ? 2 - n->pad : n->pad, across = (result.channels + SIDE - 1) / SIDE;
    struct position corner = corner_of(result, block.index / across, block.index % across * SIDE);
    struct position start = {corner.record, corner.row - pad, corner.column - pad, 0};
    struct product sums[WARP_COPIES][2];
    memset(sums, 0, sizeof sums);
    for (uint32_t i = 0; i / pass_count * SIDE < source.channels; i++) {
        uint32_t pass = i % pass_count;
        start.channel = i / pass_count * SIDE;
        EACH_THREAD (t) {
            struct taps taps = is_gradient ? load_taps(n, start.channel, corner.channel, t)
                                           : load_taps(n, corner.channel, start.channel, t);
            fill_square(m->patch, SIDE, PATCH_SIDE, is_gradient ? n->y : n->x, source, start,
                        pass == FIRST_REMAINDER_PASS, t);
            store_taps(m->filter, is_gradient ? ODD_PITCH : SIDE, n, taps,
                       pass == SECOND_REMAINDER_PASS, t);
        }
        EACH_WARP (w) {
            const float *rows = m->patch + (size_t)w * 2 * PATCH_SIDE * SIDE;
            convolve_rows(sums[w % WARP_COPIES], rows, m->filter, is_gradient);
        }
    }
    EACH_WARP (w) {
        UNROLLED
        for (size_t i = 0; i < 2; i++)
            store_product(m->patch + ((size_t)w * 2 + i) * SIDE * SIDE, sums[w % WARP_COPIES][i]);
    }
    EACH_THREAD (t) {
        if (result.channels % VECTOR_WIDTH == 0)
            write_tile(is_gradient ? n->x : n->y, result, corner, m->patch, VECTOR_WIDTH, t);
        else
            write_tile(is_gradient ? n->x : n->y, result, corner, m->patch, 1, t);
    }
}

/* Adds half a tile's rows to one column of the filter's taps, each of which is [outputs, inputs].
 * The depth of these products is a row of pixels. */
INLINE void correlate_rows(struct product *sums, const float *patch, const float *dy)
{
    enum { PATCH_ROW = PATCH_SIDE * ODD_PITCH };
    struct operand upper = load_operand(patch, 1, ODD_PITCH);
    struct operand middle = load_operand(patch + PATCH_ROW, 1, ODD_PITCH);
    UNROLLED
    for (size_t row = 0; row < SIDE / 2; row++) {
        struct operand lower = load_operand(patch + (row + 2) * PATCH_ROW, 1, ODD_PITCH);
        struct operand errors = load_operand(dy + row * SIDE * ODD_PITCH, 1, ODD_PITCH);
        add_product(&sums[0], errors, upper);
        add_product(&sums[1], errors, middle);
        add_product(&sums[2], errors, lower);
        upper = middle;
        middle = lower;
    }
}

/* `halves` is [2, taps, outputs, inputs], and thread t has one output and one input. */
INLINE void write_partial(const struct ps_conv_arguments *n, const float *halves, uint32_t part,
                          uint32_t first_output, uint32_t first_input, uint32_t t)
{
    uint32_t output = first_output + t / SIDE, input = first_input + t % SIDE;
    if (output >= n->out.channels || input >= n->in.channels)
        return;
    float *to = n->partials + (part * n->out.channels + output) * TAPS * n->in.channels + input;
    UNROLLED
    for (uint32_t tap = 0; tap < TAPS; tap++)
        to[tap * n->in.channels] =
            halves[tap * SIDE * SIDE + t] + halves[(TAPS + tap) * SIDE * SIDE + t];
}

/* The grid is [parts, tiles of outputs, tiles of inputs], and a part sums some tiles of pixels. Six
 * warps multiply: one for each column of taps and each half of the rows. */
INLINE void correlate(const struct ps_conv_arguments *n, struct ps_thread_block block,
                      uint32_t pass_count)
{
    SHARED __attribute__((aligned(16))) float patch[PATCH_SIDE * PATCH_SIDE * ODD_PITCH];
    SHARED __attribute__((aligned(16))) float dy[SIDE * SIDE * ODD_PITCH];
    struct image in = image_of(n->in), out = image_of(n->out);
    uint32_t across = (in.channels + SIDE - 1) / SIDE, pair_count = block.count / n->part_count;
    uint32_t part = block.index / pair_count, pair = block.index % pair_count;
    uint32_t output = pair / across * SIDE, input = pair % across * SIDE;
    struct product sums[WARP_COPIES][3];
    memset(sums, 0, sizeof sums);
    for (uint32_t i = 0; part + i / pass_count * n->part_count < n->tile_count; i++) {
        uint32_t tile = part + i / pass_count * n->part_count, pass = i % pass_count;
        struct position corner = corner_of(out, tile, output);
        struct position start = {corner.record, corner.row - n->pad, corner.column - n->pad, input};
        EACH_THREAD (t) {
            fill_square(patch, ODD_PITCH, PATCH_SIDE, n->x, in, start, pass == FIRST_REMAINDER_PASS,
                        t);
            fill_square(dy, ODD_PITCH, SIDE, n->y, out, corner, pass == SECOND_REMAINDER_PASS, t);
        }
        EACH_WARP (w) {
            size_t top = (size_t)(w / 3) * (SIDE / 2);
            if (w < 6)
                correlate_rows(sums[w % WARP_COPIES],
                               patch + (top * PATCH_SIDE + w % 3) * ODD_PITCH,
                               dy + top * SIDE * ODD_PITCH);
        }
    }
    EACH_WARP (w) {
        UNROLLED
        for (uint32_t down = 0; down < 3 && w < 6; down++)
            store_product(patch + (size_t)(w / 3 * TAPS + down * 3 + w % 3) * SIDE * SIDE,
                          sums[w % WARP_COPIES][down]);
    }
    EACH_THREAD (t) {
        write_partial(n, patch, part, output, input, t);
    }
}

#define CONV_KERNELS(suffix, pass_count)                                                           \
    INLINE void run_conv##suffix(const struct ps_conv_arguments *n, struct ps_thread_block block)  \
    {                                                                                              \
        SHARED struct conv_memory memory;                                                          \
        convolve(n, block, false, pass_count, &memory);                                            \
    }                                                                                              \
    INLINE void run_conv_gradient##suffix(const struct ps_conv_arguments *n,                       \
                                          struct ps_thread_block block)                            \
    {                                                                                              \
        SHARED struct conv_memory memory;                                                          \
        convolve(n, block, true, pass_count, &memory);                                             \
    }                                                                                              \
    INLINE void run_conv_weight_gradient##suffix(const struct ps_conv_arguments *n,                \
                                                 struct ps_thread_block block)                     \
    {                                                                                              \
        correlate(n, block, pass_count);                                                           \
    }

CONV_KERNELS(, 1)
CONV_KERNELS(_fp32, 3)

/* Adds up the parts of a filter's gradient. A block takes SIDE weights. */
INLINE void run_conv_merge_partials(const struct ps_conv_arguments *n, struct ps_thread_block block)
{
    enum { PARTS_EACH = PS_CONV_PARTS_MAX / SIDE };
    SHARED float sums[PS_BLOCK_THREADS];
    uint32_t count = (uint32_t)(n->out.channels * TAPS * n->in.channels);
    EACH_THREAD (t) {
        uint32_t i = block.index * SIDE + t % SIDE;
        float sum = 0;
        UNROLLED
        for (uint32_t round = 0; round < PARTS_EACH; round++) {
            uint32_t part = round * SIDE + t / SIDE;
            sum += i < count && part < n->part_count ? n->partials[part * count + i] : 0;
        }
        sums[t] = sum;
    }
    EACH_THREAD (t) {
        float sum = 0;
        if (t >= SIDE || block.index * SIDE + t >= count)
            continue;
        for (uint32_t lane = 0; lane < SIDE; lane++)
            sum += sums[lane * SIDE + t];
        store(n->filter, block.index * SIDE + t, sum);
    }
}
