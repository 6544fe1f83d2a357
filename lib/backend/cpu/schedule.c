#include "backend/cpu/schedule.h"

/* Each is a part of an L2 cache of 512 KiB. */
enum {
    STAGE_WEIGHTS_SIZE = 384 << 10,
    SLIGHT_WEIGHTS_SIZE = 32 << 10,
    SUB_BATCH_VALUE_SIZE = 256 << 10,
};

static bool splits_weight_gradient(const void *context, const struct ps_fused_op *fused)
{
    const struct ps_cpu_isa *isa = context;
    return isa->choose(fused)->needs(fused).splits_weight_gradient;
}

/* `producers` has, for each value, the index of the op that produces it, plus one. `added` is the
 * size of what op k prepares. */
static bool joins_last_stage(const struct ps_cpu_schedule *s, const struct ps_graph *graph,
                             const size_t *producers, size_t k, size_t added)
{
    if (s->stage_count == 0 || s->steps[k].kernel->batch)
        return false;
    const struct ps_stage *stage = &s->stages[s->stage_count - 1];
    for (const ps_value_id *id = s->ops.items[k].reads; *id; id++)
        if (!graph->values[*id].is_batched && producers[*id] > stage->first)
            return false;
    size_t held = s->details[s->stage_count - 1].needs.prepared;
    return stage->sub_batch_records > 0 &&
           (PS_MIN(held, added) <= SLIGHT_WEIGHTS_SIZE || held + added <= STAGE_WEIGHTS_SIZE);
}

static void add_to_last_stage(struct ps_cpu_schedule *s, size_t k, struct ps_cpu_needs added)
{
    struct ps_stage *stage = &s->stages[s->stage_count - 1];
    struct ps_cpu_stage *details = &s->details[s->stage_count - 1];
    struct ps_cpu_needs *held = &details->needs;
    stage->end = k + 1;
    s->steps[k].prepared_offset = held->prepared;
    s->steps[k].partial_offset = held->partial;
    held->prepared += ps_round_up(added.prepared, PS_VALUE_ALIGNMENT);
    held->partial += ps_round_up(added.partial, PS_VALUE_ALIGNMENT);
    s->needs.prepared = PS_MAX(s->needs.prepared, held->prepared);
    s->needs.partial = PS_MAX(s->needs.partial, held->partial);
    s->needs.scratch = PS_MAX(s->needs.scratch, ps_round_up(added.scratch, PS_VALUE_ALIGNMENT));
    if (s->steps[k].kernel->batch)
        return;
    /* A sub-batch is as large as any kernel asks for, as far as its values fit in the cache. */
    held->sub_batch_records = PS_MAX(held->sub_batch_records, added.sub_batch_records);
    held->has_many_weights |= added.has_many_weights;
    details->record_size = PS_MAX(details->record_size, s->ops.items[k].record_size);
    size_t fitting =
        held->has_many_weights ? SIZE_MAX : SUB_BATCH_VALUE_SIZE / PS_MAX(details->record_size, 1);
    stage->sub_batch_records = PS_MAX(PS_MIN(held->sub_batch_records, fitting), 1);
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
                         size_t capacity, struct ps_error *err)
{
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
        const struct ps_cpu_kernel *kernel = isa->choose(&s->ops.items[k]);
        struct ps_cpu_needs needs =
            kernel->needs ? kernel->needs(&s->ops.items[k]) : (struct ps_cpu_needs){0};
        s->steps[k].kernel = kernel;
        if (!joins_last_stage(s, graph, producers, k, needs.prepared))
            s->stages[s->stage_count++].first = k;
        add_to_last_stage(s, k, needs);
        for (const ps_value_id *id = s->ops.items[k].writes; *id; id++)
            producers[*id] = k + 1;
    }
    if (ps_memory_plan_make(&s->plan, arena, graph, s->ops.items, s->stages, s->stage_count,
                            capacity, PS_VALUE_ALIGNMENT, err) < 0)
        return -1;
    for (size_t stage = 0; stage < s->stage_count; stage++) {
        for (size_t k = s->stages[stage].first; k < s->stages[stage].end; k++) {
            add_streams(&s->details[stage], graph, s->plan.offsets, s->ops.items[k].reads);
            add_streams(&s->details[stage], graph, s->plan.offsets, s->ops.items[k].writes);
        }
    }
    s->thread_size = s->plan.local_size + s->needs.scratch;
    s->common_size = s->plan.shared_size + s->needs.prepared +
                     PS_MIN(capacity, PS_CPU_GROUPS_MAX) * s->needs.partial;
    return 0;
}
