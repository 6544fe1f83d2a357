/* Winograd convolution, F(4x4, 3x3): a 3x3 convolution of stride 1 with a quarter of the
 * multiplications. winograd_transform.h has the transforms.
 *
 * Tiles are taken in spans. A span's windows are transformed, multiplied at each of the 36 points,
 * and transformed back. dx is a convolution of dy too, and the weight gradient is a correlation of
 * the same windows of dy with the tiles of x, so one transform serves both. */
#include "backend/cpu/kernels/batched_gemm.h"
#include "backend/cpu/kernels/conv_filter.h"
#include "backend/cpu/kernels/dispatch.h"
#include "backend/cpu/kernels/winograd_transform.h"

enum { SPAN = 32, SUB_BATCH_TILES = 64 };

/* Lengths are in floats. */
struct geometry {
    struct ps_extent source, result;
    size_t ins, outs; /* their channels, in whole vectors */
    size_t tile_rows, tile_columns;
    struct ps_padded_shape padded;
    size_t window_step, tile_step, weight_step; /* from one point's matrix to the next */
    size_t band_row_step;
};

static struct geometry geometry_of(const struct ps_fused_op *fused)
{
    const struct ps_attributes *a = fused->attributes;
    bool is_forward = fused->kind == PS_FUSED_CONV;
    struct geometry g = {.source = a->in, .result = a->out};
    if (!is_forward)
        g = (struct geometry){.source = a->out, .result = a->in};
    g.ins = ps_whole_vectors(g.source.channels);
    g.outs = ps_whole_vectors(g.result.channels);
    g.tile_rows = ps_divide_up(g.result.height, PS_TILE);
    g.tile_columns = ps_divide_up(g.result.width, PS_TILE);
    g.padded.border = is_forward ? a->pad : 2 - a->pad;
    g.padded.height = PS_TILE * g.tile_rows + 2;
    g.padded.width = PS_TILE * g.tile_columns + 2;
    g.padded.pixel_step = g.ins;
    /* The extra block keeps the 36 matrices out of each other's cache sets. */
    g.window_step = SPAN * g.ins + PS_BLOCK_FLOATS;
    g.tile_step = SPAN * g.outs + PS_BLOCK_FLOATS;
    g.weight_step = g.ins * g.outs + PS_BLOCK_FLOATS;
    g.band_row_step = PS_TILE * g.tile_columns * g.outs;
    return g;
}

/* The state of one kernel call. */
struct work {
    const struct ps_cpu_call *call;
    struct geometry g;
    struct ps_chain_pass after;
    const float *packed;
    float *padded, *windows, *tiles;
    float *band;                   /* a row of tiles of the result */
    float *correlation;            /* [36, outs, ins] */
    size_t done_count, held_count; /* of tiles: finished, and in the span */
};

/* Returns the scratch size in floats. */
static size_t lay_out(struct work *w, float *scratch, bool is_backward)
{
    const struct geometry *g = &w->g;
    float **blocks[] = {&w->padded, &w->windows, &w->tiles, &w->band, &w->correlation};
    size_t counts[] = {ps_padded_count(g->padded), PS_POINTS * g->window_step,
                       PS_POINTS * g->tile_step, PS_TILE * g->band_row_step,
                       is_backward ? PS_POINTS * g->weight_step : 0};
    return ps_lay_out_blocks(scratch, blocks, counts, PS_COUNT_OF(counts));
}

static struct ps_cpu_needs needs(const struct ps_fused_op *fused)
{
    struct work w = {.g = geometry_of(fused)};
    struct ps_cpu_needs n = ps_chain_needs(fused);
    n.prepared += PS_POINTS * w.g.weight_step * sizeof(float);
    n.scratch += lay_out(&w, NULL, fused->weight_node) * sizeof(float);
    n.partial += ps_filter_sums_size(fused);
    n.sub_batch_records = ps_divide_up(SUB_BATCH_TILES, w.g.tile_rows * w.g.tile_columns);
    n.has_many_weights = w.g.ins * w.g.outs > 128 * 128;
    return n;
}

/* For `count` ins and one vector of outs. `to` has `block` floats for each in. */
static void transform_weights(const struct geometry *g, ps_vector taps[9][PS_FILTER_INS],
                              size_t count, float *to, size_t block)
{
    const size_t step = (size_t)PS_FILTER_INS * PS_LANES;
    for (size_t i = 0; i < count; i++)
        ps_winograd_transform(ps_winograd_filter, 3, PS_WINDOW, (const float *)&taps[0][i],
                              3 * step, step, to + i * block, PS_WINDOW * g->weight_step,
                              g->weight_step);
}

