#include "graph/fusion.h"

#include <assert.h>
#include <string.h>

enum { MEMBERS_MAX = 2 * PS_BLEND_STEP_COUNT + 2 };

struct use {
    size_t count;                 /* of reads; a value that the caller sees has one more */
    const struct ps_node *reader; /* the last */
    const struct ps_node *sum;
    struct ps_unit *checkpointer; /* the convolution whose prologue stores the value */
};

struct fuser {
    const struct ps_graph *graph;
    struct use *uses;       /* by value */
    bool *is_taken;         /* by node */
    struct ps_unit *placed; /* by node: a fused op stands where its last node did */
    struct ps_units *units;
    struct ps_fuse_rules rules;
};

/* Returns PS_BLEND_STEP_COUNT for a node that is not elementwise. */
static enum ps_blend_step step_of(const struct ps_node *node)
{
    switch (node->op) {
    case PS_OP_NORM_GRADIENT:
        return PS_BLEND_SLOPE;
    case PS_OP_BIAS:
        return PS_BLEND_BIAS;
    case PS_OP_NORM:
        return PS_BLEND_NORM;
    case PS_OP_ADD:
        return PS_BLEND_ADD;
    case PS_OP_RELU:
        return PS_BLEND_RELU;
    case PS_OP_RELU_GRADIENT:
        return PS_BLEND_GATE;
    case PS_OP_MOMENTS:
    case PS_OP_BIAS_GRADIENT:
    case PS_OP_NORM_WEIGHT_GRADIENT:
        return PS_BLEND_SUM;
    default:
        return PS_BLEND_STEP_COUNT;
    }
}

unsigned ps_chain_step_mask(const struct ps_blend *blend)
{
    unsigned mask = 0;
    for (unsigned i = 0; i < PS_BLEND_STEP_COUNT; i++)
        mask |= blend->steps[i] ? 1U << i : 0;
    return mask;
}

static size_t list_members(const struct ps_unit *unit, const struct ps_node **members)
{
    size_t count = 0;
    for (size_t i = 0; i < PS_BLEND_STEP_COUNT; i++) {
        if (unit->before.steps[i])
            members[count++] = unit->before.steps[i];
        if (unit->after.steps[i])
            members[count++] = unit->after.steps[i];
    }
    if (unit->node)
        members[count++] = unit->node;
    if (unit->weight_node)
        members[count++] = unit->weight_node;
    return count;
}

static size_t count_readings(const struct ps_unit *unit, ps_value_id id)
{
    const struct ps_node *members[MEMBERS_MAX];
    size_t count = 0;
    for (size_t m = list_members(unit, members); id && m-- > 0;)
        for (size_t i = 0; i < PS_OP_INPUTS_MAX; i++)
            count += members[m]->inputs[i] == id;
    return count;
}

static void find_uses(struct fuser *f)
{
    const struct ps_graph *graph = f->graph;
    for (size_t id = 0; id < graph->value_count; id++)
        f->uses[id].count = graph->values[id].kind != PS_VALUE_WORK;
    for (const struct ps_node *node = graph->nodes; node < graph->nodes + graph->node_count;
         node++) {
        for (size_t i = 0; i < PS_OP_INPUTS_MAX; i++) {
            f->uses[node->inputs[i]].count++;
            f->uses[node->inputs[i]].reader = node;
        }
        if (step_of(node) == PS_BLEND_SUM)
            f->uses[node->inputs[0]].sum = node;
    }
}

static bool is_free(const struct fuser *f, const struct ps_node *node)
{
    return node && !f->is_taken[node - f->graph->nodes];
}

static void add_step(struct fuser *f, struct ps_blend *blend, const struct ps_node *node)
{
    enum ps_blend_step step = step_of(node);
    assert(step < PS_BLEND_STEP_COUNT);
    f->is_taken[node - f->graph->nodes] = true;
    blend->steps[step] = node;
    if (node->op == PS_OP_ADD)
        blend->addend = node->inputs[0] == blend->result ? node->inputs[1] : node->inputs[0];
    if (step != PS_BLEND_SUM)
        blend->result = node->outputs[0];
}

/* Extends a chain for as long as one elementwise node alone reads its result. Returns the chain's
 * last node. */
static const struct ps_node *extend(struct fuser *f, struct ps_blend *blend,
                                    const struct ps_node *last, enum ps_blend_step first_step)
{
    for (;;) {
        const struct use *use = &f->uses[blend->result];
        const struct ps_node *next = use->reader;
        if (use->count != 1 || !is_free(f, next) || step_of(next) < first_step ||
            step_of(next) >= PS_BLEND_SUM ||
            (next->inputs[0] != blend->result && next->op != PS_OP_ADD))
            break;
        add_step(f, blend, next);
        first_step = step_of(next) + 1;
        last = next;
    }
    /* A sum's other inputs come from the forward pass, so the sum can always run early. */
    if (is_free(f, f->uses[blend->result].sum))
        add_step(f, blend, f->uses[blend->result].sum);
    return last;
}

