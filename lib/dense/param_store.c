#include "dense/param_store.h"

#include <stdlib.h>
#include <string.h>

enum { BLOCK = PS_SUM_FLOATS_MAX };

struct state {
    struct state *older;
    uint64_t version;
    size_t reference_count;
    _Alignas(PS_CACHE_LINE_SIZE) float vectors[];
};

struct ps_param_store {
    const struct ps_layout *layout;
    struct ps_slice slice;
    struct ps_optimizer optimizer;
    size_t count, vector_count;
    struct state *current; /* then the snapshots, the newest first */
    struct state *spare; /* allocated ahead, so that the step after a snapshot has no page faults */
    bool ignores_prior_steps;

    /* The step that has begun. */
    const struct state *before;
    struct ps_gradient_sum sum;
    float scale;
    double rate;
    uint64_t step;
};

static struct state *new_state(const struct ps_param_store *store, struct ps_error *err)
{
    return ps_allocate_aligned(
        sizeof(struct state) + store->vector_count * store->count * sizeof(float), err);
}

struct ps_param_store *ps_param_store_new(const struct ps_layout *layout, struct ps_slice slice,
                                          const struct ps_optimizer *optimizer, uint64_t seed,
                                          bool takes_snapshots, struct ps_error *err)
{
    struct ps_param_store *store = ps_allocate(1, sizeof *store, err);
    if (!store)
        return NULL;
    *store = (struct ps_param_store){.layout = layout,
                                     .slice = slice,
                                     .optimizer = *optimizer,
                                     .count = slice.end - slice.first,
                                     .vector_count = 1 + ps_optimizer_state_count(optimizer)};
    store->current = new_state(store, err);
    store->spare = takes_snapshots ? new_state(store, err) : NULL;
    if (!store->current || (takes_snapshots && !store->spare)) {
        ps_param_store_free(store);
        return NULL;
    }
    ps_layout_initialise(layout, seed, slice, store->current->vectors);
    return store;
}

void ps_param_store_free(struct ps_param_store *store)
{
    if (!store)
        return;
    for (struct state *state = store->current, *older; state; state = older) {
        older = state->older;
        free(state);
    }
    free(store->spare);
    free(store);
}

void ps_param_store_ignore_prior_steps(struct ps_param_store *store)
{
    store->ignores_prior_steps = true;
}

float *ps_param_store_vector(struct ps_param_store *store, size_t vector)
{
    return vector < store->vector_count ? store->current->vectors + vector * store->count : NULL;
}

/* The block that starts at `first`: within one tensor, and ending where every server's would. */
static struct ps_slice block_at(const struct ps_param_store *store, size_t first,
                                const struct ps_tensor **tensor)
{
    *tensor = ps_layout_at(store->layout, first);
    size_t end = PS_MIN((first / BLOCK + 1) * BLOCK, store->slice.end);
    return ps_tensor_intersect(*tensor, (struct ps_slice){first, end});
}

void ps_param_store_add_norm(const struct ps_param_store *store, struct ps_gradient_sum sum,
                             struct ps_exact_sum *squares)
{
    for (struct ps_slice block = {.end = store->slice.first}; block.end < store->slice.end;) {
        const struct ps_tensor *tensor;
        block = block_at(store, block.end, &tensor);
        if (tensor->kind != PS_TENSOR_DENSE || tensor->is_frozen)
            continue;
        float room[BLOCK];
        ps_slice_add_squares(squares, block,
                             ps_gradient_sum_read(sum, 1, block.first - store->slice.first,
                                                  block.end - block.first, room));
    }
}

static void update_running_mean(float *statistic, const float *observed, size_t count,
                                float momentum)
{
    for (size_t i = 0; i < count; i++)
        statistic[i] = (1 - momentum) * statistic[i] + momentum * observed[i];
}

int ps_param_store_begin_step(struct ps_param_store *store, struct ps_gradient_sum sum, float scale,
                              double rate, uint64_t step, struct ps_error *err)
{
    store->before = store->current;
    store->sum = sum;
    store->scale = scale;
    store->rate = rate;
    store->step = step;
    if (store->current->reference_count == 0)
        return 0;
    /* The snapshot keeps the current state, and ps_param_store_update fills a new one. */
    struct state *next = store->spare ? store->spare : new_state(store, err);
    if (!next)
        return -1;
    store->spare = NULL;
    next->older = store->current;
    store->current = next;
    return 0;
}