static void prepare(const struct ps_cpu_call *c)
{
    ps_chain_prepare(c);
    const struct geometry g = geometry_of(c->fused);
    const struct ps_filter filter = ps_filter_open(c);
    float *packed = c->prepared + ps_chain_needs(c->fused).prepared / sizeof(float);
    bool is_forward = c->fused->kind == PS_FUSED_CONV;
    for (size_t channel = 0, block, end; channel < g.outs; channel += block) {
        block = ps_block_size(g.outs - channel);
        for (size_t n = ps_cpu_share(c, ps_divide_up(g.ins, PS_FILTER_INS), &end); n < end; n++) {
            for (size_t k = 0, in = n * PS_FILTER_INS; k < block; k += PS_LANES) {
                ps_vector taps[9][PS_FILTER_INS];
                for (size_t t = 0; t < 9; t++)
                    ps_filter_read(&filter, is_forward ? t : 8 - t, in, channel + k, taps[t]);
                transform_weights(&g, taps, PS_MIN(PS_FILTER_INS, g.ins - in),
                                  packed + channel * g.ins + in * block + k, block);
            }
        }
    }
}

static void transform_window(const struct geometry *g, const float *window, float *points)
{
    size_t ins = g->ins, row_step = g->padded.width * ins, step = g->window_step;
    for (size_t k = 0; k < ins; k += PS_LANES)
        ps_winograd_transform(ps_winograd_input, PS_WINDOW, PS_WINDOW, window + k, row_step, ins,
                              points + k, PS_WINDOW * step, step);
}

/* A tile's position in the sub-batch: its record, and its first pixel there. */
struct tile_position {
    size_t record, row, column;
};

static struct tile_position position_of(const struct geometry *g, size_t tile)
{
    size_t line = tile / g->tile_columns;
    return (struct tile_position){line / g->tile_rows, line % g->tile_rows * PS_TILE,
                                  tile % g->tile_columns * PS_TILE};
}

static void next_tile(const struct geometry *g, struct tile_position *s)
{
    s->column += PS_TILE;
    if (s->column < g->result.width)
        return;
    s->column = 0;
    s->row += PS_TILE;
    if (s->row >= g->result.height)
        *s = (struct tile_position){s->record + 1};
}

static void store_tiles(struct work *w)
{
    const struct geometry g = w->g;
    struct tile_position s = position_of(&g, w->done_count);
    for (size_t t = 0; t < w->held_count; t++, next_tile(&g, &s)) {
        const float *points = w->tiles + t * g.outs;
        float *tile = w->band + s.column * g.outs;
        for (size_t k = 0; k < g.outs; k += PS_LANES)
            ps_winograd_transform(ps_winograd_output, PS_WINDOW, PS_TILE, points + k,
                                  PS_WINDOW * g.tile_step, g.tile_step, tile + k, g.band_row_step,
                                  g.outs);
        if (s.column + PS_TILE >= g.result.width)
            ps_chain_run(&w->after, s.record * g.result.height + s.row,
                         PS_MIN(PS_TILE, g.result.height - s.row),
                         &(struct ps_pixel_grid){w->band, g.band_row_step, g.outs}, NULL);
    }
}

static void transform_x_tile(const struct geometry *g, const float *x, struct tile_position s,
                             float *points)
{
    const struct ps_extent e = g->result;
    size_t step = g->tile_step, rows = e.height - s.row, columns = e.width - s.column;
    x += ((s.record * e.height + s.row) * e.width + s.column) * e.channels;
    for (size_t k = 0; k < e.channels; k += PS_LANES) {
        const float *from = x + k;
        size_t row_step = e.width * e.channels, pixel_step = e.channels;
        ps_vector copy[PS_TILE][PS_TILE];
        if (rows < PS_TILE || columns < PS_TILE || e.channels - k < PS_LANES) {
            for (size_t r = 0; r < PS_TILE; r++)
                for (size_t p = 0; p < PS_TILE; p++)
                    copy[r][p] = r < rows && p < columns
                                     ? ps_simd_load(from + r * row_step + p * pixel_step,
                                                    PS_MIN(PS_LANES, e.channels - k))
                                     : (ps_vector){0};
            from = (const float *)copy;
            row_step = (size_t)PS_TILE * PS_LANES;
            pixel_step = PS_LANES;
        }
        ps_winograd_transform(ps_winograd_tile, PS_TILE, PS_WINDOW, from, row_step, pixel_step,
                              points + k, PS_WINDOW * step, step);
    }
}

/* The batched GEMM takes four rows at a time. */
static void clear_spare_rows(float *matrices, size_t step, size_t row_count, size_t length)
{
    size_t spare_count = ps_round_up(row_count, 4) - row_count;
    for (size_t point = 0; spare_count && point < PS_POINTS; point++)
        memset(matrices + point * step + row_count * length, 0,
               spare_count * length * sizeof(float));
}

