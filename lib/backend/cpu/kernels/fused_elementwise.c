#include "backend/cpu/kernels/dispatch.h"
#include "backend/cpu/kernels/fused_elementwise_layout.h"
#include "backend/cpu/kernels/prefetch.h"

/* What a chain does. As constants, these flags specialize the inlined loops. */
enum flag {
    NORM_GRADIENT = 1 << 0,
    SHIFT = 1 << 1,
    AFFINE = 1 << 2,
    ADD = 1 << 3,
    RELU = 1 << 4,
    RELU_GRADIENT = 1 << 5,
    TOTAL = 1 << 6,    /* sums the result */
    MOMENTS = 1 << 7,  /* sums the result's distances from an origin, and their squares */
    PRODUCTS = 1 << 8, /* sums the result, and its products with batch norm's centred input */
    STORE = 1 << 9,    /* stores the result */
    TO_GRID = 1 << 10, /* writes to a grid */
    SUMS = TOTAL | MOMENTS | PRODUCTS,
};

enum {
    LARGE_CHANNELS = 64,
    LARGE_COUNT = 16 << 10,  /* of floats in a record */
    SUMMED_PIXELS_MAX = 512, /* summed as floats, before the sums move to doubles */
};

static unsigned flags_of(const struct ps_fused_op *fused, enum ps_chain_position position)
{
    static const unsigned by_op[PS_OP_COUNT] = {
        [PS_OP_BATCH_NORM_GRADIENT] = NORM_GRADIENT,
        [PS_OP_BIAS] = SHIFT,
        [PS_OP_BATCH_NORM] = AFFINE,
        [PS_OP_ADD] = ADD,
        [PS_OP_RELU] = RELU,
        [PS_OP_RELU_GRADIENT] = RELU_GRADIENT,
        [PS_OP_BIAS_GRADIENT] = TOTAL,
        [PS_OP_MOMENTS] = MOMENTS,
        [PS_OP_BATCH_NORM_WEIGHT_GRADIENT] = PRODUCTS,
    };
    const struct ps_elementwise_chain *chain = chain_of(fused, position);
    unsigned flags = chain->result ? STORE : 0;
    for (size_t i = 0; i < PS_CHAIN_STEP_COUNT; i++)
        flags |= chain->steps[i] ? by_op[chain->steps[i]->op] : 0;
    if (flags & AFFINE)
        flags = is_folded(fused, position) ? (flags & ~(unsigned)AFFINE) | SHIFT
                                           : flags & ~(unsigned)SHIFT;
    return flags;
}

static const float *second_input(const struct ps_cpu_call *c, const struct ps_node *node)
{
    return node ? c->at[node->inputs[1]] : NULL;
}

struct ps_chain_pass ps_chain_open(const struct ps_cpu_call *c, enum ps_chain_position position)
{
    const struct ps_elementwise_chain *chain = chain_of(c->fused, position);
    struct ps_cpu_needs before = needs_up_to(c->fused, position);
    struct ps_chain_pass b = {
        .flags = flags_of(c->fused, position),
        .extent = extent_of(c->fused, position),
        .factors = c->prepared + before.prepared / sizeof(float),
        .source = c->at[chain->source],
        .norm_x = second_input(c, chain->steps[PS_CHAIN_NORM_GRADIENT]),
        .addend = c->at[chain->addend],
        .relu_y = second_input(c, chain->steps[PS_CHAIN_RELU_GRADIENT]),
        .sum_x = second_input(c, chain->steps[PS_CHAIN_SUM]),
        .result = c->at[chain->result],
        .sums = c->scratch + before.scratch / sizeof(float),
        .totals = (void *)(c->partial + before.partial),
    };
    b.is_large = b.extent.channels >= LARGE_CHANNELS && ps_extent_count(b.extent) >= LARGE_COUNT;
    if (b.flags & SUMS)
        memset(b.sums, 0, SUM_ROWS * row_length(b.extent) * sizeof(float));
    return b;
}

