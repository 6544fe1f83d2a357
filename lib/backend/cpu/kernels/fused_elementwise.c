#include "backend/cpu/kernels/dispatch.h"
#include "backend/cpu/kernels/fused_elementwise_layout.h"
#include "backend/cpu/kernels/prefetch.h"

/* What a chain does. As constants, these flags specialize the inlined loops. */
enum trait {
    SLOPE = 1 << 0,
    SHIFT = 1 << 1,
    AFFINE = 1 << 2,
    ADD = 1 << 3,
    RELU = 1 << 4,
    GATE = 1 << 5,
    TOTAL = 1 << 6,    /* sums the result */
    MOMENTS = 1 << 7,  /* sums the result's distances from an origin, and their squares */
    PRODUCTS = 1 << 8, /* sums the result, and its products with batch norm's centred input */
    KEEPS = 1 << 9,    /* stores the result */
    PASSES = 1 << 10,  /* writes to a grid */
    SUMS = TOTAL | MOMENTS | PRODUCTS,
};

enum {
    LARGE_CHANNELS = 64,
    LARGE_COUNT = 16 << 10,  /* of floats in a record */
    SUMMED_PIXELS_MAX = 512, /* summed as floats, before the sums move to doubles */
};

static unsigned traits_of(const struct ps_unit *unit, enum ps_side side)
{
    static const unsigned by_op[PS_OP_COUNT] = {
        [PS_OP_NORM_GRADIENT] = SLOPE,
        [PS_OP_BIAS] = SHIFT,
        [PS_OP_NORM] = AFFINE,
        [PS_OP_ADD] = ADD,
        [PS_OP_RELU] = RELU,
        [PS_OP_RELU_GRADIENT] = GATE,
        [PS_OP_BIAS_GRADIENT] = TOTAL,
        [PS_OP_MOMENTS] = MOMENTS,
        [PS_OP_NORM_WEIGHT_GRADIENT] = PRODUCTS,
    };
    const struct ps_blend *blend = blend_of(unit, side);
    unsigned traits = blend->result ? KEEPS : 0;
    for (size_t i = 0; i < PS_BLEND_STEP_COUNT; i++)
        traits |= blend->steps[i] ? by_op[blend->steps[i]->op] : 0;
    if (traits & AFFINE)
        traits = is_folded(unit, side) ? (traits & ~(unsigned)AFFINE) | SHIFT
                                       : traits & ~(unsigned)SHIFT;
    return traits;
}

static const float *second_input(const struct ps_cpu_call *c, const struct ps_node *node)
{
    return node ? c->at[node->inputs[1]] : NULL;
}

struct ps_blender ps_blender_open(const struct ps_cpu_call *c, enum ps_side side)
{
    const struct ps_blend *blend = blend_of(c->unit, side);
    struct ps_cpu_needs before = needs_up_to(c->unit, side);
    struct ps_blender b = {
        .traits = traits_of(c->unit, side),
        .extent = extent_of(c->unit, side),
        .factors = c->prepared + before.prepared / sizeof(float),
        .source = c->at[blend->source],
        .slope_x = second_input(c, blend->steps[PS_BLEND_SLOPE]),
        .addend = c->at[blend->addend],
        .gate = second_input(c, blend->steps[PS_BLEND_GATE]),
        .sum_x = second_input(c, blend->steps[PS_BLEND_SUM]),
        .result = c->at[blend->result],
        .sums = c->scratch + before.scratch / sizeof(float),
        .totals = (void *)(c->partial + before.partial),
    };
    b.is_large = b.extent.channels >= LARGE_CHANNELS && ps_extent_count(b.extent) >= LARGE_COUNT;
    if (b.traits & SUMS)
        memset(b.sums, 0, SUM_ROWS * row_length(b.extent) * sizeof(float));
    return b;
}

/* A contiguous run of pixels, which starts `at` floats into the chain's values. */
struct chunk {
    size_t at, row_count, width;
    const float *from;
    size_t from_row_step, from_pixel_step;
    struct ps_grid to;
};

/* The factors and running sums of one vector of channels. */
struct lanes {
    ps_vector centre, scale, shift, pass, origin, first_sum, second_sum;
};

PS_INLINE ps_vector blend_vector(const struct ps_blender *b, struct lanes *l, ps_vector v,
                                 size_t at, unsigned traits, size_t count)
{
    if (traits & SLOPE)
        v = ps_multiply_add((v + l->shift) * l->pass, ps_load(b->slope_x + at, count) - l->centre,
                            l->scale);
    if (traits & SHIFT)
        v += l->shift;
    if (traits & AFFINE)
        v = ps_multiply_add(l->shift, v - l->centre, l->scale);
    if (traits & ADD)
        v += ps_load(b->addend + at, count);
    if (traits & RELU) /* a NaN passes, so that it reaches the loss and is noticed */
        v = ps_where(~(v < 0), v);
    if (traits & GATE)
        v = ps_where(ps_load(b->gate + at, count) > 0, v);
    if (traits & MOMENTS) {
        l->first_sum += v - l->origin;
        l->second_sum = ps_multiply_add(l->second_sum, v - l->origin, v - l->origin);
    }
    if (traits & (TOTAL | PRODUCTS))
        l->first_sum += v;
    if (traits & PRODUCTS)
        l->second_sum =
            ps_multiply_add(l->second_sum, v, ps_load(b->sum_x + at, count) - l->origin);
    if (traits & KEEPS)
        ps_store(b->result + at, v, count);
    return v;
}

