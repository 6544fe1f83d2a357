#include "backend/cpu/schedule.h"
/* Each is a part of an L2 cache of 512 KiB. */
enum {
    STAGE_WEIGHTS_SIZE = 384 << 10,
    SLIGHT_WEIGHTS_SIZE = 32 << 10,
    SUB_BATCH_VALUE_SIZE = 256 << 10,
};

/* Parts of the L3 cache, for a stage's streamed weights and for a round's stash. */
enum { STREAMED_WEIGHTS_SIZE = 8 << 20, STASH_SIZE = 1 << 20 };

/* Each sub-batch reads all streamed weights, so with many of those it may outgrow the cache. */
enum { STREAMED_PER_VALUE = 8, STREAMING_RECORDS_MIN = 16 };

enum { ROUND_SUB_BATCHES_MIN = 4 };

/* Records of this size are cheap to take many at a time. */
enum { SLIGHT_RECORD_SIZE = 4 << 10 };

static bool splits_weight_gradient(const void *context, const struct ps_fused_op *fused)
{
    const struct ps_cpu_isa *isa = context;
    return isa->choose(fused, false)->needs(fused).splits_weight_gradient;
}

/* Streamed weights need sub-batches of many records. So they share a stage with no op whose
 * records are larger than theirs, such as a convolution. */
static bool suits_streaming(const struct ps_cpu_stage *details, const struct ps_cpu_needs *added,
                            size_t record_size)
{
    if (!details->streamed_size)
        return !added->streams_weights ||
               details->record_size <= PS_MAX(record_size, SLIGHT_RECORD_SIZE);
    if (added->streams_weights)
        return details->streamed_size + added->prepared <= STREAMED_WEIGHTS_SIZE;
    return record_size <= PS_MAX(details->record_size, SLIGHT_RECORD_SIZE);
}

/* `producers` has, for each value, the index of the op that produces it, plus one. */
static bool joins_last_stage(const struct ps_cpu_schedule *s, const struct ps_graph *graph,
                             const size_t *producers, size_t k)
{
    if (s->stage_count == 0 || s->steps[k].kernel->batch)
        return false;
    const struct ps_stage *stage = &s->stages[s->stage_count - 1];
    const struct ps_cpu_stage *details = &s->details[s->stage_count - 1];
    const struct ps_cpu_needs *needs = &s->steps[k].needs;
    for (const ps_value_id *id = s->ops.items[k].reads; *id; id++)
        if (!graph->values[*id].is_batched && producers[*id] > stage->first)
            return false;
    size_t held = details->needs.prepared - details->streamed_size;
    size_t added = needs->streams_weights ? 0 : needs->prepared;
    return stage->sub_batch_records > 0 &&
           suits_streaming(details, needs, s->ops.items[k].record_size) &&
           (PS_MIN(held, added) <= SLIGHT_WEIGHTS_SIZE || held + added <= STAGE_WEIGHTS_SIZE);
}

static void add_to_last_stage(struct ps_cpu_schedule *s, size_t k)
{
    const struct ps_cpu_needs added = s->steps[k].needs;
    struct ps_stage *stage = &s->stages[s->stage_count - 1];
    struct ps_cpu_stage *details = &s->details[s->stage_count - 1];
    struct ps_cpu_needs *held = &details->needs;
    stage->end = k + 1;
    s->steps[k].prepared_offset = held->prepared;
    s->steps[k].partial_offset = held->partial;
    s->steps[k].stash_offset = held->stash;
    held->stash += ps_round_up(added.stash, PS_VALUE_ALIGNMENT / 2); /* records come in twos */
    held->task_count += added.task_count;
    details->streamed_size += added.streams_weights ? added.prepared : 0;
    held->prepared += ps_round_up(added.prepared, PS_VALUE_ALIGNMENT);
    held->partial += ps_round_up(added.partial, PS_VALUE_ALIGNMENT);
    s->needs.prepared = PS_MAX(s->needs.prepared, held->prepared);
    s->needs.partial = PS_MAX(s->needs.partial, held->partial);
    s->needs.scratch = PS_MAX(s->needs.scratch, ps_round_up(added.scratch, PS_VALUE_ALIGNMENT));
    if (s->steps[k].kernel->batch)
        return;
    /* A sub-batch is as large as any kernel asks for, as far as its values fit in the cache. */
    held->sub_batch_records =
        PS_MAX(held->sub_batch_records, PS_MIN(added.sub_batch_records, PS_SUB_BATCH_MAX));
    held->has_many_weights |= added.has_many_weights;
    details->has_convolution |= s->ops.items[k].kind >= PS_FUSED_CONV;
    details->record_size = PS_MAX(details->record_size, s->ops.items[k].record_size);
    size_t value_size = PS_MAX(SUB_BATCH_VALUE_SIZE, details->streamed_size / STREAMED_PER_VALUE);
    size_t fitting =
        held->has_many_weights ? SIZE_MAX : value_size / PS_MAX(details->record_size, 1);
    if (details->streamed_size)
        fitting = PS_MAX(fitting / 4 * 4, STREAMING_RECORDS_MIN); /* whole register tiles */
    stage->sub_batch_records = PS_MAX(PS_MIN(held->sub_batch_records, fitting), 1);
    if (held->stash)
        stage->sub_batch_records = ps_round_up(stage->sub_batch_records, 2);
}

