#include "graph/plan.h"

#include <string.h>

struct life {
    size_t last_unit; /* the last op that reads the value */
    const struct ps_stage *first_stage, *last_stage;
};

/* The blocks in use, in order of offset. Each is free again after the op `until`. */
struct region {
    struct tenant {
        size_t offset, size, until;
    } * tenants;
    size_t tenant_count, size;
};

struct planner {
    const struct ps_graph *graph;
    const struct ps_unit *units;
    struct ps_room *rooms;
    struct life *lives;
    struct region shared, local;
    size_t alignment;
};

static void trace_stage(struct planner *p, const struct ps_stage *stage)
{
    for (size_t u = stage->first; u < stage->end; u++) {
        for (const ps_value_id *id = p->units[u].reads; *id; id++) {
            p->lives[*id].last_unit = u;
            p->lives[*id].last_stage = stage;
        }
        for (const ps_value_id *id = p->units[u].writes; *id; id++)
            p->lives[*id] = (struct life){u, stage, stage};
    }
}

static void evict_before(struct region *region, size_t unit)
{
    size_t kept = 0;
    for (size_t i = 0; i < region->tenant_count; i++)
        if (region->tenants[i].until >= unit)
            region->tenants[kept++] = region->tenants[i];
    region->tenant_count = kept;
}

static size_t take_first_gap(struct region *region, size_t size, size_t until)
{
    struct tenant *tenants = region->tenants;
    size_t at = 0, offset = 0;
    for (; at < region->tenant_count && tenants[at].offset - offset < size; at++)
        offset = tenants[at].offset + tenants[at].size;
    memmove(&tenants[at + 1], &tenants[at], (region->tenant_count - at) * sizeof *tenants);
    region->tenant_count++;
    tenants[at] = (struct tenant){offset, size, until};
    region->size = PS_MAX(region->size, offset + size);
    return offset;
}

static size_t take_over(struct region *region, size_t offset, size_t until)
{
    for (size_t i = 0; i < region->tenant_count; i++)
        if (region->tenants[i].offset == offset)
            region->tenants[i].until = until;
    return offset;
}

static ps_value_id find_donor(const struct planner *p, size_t u, ps_value_id id, bool is_local)
{
    const struct ps_unit *unit = &p->units[u];
    for (size_t i = 0; id == unit->result && i < PS_COUNT_OF(unit->donors); i++) {
        ps_value_id x = unit->donors[i];
        if (x && p->graph->values[x].kind == PS_VALUE_WORK && p->lives[x].last_unit == u &&
            p->rooms[x].is_local == is_local)
            return x;
    }
    return 0;
}

static void place(struct planner *p, size_t u, ps_value_id id, size_t capacity)
{
    const struct ps_value *value = &p->graph->values[id];
    const struct life *life = &p->lives[id];
    size_t bundle_count = PS_MIN(life->first_stage->bundle_count, capacity);
    bool is_local = value->is_batched && life->first_stage == life->last_stage && bundle_count > 0;
    size_t record_count = is_local ? bundle_count : capacity;
    size_t copies = value->is_batched ? record_count : 1;
    size_t size = ps_round_up(ps_value_size(value) * copies, p->alignment);
    /* Values that are read side by side should not fall into the same sets of a cache. */
    size += size % 1024 == 0 ? 5 * p->alignment : 0;

    /* Early records reach a stage's end before late ones enter. So a shared value keeps its block
     * for the whole of every stage that touches the value. */
    struct region *region = is_local ? &p->local : &p->shared;
    size_t until = is_local ? life->last_unit : life->last_stage->end - 1;
    evict_before(region, is_local ? u : life->first_stage->first);

    ps_value_id donor = find_donor(p, u, id, is_local);
    size_t offset = donor ? take_over(region, p->rooms[donor].offset, until)
                          : take_first_gap(region, size, until);
    p->rooms[id] = (struct ps_room){offset, is_local};
}

int ps_plan_make(struct ps_plan *plan, struct ps_arena *arena, const struct ps_graph *graph,
                 const struct ps_unit *units, const struct ps_stage *stages, size_t stage_count,
                 size_t capacity, size_t alignment, struct ps_error *err)
{
    size_t count = graph->value_count;
    struct ps_arena scratch = {0};
    struct planner p = {
        .graph = graph,
        .units = units,
        .alignment = alignment,
        .rooms = ps_arena_allocate(arena, count, sizeof *p.rooms, err),
        .lives = ps_arena_allocate(&scratch, count, sizeof *p.lives, err),
        .shared.tenants = ps_arena_allocate(&scratch, count, sizeof(struct tenant), err),
        .local.tenants = ps_arena_allocate(&scratch, count, sizeof(struct tenant), err),
    };
    bool has_memory = p.rooms && p.lives && p.shared.tenants && p.local.tenants;
    for (size_t s = 0; has_memory && s < stage_count; s++)
        trace_stage(&p, &stages[s]);
    for (size_t u = 0; has_memory && u < stages[stage_count - 1].end; u++)
        for (const ps_value_id *id = units[u].writes; *id; id++)
            if (graph->values[*id].kind == PS_VALUE_WORK)
                place(&p, u, *id, capacity);
    *plan = (struct ps_plan){
        .rooms = p.rooms, .shared_size = p.shared.size, .local_size = p.local.size};
    ps_arena_free(&scratch);
    return has_memory ? 0 : -1;
}
