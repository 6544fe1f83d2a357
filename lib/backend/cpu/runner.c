#include "backend/cpu/runner.h"

#include "graph/plan.h"
#include "os/pages.h"

#include <cblas.h>
#include <stdlib.h>
#include <string.h>

enum { GROUPS_MAX = 16 };

/* A node, with its kernel and the offsets of its blocks within those of its stage. */
struct step {
    const struct ps_cpu_kernel *kernel;
    size_t prepared_offset, partial_offset, partial_size;
};

struct ps_cpu_runner {
    const struct ps_graph *graph;
    struct ps_arena arena;
    struct step *steps;
    struct ps_stage *stages;
    size_t stage_count;
    struct ps_plan plan;
    struct ps_cpu_needs needs; /* the most that any stage has */
    struct ps_pages pages;
    uint8_t *shared, *prepared, *partials, *threads;
    size_t thread_size; /* its local values, then its scratch */
    struct ps_pool *pool;

    /* Of the stage that is running. */
    const struct ps_pass *pass;
    const struct ps_stage *stage;
    size_t group_count;
};

static bool reads_sum_from(const struct ps_graph *graph, const struct ps_node *node,
                           const size_t *makers, size_t first_node)
{
    for (size_t i = 0; i < PS_OP_INPUTS_MAX; i++)
        if (!graph->values[node->inputs[i]].is_batched && makers[node->inputs[i]] > first_node)
            return true;
    return false;
}

static int cut_stages(struct ps_cpu_runner *r, const struct ps_cpu_set *set, struct ps_error *err)
{
    const struct ps_graph *graph = r->graph;
    /* For each value, the number of nodes up to the one that makes it. */
    size_t *makers = ps_arena_allocate(&r->arena, graph->value_count, sizeof *makers, err);
    r->steps = ps_arena_allocate(&r->arena, graph->node_count, sizeof *r->steps, err);
    r->stages = ps_arena_allocate(&r->arena, graph->node_count, sizeof *r->stages, err);
    if (!makers || !r->steps || !r->stages)
        return -1;
    struct ps_stage *stage = NULL;
    for (size_t n = 0; n < graph->node_count; n++) {
        const struct ps_node *node = &graph->nodes[n];
        r->steps[n].kernel = set->choose(node);
        bool is_by_record = r->steps[n].kernel->record != NULL;
        if (!stage || !is_by_record || !stage->is_by_record ||
            reads_sum_from(graph, node, makers, stage->first)) {
            stage = &r->stages[r->stage_count++];
            *stage = (struct ps_stage){.first = n, .is_by_record = is_by_record};
        }
        stage->end = n + 1;
        for (size_t i = 0; i < ps_op_of(node->op)->output_count; i++)
            makers[node->outputs[i]] = n + 1;
    }
    return 0;
}

static size_t aligned(size_t size)
{
    return ps_round_up(size, PS_PLAN_ALIGNMENT);
}

static void lay_out_stage(struct ps_cpu_runner *r, const struct ps_stage *stage)
{
    size_t prepared = 0, partial = 0;
    for (size_t n = stage->first; n < stage->end; n++) {
        struct step *step = &r->steps[n];
        if (!step->kernel->needs)
            continue;
        struct ps_cpu_needs needs = step->kernel->needs(&r->graph->nodes[n].attributes);
        *step = (struct step){step->kernel, prepared, partial, needs.partial};
        prepared += aligned(needs.prepared);
        partial += aligned(needs.partial);
        r->needs.scratch = PS_MAX(r->needs.scratch, aligned(needs.scratch));
    }
    r->needs.prepared = PS_MAX(r->needs.prepared, prepared);
    r->needs.partial = PS_MAX(r->needs.partial, partial);
}

static int map_memory(struct ps_cpu_runner *r, size_t capacity, size_t thread_count,
                      struct ps_error *err)
{
    for (size_t s = 0; s < r->stage_count; s++)
        lay_out_stage(r, &r->stages[s]);
    r->thread_size = r->plan.local_size + r->needs.scratch;
    size_t partials_size = PS_MIN(capacity, GROUPS_MAX) * r->needs.partial;
    size_t size = r->plan.shared_size + r->needs.prepared + partials_size;
    if (ps_pages_map(&r->pages, size + thread_count * r->thread_size, err) < 0)
        return ps_fail_within(err, "for batches of %zu records", capacity);
    r->shared = r->pages.data;
    r->prepared = r->shared + r->plan.shared_size;
    r->partials = r->prepared + r->needs.prepared;
    r->threads = r->partials + partials_size;
    return 0;
}