/* Whether both nodes are gradients of one convolution. A shared dy is no proof: two convolutions
 * that are added get the same dy, and either may lack one of its gradients. */
static bool is_dx_for(const struct ps_node *node, const struct ps_node *weight_node)
{
    const struct ps_attributes *a = &node->attributes, *b = &weight_node->attributes;
    return node->op == PS_OP_CONV_GRADIENT && node->inputs[0] == weight_node->inputs[0] &&
           memcmp(&a->in, &b->in, sizeof a->in) == 0 && a->size == b->size &&
           a->stride == b->stride && a->pad == b->pad;
}

static struct ps_unit single_node(const struct ps_node *node)
{
    return (struct ps_unit){.kind = PS_UNIT_NODE, .node = node, .attributes = &node->attributes};
}

static void start_unit(struct fuser *f, const struct ps_node *node)
{
    struct ps_unit unit = single_node(node);
    const struct ps_node *last = node;
    if (step_of(node) < PS_BLEND_STEP_COUNT) {
        unit.kind = PS_UNIT_BLEND;
        unit.node = NULL;
        unit.after.source = unit.after.result = node->inputs[0];
        add_step(f, &unit.after, node);
        if (step_of(node) == PS_BLEND_SUM)
            unit.after.result = 0;
        else
            last = extend(f, &unit.after, node, step_of(node) + 1);
    } else if (f->rules.has_blends_only) {
        unit.kind = PS_UNIT_NODE;
    } else if (node->op == PS_OP_CONV) {
        unit.kind = PS_UNIT_FORWARD;
    } else if (node->op == PS_OP_CONV_GRADIENT) {
        unit.kind = PS_UNIT_BACKWARD;
    } else if (node->op == PS_OP_CONV_WEIGHT_GRADIENT) {
        const struct ps_node *next = node + 1;
        bool has_dx = next < f->graph->nodes + f->graph->node_count && is_dx_for(next, node);
        unit.kind = PS_UNIT_BACKWARD;
        unit.weight_node = node;
        unit.node = has_dx ? next : NULL;
    }
    if (unit.kind >= PS_UNIT_FORWARD)
        unit.before.source = node->inputs[0];
    if (unit.kind >= PS_UNIT_FORWARD && unit.node) {
        f->is_taken[unit.node - f->graph->nodes] = true;
        unit.after.result = unit.node->outputs[0];
        last = extend(f, &unit.after, unit.node, PS_BLEND_BIAS);
    }
    f->placed[last - f->graph->nodes] = unit;
}

/* Makes the chain that stands right before a convolution that convolution's prologue. */
static void take_in(struct fuser *f, struct ps_unit *conv)
{
    const struct ps_unit *previous = f->units->count ? &f->units->items[f->units->count - 1] : NULL;
    ps_value_id id = conv->before.source;
    size_t own_count = conv->node && conv->weight_node ? 2 : 1;
    if (!previous || previous->kind != PS_UNIT_BLEND || previous->after.result != id ||
        count_readings(conv, id) != own_count)
        return;
    conv->before = previous->after;
    f->units->count--;
    if (f->uses[id].count == count_readings(conv, id))
        conv->before.result = 0;
}

/* Rematerialization. Batch norm's input is stored for its own gradient anyway. So if only a
 * convolution's weight gradient reads batch norm's result again, the result is recomputed and not
 * stored. */
static void recompute(struct fuser *f, ps_value_id id, size_t reading_count)
{
    struct ps_unit *forward = f->uses[id].checkpointer;
    if (!forward || f->uses[id].count != 1 + reading_count)
        return;
    f->units->items[f->units->count++] =
        (struct ps_unit){.kind = PS_UNIT_BLEND,
                         .after = forward->before,
                         .attributes = &forward->before.steps[PS_BLEND_NORM]->attributes};
    forward->before.result = 0;
}

static void append(struct fuser *f, struct ps_unit unit)
{
    const struct ps_node *weight_node = unit.weight_node;
    bool parts = unit.weight_node && f->rules.parts && f->rules.parts(f->rules.context, &unit);
    if (parts)
        unit.weight_node = NULL;
    bool is_left = !parts || unit.node;
    if (unit.kind >= PS_UNIT_FORWARD && is_left)
        take_in(f, &unit);
    if (weight_node) {
        ps_value_id x = weight_node->inputs[1];
        recompute(f, x, count_readings(&unit, x) + (parts ? 1 : 0));
    }
    struct ps_unit *added = &f->units->items[f->units->count];
    if (is_left)
        f->units->items[f->units->count++] = unit;
    if (parts)
        f->units->items[f->units->count++] = single_node(weight_node);
    if (unit.kind == PS_UNIT_FORWARD && unit.before.steps[PS_BLEND_NORM] && !unit.before.addend)
        f->uses[unit.before.result].checkpointer = added;
}

