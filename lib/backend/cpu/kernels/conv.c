/* Direct convolution and both of its gradients, for any window and any number of channels.
 *
 * A 1x1 convolution cuts a record into strips of rows, which stay in cache from the prologue to the
 * epilogue, and prefetches each strip while it multiplies the one before. For other windows, a
 * record is one strip.
 *
 * With bf16, each float that the microkernels see holds two neighbouring terms of the sum: two
 * channels, or for the weight gradient two rows of pixels. */
#include "backend/cpu/kernels/conv_filter.h"
#include "backend/cpu/kernels/conv_microkernel.h"
#include "backend/cpu/kernels/dispatch.h"
#include "backend/cpu/kernels/prefetch.h"

/* The result is computed in bands of at least this many pixels, so that weights are reused. */
enum { BAND_PIXELS = 96 };

/* In pixels. A strip is long if a pass over the weights costs more than the strip's own memory. */
enum { SHORT_STRIP = 56, LONG_STRIP = 196, CACHED_WEIGHTS = 64 << 10 };

/* With so many weights and so few pixels, partial sums by group cost more than
 * conv_weight_gradient.c. */
enum { MANY_WEIGHTS = 256 << 10, FEW_PIXELS = 400 };

/* Polyphase decomposition along one axis: a phase is the pixels of the result that meet the same
 * taps of the window. The forward pass has one phase. dx is a convolution of dy too, in which
 * pixels that are a stride apart meet taps that are a stride apart, in reverse order. */
struct phase {
    size_t tap_count, first_tap;
    ptrdiff_t tap_step;
    size_t first_source; /* the padded pixel under the first pixel's first tap */
};

/* Lengths are in floats. */
struct geometry {
    const struct ps_attributes *a;
    bool is_forward;
    struct ps_extent x, y, source, result; /* of a strip */
    struct ps_padded_shape padded, padded_x;
    size_t ins;                 /* the channels of a padded pixel; a gap may follow */
    size_t outs;                /* the result's channels, in whole vectors */
    size_t band_step;           /* from pixel to pixel */
    size_t phase_count, stride; /* along each axis */
    size_t band_rows;
};

/* Wide enough for every phase's windows, on all four sides. */
static size_t dy_border(const struct ps_attributes *a)
{
    size_t before = (a->size - 1 - a->pad) / a->stride;
    size_t below = (a->in.height - 1 + a->pad) / a->stride + 1 - a->out.height;
    size_t right = (a->in.width - 1 + a->pad) / a->stride + 1 - a->out.width;
    return PS_MAX(before, PS_MAX(below, right));
}

static struct ps_padded_shape padded_shape(struct ps_extent e, size_t border, size_t pixel_step)
{
    struct ps_padded_shape shape = {.border = border, .pixel_step = ps_skew_step(pixel_step)};
    shape.height = e.height + 2 * border;
    shape.width = e.width + 2 * border;
    return shape;
}

/* In rows of y. */
static size_t strip_height(const struct ps_attributes *a)
{
    if (a->size > 1)
        return a->out.height;
    size_t pixels = a->in.channels * a->out.channels <= CACHED_WEIGHTS ? SHORT_STRIP : LONG_STRIP;
    return ps_even_part(a->out.height, ps_divide_up(pixels, a->out.width));
}

/* For the strip from that row of y on. */
static void set_strip(struct geometry *g, size_t first_row)
{
    const struct ps_attributes *a = g->a;
    g->x = a->in;
    g->y = a->out;
    g->y.height = PS_MIN(strip_height(a), a->out.height - first_row);
    if (a->size == 1)
        g->x.height = PS_MIN(g->y.height * a->stride, a->in.height - first_row * a->stride);
    g->source = g->is_forward ? g->x : g->y;
    g->result = g->is_forward ? g->y : g->x;
}

static struct geometry geometry_of(const struct ps_fused_op *fused)
{
    const struct ps_attributes *a = fused->attributes;
    struct geometry g = {.a = a, .is_forward = fused->kind == PS_FUSED_CONV};
    set_strip(&g, 0);
    g.ins = g.is_forward ? a->in.channels : ps_whole_vectors(a->out.channels);
    g.outs = ps_whole_vectors(g.result.channels);
    g.padded_x = padded_shape(g.x, a->pad, a->in.channels);
    size_t border = !g.is_forward && fused->node ? dy_border(a) : 0;
    g.padded = g.is_forward ? g.padded_x : padded_shape(g.y, border, g.ins);
    g.phase_count = g.is_forward ? 1 : a->stride;
    g.stride = g.is_forward ? a->stride : 1;
    g.band_step = ps_skew_step(g.outs);
    size_t rows = ps_divide_up(BAND_PIXELS, ps_divide_up(g.result.width, g.phase_count));
    g.band_rows = a->size == 1 ? g.result.height : PS_MIN(rows * g.phase_count, g.result.height);
    return g;
}

