/* CPU kernels for embedding lookups (a weighted sum of rows for each slot) and their gradients, and
 * for the pairwise interactions of a factorization machine.
 *
 * A lookup pools its slots while they are in registers. Its gradient stashes each record's dy, and
 * tasks then add those to the rows in the batch's order. */
#include "backend/cpu/kernels/dispatch.h"
#include "schema/feature_spec.h"
#include "tensor/table_spec.h"

#include <assert.h>

/* The loops take a strip of a row's columns at a time. A strip's width is a power of two that is
 * known once the loop is inlined, so its sums stay in registers. */
enum { STRIP_MAX = PS_LANES >= 8 ? 64 : 32, STRIP_VECTORS = STRIP_MAX / PS_LANES };

static size_t strip_width(size_t remaining)
{
    size_t width = STRIP_MAX;
    while (width > remaining)
        width /= 2;
    return width;
}

#define STRIP_CASE(width, function, ...)                                                           \
    case width:                                                                                    \
        if ((width) <= STRIP_MAX)                                                                  \
            function(__VA_ARGS__, PS_MIN(width, STRIP_MAX));                                       \
        break

/* Calls function(..., width) with the width as a constant. */
#define CALL_FOR_STRIP(width, ...)                                                                 \
    switch (width) {                                                                               \
        STRIP_CASE(1, __VA_ARGS__);                                                                \
        STRIP_CASE(2, __VA_ARGS__);                                                                \
        STRIP_CASE(4, __VA_ARGS__);                                                                \
        STRIP_CASE(8, __VA_ARGS__);                                                                \
        STRIP_CASE(16, __VA_ARGS__);                                                               \
        STRIP_CASE(32, __VA_ARGS__);                                                               \
        STRIP_CASE(64, __VA_ARGS__);                                                               \
    }

#define FOR_VECTORS(v, strip) PS_FOR_UNROLLED (v, ps_divide_up(strip, PS_LANES))

PS_INLINE ps_vector load(const float *floats, size_t v, size_t strip)
{
    return ps_simd_load_exactly(floats + v * PS_LANES, PS_MIN(strip, PS_LANES));
}

PS_INLINE void store(float *floats, size_t v, ps_vector vector, size_t strip)
{
    if (strip >= PS_LANES)
        PS_VECTOR_AT(floats, v) = vector;
    else
        ps_simd_store_exactly(floats, vector, strip);
}

/* One strip of a lookup. `slots` or `pooled` may be NULL. */
struct gather {
    const struct ps_bag_entries *bags;
    const float *values;
    float *slots, *pooled;
    size_t record_count, slot_count, width;
    bool pools_pairs;
};

PS_INLINE void add_entry(ps_vector *sums, const struct gather *g, const struct ps_bag_entry *entry,
                         bool squares, size_t strip)
{
    FOR_VECTORS (v, strip) {
        ps_vector row = load(g->values + entry->row * g->width, v, strip);
        ps_vector weight = ps_splat(entry->weight);
        sums[v] =
            squares ? ps_fma(sums[v], weight * row, weight * row) : ps_fma(sums[v], weight, row);
    }
}

/* For a lookup of which only the sum over the slots is read. */
PS_INLINE void gather_sums(const struct gather *g, bool squares, size_t strip)
{
    for (size_t r = 0; r < g->record_count; r++) {
        ps_vector even[STRIP_VECTORS] = {0}, odd[STRIP_VECTORS] = {0};
        const struct ps_bag_entry *entry = g->bags[r].first, *end = g->bags[r].end;
        for (; end - entry >= 2; entry += 2) {
            add_entry(even, g, entry, squares, strip);
            add_entry(odd, g, entry + 1, squares, strip);
        }
        if (entry < end)
            add_entry(even, g, entry, squares, strip);
        FOR_VECTORS (v, strip)
            store(g->pooled + r * g->width, v, even[v] + odd[v], strip);
    }
}

/* The pairs multiply each slot by the sum of the slots before it, which cancels less than the usual
 * difference of squares. */
PS_INLINE void gather_slots(const struct gather *g, bool squares, size_t strip)
{
    float *y = g->slots;
    for (size_t r = 0; r < g->record_count; r++) {
        ps_vector totals[STRIP_VECTORS] = {0}, products[STRIP_VECTORS] = {0};
        const struct ps_bag_entry *entry = g->bags[r].first, *end = g->bags[r].end;
        for (size_t slot = 0; slot < g->slot_count; slot++, y += g->width) {
            ps_vector sums[STRIP_VECTORS] = {0};
            for (; entry < end && entry->slot == slot; entry++)
                add_entry(sums, g, entry, squares, strip);
            FOR_VECTORS (v, strip) {
                store(y, v, sums[v], strip);
                products[v] = ps_fma(products[v], totals[v], sums[v]);
                totals[v] += sums[v];
            }
        }
        if (g->pooled)
            FOR_VECTORS (v, strip)
                store(g->pooled + r * g->width, v, g->pools_pairs ? products[v] : totals[v], strip);
    }
}