/* A contiguous run of pixels, which starts `at` floats into the chain's values. */
struct chunk {
    size_t at, row_count, width;
    const float *from;
    size_t from_row_step, from_pixel_step;
    struct ps_pixel_grid to;
};

/* The factors and running sums of one vector of channels. */
struct lanes {
    ps_vector centre, scale, shift, pass, origin, first_sum, second_sum;
};

PS_INLINE ps_vector apply_vector(const struct ps_chain_pass *b, struct lanes *l, ps_vector v,
                                 size_t at, unsigned flags, size_t count)
{
    if (flags & NORM_GRADIENT)
        v = ps_fma((v + l->shift) * l->pass, ps_simd_load(b->norm_x + at, count) - l->centre,
                   l->scale);
    if (flags & SHIFT)
        v += l->shift;
    if (flags & AFFINE)
        v = ps_fma(l->shift, v - l->centre, l->scale);
    if (flags & ADD)
        v += ps_simd_load(b->addend + at, count);
    if (flags & RELU)
        v = ps_simd_relu(v);
    if (flags & RELU_GRADIENT)
        v = ps_simd_keep(ps_simd_load(b->relu_y + at, count) > 0, v);
    if (flags & MOMENTS) {
        l->first_sum += v - l->origin;
        l->second_sum = ps_fma(l->second_sum, v - l->origin, v - l->origin);
    }
    if (flags & (TOTAL | PRODUCTS))
        l->first_sum += v;
    if (flags & PRODUCTS)
        l->second_sum = ps_fma(l->second_sum, v, ps_simd_load(b->sum_x + at, count) - l->origin);
    if (flags & STORE)
        ps_simd_store(b->result + at, v, count);
    return v;
}

PS_INLINE struct lanes open_lanes(const struct ps_chain_pass *b, size_t k, unsigned flags)
{
    size_t length = row_length(b->extent);
    const float *factors = b->factors + k;
    const float *origin =
        flags & MOMENTS ? b->sums + ORIGINS * length + k : factors + MEANS * length;
    return (struct lanes){.centre = PS_VECTOR(factors + CENTRES * length),
                          .scale = PS_VECTOR(factors + SCALES * length),
                          .shift = PS_VECTOR(factors + SHIFTS * length),
                          .pass = PS_VECTOR(factors + PASS_FACTORS * length),
                          .origin = PS_VECTOR(origin)};
}

PS_INLINE void close_lanes(const struct ps_chain_pass *b, const struct lanes *l, size_t k,
                           unsigned flags)
{
    size_t length = row_length(b->extent);
    if (flags & SUMS) {
        PS_VECTOR(b->sums + FIRST_SUMS * length + k) += l->first_sum;
        PS_VECTOR(b->sums + SECOND_SUMS * length + k) += l->second_sum;
    }
}

/* One vector of channels, through all of the chunk's pixels. */
PS_INLINE void apply_lanes(const struct ps_chain_pass *b, const struct chunk *c, size_t k,
                           unsigned flags, size_t count)
{
    size_t channels = b->extent.channels, at = c->at + k;
    struct lanes l = open_lanes(b, k, flags);
    for (size_t row = 0; row < c->row_count; row++) {
        size_t from = row * c->from_row_step + k, to = row * c->to.row_step + k;
        for (size_t end = at + c->width * channels; at < end; at += channels) {
            ps_vector v =
                apply_vector(b, &l, ps_simd_load(c->from + from, count), at, flags, count);
            if (flags & TO_GRID)
                ps_simd_store(c->to.first + to, v, count);
            from += c->from_pixel_step;
            to += c->to.pixel_step;
        }
    }
    close_lanes(b, &l, k, flags);
}

