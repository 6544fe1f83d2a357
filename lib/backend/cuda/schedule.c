/* Makes a GPU's schedule. This file groups the graph's nodes into steps. */
#include "backend/cuda/schedule.h"

#include <stdlib.h>

struct grouper {
    struct ps_cuda_schedule *s;
    size_t *reading_counts; /* by value */
    size_t *summers;        /* by value: the op whose sum makes it, plus one */
    size_t *observers;      /* likewise, for the op that reports a mean */
};

/* Returns an op's position among those that prepare the input, or PS_CHAIN_MAX. */
static size_t link_of(const struct ps_unit *unit)
{
    static const enum ps_op_code chain[PS_CHAIN_MAX] = {PS_OP_CONVERT, PS_OP_PAD_CROP, PS_OP_FLIP,
                                                        PS_OP_NORMALIZE};
    size_t link = 0;
    while (link < PS_CHAIN_MAX && !(unit->node && unit->node->op == chain[link]))
        link++;
    return link;
}

static void extend_chain(const struct grouper *g, size_t u)
{
    struct ps_cuda_schedule *s = g->s;
    struct ps_unit *unit = &s->units.items[u];
    size_t link = link_of(unit);
    ps_value_id x = unit->node->inputs[0];
    if (u > 0 && link_of(unit - 1) < link && unit[-1].result == x && g->reading_counts[x] == 1 &&
        s->graph->values[x].kind == PS_VALUE_WORK) {
        s->steps[u] = s->steps[u - 1];
        s->steps[u - 1].is_absorbed = true;
        unit->reads[0] = unit[-1].reads[0];
        unit[-1].reads[0] = unit[-1].writes[0] = 0;
    }
    s->steps[u].chain[link] = unit->node;
    memset(unit->donors, 0, sizeof unit->donors);
}

static void offer_to_cudnn(const struct grouper *g, size_t u)
{
    struct ps_cuda_schedule *s = g->s;
    struct ps_unit *unit = &s->units.items[u];

    size_t summer = 0, observer = 0;
    unsigned steps = ps_chain_step_mask(&unit->after);
    unsigned optional = 1U << PS_BLEND_ADD | 1U << PS_BLEND_RELU;
    if ((steps & ~optional) == 1U << PS_BLEND_NORM) {
        ps_value_id mean = unit->after.steps[PS_BLEND_NORM]->inputs[1];
        observer = g->observers[mean];
        summer = observer ? g->summers[mean] : 0;
    } else if (steps == 1U << PS_BLEND_SLOPE) {
        summer = g->summers[unit->after.steps[PS_BLEND_SLOPE]->inputs[5]];
    }
    if (!summer)
        return;
    s->steps[u].norm = s->steps[summer - 1].norm = unit;
    if (observer) {
        s->steps[observer - 1].norm = unit;
        s->steps[u].observation = s->units.items[observer - 1].node;
    }
    memset(unit->donors, 0, sizeof unit->donors); /* cuDNN does not promise to work in place */
}

static void take_unit(const struct grouper *g, size_t u)
{
    struct ps_cuda_schedule *s = g->s;
    const struct ps_unit *unit = &s->units.items[u];
    const struct ps_node *sum = unit->after.steps[PS_BLEND_SUM];
    const struct ps_attributes *a = unit->attributes;
    if (unit->kind == PS_UNIT_BLEND) {
        offer_to_cudnn(g, u);
        if (sum)
            g->summers[sum->outputs[0]] = u + 1;
        return;
    }
    enum ps_op_code op = unit->node->op;
    if (link_of(unit) < PS_CHAIN_MAX)
        extend_chain(g, u);
    if (op == PS_OP_OBSERVE)
        g->observers[unit->node->inputs[0]] = u + 1;
    bool is_logistic = op == PS_OP_LOGISTIC_LOSS || op == PS_OP_LOGISTIC_LOSS_GRADIENT;
    if (a->class_weights)
        s->steps[u].class_weights_offset = ps_cuda_schedule_add_constants(
            s, a->class_weights, (is_logistic ? 2 : a->in.channels) * sizeof(float));
}

static void take_units(const struct grouper *g)
{
    const struct ps_graph *graph = g->s->graph;
    for (size_t n = 0; n < graph->node_count; n++)
        for (size_t i = 0; i < PS_OP_INPUTS_MAX; i++)
            g->reading_counts[graph->nodes[n].inputs[i]]++;
    for (size_t u = 0; u < g->s->units.count; u++)
        take_unit(g, u);
}

bool ps_cuda_graph_trains(const struct ps_graph *graph)
{
    for (size_t n = 0; n < graph->node_count; n++)
        if (graph->nodes[n].op == PS_OP_SHARE)
            return true;
    return false;
}

int ps_cuda_schedule_make(struct ps_cuda_schedule *s, struct ps_arena *arena,
                          const struct ps_graph *graph, struct ps_cuda_config config,
                          struct ps_error *err)
{
    const struct ps_fuse_rules rules = {.has_blends_only = true};
    size_t count = graph->value_count;
    *s = (struct ps_cuda_schedule){.graph = graph, .config = config};
    s->is_training = ps_cuda_graph_trains(graph);
    if (ps_graph_fuse(graph, rules, arena, &s->units, err) < 0)
        return -1;
    s->steps = ps_arena_allocate(arena, s->units.count, sizeof *s->steps, err);
    if (!s->steps)
        return -1;
    size_t *room = ps_allocate(3 * count, sizeof *room, err);
    if (!room)
        return -1;
    take_units(&(struct grouper){
        .s = s, .reading_counts = room, .summers = room + count, .observers = room + 2 * count});
    free(room);
    if (ps_cuda_memory_plan(s, arena, err) < 0 || ps_cuda_segments_make(s, arena, err) < 0)
        return -1;
    return ps_buffer_check(&s->constants, err);
}

void ps_cuda_schedule_free(struct ps_cuda_schedule *s)
{
    ps_buffer_free(&s->constants);
}