static void find_donors(struct ps_unit *unit)
{
    const struct ps_attributes *a = unit->attributes;
    if (unit->kind == PS_UNIT_NODE) {
        unit->result = unit->node->outputs[0];
        unit->donors[0] = ps_op_of(unit->node->op)->in_place ? unit->node->inputs[0] : 0;
        return;
    }
    unit->result = unit->after.result;
    unit->donors[0] = unit->after.source;
    unit->donors[1] = unit->after.addend;
    /* With padding, a record is copied to a padded buffer before its result is written. */
    if (unit->kind >= PS_UNIT_FORWARD && a->pad > 0 && a->in.height == a->out.height &&
        a->in.width == a->out.width && a->in.channels == a->out.channels)
        unit->donors[0] = unit->before.source;
    for (size_t i = 0; i < PS_COUNT_OF(unit->donors); i++)
        if (unit->weight_node && unit->donors[i] == unit->weight_node->inputs[1])
            unit->donors[i] = 0;
}

static bool holds(const ps_value_id *ids, size_t count, ps_value_id id)
{
    while (count > 0 && ids[count - 1] != id)
        count--;
    return count > 0;
}

static int list_values(const struct ps_graph *graph, struct ps_arena *arena, struct ps_unit *unit,
                       struct ps_error *err)
{
    const struct ps_node *members[MEMBERS_MAX];
    ps_value_id made[MEMBERS_MAX * PS_OP_OUTPUTS_MAX];
    size_t member_count = list_members(unit, members), made_count = 0;
    size_t read_count = 0, write_count = 0;
    unit->reads =
        ps_arena_allocate(arena, member_count * PS_OP_INPUTS_MAX + 1, sizeof *unit->reads, err);
    unit->writes =
        ps_arena_allocate(arena, member_count * PS_OP_OUTPUTS_MAX + 1, sizeof *unit->writes, err);
    if (!unit->reads || !unit->writes)
        return -1;
    for (size_t m = 0; m < member_count; m++) {
        for (size_t i = 0; i < PS_OP_OUTPUTS_MAX && members[m]->outputs[i]; i++) {
            ps_value_id id = made[made_count++] = members[m]->outputs[i];
            if (unit->kind == PS_UNIT_NODE || !graph->values[id].is_batched ||
                id == unit->before.result || id == unit->after.result)
                unit->writes[write_count++] = id;
        }
    }
    for (size_t m = 0; m < member_count; m++) {
        for (size_t i = 0; i < PS_OP_INPUTS_MAX && members[m]->inputs[i]; i++) {
            ps_value_id id = members[m]->inputs[i];
            if (!holds(made, made_count, id) && !holds(unit->reads, read_count, id))
                unit->reads[read_count++] = id;
        }
    }
    return 0;
}

static int complete(const struct ps_graph *graph, struct ps_arena *arena, struct ps_units *units,
                    struct ps_error *err)
{
    for (size_t u = 0; u < units->count; u++) {
        find_donors(&units->items[u]);
        if (list_values(graph, arena, &units->items[u], err) < 0)
            return -1;
    }
    return 0;
}

int ps_graph_fuse(const struct ps_graph *graph, struct ps_fuse_rules rules, struct ps_arena *arena,
                  struct ps_units *units, struct ps_error *err)
{
    struct ps_arena scratch = {0};
    size_t count = graph->node_count;
    *units = (struct ps_units){ps_arena_allocate(arena, count, sizeof *units->items, err)};
    struct fuser f = {.graph = graph, .units = units, .rules = rules};
    f.uses = ps_arena_allocate(&scratch, graph->value_count, sizeof *f.uses, err);
    f.is_taken = ps_arena_allocate(&scratch, count, sizeof *f.is_taken, err);
    f.placed = ps_arena_allocate(&scratch, count, sizeof *f.placed, err);
    int result = units->items && f.uses && f.is_taken && f.placed ? 0 : -1;
    if (result == 0)
        find_uses(&f);
    for (size_t n = 0; result == 0 && n < count; n++) {
        if (!f.is_taken[n])
            start_unit(&f, &graph->nodes[n]);
        if (f.placed[n].attributes)
            append(&f, f.placed[n]);
    }
    ps_arena_free(&scratch);
    return result < 0 ? -1 : complete(graph, arena, units, err);
}

int ps_graph_split(const struct ps_graph *graph, struct ps_arena *arena, struct ps_units *units,
                   struct ps_error *err)
{
    units->count = graph->node_count;
    units->items = ps_arena_allocate(arena, units->count, sizeof *units->items, err);
    if (!units->items)
        return -1;
    for (size_t n = 0; n < units->count; n++)
        units->items[n] = single_node(&graph->nodes[n]);
    return complete(graph, arena, units, err);
}
