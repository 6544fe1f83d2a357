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
    bool adds; /* onto the sums that an earlier slab left in `out` */
    size_t ins[SPAN + TALLEST], outs[SPAN + TALLEST];
};

/* Where the pixels of a window's row have no gaps, they are one run. */
static struct ps_sweep with_longest_runs(struct ps_sweep s)
{
    if (s.run == s.window_column_step || s.window_columns == 0) {
        s.run *= s.window_columns;
        s.window_columns = 1;
    }
    return s;
}

PS_INLINE void next_run(const struct ps_sweep *s, size_t *row, size_t *column)
{
    if (++*column == s->window_columns) {
        *column = 0;
        ++*row;
    }
}

PS_INLINE ps_vector accumulate(ps_vector sum, const float *scalar, ps_vector v, bool is_narrow)
{
    if (!is_narrow)
        return ps_multiply_add(sum, ps_splat(*scalar), v);
    uint32_t pair; /* as a float, it might be a NaN that arithmetic would change */
    memcpy(&pair, scalar, sizeof pair);
    return ps_multiply_add_pairs(sum, (ps_vector)(pair + (ps_bits){0}), v);
}

PS_INLINE void forward_tile(const struct ps_sweep *s, const struct span *span, size_t first,
                            const float *in, const float *packed, float *out, size_t pixels,
                            size_t vectors, bool is_narrow)
{
    ps_vector sums[TALLEST][PS_WIDEST];
    const float *windows[TALLEST];
    PS_FOR_UNROLLED (p, pixels) {
        windows[p] = in + span->ins[first + p];
        PS_FOR_UNROLLED (v, vectors)
            sums[p][v] = span->adds ? PS_VECTOR_AT(out + span->outs[first + p], v) : (ps_vector){0};
    }
    for (size_t row = 0, column = 0; row < s->window_rows; next_run(s, &row, &column)) {
        size_t k = row * s->window_row_step + column * s->window_column_step, end = k + s->run;
        while (k < end) {
            size_t stop = PS_MIN(k + STRETCH, end);
            struct ps_fetch fetch = ps_fetch_start(s->ahead, stop - k, packed);
            for (; k < stop; k++, packed += vectors * PS_LANES) {
                ps_fetch_step(&fetch);
                PS_FOR_UNROLLED (p, pixels)
                    PS_FOR_UNROLLED (v, vectors)
                        sums[p][v] = accumulate(sums[p][v], windows[p] + k, PS_VECTOR_AT(packed, v),
                                                is_narrow);
            }
        }
    }
    PS_FOR_UNROLLED (p, pixels)
        PS_FOR_UNROLLED (v, vectors)
            PS_VECTOR_AT(out + span->outs[first + p], v) = sums[p][v];
}

PS_INLINE void forward_block(const struct ps_sweep *s, const struct span *span, const float *in,
                             const float *packed, float *out, size_t vectors, bool is_narrow)
{
    size_t pixels = vectors == PS_WIDEST ? 6 : 8, first = 0;
    for (; first + 4 < span->count; first += pixels)
        forward_tile(s, span, first, in, packed, out, pixels, vectors, is_narrow);
    if (first < span->count)
        forward_tile(s, span, first, in, packed, out, 4, vectors, is_narrow);
}

static void list_span(const struct ps_sweep *s, size_t first, struct span *span)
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
PS_INLINE void forward_slab(const struct ps_sweep *s, const struct span *span, const float *in,
                            const float *packed, float *out, size_t depth, size_t offset,
                            bool is_narrow)
{
    size_t own_depth = s->window_rows * s->window_columns * s->run;
    for (size_t channel = 0, block; channel < s->channels; channel += block) {
        block = ps_block_size(s->channels - channel);
        const float *weights = packed + channel * depth + offset * block;
        size_t stream_count = s->ahead->count, next = channel + block;
        if (depth * s->channels > CACHED_WEIGHTS && next < s->channels)
            ps_fetch_soon(s->ahead, weights + depth * block, own_depth * block);
        if (block == PS_LANES)
            forward_block(s, span, in, weights, out + channel, 1, is_narrow);
        else if (block == (size_t)PS_WIDEST * PS_LANES)
            forward_block(s, span, in, weights, out + channel, PS_WIDEST, is_narrow);
        else
            forward_block(s, span, in, weights, out + channel, 2, is_narrow);
        s->ahead->count = PS_MIN(s->ahead->count, stream_count);
    }
}

