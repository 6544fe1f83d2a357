#include "backend/cpu/isa/sweep.h"

enum {
    WIDEST = PS_REGISTER_COUNT / 8, /* vectors in a block; six of them fill 3/4 of the registers */
    TALLEST = 12,
    SPAN = 96,            /* pixels whose windows stay in cache while each block passes them */
    BAND_SIZE = 24 << 10, /* bytes of in and out that stay in the first-level cache */
};

/* A span's pixels, as offsets. The last is repeated, so that a tile may overhang. */
struct span {
    size_t count;
    size_t ins[SPAN + TALLEST], outs[SPAN + TALLEST];
};

PS_INLINE void forward_tile(const struct ps_sweep *s, const struct span *span, size_t first,
                            const float *in, const float *packed, float *out, size_t pixels,
                            size_t vectors)
{
    ps_vector sums[TALLEST][WIDEST];
    const float *windows[TALLEST];
    PS_FOR_UNROLLED (p, pixels) {
        windows[p] = in + span->ins[first + p];
        PS_FOR_UNROLLED (v, vectors)
            sums[p][v] = (ps_vector){0};
    }
    for (size_t row = 0; row < s->window_rows; row++) {
        size_t k = row * s->window_row_step, end = k + s->run;
        for (; k < end; k++, packed += vectors * PS_LANES) {
            PS_FOR_UNROLLED (p, pixels)
                PS_FOR_UNROLLED (v, vectors)
                    sums[p][v] =
                        PS_MULTIPLY_ADD(sums[p][v], windows[p][k], PS_VECTOR_AT(packed, v));
        }
    }
    PS_FOR_UNROLLED (p, pixels)
        PS_FOR_UNROLLED (v, vectors)
            PS_VECTOR_AT(out + span->outs[first + p], v) = sums[p][v];
}

PS_INLINE void forward_block(const struct ps_sweep *s, const struct span *span, const float *in,
                             const float *packed, float *out, size_t vectors)
{
    size_t pixels = vectors == WIDEST ? 6 : 8, first = 0;
    for (; first + 4 < span->count; first += pixels)
        forward_tile(s, span, first, in, packed, out, pixels, vectors);
    if (first < span->count)
        forward_tile(s, span, first, in, packed, out, 4, vectors);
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

void PS_OWN(ps_sweep_forward)(const struct ps_sweep *sweep, const float *in, const float *packed,
                              float *out)
{
    const struct ps_sweep s = *sweep;
    struct span span = {0};
    for (size_t first = 0; first < s.height * s.width; first += SPAN) {
        list_span(&s, first, &span);
        for (size_t channel = 0, block; channel < s.channels; channel += block) {
            const float *weights = packed + channel * s.window_rows * s.run;
            block = ps_sweep_block(s.channels - channel);
            if (block == PS_LANES)
                forward_block(&s, &span, in, weights, out + channel, 1);
            else if (block == (size_t)WIDEST * PS_LANES)
                forward_block(&s, &span, in, weights, out + channel, WIDEST);
            else
                forward_block(&s, &span, in, weights, out + channel, 2);
        }
    }
}

/* Takes `floats` of the run, starting where in and sums point. */
PS_INLINE void correlate_tile(const struct ps_sweep *s, const float *in, const float *out,
                              float *sums, size_t floats, size_t vectors)
{
    ps_vector tile[TALLEST][WIDEST];
    PS_FOR_UNROLLED (k, floats)
        PS_FOR_UNROLLED (v, vectors)
            tile[k][v] = (ps_vector){0};
    for (size_t row = 0; row < s->height; row++) {
        const float *x = in + row * s->in_row_step, *y = out + row * s->out_row_step;
        for (size_t left = s->width; left > 0; left--) {
            PS_FOR_UNROLLED (k, floats)
                PS_FOR_UNROLLED (v, vectors)
                    tile[k][v] = PS_MULTIPLY_ADD(tile[k][v], x[k], PS_VECTOR_AT(y, v));
            x += s->in_column_step;
            y += s->out_column_step;
        }
    }
    PS_FOR_UNROLLED (k, floats)
        PS_FOR_UNROLLED (v, vectors)
            PS_VECTOR_AT(sums + k * s->channels, v) += tile[k][v];
}

PS_INLINE void correlate_block(const struct ps_sweep *s, const float *in, const float *out,
                               float *sums, size_t vectors)
{
    size_t floats = vectors == WIDEST ? 6 : TALLEST;
    for (size_t row = 0; row < s->window_rows; row++) {
        size_t k = 0;
        for (; k + floats <= s->run; k += floats)
            correlate_tile(s, in + k, out, sums + k * s->channels, floats, vectors);
        for (; k + 3 <= s->run; k += 3)
            correlate_tile(s, in + k, out, sums + k * s->channels, 3, vectors);
        for (; k < s->run; k++)
            correlate_tile(s, in + k, out, sums + k * s->channels, 1, vectors);
        in += s->window_row_step;
        sums += s->run * s->channels;
    }
}

void PS_OWN(ps_sweep_correlate)(const struct ps_sweep *sweep, const float *in, const float *out,
                                float *sums)
{
    /* A tile's sums go to memory once a band, so a band has at least 64 pixels. */
    struct ps_sweep band = *sweep;
    size_t row_size = (sweep->in_row_step + sweep->out_row_step) * sizeof(float);
    size_t band_rows = PS_MAX(BAND_SIZE / row_size, ps_divide_up(64, sweep->width));
    for (size_t row = 0; row < sweep->height; row += band_rows) {
        band.height = PS_MIN(band_rows, sweep->height - row);
        const float *x = in + row * band.in_row_step, *y = out + row * band.out_row_step;
        for (size_t channel = 0, block; channel < band.channels; channel += block) {
            block = ps_sweep_block(band.channels - channel);
            if (block == PS_LANES)
                correlate_block(&band, x, y + channel, sums + channel, 1);
            else if (block == (size_t)WIDEST * PS_LANES)
                correlate_block(&band, x, y + channel, sums + channel, WIDEST);
            else
                correlate_block(&band, x, y + channel, sums + channel, 2);
        }
    }
}
