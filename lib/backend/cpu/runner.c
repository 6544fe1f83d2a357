#include "backend/cpu/runner.h"

#include "backend/cpu/schedule.h"
#include "os/clock.h"
#include "os/huge_pages.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Preparing or finishing this many bytes takes longer than waking a thread. */
enum { PART_SIZE = 32 << 10, PARTS_PER_THREAD = 4 };

/* A stage without convolutions takes a batch as small as this faster than a thread wakes. */
enum { SMALL_BATCH_RECORDS = 8, SMALL_BATCH_SIZE = 64 << 10 };

/* Nor do threads help a stage with so few values and weights, such as a linear model's. Between
 * convolutions they still do, as each thread has its records in its own cache. */
enum { LIGHT_STAGE_SIZE = 1 << 20, LIGHT_STAGE_WEIGHTS_SIZE = 16 << 10 };

/* What one thread has to itself. */
struct thread_state {
    uint8_t *local; /* the thread's local values, then its scratch */
    float **at;     /* by value */
    double *ms;     /* by fused op */
};

struct ps_cpu_runner {
    const struct ps_graph *graph;
    struct ps_run_config config;
    struct ps_arena arena;
    struct ps_cpu_schedule schedule;
    struct ps_huge_pages pages;
    uint8_t *shared, *prepared, *stashes, *partials;
    struct thread_state *threads;
    size_t *record_sizes; /* by value; 0 unless it is batched */
    struct ps_thread_pool *pool;
    bool has_convolution; /* in any stage */

    /* Of the stage that is running. */
    const struct ps_pass *pass;
    const struct ps_stage *stage;
    const struct ps_cpu_stage *details;
    size_t group_count, part_count;
    bool is_finishing;               /* its sub-batches are done */
    size_t round_group;              /* the first group of the round */
    size_t round_first, round_count; /* in records */
    size_t wave_first;               /* the first op whose tasks are running */
    atomic_size_t *pending_counts;   /* by fused op: its unfinished tasks of this round */
    size_t offered_end;              /* the caller has the gradients of the ops before this one */
};

static int map_memory(struct ps_cpu_runner *r, struct ps_error *err)
{
    const struct ps_cpu_schedule *s = &r->schedule;
    size_t thread_count = r->config.thread_count, value_count = r->graph->value_count;
    if (ps_huge_pages_map(&r->pages, s->common_size + thread_count * s->thread_size, err) < 0)
        return ps_fail_prefix(err, "for batches of %zu records", r->config.capacity);
    r->shared = r->pages.data;
    r->prepared = r->shared + s->plan.shared_size;
    r->stashes = r->prepared + s->needs.prepared;
    r->partials = r->stashes + s->stash_size;
    r->pending_counts = ps_arena_allocate(&r->arena, s->ops.count, sizeof *r->pending_counts, err);
    r->threads = ps_arena_allocate(&r->arena, thread_count, sizeof *r->threads, err);
    r->record_sizes = ps_arena_allocate(&r->arena, value_count, sizeof(size_t), err);
    if (!r->threads || !r->record_sizes || !r->pending_counts)
        return -1;
    for (size_t id = 0; id < value_count; id++)
        if (r->graph->values[id].is_batched)
            r->record_sizes[id] = ps_value_size(&r->graph->values[id]);
    for (size_t t = 0; t < thread_count; t++) {
        struct thread_state *own = &r->threads[t];
        own->local = r->shared + s->common_size + t * s->thread_size;
        own->at = ps_arena_allocate(&r->arena, value_count, sizeof *own->at, err);
        own->ms = ps_arena_allocate(&r->arena, s->ops.count, sizeof *own->ms, err);
        if (!own->at || !own->ms)
            return -1;
    }
    return 0;
}

void *ps_cpu_runner_open(const struct ps_cpu_isa *isa, const struct ps_graph *graph,
                         struct ps_run_config config, struct ps_error *err)
{
    struct ps_cpu_runner *r = ps_allocate(1, sizeof *r, err);
    if (!r)
        return NULL;
    r->graph = graph;
    r->config = config;
    if (ps_cpu_schedule_make(&r->schedule, &r->arena, isa, graph, config, err) == 0 &&
        map_memory(r, err) == 0)
        r->pool = ps_thread_pool_new(config.thread_count, err);
    for (size_t s = 0; r->pool && s < r->schedule.stage_count; s++)
        r->has_convolution |= r->schedule.details[s].has_convolution;
    if (r->pool)
        return r;
    ps_cpu_runner_close(r);
    return NULL;
}