static struct phase phase_of(const struct geometry *g, size_t first_pixel)
{
    const struct ps_attributes *a = g->a;
    size_t first_tap = (first_pixel + a->pad) % a->stride;
    if (g->is_forward)
        return (struct phase){.tap_count = a->size, .tap_step = 1};
    if (first_tap >= a->size)
        return (struct phase){0};
    size_t count = ps_divide_up(a->size - first_tap, a->stride);
    return (struct phase){.tap_count = count,
                          .first_tap = first_tap + (count - 1) * a->stride,
                          .tap_step = -(ptrdiff_t)a->stride,
                          .first_source =
                              g->padded.border + (first_pixel + a->pad) / a->stride + 1 - count};
}

/* How many of the source's channels share one float. */
static size_t pairing_of(const struct ps_cpu_call *c, const struct geometry *g)
{
    return c->is_bf16 && g->ins % 2 == 0 ? 2 : 1;
}

/* The state of one kernel call. */
struct work {
    const struct ps_cpu_call *call;
    struct geometry g;
    struct ps_chain_pass before, after;
    const float *packed;
    float *padded, *padded_x, *band;
    float *bf16_source, *bf16_x;
    bool is_padded;
    bool prefetches; /* as the records are too large for the runner to prefetch */
};

static size_t lay_out(struct work *w, float *scratch)
{
    const struct geometry *g = &w->g;
    float **blocks[] = {&w->padded, &w->padded_x, &w->band, &w->bf16_source, &w->bf16_x};
    size_t counts[] = {ps_padded_count(g->padded), ps_padded_count(g->padded_x),
                       g->band_rows * g->result.width * g->band_step, ps_padded_count(g->padded),
                       ps_padded_count(g->padded_x)};
    return ps_lay_out_blocks(scratch, blocks, counts, PS_COUNT_OF(counts));
}

static struct ps_cpu_needs needs(const struct ps_fused_op *fused)
{
    struct work w = {.g = geometry_of(fused)};
    struct ps_cpu_needs n = ps_chain_needs(fused);
    if (fused->node)
        n.prepared += w.g.a->size * w.g.a->size * w.g.ins * w.g.outs * sizeof(float);
    n.scratch += lay_out(&w, NULL) * sizeof(float);
    n.partial += ps_filter_sums_size(fused);
    n.splits_weight_gradient = ps_filter_sums_size(fused) >= MANY_WEIGHTS * sizeof(float) &&
                               ps_extent_pixels(w.g.a->out) <= FEW_PIXELS;
    return n;
}

/* This call's share of one tap's weights for a block of outs. */
static void pack_tap(const struct ps_cpu_call *c, const struct geometry *g,
                     const struct ps_filter *filter, size_t tap, size_t channel, size_t block,
                     float *packed)
{
    size_t pairing = pairing_of(c, g), end;
    for (size_t n = ps_cpu_share(c, ps_divide_up(g->ins, PS_FILTER_INS), &end); n < end; n++) {
        size_t in = n * PS_FILTER_INS, count = PS_MIN(PS_FILTER_INS, g->ins - in);
        for (size_t k = 0; k < block; k += PS_LANES) {
            ps_vector v[PS_FILTER_INS];
            ps_filter_read(filter, tap, in, channel + k, v);
            float *to = packed + in / pairing * block + k;
            for (size_t i = 0; i < count; i += pairing, to += block)
                PS_VECTOR(to) = pairing == 2 ? ps_simd_pack_bf16(v[i], v[i + 1]) : v[i];
        }
    }
}

static float *pack_phase(const struct ps_cpu_call *c, const struct geometry *g,
                         const struct ps_filter *filter, struct phase down, struct phase right,
                         float *packed)
{
    size_t depth = g->ins / pairing_of(c, g);
    for (size_t channel = 0, block; channel < g->outs; channel += block) {
        block = ps_block_size(g->outs - channel);
        for (size_t t = 0; t < down.tap_count * right.tap_count; t++, packed += depth * block) {
            size_t row = down.first_tap + t / right.tap_count * (size_t)down.tap_step;
            size_t column = right.first_tap + t % right.tap_count * (size_t)right.tap_step;
            pack_tap(c, g, filter, row * g->a->size + column, channel, block, packed);
        }
    }
    return packed;
}

