#include "backend/cpu/schedule.h"

/* Each is a part of an L2 cache of 512 KiB. */
enum {
    STAGE_WEIGHTS_SIZE = 384 << 10,
    SLIGHT_WEIGHTS_SIZE = 32 << 10,
    SUB_BATCH_VALUE_SIZE = 256 << 10,
};

static size_t aligned(size_t size)
{
    return ps_round_up(size, PS_VALUE_ALIGNMENT);
}

static struct ps_cpu_needs needs_of(const struct ps_cpu_schedule *s, size_t k)
{
    const struct ps_cpu_kernel *kernel = s->steps[k].kernel;
    return kernel->needs ? kernel->needs(&s->ops.items[k]) : (struct ps_cpu_needs){0};
}

static bool splits_weight_gradient(const void *context, const struct ps_fused_op *fused)
{
    const struct ps_cpu_isa *isa = context;
    return isa->choose(fused)->needs(fused).splits_weight_gradient;
}

/* `producers` has, for each value, the index of the op that produces it, plus one. */
static bool joins_last_stage(const struct ps_cpu_schedule *s, const struct ps_graph *graph,
                             const size_t *producers, size_t k)
{
    if (s->stage_count == 0 || s->steps[k].kernel->batch)
        return false;
    const struct ps_stage *stage = &s->stages[s->stage_count - 1];
    for (const ps_value_id *id = s->ops.items[k].reads; *id; id++)
        if (!graph->values[*id].is_batched && producers[*id] > stage->first)
            return false;
    size_t held = s->details[s->stage_count - 1].prepared_size, added = needs_of(s, k).prepared;
    return stage->sub_batch_records > 0 &&
           (PS_MIN(held, added) <= SLIGHT_WEIGHTS_SIZE || held + added <= STAGE_WEIGHTS_SIZE);
}

static void add_to_last_stage(struct ps_cpu_schedule *s, size_t k)
{
    struct ps_stage *stage = &s->stages[s->stage_count - 1];
    struct ps_cpu_stage *details = &s->details[s->stage_count - 1];
    struct ps_cpu_needs needs = needs_of(s, k);
    stage->end = k + 1;
    if (!s->steps[k].kernel->batch)
        stage->sub_batch_records =
            PS_MAX(stage->sub_batch_records, PS_MAX(needs.sub_batch_records, 1));
    details->has_many_weights |= needs.has_many_weights;
    s->steps[k].prepared_offset = details->prepared_size;
    s->steps[k].partial_offset = details->partial_size;
    details->prepared_size += aligned(needs.prepared);
    details->partial_size += aligned(needs.partial);
    s->needs.prepared = PS_MAX(s->needs.prepared, details->prepared_size);
    s->needs.partial = PS_MAX(s->needs.partial, details->partial_size);
    s->needs.scratch = PS_MAX(s->needs.scratch, aligned(needs.scratch));
}

typedef void visitor(struct ps_cpu_schedule *s, size_t stage, ps_value_id id,
                     const struct ps_value *value);

static void visit_values(struct ps_cpu_schedule *s, const struct ps_graph *graph, visitor *visit)
{
    for (size_t stage = 0; stage < s->stage_count; stage++) {
        for (size_t k = s->stages[stage].first; k < s->stages[stage].end; k++) {
            for (const ps_value_id *id = s->ops.items[k].reads; *id; id++)
                visit(s, stage, *id, &graph->values[*id]);
            for (const ps_value_id *id = s->ops.items[k].writes; *id; id++)
                visit(s, stage, *id, &graph->values[*id]);
        }
    }
}

static void note_extent(struct ps_cpu_schedule *s, size_t stage, ps_value_id id,
                        const struct ps_value *value)
{
    size_t end = value->place + ps_shape_count(&value->shape);
    size_t *sub_batch_records = &s->stages[stage].sub_batch_records;
    if (value->is_batched && !s->details[stage].has_many_weights)
        *sub_batch_records =
            PS_MIN(*sub_batch_records, PS_MAX(SUB_BATCH_VALUE_SIZE / ps_value_size(value), 1));
    if (value->kind == PS_VALUE_WEIGHT)
        s->details[stage].weights_end = PS_MAX(s->details[stage].weights_end, end);
    if (value->kind == PS_VALUE_GRADIENT && stage > 0)
        s->details[stage - 1].gradient_end = PS_MAX(s->details[stage - 1].gradient_end, end);
}

static void note_stream(struct ps_cpu_schedule *s, size_t stage, ps_value_id id,
                        const struct ps_value *value)
{
    struct ps_cpu_stage *details = &s->details[stage];
    const struct ps_value_offset *offsets = s->plan.offsets;
    if (value->kind != PS_VALUE_WORK || !value->is_batched || offsets[id].is_local ||
        ps_value_size(value) > PS_PREFETCH_VALUE_SIZE ||
        details->stream_count == PS_PREFETCH_STREAMS_MAX)
        return;
    for (size_t i = 0; i < details->stream_count; i++)
        if (offsets[details->streams[i]].offset == offsets[id].offset)
            return;
    details->streams[details->stream_count++] = id;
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
        s->steps[k].kernel = isa->choose(&s->ops.items[k]);
        if (!joins_last_stage(s, graph, producers, k))
            s->stages[s->stage_count++].first = k;
        add_to_last_stage(s, k);
        for (const ps_value_id *id = s->ops.items[k].writes; *id; id++)
            producers[*id] = k + 1;
    }
    visit_values(s, graph, note_extent);
    for (size_t stage = s->stage_count; stage-- > 1;)
        s->details[stage - 1].gradient_end =
            PS_MAX(s->details[stage - 1].gradient_end, s->details[stage].gradient_end);
    if (ps_memory_plan_make(&s->plan, arena, graph, s->ops.items, s->stages, s->stage_count,
                            capacity, PS_VALUE_ALIGNMENT, err) < 0)
        return -1;
    visit_values(s, graph, note_stream);
    return 0;
}