void ps_cpu_runner_close(void *runner)
{
    struct ps_cpu_runner *r = runner;
    ps_thread_pool_free(r->pool);
    ps_huge_pages_unmap(&r->pages);
    ps_arena_free(&r->arena);
    free(r);
}

static void locate(const struct ps_cpu_runner *r, const ps_value_id *ids, size_t record,
                   const struct thread_state *own)
{
    for (; *ids; ids++) {
        const struct ps_value *value = &r->graph->values[*ids];
        struct ps_value_offset at = r->schedule.plan.offsets[*ids];
        uint8_t *first =
            value->kind == PS_VALUE_WORK ? r->shared + at.offset : ps_pass_locate(r->pass, value);
        own->at[*ids] =
            (void *)(at.is_local ? own->local + at.offset : first + record * r->record_sizes[*ids]);
    }
}

/* Groups that share their partial sums are never in the same round. */
static uint8_t *partial_of(const struct ps_cpu_runner *r, size_t group)
{
    return r->partials + group % PS_CPU_GROUPS_MAX * r->details->needs.partial;
}

static struct ps_cpu_call call_of(const struct ps_cpu_runner *r, size_t k, size_t record,
                                  size_t group, size_t thread)
{
    const struct ps_fused_op *fused = &r->schedule.ops.items[k];
    const struct ps_cpu_step *step = &r->schedule.steps[k];
    const struct thread_state *own = &r->threads[thread];
    locate(r, fused->reads, record, own);
    locate(r, fused->writes, record, own);
    struct ps_cpu_call call = {
        .fused = fused,
        .a = fused->attributes,
        .is_bf16 = r->config.precision == PS_BF16,
        .batch_count = r->pass->batch.count,
        .at = own->at,
        .prepared = (void *)(r->prepared + step->prepared_offset),
        .scratch = (void *)(own->local + r->schedule.plan.local_size),
        .partial = partial_of(r, group) + step->partial_offset,
        .group_count = PS_MIN(r->group_count, PS_CPU_GROUPS_MAX),
        .group_step = r->details->needs.partial,
        .stash = (void *)(r->stashes + step->stash_offset * r->details->stash_records),
        .round_count = r->round_count,
        .round_offset = record - r->round_first,
        .is_first_round = r->round_first == 0,
        .part_count = r->part_count,
        .thread_count = r->config.thread_count,
    };
    for (size_t i = 0; fused->node && i < PS_OP_INPUTS_MAX; i++)
        call.in[i] = own->at[fused->node->inputs[i]];
    for (size_t i = 0; fused->node && i < PS_OP_OUTPUTS_MAX; i++)
        call.out[i] = own->at[fused->node->outputs[i]];
    return call;
}

static double now_ms(const struct ps_cpu_runner *r)
{
    return r->pass->profile ? ps_clock_ms() : 0;
}

/* Runs one part of each kernel's `prepare`, or of each `finish`. */
static void run_once_a_batch(void *context, size_t part, size_t thread)
{
    const struct ps_cpu_runner *r = context;
    for (size_t k = r->stage->first; k < r->stage->end; k++) {
        const struct ps_cpu_kernel *kernel = r->schedule.steps[k].kernel;
        void (*run)(const struct ps_cpu_call *) =
            r->is_finishing ? kernel->finish : kernel->prepare;
        if (!run)
            continue;
        double start_ms = now_ms(r);
        struct ps_cpu_call call = call_of(r, k, 0, 0, thread);
        call.part = part;
        run(&call);
        r->threads[thread].ms[k] += now_ms(r) - start_ms;
    }
}

static bool is_worth_threads(const struct ps_cpu_runner *r)
{
    size_t records = r->pass->batch.count, size = records * r->details->record_size;
    bool is_small_batch = records <= SMALL_BATCH_RECORDS && size <= SMALL_BATCH_SIZE;
    bool is_light = !r->has_convolution && size <= LIGHT_STAGE_SIZE &&
                    r->details->needs.prepared <= LIGHT_STAGE_WEIGHTS_SIZE;
    return r->details->has_convolution || !(is_small_batch || is_light);
}

static void run_loop(struct ps_cpu_runner *r, size_t count, ps_parallel_task *task)
{
    if (is_worth_threads(r)) {
        ps_thread_pool_run(r->pool, count, task, r);
        return;
    }
    for (size_t i = 0; i < count; i++)
        task(r, i, 0);
}