static void take_slab(const struct ps_sweep *sweep, const struct span *span, const float *in,
                      const float *packed, float *out, size_t depth, size_t offset)
{
    const struct ps_sweep s = *sweep; /* a copy, which no store can alias */
    if (s.is_narrow)
        forward_slab(&s, span, in, packed, out, depth, offset, true);
    else
        forward_slab(&s, span, in, packed, out, depth, offset, false);
}

void ps_sweep_forward(const struct ps_sweep *sweep, const float *in, const float *packed,
                      float *out)
{
    const struct ps_sweep s = with_longest_runs(*sweep);
    size_t depth = s.window_rows * s.window_columns * s.run;
    struct ps_sweep slab = s;
    slab.window_rows = slab.window_columns = 1;
    struct span span = {0};
    for (size_t first = 0; first < s.height * s.width; first += SPAN) {
        list_span(&s, first, &span);
        span.adds = false;
        if (depth <= SLAB) {
            take_slab(&s, &span, in, packed, out, depth, 0);
            continue;
        }
        for (size_t offset = 0; offset < depth; offset += slab.run, span.adds = true) {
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
PS_INLINE void correlate_tile(const struct ps_sweep *s, const float *in, const float *out,
                              float *sums, size_t floats, size_t vectors, bool is_narrow)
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
        struct ps_fetch fetch = ps_fetch_start(s->ahead, s->width, y);
        for (size_t left = s->width; left > 0; left--) {
            ps_fetch_step(&fetch);
            PS_FOR_UNROLLED (k, floats)
                PS_FOR_UNROLLED (v, vectors)
                    tile[k][v] = accumulate(tile[k][v], x + k, PS_VECTOR_AT(y, v), is_narrow);
            x += s->in_column_step;
            y += s->out_column_step;
        }
    }
    PS_FOR_UNROLLED (k, floats)
        PS_FOR_UNROLLED (v, vectors)
            PS_VECTOR_AT(sums + k * s->sums_step, v) += tile[k][v];
}

PS_INLINE void correlate_block(const struct ps_sweep *s, const float *in, const float *out,
                               float *sums, size_t vectors, bool is_narrow)
{
    size_t floats = vectors == PS_WIDEST ? 6 : TALLEST;
    for (size_t row = 0, column = 0; row < s->window_rows; next_run(s, &row, &column)) {
        const float *run = in + row * s->window_row_step + column * s->window_column_step;
        size_t k = 0;
        /* Two tiles of 4 are faster than one of 6 and two of 1. */
        for (; k + floats <= s->run && s->run - k != 8; k += floats)
            correlate_tile(s, run + k, out, sums + k * s->sums_step, floats, vectors, is_narrow);
        for (; k + 4 <= s->run && (s->run - k) % 3 != 0; k += 4)
            correlate_tile(s, run + k, out, sums + k * s->sums_step, 4, vectors, is_narrow);
        for (; k + 3 <= s->run; k += 3)
            correlate_tile(s, run + k, out, sums + k * s->sums_step, 3, vectors, is_narrow);
        for (; k < s->run; k++)
            correlate_tile(s, run + k, out, sums + k * s->sums_step, 1, vectors, is_narrow);
        sums += s->run * s->sums_step;
    }
}

PS_INLINE void sweep_correlate(const struct ps_sweep *sweep, const float *in, const float *out,
                               float *sums, bool is_narrow)
{
    struct ps_sweep band = with_longest_runs(*sweep);
    size_t row_size = (sweep->in_row_step + sweep->out_row_step) * sizeof(float);
    size_t band_rows = PS_MAX(BAND_SIZE / row_size, ps_divide_up(BAND_PIXELS, sweep->width));
    for (size_t row = 0; row < sweep->height; row += band_rows) {
        band.height = PS_MIN(band_rows, sweep->height - row);
        const float *x = in + row * band.in_row_step, *y = out + row * band.out_row_step;
        for (size_t channel = 0, block; channel < band.channels; channel += block) {
            block = ps_block_size(band.channels - channel);
            if (block == PS_LANES)
                correlate_block(&band, x, y + channel, sums + channel, 1, is_narrow);
            else if (block == (size_t)PS_WIDEST * PS_LANES)
                correlate_block(&band, x, y + channel, sums + channel, PS_WIDEST, is_narrow);
            else
                correlate_block(&band, x, y + channel, sums + channel, 2, is_narrow);
        }
    }
}

void ps_sweep_correlate(const struct ps_sweep *sweep, const float *in, const float *out,
                        float *sums)
{
    if (sweep->is_narrow)
        sweep_correlate(sweep, in, out, sums, true);
    else
        sweep_correlate(sweep, in, out, sums, false);
}