PS_INLINE struct lanes open_lanes(const struct ps_blender *b, size_t k, unsigned traits)
{
    size_t length = row_length(b->extent);
    const float *factors = b->factors + k;
    const float *origin =
        traits & MOMENTS ? b->sums + ORIGINS * length + k : factors + MEANS * length;
    return (struct lanes){.centre = PS_VECTOR(factors + CENTRES * length),
                          .scale = PS_VECTOR(factors + SCALES * length),
                          .shift = PS_VECTOR(factors + SHIFTS * length),
                          .pass = PS_VECTOR(factors + PASS_FACTORS * length),
                          .origin = PS_VECTOR(origin)};
}

PS_INLINE void close_lanes(const struct ps_blender *b, const struct lanes *l, size_t k,
                           unsigned traits)
{
    size_t length = row_length(b->extent);
    if (traits & SUMS) {
        PS_VECTOR(b->sums + FIRST_SUMS * length + k) += l->first_sum;
        PS_VECTOR(b->sums + SECOND_SUMS * length + k) += l->second_sum;
    }
}

/* One vector of channels, through all of the chunk's pixels. */
PS_INLINE void blend_lanes(const struct ps_blender *b, const struct chunk *c, size_t k,
                           unsigned traits, size_t count)
{
    size_t channels = b->extent.channels, at = c->at + k;
    struct lanes l = open_lanes(b, k, traits);
    for (size_t row = 0; row < c->row_count; row++) {
        size_t from = row * c->from_row_step + k, to = row * c->to.row_step + k;
        for (size_t end = at + c->width * channels; at < end; at += channels) {
            ps_vector v = blend_vector(b, &l, ps_load(c->from + from, count), at, traits, count);
            if (traits & PASSES)
                ps_store(c->to.first + to, v, count);
            from += c->from_pixel_step;
            to += c->to.pixel_step;
        }
    }
    close_lanes(b, &l, k, traits);
}

/* One pixel's whole vectors. */
PS_INLINE void blend_pixel(const struct ps_blender *b, const float *from, float *to, size_t at,
                           unsigned traits)
{
    for (size_t k = 0; k + PS_LANES <= b->extent.channels; k += PS_LANES) {
        struct lanes l = open_lanes(b, k, traits);
        ps_vector v = blend_vector(b, &l, PS_VECTOR(from + k), at + k, traits, PS_LANES);
        if (traits & PASSES)
            PS_VECTOR(to + k) = v;
        close_lanes(b, &l, k, traits);
    }
}

PS_INLINE void blend_vectors(const struct ps_blender *blender, const struct chunk *chunk,
                             unsigned traits)
{
    const struct ps_blender b = *blender; /* a copy, which no store can alias */
    const struct chunk c = *chunk;
    if (!b.is_large) {
        for (size_t k = 0; k + PS_LANES <= b.extent.channels; k += PS_LANES)
            blend_lanes(&b, &c, k, traits, PS_LANES);
        return;
    }
    for (size_t row = 0, at = c.at; row < c.row_count; row++)
        for (size_t p = 0; p < c.width; p++, at += b.extent.channels)
            blend_pixel(&b, c.from + row * c.from_row_step + p * c.from_pixel_step,
                        c.to.first + row * c.to.row_step + p * c.to.pixel_step, at, traits);
}

#define WITH_OWN_LOOP(traits)                                                                      \
    case traits:                                                                                   \
        blend_vectors(b, chunk, traits);                                                           \
        break

/* The chains of the usual networks get specialized loops, with no tests of the flags. */
static void blend_chunk(const struct ps_blender *b, const struct chunk *chunk, unsigned traits)
{
    switch (traits) {
        WITH_OWN_LOOP(PASSES);
        WITH_OWN_LOOP(KEEPS);
        WITH_OWN_LOOP(MOMENTS | KEEPS);
        WITH_OWN_LOOP(AFFINE | RELU | PASSES);
        WITH_OWN_LOOP(AFFINE | RELU | KEEPS);
        WITH_OWN_LOOP(AFFINE | ADD | RELU | KEEPS | PASSES);
        WITH_OWN_LOOP(SHIFT | RELU | KEEPS);
        WITH_OWN_LOOP(SHIFT | ADD | RELU | KEEPS);
        WITH_OWN_LOOP(AFFINE | KEEPS);
        WITH_OWN_LOOP(SLOPE | KEEPS);
        WITH_OWN_LOOP(SLOPE | PASSES);
        WITH_OWN_LOOP(SLOPE | KEEPS | PASSES);
        WITH_OWN_LOOP(PRODUCTS);
        WITH_OWN_LOOP(GATE | PRODUCTS | KEEPS);
        WITH_OWN_LOOP(ADD | GATE | PRODUCTS | KEEPS);
        WITH_OWN_LOOP(GATE | TOTAL | KEEPS);
        WITH_OWN_LOOP(GATE | TOTAL | PASSES);
    default:
        blend_vectors(b, chunk, traits);
    }
    size_t left = b->extent.channels % PS_LANES;
    if (left)
        blend_lanes(b, chunk, b->extent.channels - left, traits, left);
}