static void run_in_parts(struct ps_cpu_runner *r, size_t size, bool is_finishing)
{
    size_t threads = r->config.thread_count;
    r->part_count =
        PS_MIN(ps_divide_up(size, PART_SIZE), threads > 1 ? PARTS_PER_THREAD * threads : 1);
    r->is_finishing = is_finishing;
    run_loop(r, r->part_count, run_once_a_batch);
}

static void run_records(const struct ps_cpu_runner *r, const struct ps_cpu_kernel *kernel,
                        struct ps_cpu_call *call, size_t first)
{
    const struct ps_node *node = call->fused->node;
    for (size_t record = first; record < first + call->record_count; record++) {
        call->key = r->pass->batch.random_keys ? r->pass->batch.random_keys[record] : 0;
        kernel->record(call);
        for (size_t i = 0; i < PS_OP_INPUTS_MAX && node->inputs[i]; i++)
            call->in[i] =
                (const void *)((const uint8_t *)call->in[i] + r->record_sizes[node->inputs[i]]);
        for (size_t i = 0; i < PS_OP_OUTPUTS_MAX && node->outputs[i]; i++)
            call->out[i] += r->record_sizes[node->outputs[i]] / sizeof(float);
    }
}

static struct ps_cpu_prefetch plan_prefetch(const struct ps_cpu_runner *r, size_t first,
                                            size_t count)
{
    struct ps_cpu_prefetch prefetch = {0};
    for (size_t i = r->details->stream_count; first + count <= r->pass->batch.count && i-- > 0;) {
        ps_value_id id = r->details->streams[i];
        size_t size = r->record_sizes[id];
        prefetch.streams[prefetch.count++] = (struct ps_cpu_stream){
            r->shared + r->schedule.plan.offsets[id].offset + first * size, count * size};
    }
    return prefetch;
}

static size_t group_start(const struct ps_cpu_runner *r, size_t group)
{
    size_t count = r->pass->batch.count;
    if (!r->details->needs.stash)
        return count * group / r->group_count;
    return PS_MIN(2 * (ps_divide_up(count, 2) * group / r->group_count), count);
}

static void run_group(void *context, size_t task, size_t thread)
{
    const struct ps_cpu_runner *r = context;
    size_t group = r->round_group + task, end = group_start(r, group + 1);
    if (group < PS_CPU_GROUPS_MAX)
        memset(partial_of(r, group), 0, r->details->needs.partial);
    for (size_t first = group_start(r, group), count; first < end; first += count) {
        count = PS_MIN(r->stage->sub_batch_records, end - first);
        size_t next =
            first + count < end ? first + count : group_start(r, group + r->config.thread_count);
        struct ps_cpu_prefetch prefetch = plan_prefetch(r, next, count);
        for (size_t k = r->stage->first; k < r->stage->end; k++) {
            double start_ms = now_ms(r);
            const struct ps_cpu_kernel *kernel = r->schedule.steps[k].kernel;
            struct ps_cpu_call call = call_of(r, k, first, group, thread);
            call.record_count = count;
            call.prefetch = &prefetch;
            if (kernel->sub_batch)
                kernel->sub_batch(&call);
            else
                run_records(r, kernel, &call, first);
            r->threads[thread].ms[k] += now_ms(r) - start_ms;
        }
    }
}

/* Offers the gradients of the stage's first ops that have no task left. Only for thread 0. */
static void offer_finished(struct ps_cpu_runner *r)
{
    size_t first = r->offered_end;
    if (r->round_first + r->round_count < r->pass->batch.count)
        return;
    for (; r->offered_end < r->stage->end && !r->pending_counts[r->offered_end]; r->offered_end++)
        if (r->schedule.ops.items[r->offered_end].attributes->ends_embedding)
            ps_pass_offer_rows(r->pass);
    if (r->offered_end > first)
        ps_pass_offer_gradient(r->pass, r->schedule.ops.items[r->offered_end - 1].gradient_end);
}

static void run_task(void *context, size_t task, size_t thread)
{
    struct ps_cpu_runner *r = context;
    if (thread == 0)
        offer_finished(r);
    size_t k = r->wave_first;
    for (; task >= r->schedule.steps[k].needs.task_count; k++)
        task -= r->schedule.steps[k].needs.task_count;
    double start_ms = now_ms(r);
    struct ps_cpu_call call = call_of(r, k, r->round_first, 0, thread);
    call.record_count = r->round_count;
    call.part = task;
    call.part_count = r->schedule.steps[k].needs.task_count;
    call.prefetch = &(struct ps_cpu_prefetch){0};
    r->schedule.steps[k].kernel->task(&call);
    r->threads[thread].ms[k] += now_ms(r) - start_ms;
    r->pending_counts[k]--;
}

