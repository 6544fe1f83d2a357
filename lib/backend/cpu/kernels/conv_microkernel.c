#include "backend/cpu/kernels/conv_microkernel.h"

#include "backend/cpu/kernels/prefetch.h"

enum {
    TALLEST = 12,
    SPAN = 200,                /* pixels whose windows stay in cache while each block passes them */
    SLAB = 512,                /* floats of each such window, at most */
    CACHED_WEIGHTS = 32 << 10, /* floats that need no prefetching */
    STRETCH = 32,              /* floats of a run between two prefetches */
    BAND_SIZE = 24 << 10,      /* bytes of in and out that stay in the L1 cache */
    BAND_PIXELS = 224, /* a tile's sums go to memory once a band, so it has at least these */
};

/* A span's pixels, as offsets. The last is repeated, so that a tile may overhang. */
struct span {
    size_t count;
    bool accumulates; /* onto the sums that an earlier slab left in `out` */
    size_t ins[SPAN + TALLEST], outs[SPAN + TALLEST];
};

/* Where the pixels of a window's row have no gaps, they are one run. */
static struct ps_microkernel with_longest_runs(struct ps_microkernel s)
{
    if (s.run == s.window_column_step || s.window_columns == 0) {
        s.run *= s.window_columns;
        s.window_columns = 1;
    }
    return s;
}

PS_INLINE void next_run(const struct ps_microkernel *s, size_t *row, size_t *column)
{
    if (++*column == s->window_columns) {
        *column = 0;
        ++*row;
    }
}

PS_INLINE void forward_tile(const struct ps_microkernel *s, const struct span *span, size_t first,
                            const float *in, const float *packed, float *out, size_t pixels,
                            size_t vectors, bool is_bf16)
{
    ps_vector sums[TALLEST][PS_WIDEST];
    const float *windows[TALLEST];
    PS_FOR_UNROLLED (p, pixels) {
        windows[p] = in + span->ins[first + p];
        PS_FOR_UNROLLED (v, vectors)
            sums[p][v] =
                span->accumulates ? PS_VECTOR_AT(out + span->outs[first + p], v) : (ps_vector){0};
    }
    for (size_t row = 0, column = 0; row < s->window_rows; next_run(s, &row, &column)) {
        size_t k = row * s->window_row_step + column * s->window_column_step, end = k + s->run;
        while (k < end) {
            size_t stop = PS_MIN(k + STRETCH, end);
            struct ps_cache_cursor cursor = ps_cache_cursor_start(s->prefetch, stop - k, packed);
            for (; k < stop; k++, packed += vectors * PS_LANES) {
                ps_cache_cursor_step(&cursor);
                PS_FOR_UNROLLED (p, pixels)
                    PS_FOR_UNROLLED (v, vectors)
                        sums[p][v] = ps_fma_scalar(sums[p][v], windows[p] + k,
                                                   PS_VECTOR_AT(packed, v), is_bf16);
            }
        }
    }
    PS_FOR_UNROLLED (p, pixels)
        PS_FOR_UNROLLED (v, vectors)
            PS_VECTOR_AT(out + span->outs[first + p], v) = sums[p][v];
}

PS_INLINE void forward_block(const struct ps_microkernel *s, const struct span *span,
                             const float *in, const float *packed, float *out, size_t vectors,
                             bool is_bf16)
{
    size_t pixels = vectors == PS_WIDEST ? 6 : 8, first = 0;
    for (; first + 4 < span->count; first += pixels)
        forward_tile(s, span, first, in, packed, out, pixels, vectors, is_bf16);
    if (first < span->count)
        forward_tile(s, span, first, in, packed, out, 4, vectors, is_bf16);
}

static void list_span(const struct ps_microkernel *s, size_t first, struct span *span)
{
    span->count = PS_MIN(SPAN, s->height * s->width - first);
    size_t row = first / s->width, column = first % s->width;
    for (size_t p = 0; p < span->count + TALLEST; p++) {
        span->ins[p] = row * s->in_row_step + column * s->in_column_step;
        span->outs[p] = row * s->out_row_step + column * s->out_column_step;
        if (p + 1 < span->count && ++column == s->width) {
            column = 0;
            row++;
        }
    }
}

/* The slab `s` is the part of each window from `offset` on. A whole window has `depth` floats. */
PS_INLINE void forward_slab(const struct ps_microkernel *s, const struct span *span,
                            const float *in, const float *packed, float *out, size_t depth,
                            size_t offset, bool is_bf16)
{
    size_t own_depth = s->window_rows * s->window_columns * s->run;
    for (size_t channel = 0, block; channel < s->channels; channel += block) {
        block = ps_block_size(s->channels - channel);
        const float *weights = packed + channel * depth + offset * block;
        size_t stream_count = s->prefetch->count, next = channel + block;
        if (depth * s->channels > CACHED_WEIGHTS && next < s->channels)
            ps_cache_prefetch(s->prefetch, weights + depth * block, own_depth * block);
        if (block == PS_LANES)
            forward_block(s, span, in, weights, out + channel, 1, is_bf16);
        else if (block == (size_t)PS_WIDEST * PS_LANES)
            forward_block(s, span, in, weights, out + channel, PS_WIDEST, is_bf16);
        else
            forward_block(s, span, in, weights, out + channel, 2, is_bf16);
        s->prefetch->count = PS_MIN(s->prefetch->count, stream_count);
    }
}