/* Short rounds keep the stash in cache. But each round's tasks pass over all the gradients, and
 * threads wait for each other twice in it, so only a single thread gains by them. Sums are in the
 * batch's order whatever the rounds, except those that several lookups add to in turn. */
static size_t count_round_sub_batches(const struct ps_cpu_schedule *s, const struct ps_graph *graph,
                                      size_t index, size_t thread_count)
{
    const struct ps_stage *stage = &s->stages[index];
    size_t gradient_size = 0;
    if (thread_count > 1)
        return PS_CPU_GROUPS_MAX;
    for (size_t k = stage->first; k < stage->end; k++) {
        if (s->ops.items[k].attributes->accumulates)
            return PS_CPU_GROUPS_MAX;
        for (const ps_value_id *id = s->ops.items[k].writes; *id; id++)
            if (graph->values[*id].kind == PS_VALUE_GRADIENT)
                gradient_size += ps_value_size(&graph->values[*id]);
    }
    size_t fitting = PS_MAX(STASH_SIZE, 2 * gradient_size) /
                     (s->details[index].needs.stash * stage->sub_batch_records);
    return PS_MIN(PS_MAX(fitting, ROUND_SUB_BATCHES_MIN), PS_CPU_GROUPS_MAX);
}

static void plan_rounds(struct ps_cpu_schedule *s, const struct ps_graph *graph, size_t index,
                        struct ps_run_config config)
{
    struct ps_cpu_stage *details = &s->details[index];
    if (!details->needs.stash)
        return;
    details->round_records = count_round_sub_batches(s, graph, index, config.thread_count) *
                             s->stages[index].sub_batch_records;
    details->stash_records = PS_MIN(details->round_records, ps_round_up(config.capacity, 2));
    s->stash_size = PS_MAX(s->stash_size, details->needs.stash * details->stash_records);
}

/* Lists those of the values that are worth prefetching, each block of shared memory once. */
static void add_streams(struct ps_cpu_stage *details, const struct ps_graph *graph,
                        const struct ps_value_offset *offsets, const ps_value_id *id)
{
    for (; *id && details->stream_count < PS_PREFETCH_STREAMS_MAX; id++) {
        const struct ps_value *value = &graph->values[*id];
        bool is_listed = false;
        for (size_t i = 0; i < details->stream_count; i++)
            is_listed |= offsets[details->streams[i]].offset == offsets[*id].offset;
        if (!is_listed && value->kind == PS_VALUE_WORK && value->is_batched &&
            !offsets[*id].is_local && ps_value_size(value) <= PS_PREFETCH_VALUE_SIZE)
            details->streams[details->stream_count++] = *id;
    }
}

int ps_cpu_schedule_make(struct ps_cpu_schedule *s, struct ps_arena *arena,
                         const struct ps_cpu_isa *isa, const struct ps_graph *graph,
                         struct ps_run_config config, struct ps_error *err)
{
    size_t capacity = config.capacity;
    *s = (struct ps_cpu_schedule){0};
    size_t *producers = ps_arena_allocate(arena, graph->value_count, sizeof *producers, err);
    const struct ps_fuse_rules rules = {.splits = splits_weight_gradient, .context = isa};
    if (!producers || ps_graph_fuse(graph, rules, arena, &s->ops, err) < 0)
        return -1;
    s->steps = ps_arena_allocate(arena, s->ops.count, sizeof *s->steps, err);
    s->stages = ps_arena_allocate(arena, s->ops.count, sizeof *s->stages, err);
    s->details = ps_arena_allocate(arena, s->ops.count, sizeof *s->details, err);
    if (!s->steps || !s->stages || !s->details)
        return -1;
    for (size_t k = 0; k < s->ops.count; k++) {
        struct ps_cpu_step *step = &s->steps[k];
        step->kernel = isa->choose(&s->ops.items[k], config.precision == PS_BF16);
        if (step->kernel->needs)
            step->needs = step->kernel->needs(&s->ops.items[k]);
        if (step->needs.tasks_repeat_work)
            step->needs.task_count = PS_MIN(step->needs.task_count, config.thread_count);
        if (!joins_last_stage(s, graph, producers, k))
            s->stages[s->stage_count++].first = k;
        add_to_last_stage(s, k);
        for (const ps_value_id *id = s->ops.items[k].writes; *id; id++)
            producers[*id] = k + 1;
    }
    if (ps_memory_plan_make(&s->plan, arena, graph, s->ops.items, s->stages, s->stage_count,
                            capacity, PS_VALUE_ALIGNMENT, err) < 0)
        return -1;
    for (size_t stage = 0; stage < s->stage_count; stage++) {
        plan_rounds(s, graph, stage, config);
        for (size_t k = s->stages[stage].first; k < s->stages[stage].end; k++) {
            add_streams(&s->details[stage], graph, s->plan.offsets, s->ops.items[k].reads);
            add_streams(&s->details[stage], graph, s->plan.offsets, s->ops.items[k].writes);
        }
    }
    s->thread_size = s->plan.local_size + s->needs.scratch;
    s->common_size = s->plan.shared_size + s->needs.prepared + s->stash_size +
                     PS_MIN(capacity, PS_CPU_GROUPS_MAX) * s->needs.partial;
    return 0;
}