/* All ops' tasks share one loop, except that a lookup's gradient waits for one that it adds to. */
static void run_tasks(struct ps_cpu_runner *r)
{
    const struct ps_cpu_step *steps = r->schedule.steps;
    for (size_t k = r->stage->first; k < r->stage->end; k++)
        r->pending_counts[k] = steps[k].needs.task_count;
    for (size_t k = r->stage->first; k < r->stage->end;) {
        r->wave_first = k;
        size_t count = steps[k++].needs.task_count;
        for (; k < r->stage->end && !r->schedule.ops.items[k].attributes->accumulates; k++)
            count += steps[k].needs.task_count;
        run_loop(r, count, run_task);
    }
}

static size_t count_groups(const struct ps_cpu_runner *r)
{
    const struct ps_cpu_needs *needs = &r->details->needs;
    size_t count = r->pass->batch.count, records = r->stage->sub_batch_records;
    size_t sub_batch_count = ps_divide_up(count, records);
    if (!needs->partial && !needs->stash)
        return PS_MIN(count, PS_MAX(sub_batch_count, r->config.thread_count));
    /* Groups of half a sub-batch let more threads share a batch, and cost little more. */
    size_t group_count = PS_MIN(ps_divide_up(count, ps_divide_up(records, 2)), PS_CPU_GROUPS_MAX);
    if (!needs->stash)
        return group_count;
    return PS_MIN(PS_MAX(group_count, sub_batch_count), ps_divide_up(count, 2));
}

static size_t count_rounds(const struct ps_cpu_runner *r)
{
    if (!r->details->needs.stash || r->group_count == 1)
        return 1;
    size_t group_records = 2 * ps_divide_up(ps_divide_up(r->pass->batch.count, 2), r->group_count);
    size_t most = PS_MIN(r->details->round_records / group_records, PS_CPU_GROUPS_MAX);
    return ps_divide_up(r->group_count, most);
}

static void run_by_sub_batch(struct ps_cpu_runner *r)
{
    const struct ps_cpu_needs *needs = &r->details->needs;
    r->group_count = PS_MAX(count_groups(r), 1);
    run_in_parts(r, needs->prepared, false);
    for (size_t round = 0, count = count_rounds(r); round < count; round++) {
        size_t end = r->group_count * (round + 1) / count;
        r->round_group = r->group_count * round / count;
        r->round_first = group_start(r, r->round_group);
        r->round_count = group_start(r, end) - r->round_first;
        run_loop(r, end - r->round_group, run_group);
        if (end == r->group_count)
            run_in_parts(r, needs->partial * PS_MIN(end, PS_CPU_GROUPS_MAX), true);
        if (needs->task_count)
            run_tasks(r);
    }
}

static void run_whole(const struct ps_cpu_runner *r)
{
    size_t k = r->stage->first;
    double start_ms = now_ms(r);
    struct ps_cpu_call call = call_of(r, k, 0, 0, 0);
    call.scratch_step = r->schedule.thread_size / sizeof(float);
    r->schedule.steps[k].kernel->batch(&call, r->pool);
    r->threads[0].ms[k] += (now_ms(r) - start_ms) * (double)r->config.thread_count;
}

static void report_costs(const struct ps_cpu_runner *r)
{
    for (size_t k = 0; k < r->schedule.ops.count; k++) {
        double ms = 0;
        for (size_t t = 0; t < r->config.thread_count; t++) {
            ms += r->threads[t].ms[k];
            r->threads[t].ms[k] = 0;
        }
        ps_profile_add_op(r->pass->profile, &r->schedule.ops.items[k],
                          r->schedule.steps[k].kernel->method, r->pass->batch.count,
                          ms / (double)r->config.thread_count);
    }
}

int ps_cpu_runner_run(void *runner, const struct ps_pass *pass, struct ps_error *err)
{
    struct ps_cpu_runner *r = runner;
    r->pass = pass;
    for (size_t s = 0; s < r->schedule.stage_count; s++) {
        r->stage = &r->schedule.stages[s];
        r->details = &r->schedule.details[s];
        const struct ps_fused_op *last = &r->schedule.ops.items[r->stage->end - 1];
        if (!ps_pass_await_weights(pass, last->weights_end))
            return 0;
        r->offered_end = r->stage->first;
        r->round_first = 0;
        r->round_count = pass->batch.count;
        if (r->stage->sub_batch_records)
            run_by_sub_batch(r);
        else
            run_whole(r);
        offer_finished(r);
    }
    if (pass->profile)
        report_costs(r);
    return 0;
}