struct ps_cpu_runner *ps_cpu_runner_open(const struct ps_cpu_set *set, const struct ps_graph *graph,
                                         size_t capacity, size_t thread_count, struct ps_error *err)
{
    struct ps_cpu_runner *r = ps_allocate(1, sizeof *r, err);
    if (!r)
        return NULL;
    openblas_set_num_threads(1);
    r->graph = graph;
    if (cut_stages(r, set, err) == 0 &&
        ps_plan_make(&r->plan, &r->arena, graph, r->stages, r->stage_count, capacity, err) == 0 &&
        map_memory(r, capacity, thread_count, err) == 0)
        r->pool = ps_pool_new(thread_count, err);
    if (r->pool)
        return r;
    ps_cpu_runner_close(r);
    return NULL;
}

void ps_cpu_runner_close(struct ps_cpu_runner *r)
{
    ps_pool_free(r->pool);
    ps_pages_unmap(&r->pages);
    ps_arena_free(&r->arena);
    free(r);
}

static float *locate(const struct ps_cpu_runner *r, ps_value_id id, size_t record, uint8_t *local)
{
    const struct ps_value *value = &r->graph->values[id];
    struct ps_room room = r->plan.rooms[id];
    if (room.is_local)
        return (void *)(local + room.offset);
    uint8_t *first =
        value->kind == PS_VALUE_WORK ? r->shared + room.offset : ps_pass_locate(r->pass, value);
    return (void *)(first + (value->is_batched ? record * ps_value_size(value) : 0));
}

static void *partial_of(const struct ps_cpu_runner *r, size_t n, size_t group)
{
    return r->partials + group * r->needs.partial + r->steps[n].partial_offset;
}

static struct ps_cpu_call call_of(const struct ps_cpu_runner *r, size_t n, size_t record,
                                  size_t thread)
{
    const struct ps_node *node = &r->graph->nodes[n];
    const struct ps_batch *batch = &r->pass->batch;
    uint8_t *local = r->threads + thread * r->thread_size;
    struct ps_cpu_call call = {
        .a = &node->attributes,
        .count = batch->count,
        .key = batch->keys ? batch->keys[record] : 0,
        .prepared = (void *)(r->prepared + r->steps[n].prepared_offset),
        .scratch = (void *)(local + r->plan.local_size),
        .partial = partial_of(r, n, 0),
    };
    for (size_t i = 0; i < PS_OP_INPUTS_MAX && node->inputs[i]; i++)
        call.in[i] = locate(r, node->inputs[i], record, local);
    for (size_t i = 0; i < PS_OP_OUTPUTS_MAX && node->outputs[i]; i++)
        call.out[i] = locate(r, node->outputs[i], record, local);
    return call;
}

static void prepare_node(void *context, size_t index, size_t thread)
{
    const struct ps_cpu_runner *r = context;
    size_t n = r->stage->first + index;
    if (r->steps[n].kernel->prepare) {
        struct ps_cpu_call call = call_of(r, n, 0, thread);
        r->steps[n].kernel->prepare(&call);
    }
}

static void run_group(void *context, size_t group, size_t thread)
{
    const struct ps_cpu_runner *r = context;
    size_t count = r->pass->batch.count;
    size_t first = count * group / r->group_count, end = count * (group + 1) / r->group_count;
    for (size_t record = first; record < end; record++) {
        for (size_t n = r->stage->first; n < r->stage->end; n++) {
            struct ps_cpu_call call = call_of(r, n, record, thread);
            if (r->steps[n].partial_size) {
                call.partial = partial_of(r, n, group);
                if (record == first)
                    memset(call.partial, 0, r->steps[n].partial_size);
            }
            r->steps[n].kernel->record(&call);
        }
    }
}

static void finish_node(const struct ps_cpu_runner *r, size_t n)
{
    const struct ps_cpu_kernel *kernel = r->steps[n].kernel;
    if (!kernel->finish)
        return;
    struct ps_cpu_call call = call_of(r, n, 0, 0);
    for (size_t group = 1; group < r->group_count; group++)
        kernel->merge(&call, partial_of(r, n, group));
    kernel->finish(&call);
}

static void run_by_record(struct ps_cpu_runner *r)
{
    const struct ps_stage *stage = r->stage;
    bool has_sums = false;
    for (size_t n = stage->first; n < stage->end; n++)
        has_sums |= r->steps[n].partial_size > 0;
    size_t count = r->pass->batch.count;
    r->group_count = has_sums ? PS_MIN(count, GROUPS_MAX) : count;
    ps_pool_run(r->pool, stage->end - stage->first, prepare_node, r);
    ps_pool_run(r->pool, r->group_count, run_group, r);
    for (size_t n = stage->first; n < stage->end; n++)
        finish_node(r, n);
}

void ps_cpu_runner_run(struct ps_cpu_runner *r, const struct ps_pass *pass)
{
    r->pass = pass;
    for (r->stage = r->stages; r->stage < r->stages + r->stage_count; r->stage++) {
        if (r->stage->is_by_record) {
            run_by_record(r);
        } else {
            struct ps_cpu_call call = call_of(r, r->stage->first, 0, 0);
            r->steps[r->stage->first].kernel->batch(&call, r->pool);
        }
    }
}