static void prepare(const struct ps_cpu_call *c)
{
    ps_chain_prepare(c);
    if (!c->fused->node)
        return;
    const struct geometry g = geometry_of(c->fused);
    const struct ps_filter filter = ps_filter_open(c);
    float *packed = c->prepared + ps_chain_needs(c->fused).prepared / sizeof(float);
    for (size_t row = 0; row < g.phase_count; row++)
        for (size_t column = 0; column < g.phase_count; column++)
            packed = pack_phase(c, &g, &filter, phase_of(&g, row), phase_of(&g, column), packed);
}

static void convolve_band(const struct work *w, const float *padded, const float *packed,
                          size_t first_row, size_t row_count)
{
    const struct geometry *g = &w->g;
    size_t pairing = pairing_of(w->call, g), phases = g->phase_count;
    size_t step = g->padded.pixel_step / pairing, row_step = g->padded.width * step;
    for (size_t row = 0; row < PS_MIN(phases, row_count); row++) {
        for (size_t column = 0; column < phases; column++) {
            struct phase down = phase_of(g, row), right = phase_of(g, column);
            struct ps_microkernel tiles = {
                .height = ps_divide_up(row_count - row, phases),
                .width = ps_divide_up(g->result.width - PS_MIN(column, g->result.width), phases),
                .channels = g->outs,
                .in_row_step = g->stride * row_step,
                .in_column_step = g->stride * step,
                .out_row_step = phases * g->result.width * g->band_step,
                .out_column_step = phases * g->band_step,
                .window_rows = down.tap_count,
                .window_columns = right.tap_count,
                .run = g->ins / pairing,
                .window_column_step = step,
                .window_row_step = row_step,
                .is_bf16 = pairing == 2,
                .prefetch = w->call->prefetch,
            };
            size_t top = down.first_source + first_row / phases * g->stride;
            if (tiles.width > 0)
                ps_microkernel_conv(&tiles, padded + top * row_step + right.first_source * step,
                                    packed,
                                    w->band + (row * g->result.width + column) * g->band_step);
            packed += tiles.window_rows * tiles.window_columns * tiles.run * g->outs;
        }
    }
}

static void convolve(struct work *w, const float *padded, const float *packed, size_t first_row)
{
    const struct geometry *g = &w->g;
    if (pairing_of(w->call, g) == 2) {
        ps_floats_to_bf16((uint8_t *)w->bf16_source, padded,
                          (g->source.height + 2 * g->padded.border) * g->padded.width *
                              g->padded.pixel_step);
        padded = w->bf16_source;
    }
    for (size_t row = 0; row < g->result.height; row += g->band_rows) {
        size_t row_count = PS_MIN(g->band_rows, g->result.height - row);
        size_t stream_count = w->call->prefetch->count;
        if (w->prefetches)
            ps_chain_prefetch(&w->after, first_row + row, row_count, w->call->prefetch);
        convolve_band(w, padded, packed, row, row_count);
        w->call->prefetch->count = PS_MIN(w->call->prefetch->count, stream_count);
        ps_chain_run(&w->after, first_row + row, row_count,
                     &(struct ps_pixel_grid){w->band, g->result.width * g->band_step, g->band_step},
                     NULL);
    }
}

/* Pairs each of row_count rows with the one `gap` below it, or with zeros. */
static void pair_rows(float *to, const float *from, size_t row_step, size_t length,
                      size_t row_count, size_t gap)
{
    for (size_t row = 0; row < row_count; row++, from += row_step, to += row_step) {
        for (size_t k = 0; k < length; k += PS_LANES) {
            size_t count = PS_MIN(PS_LANES, length - k);
            ps_vector below = row + gap < row_count ? ps_simd_load(from + gap * row_step + k, count)
                                                    : (ps_vector){0};
            ps_simd_store(to + k, ps_simd_pack_bf16(ps_simd_load(from + k, count), below), count);
        }
    }
}

static const float *x_at(const struct work *w, size_t row)
{
    struct ps_extent e = w->g.x;
    return w->call->at[w->call->fused->weight_node->inputs[1]] + row * e.width * e.channels;
}

/* Returns the strip's x with its padding, copied only if need be. */
static const float *pad_x(const struct work *w, const float *x)
{
    const struct ps_attributes *a = w->g.a;
    size_t step = w->g.padded_x.pixel_step, channels = a->in.channels;
    size_t run = step == channels ? a->in.width : 1; /* pixels that are copied at once */
    if (a->pad == 0 && step == channels)
        return x;
    for (size_t row = 0; row < w->g.x.height; row++)
        for (size_t column = 0; column < a->in.width; column += run, x += run * channels)
            memcpy(w->padded_x + ((row + a->pad) * w->g.padded_x.width + column + a->pad) * step, x,
                   run * channels * sizeof *x);
    return w->padded_x;
}

