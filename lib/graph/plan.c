#include "graph/plan.h"

#include <string.h>

struct life {
    size_t size;
    size_t last_node; /* that reads it */
    const struct ps_stage *first_stage, *last_stage;
};

/* Rooms in use, by offset. Each is free again after node `until`. */
struct region {
    struct tenant {
        size_t offset, size, until;
    } * tenants;
    size_t tenant_count, size;
};

struct planner {
    const struct ps_graph *graph;
    struct ps_room *rooms;
    struct life *lives;
    struct region shared, local;
};

static void trace_stage(struct planner *p, const struct ps_stage *stage)
{
    for (size_t n = stage->first; n < stage->end; n++) {
        const struct ps_node *node = &p->graph->nodes[n];
        for (size_t i = 0; i < PS_OP_INPUTS_MAX; i++) {
            p->lives[node->inputs[i]].last_node = n;
            p->lives[node->inputs[i]].last_stage = stage;
        }
        for (size_t i = 0; i < PS_OP_OUTPUTS_MAX; i++)
            p->lives[node->outputs[i]] = (struct life){0, n, stage, stage};
    }
}

static void evict_before(struct region *region, size_t node)
{
    size_t kept = 0;
    for (size_t i = 0; i < region->tenant_count; i++)
        if (region->tenants[i].until >= node)
            region->tenants[kept++] = region->tenants[i];
    region->tenant_count = kept;
}

static size_t take_first_gap(struct region *region, size_t size, size_t until)
{
    struct tenant *tenants = region->tenants;
    size_t at = 0, offset = 0;
    for (; at < region->tenant_count && tenants[at].offset - offset < size; at++)
        offset = tenants[at].offset + tenants[at].size;
    memmove(&tenants[at + 1], &tenants[at], (region->tenant_count++ - at) * sizeof *tenants);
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

static void place(struct planner *p, size_t n, ps_value_id id, size_t capacity)
{
    const struct ps_node *node = &p->graph->nodes[n];
    const struct ps_value *value = &p->graph->values[id];
    struct life *life = &p->lives[id];
    bool is_local = value->is_batched && life->first_stage == life->last_stage &&
                    life->first_stage->is_by_record;
    size_t copies = value->is_batched && !is_local ? capacity : 1;
    life->size = ps_round_up(ps_value_size(value) * copies, PS_PLAN_ALIGNMENT);

    /* Within a stage, early records reach its end before late ones enter. So a shared value holds
     * its room for the whole of every stage that touches it. */
    struct region *region = is_local ? &p->local : &p->shared;
    size_t until = is_local ? life->last_node : life->last_stage->end - 1;
    evict_before(region, is_local ? n : life->first_stage->first);

    ps_value_id x = node->inputs[0];
    bool is_in_place = ps_op_of(node->op)->in_place && p->graph->values[x].kind == PS_VALUE_WORK &&
                       p->lives[x].last_node == n && p->rooms[x].is_local == is_local;
    size_t offset = is_in_place ? take_over(region, p->rooms[x].offset, until)
                                : take_first_gap(region, life->size, until);
    p->rooms[id] = (struct ps_room){offset, is_local};
}

int ps_plan_make(struct ps_plan *plan, struct ps_arena *arena, const struct ps_graph *graph,
                 const struct ps_stage *stages, size_t stage_count, size_t capacity,
                 struct ps_error *err)
{
    size_t count = graph->value_count;
    struct ps_arena scratch = {0};
    struct planner p = {
        .graph = graph,
        .rooms = ps_arena_allocate(arena, count, sizeof *p.rooms, err),
        .lives = ps_arena_allocate(&scratch, count, sizeof *p.lives, err),
        .shared.tenants = ps_arena_allocate(&scratch, count, sizeof(struct tenant), err),
        .local.tenants = ps_arena_allocate(&scratch, count, sizeof(struct tenant), err),
    };
    bool has_memory = p.rooms && p.lives && p.shared.tenants && p.local.tenants;
    for (size_t s = 0; has_memory && s < stage_count; s++)
        trace_stage(&p, &stages[s]);
    for (size_t n = 0; has_memory && n < graph->node_count; n++) {
        for (size_t i = 0; i < PS_OP_OUTPUTS_MAX; i++) {
            ps_value_id id = graph->nodes[n].outputs[i];
            if (id && graph->values[id].kind == PS_VALUE_WORK)
                place(&p, n, id, capacity);
        }
    }
    *plan = (struct ps_plan){p.rooms, p.shared.size, p.local.size};
    ps_arena_free(&scratch);
    return has_memory ? 0 : -1;
}