static struct ps_update update_of(const struct ps_param_store *store,
                                  const struct ps_tensor *tensor, double rate, uint64_t step)
{
    if (!store->ignores_prior_steps)
        step += tensor->prior_steps;
    return ps_update_of(&store->optimizer, rate, PS_MAX(step, 1));
}

void ps_param_store_update(struct ps_param_store *store, struct ps_slice range)
{
    const struct ps_tensor *previous = NULL;
    struct ps_update update = {0};
    for (struct ps_slice block = {.end = range.first}; block.end < range.end;) {
        const struct ps_tensor *tensor;
        block = block_at(store, block.end, &tensor);
        block.end = PS_MIN(block.end, range.end);
        size_t at = block.first - store->slice.first, count = block.end - block.first;
        float room[BLOCK], *vectors[1 + PS_STATE_VECTORS_MAX] = {store->current->vectors + at};
        for (size_t p = 0; p < store->vector_count; p++) {
            vectors[p] = store->current->vectors + p * store->count + at;
            if (store->before != store->current)
                memcpy(vectors[p], store->before->vectors + p * store->count + at,
                       count * sizeof(float));
        }
        if (store->sum.addend_count == 0 || tensor->is_frozen)
            continue;
        if (tensor != previous)
            update = update_of(store, tensor, store->rate, store->step);
        previous = tensor;
        bool is_statistic = tensor->kind == PS_TENSOR_STATISTIC;
        const float *sum =
            ps_gradient_sum_read(store->sum, is_statistic ? 1 : store->scale, at, count, room);
        if (is_statistic)
            update_running_mean(vectors[0], sum, count, (float)tensor->momentum);
        else
            update.apply(&update, vectors[0], vectors[1], vectors[2], sum, count);
    }
}

int ps_param_store_apply(struct ps_param_store *store, struct ps_gradient_sum sum, float scale,
                         double rate, uint64_t step, struct ps_error *err)
{
    if (ps_param_store_begin_step(store, sum, scale, rate, step, err) < 0)
        return -1;
    ps_param_store_update(store, store->slice);
    return 0;
}

void ps_param_store_look_ahead(const struct ps_param_store *store, struct ps_slice range,
                               double rate, uint64_t step, double step_count, float *out)
{
    for (struct ps_slice part = {.end = range.first}; part.end < range.end;) {
        const struct ps_tensor *tensor = ps_layout_at(store->layout, part.end);
        part = ps_tensor_intersect(tensor, range);
        struct ps_update update = update_of(store, tensor, rate, step);
        const float *vectors[1 + PS_STATE_VECTORS_MAX] = {NULL};
        for (size_t p = 0; p < store->vector_count; p++)
            vectors[p] =
                store->current->vectors + p * store->count + (part.first - store->slice.first);
        /* The optimizer state of a statistic or a frozen tensor is always 0, so it does not move.
         */
        ps_update_look_ahead(&update, step_count, vectors, out + (part.first - range.first),
                             part.end - part.first);
    }
}

void ps_param_store_snapshot(struct ps_param_store *store, uint64_t version, size_t reference_count)
{
    store->current->version = version;
    store->current->reference_count += reference_count;
}

void ps_param_store_release(struct ps_param_store *store, uint64_t version)
{
    for (struct state **link = &store->current; *link; link = &(*link)->older) {
        struct state *state = *link;
        if (state->reference_count == 0 || state->version != version)
            continue;
        if (--state->reference_count == 0 && state != store->current) {
            *link = state->older;
            free(store->spare);
            store->spare = state;
        }
        return;
    }
}

const float *ps_param_store_read_snapshot(const struct ps_param_store *store, uint64_t version,
                                          size_t vector)
{
    for (const struct state *state = store->current; state; state = state->older)
        if (state->reference_count > 0 && state->version == version && vector < store->vector_count)
            return state->vectors + vector * store->count;
    return NULL;
}