PS_INLINE void gather_strip(struct gather g, bool squares, size_t strip)
{
    assert(g.slots || g.pooled);
    if (g.slots && squares)
        gather_slots(&g, true, strip);
    else if (g.slots)
        gather_slots(&g, false, strip);
    else if (squares)
        gather_sums(&g, true, strip);
    else
        gather_sums(&g, false, strip);
}

static void gather(const struct ps_cpu_call *c)
{
    const struct ps_node *pooling = c->fused->pooling;
    const struct ps_batch_rows *rows = (const void *)c->in[1];
    size_t width = c->a->out.channels;
    for (size_t k = 0, strip; k < width; k += strip) {
        strip = strip_width(width - k);
        const struct gather g = {.bags = (const void *)c->in[0],
                                 .values = rows->values + k,
                                 .slots = c->fused->slots ? c->out[0] + k : NULL,
                                 .pooled = pooling ? c->at[pooling->outputs[0]] + k : NULL,
                                 .record_count = c->record_count,
                                 .slot_count = c->a->out.height,
                                 .width = width,
                                 .pools_pairs = pooling && pooling->op == PS_OP_PAIRS};
        CALL_FOR_STRIP(strip, gather_strip, g, c->a->squares)
    }
}

/* dx = the gradient of the pairs of x, or with no x that of a sum; plus any `addend`. */
struct unpool {
    const float *dy, *x, *addend;
    float *dx;
    size_t record_count, slot_count, width;
};

PS_INLINE void unpool_strip(struct unpool u, size_t k, size_t strip)
{
    size_t size = u.slot_count * u.width;
    for (size_t r = 0, first = k; r < u.record_count; r++, first += size) {
        ps_vector totals[STRIP_VECTORS] = {0}, dy[STRIP_VECTORS];
        FOR_VECTORS (v, strip)
            dy[v] = load(u.dy + r * u.width + k, v, strip);
        for (size_t at = first; u.x && at < first + size; at += u.width)
            FOR_VECTORS (v, strip)
                totals[v] += load(u.x + at, v, strip);
        for (size_t at = first; at < first + size; at += u.width) {
            FOR_VECTORS (v, strip) {
                ps_vector dx = dy[v];
                if (u.x)
                    dx *= totals[v] - load(u.x + at, v, strip);
                if (u.addend)
                    dx += load(u.addend + at, v, strip);
                store(u.dx + at, v, dx, strip);
            }
        }
    }
}

static void unpool(struct unpool u)
{
    for (size_t k = 0, strip; k < u.width; k += strip) {
        strip = strip_width(u.width - k);
        CALL_FOR_STRIP(strip, unpool_strip, u, k)
    }
}

/* Whether all slots of a record have the same dy, which is then stashed once. */
static bool shares_dy(const struct ps_fused_op *fused)
{
    return fused->pooling && fused->pooling->op == PS_OP_BROADCAST && !fused->prologue.addend;
}

static size_t stashed_count(const struct ps_fused_op *fused)
{
    struct ps_extent y = fused->attributes->out;
    return shares_dy(fused) ? y.channels : ps_extent_count(y);
}

/* Each task reads all entries. With narrow rows that is most of the work. */
static struct ps_cpu_needs scatter_needs(const struct ps_fused_op *fused)
{
    enum { TASK_WIDTH = 32, TASKS_MAX = 8 };
    size_t width = fused->attributes->out.channels;
    return (struct ps_cpu_needs){.stash = stashed_count(fused) * sizeof(float),
                                 .task_count = PS_MIN(ps_divide_up(width, TASK_WIDTH), TASKS_MAX),
                                 .tasks_repeat_work = true,
                                 .sub_batch_records = PS_SUB_BATCH_MAX};
}

static void stash_dy(const struct ps_cpu_call *c)
{
    const struct ps_node *pooling = c->fused->pooling;
    size_t count = stashed_count(c->fused);
    const float *dy = pooling ? c->at[pooling->inputs[0]] : c->in[0];
    float *stash = c->stash + c->round_offset * count;
    if (!pooling || shares_dy(c->fused))
        memcpy(stash, dy, c->record_count * count * sizeof *stash);
    else
        unpool((struct unpool){.dy = dy,
                               .x = c->at[pooling->inputs[1]],
                               .addend = c->at[c->fused->prologue.addend],
                               .dx = stash,
                               .record_count = c->record_count,
                               .slot_count = c->a->out.height,
                               .width = c->a->out.channels});
}

/* One strip of a lookup's gradient, for the rows [first_row, first_row + row_count). */
struct scatter {
    const struct ps_bag_entries *bags;
    const float *dy, *values;
    float *gradient;
    size_t record_count, record_step, slot_step, width;
    size_t first_row, row_count;
    bool takes_all_rows;
};

