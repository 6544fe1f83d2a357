#include "graph/autodiff.h"

#include "tensor/table_spec.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* Adds one more term to the gradient of a value that feeds several nodes. */
static int accumulate(struct ps_graph *graph, ps_value_id *gradients, ps_value_id value,
                      ps_value_id term, struct ps_error *err)
{
    if (!gradients[value]) {
        gradients[value] = term;
        return 0;
    }
    assert(graph->values[value].kind != PS_VALUE_WEIGHT);
    struct ps_node sum = {.op = PS_OP_ADD, .inputs = {term, gradients[value]}};
    if (ps_graph_apply(graph, &sum, err) < 0)
        return -1;
    gradients[value] = sum.outputs[0];
    return 0;
}

/* Applies one gradient rule of a forward node. `named` maps each ps_operand to its value. */
static int apply_rule(struct ps_graph *graph, ps_value_id *gradients, const struct ps_node *forward,
                      const struct ps_gradient_rule *rule, ps_value_id *named, struct ps_error *err)
{
    ps_value_id targets[PS_OP_OUTPUTS_MAX] = {named[rule->targets[0]], named[rule->targets[1]]};
    if (!graph->values[targets[0]].needs_gradient)
        return 0;
    if (rule->op == PS_OP_NONE)
        return accumulate(graph, gradients, targets[0], named[PS_DY], err);

    struct ps_node node = {
        .op = rule->op, .attributes = forward->attributes, .line = forward->line};
    for (size_t i = 0; i < PS_OP_INPUTS_MAX; i++)
        node.inputs[i] = named[rule->operands[i]];
    if (ps_graph_apply_like(graph, &node, targets, err) < 0)
        return -1;
    for (size_t i = 0; i < PS_OP_OUTPUTS_MAX && targets[i]; i++) {
        named[rule->targets[i] - PS_X0 + PS_DX0] = node.outputs[i];
        if (accumulate(graph, gradients, targets[i], node.outputs[i], err) < 0)
            return -1;
    }
    return 0;
}

static int reverse_node(struct ps_graph *graph, ps_value_id *gradients, struct ps_node forward,
                        struct ps_error *err)
{
    ps_value_id result = forward.outputs[0];
    if (!gradients[result])
        return 0;
    ps_value_id named[PS_DY + 1] = {[PS_Y] = result, [PS_DY] = gradients[result]};
    for (size_t i = 0; i <= PS_X4 - PS_X0; i++)
        named[PS_X0 + i] = forward.inputs[i];
    const struct ps_op *op = ps_op_of(forward.op);
    if (op->frozen_rule.op && !graph->values[named[op->rules[0].targets[0]]].needs_gradient)
        return apply_rule(graph, gradients, &forward, &op->frozen_rule, named, err);
    for (size_t i = 0; i < PS_COUNT_OF(op->rules) && op->rules[i].targets[0]; i++)
        if (apply_rule(graph, gradients, &forward, &op->rules[i], named, err) < 0)
            return -1;
    return 0;
}

/* Makes every lookup of a table but the first accumulate its gradient. Returns the last node that
 * writes a table's gradient, or NULL. */
static struct ps_node *accumulate_tables(struct ps_graph *graph)
{
    bool is_begun[PS_TABLES_MAX] = {false};
    struct ps_node *last = NULL;
    for (struct ps_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (node->op != PS_OP_EMBED_GRADIENT)
            continue;
        size_t table = graph->values[node->outputs[0]].place;
        node->attributes.accumulates = is_begun[table];
        is_begun[table] = true;
        last = node;
    }
    return last;
}

/* No node reads the gradient of a dense layer's weights. So those nodes move behind the embedding
 * gradients, which are then pushed while the dense ones are computed. */
static int order_embeddings_first(struct ps_graph *graph, struct ps_error *err)
{
    struct ps_node *last = accumulate_tables(graph), *kept = graph->nodes;
    if (!last)
        return 0;
    last->attributes.ends_embedding = true;
    struct ps_node *waiting = ps_allocate((size_t)(last - kept) + 1, sizeof *waiting, err);
    if (!waiting)
        return -1;
    size_t count = 0;
    for (const struct ps_node *node = graph->nodes; node <= last; node++)
        if (node->op == PS_OP_DENSE_WEIGHT_GRADIENT)
            waiting[count++] = *node;
        else
            *kept++ = *node;
    memcpy(kept, waiting, count * sizeof *waiting);
    free(waiting);
    return 0;
}

int ps_graph_differentiate(struct ps_graph *graph, struct ps_error *err)
{
    size_t forward_count = graph->node_count;
    struct ps_node seed = {.op = PS_OP_MEAN_GRADIENT, .inputs = {graph->loss}};
    if (ps_graph_apply_like(graph, &seed, seed.inputs, err) < 0)
        return -1;
    ps_value_id *gradients =
        ps_arena_allocate(graph->arena, graph->value_count, sizeof *gradients, err);
    if (!gradients)
        return -1;
    gradients[graph->loss] = seed.outputs[0];
    graph->has_backward_pass = true;
    for (size_t i = forward_count; i-- > 0;)
        if (reverse_node(graph, gradients, graph->nodes[i], err) < 0)
            return -1;
    return order_embeddings_first(graph, err);
}
