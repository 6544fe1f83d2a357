/* CPU kernels for embedding lookups (a weighted sum of rows for each slot) and their gradients, and
 * for the pairwise interactions of a factorization machine. */
#include "backend/cpu/kernels/dispatch.h"
#include "schema/feature_spec.h"
#include "tensor/table_spec.h"

/* to = factor * from, or with `accumulates`, to += factor * from. */
PS_INLINE void put_row(float *to, const float *from, float factor, size_t width, bool accumulates)
{
    size_t k = 0;
    for (; k + PS_LANES <= width; k += PS_LANES) {
        ps_vector term = factor * PS_VECTOR(from + k);
        if (accumulates)
            term += PS_VECTOR(to + k);
        PS_VECTOR(to + k) = term;
    }
    for (; k < width; k++)
        to[k] = accumulates ? to[k] + factor * from[k] : factor * from[k];
}

PS_INLINE void clear_rows(float *rows, size_t first, size_t end, size_t width)
{
    if (first < end)
        memset(rows + first * width, 0, (end - first) * width * sizeof *rows);
}

/* Adds to the row at `index`. The rows from *begun on are uninitialized, and only those that are
 * skipped get cleared, which saves a pass over all rows. */
PS_INLINE void add_row(float *rows, size_t *begun, size_t index, const float *from, float factor,
                       size_t width)
{
    if (index < *begun) {
        put_row(rows + index * width, from, factor, width, true);
        return;
    }
    clear_rows(rows, *begun, index, width);
    put_row(rows + index * width, from, factor, width, false);
    *begun = index + 1;
}

PS_INLINE void gather_rows(const struct ps_cpu_call *c, size_t width)
{
    const struct ps_bag_entries *bags = (const void *)c->in[0];
    const float *values = ((const struct ps_batch_rows *)(const void *)c->in[1])->values;
    size_t slot_count = c->a->out.height;
    for (size_t r = 0; r < c->record_count; r++) {
        float *y = c->out[0] + r * slot_count * width;
        size_t begun = 0;
        for (const struct ps_bag_entry *p = bags[r].first, *end = bags[r].end; p < end; p++)
            add_row(y, &begun, p->slot, values + p->row * width, p->weight, width);
        clear_rows(y, begun, slot_count, width);
    }
}

/* Inlined, it would cost the usual lookup registers. */
__attribute__((noinline)) static void gather_squares(const struct ps_cpu_call *c)
{
    const struct ps_bag_entries *bags = (const void *)c->in[0];
    const float *values = ((const struct ps_batch_rows *)(const void *)c->in[1])->values;
    size_t width = c->a->out.channels, slot_count = c->a->out.height;
    clear_rows(c->out[0], 0, c->record_count * slot_count, width);
    for (size_t r = 0; r < c->record_count; r++) {
        for (const struct ps_bag_entry *p = bags[r].first; p < bags[r].end; p++) {
            const float *row = values + p->row * width, factor = p->weight * p->weight;
            float *y = c->out[0] + (r * slot_count + p->slot) * width;
            PS_FOR_VECTORISED (k, width)
                y[k] += factor * row[k] * row[k];
        }
    }
}

static void gather(const struct ps_cpu_call *c)
{
    if (c->a->squares)
        gather_squares(c);
    else if (c->a->out.channels == 1)
        gather_rows(c, 1);
    else
        gather_rows(c, c->a->out.channels);
}

/* A task owns a range of rows and scans all indices, so each row's sum is in the batch's order
 * however the rows are divided among tasks. */
struct scatter {
    const struct ps_cpu_call *call;
    size_t task_count;
};

PS_INLINE void scatter_rows(const struct ps_cpu_call *c, size_t first, size_t end, size_t width)
{
    const struct ps_bag_entries *bags = (const void *)c->in[1];
    float *gradient = ((const struct ps_batch_rows *)(const void *)c->in[2])->gradient;
    size_t begun = c->a->accumulates ? end : first, size = c->a->out.height * width;
    for (size_t r = 0; r < c->batch_count; r++) {
        const float *dy = c->in[0] + r * size;
        for (const struct ps_bag_entry *p = bags[r].first, *last = bags[r].end; p < last; p++)
            if (p->row - first < end - first)
                add_row(gradient, &begun, p->row, dy + p->slot * width, p->weight, width);
    }
    clear_rows(gradient, begun, end, width);
}