static void correlate_span(struct work *w, struct ps_batched_gemm p)
{
    const struct geometry *g = &w->g;
    const float *x = w->call->at[w->call->fused->weight_node->inputs[1]];
    struct tile_position s = position_of(g, w->done_count);
    for (size_t t = 0; t < w->held_count; t++, next_tile(g, &s))
        transform_x_tile(g, x, s, w->tiles + t * g->outs);
    clear_spare_rows(w->tiles, g->tile_step, w->held_count, g->outs);
    /* The tiles and the windows change roles. */
    p.ins = g->outs;
    p.outs = g->ins;
    p.in_step = g->tile_step;
    p.out_step = g->window_step;
    ps_batched_gemm_correlate(&p, w->tiles, w->windows, w->correlation, w->done_count > 0);
}

static void finish_span(struct work *w)
{
    const struct geometry *g = &w->g;
    const struct ps_batched_gemm p = {.count = PS_POINTS,
                                      .row_count = ps_round_up(w->held_count, 4),
                                      .ins = g->ins,
                                      .outs = g->outs,
                                      .in_step = g->window_step,
                                      .out_step = g->tile_step,
                                      .weight_step = g->weight_step,
                                      .prefetch = w->call->prefetch};
    clear_spare_rows(w->windows, g->window_step, w->held_count, g->ins);
    if (w->call->fused->weight_node)
        correlate_span(w, p);
    ps_batched_gemm_forward(&p, w->windows, w->packed, w->tiles);
    store_tiles(w);
    w->done_count += w->held_count;
    w->held_count = 0;
}

static void add_to_filter_sums(const struct work *w)
{
    const struct geometry g = w->g;
    float *sums = ps_filter_sums(w->call);
    size_t count = g.result.channels * g.ins;
    for (size_t at = 0; at < count; at += PS_LANES) {
        ps_vector taps[9];
        ps_winograd_transform(ps_winograd_dfilter, PS_WINDOW, 3, w->correlation + at,
                              PS_WINDOW * g.weight_step, g.weight_step, (float *)taps,
                              3 * (size_t)PS_LANES, PS_LANES);
        PS_FOR_UNROLLED (t, 9)
            PS_VECTOR(sums + t * count + at) += taps[8 - t];
    }
}

static void run(const struct ps_cpu_call *c)
{
    struct ps_cpu_needs chains = ps_chain_needs(c->fused);
    struct ps_chain_pass before = ps_chain_open(c, PS_PROLOGUE);
    struct work w = {.call = c,
                     .g = geometry_of(c->fused),
                     .after = ps_chain_open(c, PS_EPILOGUE),
                     .packed = c->prepared + chains.prepared / sizeof(float)};
    const struct geometry *g = &w.g;
    lay_out(&w, c->scratch + chains.scratch / sizeof(float), c->fused->weight_node);
    struct ps_pixel_grid inside = ps_padded_open(w.padded, g->padded, g->source);
    for (struct tile_position s = {0}; s.record < c->record_count; next_tile(g, &s)) {
        if (s.row == 0 && s.column == 0)
            ps_chain_run(&before, s.record * g->source.height, g->source.height, NULL, &inside);
        transform_window(g, w.padded + s.row * inside.row_step + s.column * g->ins,
                         w.windows + w.held_count * g->ins);
        w.held_count++;
        if (w.held_count == SPAN)
            finish_span(&w);
    }
    if (w.held_count > 0)
        finish_span(&w);
    if (c->fused->weight_node)
        add_to_filter_sums(&w);
    ps_chain_close(&before);
    ps_chain_close(&w.after);
}

const struct ps_cpu_kernel PS_PER_ISA(ps_cpu_winograd) = {.needs = needs,
                                                          .prepare = prepare,
                                                          .sub_batch = run,
                                                          .finish = ps_filter_finish,
                                                          .method = "Winograd"};

/* A transform costs about as much as this many multiply-adds of vectors. */
enum { TRANSFORM_COST = 180 };

/* With more than this, reading the transformed weights costs more than the products save. */
enum { WEIGHTS_MAX = 256 * 256 };

bool PS_PER_ISA(ps_winograd_wins)(const struct ps_fused_op *fused)
{
    const struct ps_attributes *a = fused->attributes;
    if (a->size != 3 || a->stride != 1 || !fused->node)
        return false;
    struct geometry g = geometry_of(fused);
    size_t direct = 9 * ps_extent_pixels(g.result) * g.source.channels * g.outs;
    size_t tile = PS_POINTS * g.ins * g.outs + TRANSFORM_COST * (g.ins + g.outs);
    return g.ins * g.outs <= WEIGHTS_MAX && 5 * g.tile_rows * g.tile_columns * tile < 4 * direct;
}