/* The moments are summed as distances from the first pixel, so a large mean costs no precision. */
static void find_origins(const struct ps_blender *b, struct chunk chunk)
{
    chunk.row_count = chunk.width = 1;
    chunk.to.first = b->sums + ORIGINS * row_length(b->extent);
    blend_chunk(b, &chunk, (b->traits & ~(unsigned)(MOMENTS | KEEPS)) | PASSES);
}

static void restart_sums(struct ps_blender *b)
{
    ps_blender_close(b);
    memset(b->sums, 0, SUM_ROWS * row_length(b->extent) * sizeof(float));
    b->summed_count = 0;
}

void ps_blender_run(struct ps_blender *b, size_t first_row, size_t row_count,
                    const struct ps_grid *from, const struct ps_grid *to)
{
    size_t width = b->extent.width, channels = b->extent.channels;
    size_t first = first_row * width * channels;
    if (!from && !to) { /* all is contiguous, so one long row will do */
        width *= row_count;
        row_count = 1;
    }
    size_t pixels = PS_MAX(CHUNK / channels, 4), rows = PS_MAX(pixels / width, 1);
    struct chunk c = {.from_row_step = width * channels, .from_pixel_step = channels};
    if (from)
        c = (struct chunk){.from_row_step = from->row_step, .from_pixel_step = from->pixel_step};
    c.to = to ? *to : (struct ps_grid){b->sums};
    for (size_t row = 0; row < row_count; row += rows) {
        for (size_t column = 0; column < width; column += pixels) {
            c.at = first + (row * width + column) * channels;
            c.row_count = PS_MIN(rows, row_count - row);
            c.width = PS_MIN(pixels, width - column);
            c.from = from ? from->first + row * from->row_step + column * from->pixel_step
                          : b->source + c.at;
            if (to)
                c.to.first = to->first + row * to->row_step + column * to->pixel_step;
            if (b->is_large && b->traits & SUMS && b->summed_count >= SUMMED_PIXELS_MAX)
                restart_sums(b);
            if (b->traits & MOMENTS && b->summed_count == 0)
                find_origins(b, c);
            b->summed_count += c.row_count * c.width;
            blend_chunk(b, &c, b->traits | (to ? PASSES : 0));
        }
    }
}

void ps_blender_foresee(const struct ps_blender *b, size_t first_row, size_t row_count,
                        struct ps_cpu_ahead *ahead)
{
    const float *result = b->result != b->addend ? b->result : NULL;
    const float *values[] = {result, b->sum_x, b->gate, b->addend, b->slope_x, b->source};
    size_t length = b->extent.width * b->extent.channels;
    for (size_t i = 0; i < PS_COUNT_OF(values); i++)
        if (values[i])
            ps_fetch_soon(ahead, values[i] + first_row * length, row_count * length);
}

void ps_blender_close(const struct ps_blender *b)
{
    size_t length = row_length(b->extent);
    const float *first = b->sums, *second = b->sums + length, *origin = b->sums + 2 * length;
    double pixels = (double)b->summed_count;
    for (size_t k = 0; b->traits & SUMS && k < b->extent.channels; k++) {
        b->totals[k] += first[k] + pixels * origin[k];
        b->totals[length + k] += second[k] + origin[k] * (2.0 * first[k] + pixels * origin[k]);
    }
}

struct ps_grid ps_frame_open(float *frame, struct ps_frame_shape shape, struct ps_extent extent)
{
    size_t step = shape.pixel_step, row = shape.width * step, held = extent.width * step;
    size_t corner = shape.border * row + shape.border * step, total = shape.height * row;
    bool has_spare_lanes = step != extent.channels && extent.channels % PS_LANES != 0;
    memset(frame, 0, (has_spare_lanes ? total : corner) * sizeof *frame);
    for (size_t r = 0; !has_spare_lanes && r < extent.height; r++) {
        size_t at = corner + r * row + held;
        memset(frame + at, 0, (r + 1 < extent.height ? row - held : total - at) * sizeof *frame);
    }
    return (struct ps_grid){frame + corner, row, step};
}

static void blend_bundle(const struct ps_cpu_call *c)
{
    struct ps_blender b = ps_blender_open(c, PS_AFTER);
    ps_blender_run(&b, 0, c->bundle_count * b.extent.height, NULL, NULL);
    ps_blender_close(&b);
}

const struct ps_cpu_kernel PS_OWN(ps_cpu_blend) = {.needs = ps_blend_needs,
                                                   .prepare = ps_blend_prepare,
                                                   .bundle = blend_bundle,
                                                   .finish = ps_blend_finish};
