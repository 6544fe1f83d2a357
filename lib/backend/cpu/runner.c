#include "backend/cpu/runner.h"

#include "backend/cpu/schedule.h"
#include "os/clock.h"
#include "os/huge_pages.h"

#include <stdlib.h>
#include <string.h>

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
    uint8_t *shared, *prepared, *partials;
    struct thread_state *threads;
    size_t *record_sizes; /* by value; 0 unless it is batched */
    struct ps_thread_pool *pool;

    /* Of the stage that is running. */
    const struct ps_pass *pass;
    const struct ps_stage *stage;
    const struct ps_cpu_stage *details;
    size_t group_count;
    bool is_finishing; /* its sub-batches are done */
};

static int map_memory(struct ps_cpu_runner *r, struct ps_error *err)
{
    const struct ps_cpu_schedule *s = &r->schedule;
    size_t thread_count = r->config.thread_count, value_count = r->graph->value_count;
    if (ps_huge_pages_map(&r->pages, s->common_size + thread_count * s->thread_size, err) < 0)
        return ps_fail_prefix(err, "for batches of %zu records", r->config.capacity);
    r->shared = r->pages.data;
    r->prepared = r->shared + s->plan.shared_size;
    r->partials = r->prepared + s->needs.prepared;
    r->threads = ps_arena_allocate(&r->arena, thread_count, sizeof *r->threads, err);
    r->record_sizes = ps_arena_allocate(&r->arena, value_count, sizeof(size_t), err);
    if (!r->threads || !r->record_sizes)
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
    if (ps_cpu_schedule_make(&r->schedule, &r->arena, isa, graph, config.capacity, err) == 0 &&
        map_memory(r, err) == 0)
        r->pool = ps_thread_pool_new(config.thread_count, err);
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
        .partial = r->partials + group * r->details->needs.partial + step->partial_offset,
        .group_count = r->group_count,
        .group_step = r->details->needs.partial,
        .part_count = r->config.thread_count,
    };
    for (size_t i = 0; fused->kind == PS_FUSED_NODE && i < PS_OP_INPUTS_MAX; i++)
        call.in[i] = own->at[fused->node->inputs[i]];
    for (size_t i = 0; fused->kind == PS_FUSED_NODE && i < PS_OP_OUTPUTS_MAX; i++)
        call.out[i] = own->at[fused->node->outputs[i]];
    return call;
}

static double now_ms(const struct ps_cpu_runner *r)
{
    return r->pass->profile ? ps_clock_ms() : 0;
}

/* Runs one thread's part of each kernel's `prepare`, or of each `finish`. */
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
    return r->pass->batch.count * group / r->group_count;
}

static void run_group(void *context, size_t group, size_t thread)
{
    const struct ps_cpu_runner *r = context;
    size_t partial_size = r->details->needs.partial, end = group_start(r, group + 1);
    memset(r->partials + group * partial_size, 0, partial_size);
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

static void run_by_sub_batch(struct ps_cpu_runner *r)
{
    /* Groups of half a sub-batch let more threads share a batch, and cost little more. */
    size_t count = r->pass->batch.count, records = r->stage->sub_batch_records;
    if (r->details->needs.partial)
        r->group_count = PS_MIN(ps_divide_up(count, ps_divide_up(records, 2)), PS_CPU_GROUPS_MAX);
    else
        r->group_count =
            PS_MIN(count, PS_MAX(ps_divide_up(count, records), r->config.thread_count));
    r->is_finishing = false;
    if (r->details->needs.prepared)
        ps_thread_pool_run(r->pool, r->config.thread_count, run_once_a_batch, r);
    ps_thread_pool_run(r->pool, r->group_count, run_group, r);
    r->is_finishing = true;
    if (r->details->needs.partial)
        ps_thread_pool_run(r->pool, r->config.thread_count, run_once_a_batch, r);
}

static void run_whole(const struct ps_cpu_runner *r)
{
    size_t k = r->stage->first;
    double start_ms = now_ms(r);
    struct ps_cpu_call call = call_of(r, k, 0, 0, 0);
    call.scratch_step = r->schedule.thread_size / sizeof(float);
    r->schedule.steps[k].kernel->batch(&call, r->pool);
    if (call.a->ends_embedding)
        ps_pass_offer_rows(r->pass);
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
        if (r->stage->sub_batch_records)
            run_by_sub_batch(r);
        else
            run_whole(r);
        ps_pass_offer_gradient(pass, last->gradient_end);
    }
    if (pass->profile)
        report_costs(r);
    return 0;
}
