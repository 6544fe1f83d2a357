/* Makes a GPU's schedule. This file groups the graph's nodes into steps. */
#include "backend/cuda/schedule.h"

#include <stdlib.h>

struct grouper {
    struct ps_cuda_schedule *s;
    size_t *read_counts; /* by value */
    size_t *sum_ops;     /* by value: the op whose sum makes it, plus one */
    size_t *stats_ops;   /* likewise, for the op that reports a mean */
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

static void extend_augment(const struct grouper *g, size_t k)
{
    struct ps_cuda_schedule *s = g->s;
    struct ps_fused_op *fused = &s->ops.items[k];
    size_t position = augment_position(fused);
    ps_value_id x = fused->node->inputs[0];
    if (k > 0 && augment_position(fused - 1) < position && fused[-1].result == x &&
        g->read_counts[x] == 1 && s->graph->values[x].kind == PS_VALUE_WORK) {
        s->steps[k] = s->steps[k - 1];
        s->steps[k - 1].is_absorbed = true;
        fused->reads[0] = fused[-1].reads[0];
        fused[-1].reads[0] = fused[-1].writes[0] = 0;
    }
    s->steps[k].augment_ops[position] = fused->node;
    memset(fused->reusable, 0, sizeof fused->reusable);
}

static void offer_to_cudnn(const struct grouper *g, size_t k)
{
    struct ps_cuda_schedule *s = g->s;
    struct ps_fused_op *fused = &s->ops.items[k];

    size_t sum_op = 0, stats_op = 0;
    unsigned steps = ps_chain_step_mask(&fused->epilogue);
    unsigned optional = 1U << PS_CHAIN_ADD | 1U << PS_CHAIN_RELU;
    if ((steps & ~optional) == 1U << PS_CHAIN_NORM) {
        ps_value_id mean = fused->epilogue.steps[PS_CHAIN_NORM]->inputs[1];
        stats_op = g->stats_ops[mean];
        sum_op = stats_op ? g->sum_ops[mean] : 0;
    } else if (steps == 1U << PS_CHAIN_NORM_GRADIENT) {
        sum_op = g->sum_ops[fused->epilogue.steps[PS_CHAIN_NORM_GRADIENT]->inputs[5]];
    }
    if (!sum_op)
        return;
    s->steps[k].norm = s->steps[sum_op - 1].norm = fused;
    if (stats_op) {
        s->steps[stats_op - 1].norm = fused;
        s->steps[k].batch_stats = s->ops.items[stats_op - 1].node;
    }
    memset(fused->reusable, 0,
           sizeof fused->reusable); /* cuDNN does not promise to work in place */
}

static void add_step(const struct grouper *g, size_t k)
{
    struct ps_cuda_schedule *s = g->s;
    const struct ps_fused_op *fused = &s->ops.items[k];
    const struct ps_node *sum = fused->epilogue.steps[PS_CHAIN_SUM];
    const struct ps_attributes *a = fused->attributes;
    if (fused->kind == PS_FUSED_CHAIN) {
        offer_to_cudnn(g, k);
        if (sum)
            g->sum_ops[sum->outputs[0]] = k + 1;
        return;
    }
    enum ps_op_code op = fused->node->op;
    if (augment_position(fused) < PS_AUGMENT_COUNT)
        extend_augment(g, k);
    if (op == PS_OP_BATCH_STATS)
        g->stats_ops[fused->node->inputs[0]] = k + 1;
    bool is_logistic = op == PS_OP_LOGISTIC_LOSS || op == PS_OP_LOGISTIC_LOSS_GRADIENT;
    if (a->class_weights)
        s->steps[k].class_weights_offset = ps_cuda_schedule_add_constants(
            s, a->class_weights, (is_logistic ? 2 : a->in.channels) * sizeof(float));
}

static void add_steps(const struct grouper *g)
{
    const struct ps_graph *graph = g->s->graph;
    for (size_t n = 0; n < graph->node_count; n++)
        for (size_t i = 0; i < PS_OP_INPUTS_MAX; i++)
            g->read_counts[graph->nodes[n].inputs[i]]++;
    for (size_t k = 0; k < g->s->ops.count; k++)
        add_step(g, k);
}

bool ps_cuda_graph_trains(const struct ps_graph *graph)
{
    for (size_t n = 0; n < graph->node_count; n++)
        if (graph->nodes[n].op == PS_OP_MEAN_GRADIENT)
            return true;
    return false;
}

int ps_cuda_schedule_make(struct ps_cuda_schedule *s, struct ps_arena *arena,
                          const struct ps_graph *graph, struct ps_cuda_config config,
                          struct ps_error *err)
{
    const struct ps_fuse_rules rules = {.is_elementwise_only = true};
    size_t count = graph->value_count;
    *s = (struct ps_cuda_schedule){.graph = graph, .config = config};
    s->is_training = ps_cuda_graph_trains(graph);
    if (ps_graph_fuse(graph, rules, arena, &s->ops, err) < 0)
        return -1;
    s->steps = ps_arena_allocate(arena, s->ops.count, sizeof *s->steps, err);
    if (!s->steps)
        return -1;
    size_t *memory = ps_allocate(3 * count, sizeof *memory, err);
    if (!memory)
        return -1;
    add_steps(&(struct grouper){
        .s = s, .read_counts = memory, .sum_ops = memory + count, .stats_ops = memory + 2 * count});
    free(memory);
    if (ps_cuda_memory_plan(s, arena, err) < 0 || ps_cuda_segments_make(s, arena, err) < 0)
        return -1;
    return ps_buffer_check(&s->constants, err);
}

void ps_cuda_schedule_free(struct ps_cuda_schedule *s)
{
    ps_buffer_free(&s->constants);
}