/* One pixel's whole vectors. */
PS_INLINE void apply_pixel(const struct ps_chain_pass *b, const float *from, float *to, size_t at,
                           unsigned flags)
{
    for (size_t k = 0; k + PS_LANES <= b->extent.channels; k += PS_LANES) {
        struct lanes l = open_lanes(b, k, flags);
        ps_vector v = apply_vector(b, &l, PS_VECTOR(from + k), at + k, flags, PS_LANES);
        if (flags & TO_GRID)
            PS_VECTOR(to + k) = v;
        close_lanes(b, &l, k, flags);
    }
}

PS_INLINE void apply_vectors(const struct ps_chain_pass *pass, const struct chunk *chunk,
                             unsigned flags)
{
    const struct ps_chain_pass b = *pass; /* a copy, which no store can alias */
    const struct chunk c = *chunk;
    if (!b.is_large) {
        for (size_t k = 0; k + PS_LANES <= b.extent.channels; k += PS_LANES)
            apply_lanes(&b, &c, k, flags, PS_LANES);
        return;
    }
    for (size_t row = 0, at = c.at; row < c.row_count; row++)
        for (size_t p = 0; p < c.width; p++, at += b.extent.channels)
            apply_pixel(&b, c.from + row * c.from_row_step + p * c.from_pixel_step,
                        c.to.first + row * c.to.row_step + p * c.to.pixel_step, at, flags);
}

#define SPECIALIZE(flags)                                                                          \
    case flags:                                                                                    \
        apply_vectors(b, chunk, flags);                                                            \
        break

/* The chains of the usual networks get specialized loops, with no tests of the flags. */
static void apply_chunk(const struct ps_chain_pass *b, const struct chunk *chunk, unsigned flags)
{
    switch (flags) {
        SPECIALIZE(TO_GRID);
        SPECIALIZE(STORE);
        SPECIALIZE(MOMENTS | STORE);
        SPECIALIZE(AFFINE | RELU | TO_GRID);
        SPECIALIZE(AFFINE | RELU | STORE);
        SPECIALIZE(AFFINE | ADD | RELU | STORE | TO_GRID);
        SPECIALIZE(SHIFT | RELU | STORE);
        SPECIALIZE(SHIFT | ADD | RELU | STORE);
        SPECIALIZE(AFFINE | STORE);
        SPECIALIZE(NORM_GRADIENT | STORE);
        SPECIALIZE(NORM_GRADIENT | TO_GRID);
        SPECIALIZE(NORM_GRADIENT | STORE | TO_GRID);
        SPECIALIZE(TOTAL);
        SPECIALIZE(PRODUCTS);
        SPECIALIZE(RELU_GRADIENT | PRODUCTS | STORE);
        SPECIALIZE(ADD | RELU_GRADIENT | PRODUCTS | STORE);
        SPECIALIZE(RELU_GRADIENT | TOTAL | STORE);
        SPECIALIZE(RELU_GRADIENT | TOTAL | TO_GRID);
    default:
        apply_vectors(b, chunk, flags);
    }
    size_t left = b->extent.channels % PS_LANES;
    if (left)
        apply_lanes(b, chunk, b->extent.channels - left, flags, left);
}

/* The moments are summed as distances from the first pixel, so a large mean costs no precision. */
static void find_origins(const struct ps_chain_pass *b, struct chunk chunk)
{
    chunk.row_count = chunk.width = 1;
    chunk.to.first = b->sums + ORIGINS * row_length(b->extent);
    apply_chunk(b, &chunk, (b->flags & ~(unsigned)(MOMENTS | STORE)) | TO_GRID);
}

static void restart_sums(struct ps_chain_pass *b)
{
    ps_chain_close(b);
    memset(b->sums, 0, SUM_ROWS * row_length(b->extent) * sizeof(float));
    b->summed_count = 0;
}