static void take_slab(const struct ps_microkernel *tiles, const struct span *span, const float *in,
                      const float *packed, float *out, size_t depth, size_t offset)
{
    const struct ps_microkernel s = *tiles; /* a copy, which no store can alias */
    if (s.is_bf16)
        forward_slab(&s, span, in, packed, out, depth, offset, true);
    else
        forward_slab(&s, span, in, packed, out, depth, offset, false);
}

void ps_microkernel_conv(const struct ps_microkernel *tiles, const float *in, const float *packed,
                         float *out)
{
    const struct ps_microkernel s = with_longest_runs(*tiles);
    size_t depth = s.window_rows * s.window_columns * s.run;
    struct ps_microkernel slab = s;
    slab.window_rows = slab.window_columns = 1;
    struct span span = {0};
    for (size_t first = 0; first < s.height * s.width; first += SPAN) {
        list_span(&s, first, &span);
        span.accumulates = false;
        if (depth <= SLAB) {
            take_slab(&s, &span, in, packed, out, depth, 0);
            continue;
        }
        for (size_t offset = 0; offset < depth; offset += slab.run, span.accumulates = true) {
            size_t k = offset % s.run, number = offset / s.run;
            slab.run = ps_even_part(s.run - k, SLAB);
            take_slab(&slab, &span,
                      in + number / s.window_columns * s.window_row_step +
                          number % s.window_columns * s.window_column_step + k,
                      packed, out, depth, offset);
        }
    }
}

/* Takes `floats` of the run, starting where in and sums point. */
PS_INLINE void correlate_tile(const struct ps_microkernel *s, const float *in, const float *out,
                              float *sums, size_t floats, size_t vectors, bool is_bf16)
{
    ps_vector tile[TALLEST][PS_WIDEST];
    PS_FOR_UNROLLED (k, floats) {
        PS_FOR_UNROLLED (v, vectors) {
            tile[k][v] = (ps_vector){0};
            __builtin_prefetch(sums + k * s->sums_step + v * PS_LANES, 1);
        }
    }
    for (size_t row = 0; row < s->height; row++) {
        const float *x = in + row * s->in_row_step, *y = out + row * s->out_row_step;
        struct ps_cache_cursor cursor = ps_cache_cursor_start(s->prefetch, s->width, y);
        for (size_t left = s->width; left > 0; left--) {
            ps_cache_cursor_step(&cursor);
            PS_FOR_UNROLLED (k, floats)
                PS_FOR_UNROLLED (v, vectors)
                    tile[k][v] = ps_fma_scalar(tile[k][v], x + k, PS_VECTOR_AT(y, v), is_bf16);
            x += s->in_column_step;
            y += s->out_column_step;
        }
    }
    PS_FOR_UNROLLED (k, floats)
        PS_FOR_UNROLLED (v, vectors)
            PS_VECTOR_AT(sums + k * s->sums_step, v) += tile[k][v];
}

PS_INLINE void correlate_block(const struct ps_microkernel *s, const float *in, const float *out,
                               float *sums, size_t vectors, bool is_bf16)
{
    size_t floats = vectors == PS_WIDEST ? 6 : TALLEST;
    for (size_t row = 0, column = 0; row < s->window_rows; next_run(s, &row, &column)) {
        const float *run = in + row * s->window_row_step + column * s->window_column_step;
        size_t k = 0;
        /* Two tiles of 4 are faster than one of 6 and two of 1. */
        for (; k + floats <= s->run && s->run - k != 8; k += floats)
            correlate_tile(s, run + k, out, sums + k * s->sums_step, floats, vectors, is_bf16);
        for (; k + 4 <= s->run && (s->run - k) % 3 != 0; k += 4)
            correlate_tile(s, run + k, out, sums + k * s->sums_step, 4, vectors, is_bf16);
        for (; k + 3 <= s->run; k += 3)
            correlate_tile(s, run + k, out, sums + k * s->sums_step, 3, vectors, is_bf16);
        for (; k < s->run; k++)
            correlate_tile(s, run + k, out, sums + k * s->sums_step, 1, vectors, is_bf16);
        sums += s->run * s->sums_step;
    }
}

PS_INLINE void correlate_bands(const struct ps_microkernel *tiles, const float *in,
                               const float *out, float *sums, bool is_bf16)
{
    struct ps_microkernel band = with_longest_runs(*tiles);
    size_t row_size = (tiles->in_row_step + tiles->out_row_step) * sizeof(float);
    size_t band_rows = PS_MAX(BAND_SIZE / row_size, ps_divide_up(BAND_PIXELS, tiles->width));
    for (size_t row = 0; row < tiles->height; row += band_rows) {
        band.height = PS_MIN(band_rows, tiles->height - row);
        const float *x = in + row * band.in_row_step, *y = out + row * band.out_row_step;
        for (size_t channel = 0, block; channel < band.channels; channel += block) {
            block = ps_block_size(band.channels - channel);
            if (block == PS_LANES)
                correlate_block(&band, x, y + channel, sums + channel, 1, is_bf16);
            else if (block == (size_t)PS_WIDEST * PS_LANES)
                correlate_block(&band, x, y + channel, sums + channel, PS_WIDEST, is_bf16);
            else
                correlate_block(&band, x, y + channel, sums + channel, 2, is_bf16);
        }
    }
}

void ps_microkernel_correlate(const struct ps_microkernel *tiles, const float *in, const float *out,
                              float *sums)
{
    if (tiles->is_bf16)
        correlate_bands(tiles, in, out, sums, true);
    else
        correlate_bands(tiles, in, out, sums, false);
}