static void scatter_squares(const struct ps_cpu_call *c, size_t first, size_t end)
{
    const struct ps_bag_entries *bags = (const void *)c->in[1];
    const struct ps_batch_rows *rows = (const void *)c->in[2];
    size_t width = c->a->out.channels, slot_count = c->a->out.height;
    clear_rows(rows->gradient, c->a->accumulates ? end : first, end, width);
    for (size_t r = 0; r < c->batch_count; r++) {
        for (const struct ps_bag_entry *p = bags[r].first; p < bags[r].end; p++) {
            if (p->row - first >= end - first)
                continue;
            const float *dy = c->in[0] + (r * slot_count + p->slot) * width,
                        *row = rows->values + p->row * width, factor = 2 * p->weight * p->weight;
            float *sums = rows->gradient + p->row * width;
            PS_FOR_VECTORISED (k, width)
                sums[k] += factor * row[k] * dy[k];
        }
    }
}

static void scatter_task(void *context, size_t task, size_t thread)
{
    const struct scatter *s = context;
    const struct ps_cpu_call *c = s->call;
    size_t count = ((const struct ps_batch_rows *)(const void *)c->in[2])->count;
    size_t first = count * task / s->task_count, end = count * (task + 1) / s->task_count;
    if (c->a->squares)
        scatter_squares(c, first, end);
    else if (c->a->out.channels == 1)
        scatter_rows(c, first, end, 1);
    else
        scatter_rows(c, first, end, c->a->out.channels);
}

static void scatter(const struct ps_cpu_call *c, struct ps_thread_pool *pool)
{
    /* With narrower rows, scanning the indices is most of the work. */
    enum { TASK_WIDTH = 32, TASKS_MAX = 8 };
    struct scatter s = {c, PS_MIN(ps_divide_up(c->a->out.channels, TASK_WIDTH), TASKS_MAX)};
    ps_thread_pool_run(pool, s.task_count, scatter_task, &s);
}

/* Multiplies each slot by the sum of the slots before it, which cancels less than the usual
 * difference of squares. */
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

PS_INLINE void unpair_lanes(const float *dy, const float *x, float *dx, size_t size, size_t width,
                            size_t count)
{
    ps_vector sum = {0}, derivative = ps_simd_load(dy, count);
    for (size_t at = 0; at < size; at += width)
        sum += ps_simd_load(x + at, count);
    for (size_t at = 0; at < size; at += width)
        ps_simd_store(dx + at, derivative * (sum - ps_simd_load(x + at, count)), count);
}

static void pairs_gradient(const struct ps_cpu_call *c)
{
    size_t width = c->a->in.channels, size = ps_extent_count(c->a->in);
    for (size_t r = 0; r < c->record_count; r++) {
        const float *dy = c->in[0] + r * width, *x = c->in[1] + r * size;
        float *dx = c->out[0] + r * size;
        size_t k = 0;
        for (; k + PS_LANES <= width; k += PS_LANES)
            unpair_lanes(dy + k, x + k, dx + k, size, width, PS_LANES);
        if (k < width)
            unpair_lanes(dy + k, x + k, dx + k, size, width, width - k);
    }
}

const struct ps_cpu_kernel PS_PER_ISA(ps_cpu_embedding)[PS_OP_COUNT] = {
    [PS_OP_EMBED] = {.needs = ps_cpu_small_needs, .sub_batch = gather},
    [PS_OP_EMBED_GRADIENT] = {.batch = scatter},
    [PS_OP_PAIRS] = {.needs = ps_cpu_small_needs, .sub_batch = pairs},
    [PS_OP_PAIRS_GRADIENT] = {.needs = ps_cpu_small_needs, .sub_batch = pairs_gradient},
};
