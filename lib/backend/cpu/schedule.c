#include "backend/cpu/schedule.h"

/* Each is a part of an L2 cache of 512 KiB. */
enum {
    STAGE_WEIGHTS_SIZE = 384 << 10,
    SLIGHT_WEIGHTS_SIZE = 32 << 10,
    BUNDLE_VALUE_SIZE = 256 << 10,
};

static size_t aligned(size_t size)
{
    return ps_round_up(size, PS_PLAN_ALIGNMENT);
}

static struct ps_cpu_needs needs_of(const struct ps_cpu_schedule *s, size_t u)
{
    const struct ps_cpu_kernel *kernel = s->steps[u].kernel;
    return kernel->needs ? kernel->needs(&s->units.items[u]) : (struct ps_cpu_needs){0};
}

static bool leaves_weights(const void *context, const struct ps_unit *unit)
{
    const struct ps_cpu_set *set = context;
    return set->choose(unit)->needs(unit).leaves_weights;
}

/* `makers` has, for each value, the index of the op that produces it, plus one. */
static bool joins_last_stage(const struct ps_cpu_schedule *s, const struct ps_graph *graph,
                             const size_t *makers, size_t u)
{
    if (s->stage_count == 0 || s->steps[u].kernel->batch)
        return false;
    const struct ps_stage *stage = &s->stages[s->stage_count - 1];
    for (const ps_value_id *id = s->units.items[u].reads; *id; id++)
        if (!graph->values[*id].is_batched && makers[*id] > stage->first)
            return false;
    size_t held = s->details[s->stage_count - 1].prepared_size, added = needs_of(s, u).prepared;
    return stage->bundle_count > 0 &&
           (PS_MIN(held, added) <= SLIGHT_WEIGHTS_SIZE || held + added <= STAGE_WEIGHTS_SIZE);
}

static void add_to_last_stage(struct ps_cpu_schedule *s, size_t u)
{
    struct ps_stage *stage = &s->stages[s->stage_count - 1];
    struct ps_cpu_stage *details = &s->details[s->stage_count - 1];
    struct ps_cpu_needs needs = needs_of(s, u);
    stage->end = u + 1;
    if (!s->steps[u].kernel->batch)
        stage->bundle_count = PS_MAX(stage->bundle_count, PS_MAX(needs.bundle_count, 1));
    details->has_many_weights |= needs.has_many_weights;
    s->steps[u].prepared_offset = details->prepared_size;
    s->steps[u].partial_offset = details->partial_size;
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
        for (size_t u = s->stages[stage].first; u < s->stages[stage].end; u++) {
            for (const ps_value_id *id = s->units.items[u].reads; *id; id++)
                visit(s, stage, *id, &graph->values[*id]);
            for (const ps_value_id *id = s->units.items[u].writes; *id; id++)
                visit(s, stage, *id, &graph->values[*id]);
        }
    }
}

static void note_extent(struct ps_cpu_schedule *s, size_t stage, ps_value_id id,
                        const struct ps_value *value)
{
    size_t end = value->place + ps_shape_count(&value->shape);
    size_t *bundle_count = &s->stages[stage].bundle_count;
    if (value->is_batched && !s->details[stage].has_many_weights)
        *bundle_count = PS_MIN(*bundle_count, PS_MAX(BUNDLE_VALUE_SIZE / ps_value_size(value), 1));
    if (value->kind == PS_VALUE_WEIGHT)
        s->details[stage].weights_end = PS_MAX(s->details[stage].weights_end, end);
    if (value->kind == PS_VALUE_GRADIENT && stage > 0)
        s->details[stage - 1].gradient_end = PS_MAX(s->details[stage - 1].gradient_end, end);
}

static void note_stream(struct ps_cpu_schedule *s, size_t stage, ps_value_id id,
                        const struct ps_value *value)
{
    struct ps_cpu_stage *details = &s->details[stage];
    const struct ps_room *rooms = s->plan.rooms;
    if (value->kind != PS_VALUE_WORK || !value->is_batched || rooms[id].is_local ||
        ps_value_size(value) > PS_AHEAD_VALUE_SIZE || details->stream_count == PS_AHEAD_STREAMS_MAX)
        return;
    for (size_t i = 0; i < details->stream_count; i++)
        if (rooms[details->streams[i]].offset == rooms[id].offset)
            return;
    details->streams[details->stream_count++] = id;
}

int ps_cpu_schedule_make(struct ps_cpu_schedule *s, struct ps_arena *arena,
                         const struct ps_cpu_set *set, const struct ps_graph *graph,
                         size_t capacity, struct ps_error *err)
{
    *s = (struct ps_cpu_schedule){0};
    size_t *makers = ps_arena_allocate(arena, graph->value_count, sizeof *makers, err);
    const struct ps_fuse_rules rules = {.parts = leaves_weights, .context = set};
    if (!makers || ps_graph_fuse(graph, rules, arena, &s->units, err) < 0)
        return -1;
    s->steps = ps_arena_allocate(arena, s->units.count, sizeof *s->steps, err);
    s->stages = ps_arena_allocate(arena, s->units.count, sizeof *s->stages, err);
    s->details = ps_arena_allocate(arena, s->units.count, sizeof *s->details, err);
    if (!s->steps || !s->stages || !s->details)
        return -1;
    for (size_t u = 0; u < s->units.count; u++) {
        s->steps[u].kernel = set->choose(&s->units.items[u]);
        if (!joins_last_stage(s, graph, makers, u))
            s->stages[s->stage_count++].first = u;
        add_to_last_stage(s, u);
        for (const ps_value_id *id = s->units.items[u].writes; *id; id++)
            makers[*id] = u + 1;
    }
    visit_values(s, graph, note_extent);
    for (size_t stage = s->stage_count; stage-- > 1;)
        s->details[stage - 1].gradient_end =
            PS_MAX(s->details[stage - 1].gradient_end, s->details[stage].gradient_end);
    if (ps_plan_make(&s->plan, arena, graph, s->units.items, s->stages, s->stage_count, capacity,
                     PS_PLAN_ALIGNMENT, err) < 0)
        return -1;
    visit_values(s, graph, note_stream);
    return 0;
}