void ps_chain_run(struct ps_chain_pass *b, size_t first_row, size_t row_count,
                  const struct ps_pixel_grid *from, const struct ps_pixel_grid *to)
{
    size_t width = b->extent.width, channels = b->extent.channels;
    size_t first = first_row * width * channels;
    if (!from && !to) { /* all is contiguous, so one long row will do */
        width *= row_count;
        row_count = 1;
    }
    size_t least = b->flags == TOTAL && !to ? 64 : 4; /* a mere sum is too cheap for short chunks */
    size_t pixels = PS_MAX(CHUNK / channels, least), rows = PS_MAX(pixels / width, 1);
    struct chunk c = {.from_row_step = width * channels, .from_pixel_step = channels};
    if (from)
        c = (struct chunk){.from_row_step = from->row_step, .from_pixel_step = from->pixel_step};
    c.to = to ? *to : (struct ps_pixel_grid){b->sums};
    for (size_t row = 0; row < row_count; row += rows) {
        for (size_t column = 0; column < width; column += pixels) {
            c.at = first + (row * width + column) * channels;
            c.row_count = PS_MIN(rows, row_count - row);
            c.width = PS_MIN(pixels, width - column);
            c.from = from ? from->first + row * from->row_step + column * from->pixel_step
                          : b->source + c.at;
            if (to)
                c.to.first = to->first + row * to->row_step + column * to->pixel_step;
            if (b->is_large && b->flags & SUMS && b->summed_count >= SUMMED_PIXELS_MAX)
                restart_sums(b);
            if (b->flags & MOMENTS && b->summed_count == 0)
                find_origins(b, c);
            b->summed_count += c.row_count * c.width;
            apply_chunk(b, &c, b->flags | (to ? TO_GRID : 0));
        }
    }
}

void ps_chain_prefetch(const struct ps_chain_pass *b, size_t first_row, size_t row_count,
                       struct ps_cpu_prefetch *prefetch)
{
    const float *result = b->result != b->addend ? b->result : NULL;
    const float *values[] = {result, b->sum_x, b->relu_y, b->addend, b->norm_x, b->source};
    size_t length = b->extent.width * b->extent.channels;
    for (size_t i = 0; i < PS_COUNT_OF(values); i++)
        if (values[i])
            ps_cache_prefetch(prefetch, values[i] + first_row * length, row_count * length);
}

void ps_chain_close(const struct ps_chain_pass *b)
{
    size_t length = row_length(b->extent);
    const float *first = b->sums, *second = b->sums + length, *origin = b->sums + 2 * length;
    double pixels = (double)b->summed_count;
    for (size_t k = 0; b->flags & SUMS && k < b->extent.channels; k++) {
        b->totals[k] += first[k] + pixels * origin[k];
        b->totals[length + k] += second[k] + origin[k] * (2.0 * first[k] + pixels * origin[k]);
    }
}

struct ps_pixel_grid ps_padded_open(float *padded, struct ps_padded_shape shape,
                                    struct ps_extent extent)
{
    size_t step = shape.pixel_step, row = shape.width * step, held = extent.width * step;
    size_t corner = shape.border * row + shape.border * step, total = shape.height * row;
    bool has_spare_lanes = step != extent.channels && extent.channels % PS_LANES != 0;
    memset(padded, 0, (has_spare_lanes ? total : corner) * sizeof *padded);
    for (size_t r = 0; !has_spare_lanes && r < extent.height; r++) {
        size_t at = corner + r * row + held;
        memset(padded + at, 0, (r + 1 < extent.height ? row - held : total - at) * sizeof *padded);
    }
    return (struct ps_pixel_grid){padded + corner, row, step};
}

static void run_sub_batch(const struct ps_cpu_call *c)
{
    struct ps_chain_pass b = ps_chain_open(c, PS_EPILOGUE);
    ps_chain_run(&b, 0, c->record_count * b.extent.height, NULL, NULL);
    ps_chain_close(&b);
}

const struct ps_cpu_kernel PS_PER_ISA(ps_cpu_chain) = {.needs = ps_chain_needs,
                                                       .prepare = ps_chain_prepare,
                                                       .sub_batch = run_sub_batch,
                                                       .finish = ps_chain_finish};