static void correlate(const struct work *w, const float *padded, size_t first_x_row)
{
    const struct geometry *g = &w->g;
    const struct ps_attributes *a = g->a;
    size_t x_step = g->padded_x.pixel_step, x_row = g->padded_x.width * x_step;
    size_t dy_step = g->padded.pixel_step, dy_row = g->padded.width * dy_step;
    size_t pairing = w->call->is_bf16 ? 2 : 1;
    const float *x = pad_x(w, x_at(w, first_x_row));
    const float *dy = padded + g->padded.border * dy_row + g->padded.border * dy_step;
    if (pairing == 2) {
        pair_rows(w->bf16_x, x, x_row, x_row, g->x.height + 2 * a->pad, a->stride);
        pair_rows(w->bf16_source, dy, dy_row, a->out.width * dy_step, g->y.height, 1);
        x = w->bf16_x;
        dy = w->bf16_source;
    }
    struct ps_microkernel tiles = {
        .height = ps_divide_up(g->y.height, pairing),
        .width = a->out.width,
        .channels = g->ins,
        .in_row_step = pairing * a->stride * x_row,
        .in_column_step = a->stride * x_step,
        .out_row_step = pairing * dy_row,
        .out_column_step = dy_step,
        .window_rows = a->size,
        .window_columns = a->size,
        .run = a->in.channels,
        .window_column_step = x_step,
        .window_row_step = x_row,
        .sums_step = g->ins,
        .is_bf16 = pairing == 2,
        .prefetch = w->call->prefetch,
    };
    ps_microkernel_correlate(&tiles, x, dy, ps_filter_sums(w->call));
}

/* x_row and y_row are the strip's first rows, counted through the sub-batch. The next strip has
 * `next_count` rows of y. */
static void take_strip(struct work *w, const struct ps_pixel_grid *inside, size_t x_row,
                       size_t y_row, size_t next_count)
{
    const struct ps_cpu_call *c = w->call;
    const struct geometry *g = &w->g;
    size_t row = g->is_forward ? x_row : y_row, stream_count = c->prefetch->count;
    const float *padded =
        w->is_padded ? w->padded : w->before.source + row * g->source.width * g->source.channels;
    if (w->is_padded)
        ps_chain_run(&w->before, row, g->source.height, NULL, inside);
    if (w->prefetches && next_count) {
        size_t x_count = (next_count - 1) * g->a->stride + 1;
        if (c->fused->weight_node)
            ps_cache_prefetch(c->prefetch, x_at(w, x_row + g->x.height),
                              x_count * g->x.width * g->x.channels);
        ps_chain_prefetch(&w->before, row + g->source.height, g->is_forward ? x_count : next_count,
                          c->prefetch);
    }
    if (c->fused->weight_node)
        correlate(w, padded, x_row);
    if (c->fused->node)
        convolve(w, padded, w->packed, g->is_forward ? y_row : x_row);
    c->prefetch->count = PS_MIN(c->prefetch->count, stream_count);
}

static void run(const struct ps_cpu_call *c)
{
    const struct ps_attributes *a = c->a;
    struct ps_cpu_needs chains = ps_chain_needs(c->fused);
    struct work w = {.call = c,
                     .g = geometry_of(c->fused),
                     .before = ps_chain_open(c, PS_PROLOGUE),
                     .after = ps_chain_open(c, PS_EPILOGUE),
                     .packed = c->prepared + chains.prepared / sizeof(float)};
    const struct geometry *g = &w.g;
    lay_out(&w, c->scratch + chains.scratch / sizeof(float));
    w.is_padded = a->pad > 0 || g->padded.border > 0 ||
                  g->padded.pixel_step != g->source.channels ||
                  ps_chain_step_mask(&c->fused->prologue) != 0;
    w.prefetches = PS_MAX(ps_extent_count(a->in), ps_extent_count(a->out)) * sizeof(float) >
                   PS_PREFETCH_VALUE_SIZE;
    struct ps_pixel_grid inside = ps_padded_open(w.padded, g->padded, g->source);
    if (c->fused->weight_node)
        ps_padded_open(w.padded_x, g->padded_x, g->x);
    for (size_t record = 0; record < c->record_count; record++) {
        for (size_t row = 0; row < a->out.height; row += g->y.height) {
            set_strip(&w.g, row);
            take_strip(&w, &inside, record * a->in.height + row * a->stride,
                       record * a->out.height + row,
                       PS_MIN(g->y.height, a->out.height - row - g->y.height));
        }
    }
    ps_chain_close(&w.before);
    ps_chain_close(&w.after);
}

const struct ps_cpu_kernel PS_PER_ISA(ps_cpu_conv) = {.needs = needs,
                                                      .prepare = prepare,
                                                      .sub_batch = run,
                                                      .finish = ps_filter_finish,
                                                      .method = "direct"};
