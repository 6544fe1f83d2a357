/* Makes a GPU's schedule. This file groups the graph's nodes into steps. */
#include "backend/cuda/schedule.h"

/* What the ops do with one value. */
struct use {
    size_t read_count;
    size_t sum_op; /* whose sum makes the value */
};

/* Returns an op's position among those that prepare the input, or PS_AUGMENT_COUNT. */
static size_t augment_position(const struct ps_fused_op *fused)
{
    static const enum ps_op_code augment_ops[PS_AUGMENT_COUNT] = {PS_OP_CONVERT, PS_OP_PAD_CROP,
                                                                  PS_OP_FLIP, PS_OP_NORMALIZE};
    size_t position = 0;
    while (position < PS_AUGMENT_COUNT &&
           !(fused->node && fused->node->op == augment_ops[position]))
        position++;
    return position;
}

static void extend_augment(struct ps_cuda_schedule *s, const struct use *uses, size_t k)
{
    struct ps_fused_op *fused = &s->ops.items[k];
    size_t position = augment_position(fused);
    ps_value_id x = fused->node->inputs[0];
    if (k > 0 && augment_position(fused - 1) < position && fused[-1].result == x &&
        uses[x].read_count == 1 && s->graph->values[x].kind == PS_VALUE_WORK) {
        s->steps[k] = s->steps[k - 1];
        s->steps[k - 1].is_absorbed = true;
        fused->reads[0] = fused[-1].reads[0];
        fused[-1].reads[0] = fused[-1].writes[0] = 0;
    }
    s->steps[k].augment_ops[position] = fused->node;
    memset(fused->reusable, 0, sizeof fused->reusable);
}

static void add_step(struct ps_cuda_schedule *s, struct use *uses, size_t k)
{
    const struct ps_fused_op *fused = &s->ops.items[k];
    const struct ps_node *sum = fused->epilogue.steps[PS_CHAIN_SUM];
    const struct ps_attributes *a = fused->attributes;
    if (fused->kind == PS_FUSED_CHAIN) {
        if (sum)
            uses[sum->outputs[0]].sum_op = k;
        return;
    }
    enum ps_op_code op = fused->node->op;
    if (augment_position(fused) < PS_AUGMENT_COUNT)
        extend_augment(s, uses, k);
    if (op == PS_OP_BATCH_STATS) {
        s->steps[uses[fused->node->inputs[0]].sum_op].batch_stats = fused->node;
        s->steps[k].is_absorbed = true;
    }
    if (!a->class_weights)
        return;
    size_t class_count =
        op == PS_OP_LOGISTIC_LOSS || op == PS_OP_LOGISTIC_LOSS_GRADIENT ? 2 : a->in.channels;
    s->steps[k].class_weights_offset = s->constants.size;
    ps_put_bytes(&s->constants, a->class_weights, class_count * sizeof(float));
    if (class_count % 2 != 0)
        ps_put_u32(&s->constants, 0); /* padding */
}

int ps_cuda_schedule_make(struct ps_cuda_schedule *s, struct ps_arena *arena,
                          const struct ps_graph *graph, struct ps_cuda_config config,
                          struct ps_error *err)
{
    const struct ps_fuse_rules rules = {.level = PS_FUSE_ELEMENTWISE};
    *s = (struct ps_cuda_schedule){.graph = graph, .config = config};
    struct use *uses = ps_arena_allocate(arena, graph->value_count, sizeof *uses, err);
    s->locations = ps_arena_allocate(arena, graph->value_count, sizeof *s->locations, err);
    s->steps = ps_arena_allocate(arena, graph->node_count, sizeof *s->steps, err);
    s->segments = ps_arena_allocate(arena, graph->node_count, sizeof *s->segments, err);
    if (!uses || !s->locations || !s->steps || !s->segments ||
        ps_graph_fuse(graph, rules, arena, &s->ops, err) < 0)
        return -1;
    for (size_t n = 0; n < graph->node_count; n++)
        for (size_t i = 0; i < PS_OP_INPUTS_MAX; i++)
            uses[graph->nodes[n].inputs[i]].read_count++;
    for (size_t k = 0; k < s->ops.count; k++)
        add_step(s, uses, k);
    if (ps_cuda_memory_plan(s, arena, err) < 0)
        return -1;
    ps_cuda_segments_make(s);
    s->sizes[PS_REGION_CONSTANTS] = s->constants.size;
    return ps_buffer_check(&s->constants, err);
}