PS_INLINE void scatter_entry(const struct scatter *s, const float *dy,
                             const struct ps_bag_entry *entry, bool squares, size_t strip)
{
    size_t at = entry->row * s->width;
    ps_vector weight = ps_splat(entry->weight);
    dy += entry->slot * s->slot_step;
    FOR_VECTORS (v, strip) {
        ps_vector factor = weight;
        if (squares)
            factor *= 2 * weight * load(s->values + at, v, strip);
        store(s->gradient + at, v,
              ps_fma(load(s->gradient + at, v, strip), factor, load(dy, v, strip)), strip);
    }
}

PS_INLINE void scatter_records(const struct scatter *s, bool squares, size_t strip)
{
    enum { RUN = 64 };
    for (size_t r = 0; r < s->record_count; r++) {
        const float *dy = s->dy + r * s->record_step;
        const struct ps_bag_entry *entry = s->bags[r].first, *end = s->bags[r].end;
        for (; s->takes_all_rows && entry < end; entry++)
            scatter_entry(s, dy, entry, squares, strip);
        /* No processor could predict a branch on the row, so this lists the task's own entries. */
        while (entry < end) {
            const struct ps_bag_entry *own[RUN];
            size_t count = 0;
            for (; entry < end && count < RUN; entry++) {
                own[count] = entry;
                count += entry->row - s->first_row < s->row_count;
            }
            for (size_t i = 0; i < count; i++)
                scatter_entry(s, dy, own[i], squares, strip);
        }
    }
}

PS_INLINE void scatter_strip(struct scatter s, bool squares, size_t strip)
{
    if (squares)
        scatter_records(&s, true, strip);
    else
        scatter_records(&s, false, strip);
}

/* A task owns a range of rows, so each row's sum is in the batch's order however many there are. */
static void scatter(const struct ps_cpu_call *c)
{
    const struct ps_batch_rows *rows = (const void *)c->in[2];
    size_t width = c->a->out.channels, end, first = ps_cpu_share(c, rows->count, &end);
    if (first == end)
        return;
    if (c->is_first_round && !c->a->accumulates)
        memset(rows->gradient + first * width, 0, (end - first) * width * sizeof(float));
    for (size_t k = 0, strip; k < width; k += strip) {
        strip = strip_width(width - k);
        const struct scatter s = {.bags = (const void *)c->in[1],
                                  .dy = c->stash + k,
                                  .values = rows->values + k,
                                  .gradient = rows->gradient + k,
                                  .record_count = c->record_count,
                                  .record_step = stashed_count(c->fused),
                                  .slot_step = shares_dy(c->fused) ? 0 : width,
                                  .width = width,
                                  .first_row = first,
                                  .row_count = end - first,
                                  .takes_all_rows = c->part_count == 1};
        CALL_FOR_STRIP(strip, scatter_strip, s, c->a->squares)
    }
}

/* As gather_slots, for slots that no lookup has just made. */
PS_INLINE void pair_lanes(const float *x, float *y, size_t size, size_t width, size_t count)
{
    ps_vector sum = {0}, products = {0};
    for (size_t at = 0; at < size; at += width) {
        ps_vector v = ps_simd_load(x + at, count);
        products = ps_fma(products, sum, v);
        sum += v;
    }
    ps_simd_store(y, products, count);
}

static void pairs(const struct ps_cpu_call *c)
{
    size_t width = c->a->in.channels, size = ps_extent_count(c->a->in);
    for (size_t r = 0; r < c->record_count; r++) {
        const float *x = c->in[0] + r * size;
        float *y = c->out[0] + r * width;
        size_t k = 0;
        for (; k + PS_LANES <= width; k += PS_LANES)
            pair_lanes(x + k, y + k, size, width, PS_LANES);
        if (k < width)
            pair_lanes(x + k, y + k, size, width, width - k);
    }
}

static void pairs_gradient(const struct ps_cpu_call *c)
{
    unpool((struct unpool){.dy = c->in[0],
                           .x = c->in[1],
                           .dx = c->out[0],
                           .record_count = c->record_count,
                           .slot_count = c->a->in.height,
                           .width = c->a->in.channels});
}

const struct ps_cpu_kernel PS_PER_ISA(ps_cpu_embedding)[PS_OP_COUNT] = {
    [PS_OP_EMBED] = {.needs = ps_cpu_small_needs, .sub_batch = gather},
    [PS_OP_EMBED_GRADIENT] = {.needs = scatter_needs, .sub_batch = stash_dy, .task = scatter},
    [PS_OP_PAIRS] = {.needs = ps_cpu_small_needs, .sub_batch = pairs},
    [PS_OP_PAIRS_GRADIENT] = {.needs = ps_cpu_small_needs, .sub_batch = pairs_gradient},
};
