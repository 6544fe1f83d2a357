#include "graph/autodiff.h"

#include <assert.h>
#include <stdlib.h>

/* Adds one more term to the gradient of a value that feeds several nodes. */
static int contribute(struct ps_graph *graph, ps_value_id *gradients, ps_value_id value,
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

/* named maps each ps_operand to its value. */
static int follow_rule(struct ps_graph *graph, ps_value_id *gradients,
                       const struct ps_node *forward, const struct ps_rule *rule,
                       ps_value_id *named, struct ps_error *err)
{
    ps_value_id targets[PS_OP_OUTPUTS_MAX] = {named[rule->targets[0]], named[rule->targets[1]]};
    if (!graph->values[targets[0]].needs_gradient)
        return 0;
    if (rule->op == PS_OP_NONE)
        return contribute(graph, gradients, targets[0], named[PS_DY], err);

    struct ps_node node = {rule->op, .attributes = forward->attributes, .line = forward->line};
    for (size_t i = 0; i < PS_OP_INPUTS_MAX; i++)
        node.inputs[i] = named[rule->operands[i]];
    if (ps_graph_apply_like(graph, &node, targets, err) < 0)
        return -1;
    for (size_t i = 0; i < PS_OP_OUTPUTS_MAX && targets[i]; i++) {
        named[rule->targets[i] - PS_X0 + PS_DX0] = node.outputs[i];
        if (contribute(graph, gradients, targets[i], node.outputs[i], err) < 0)
            return -1;
    }
    return 0;
}

static int reverse_node(struct ps_graph *graph, ps_value_id *gradients, struct ps_node forward,
                        struct ps_error *err)
{
    ps_value_id result = forward.outputs[0];
    if (!graph->values[result].needs_gradient)
        return 0;
    ps_value_id named[PS_DY + 1] = {[PS_Y] = result, [PS_DY] = gradients[result]};
    for (size_t i = 0; i <= PS_X4 - PS_X0; i++)
        named[PS_X0 + i] = forward.inputs[i];
    const struct ps_op *op = ps_op_of(forward.op);
    for (size_t i = 0; i < PS_COUNT_OF(op->rules) && op->rules[i].targets[0]; i++)
        if (follow_rule(graph, gradients, &forward, &op->rules[i], named, err) < 0)
            return -1;
    return 0;
}

int ps_graph_differentiate(struct ps_graph *graph, struct ps_error *err)
{
    ps_value_id *gradients = ps_allocate(graph->value_count, sizeof *gradients, err);
    int result = gradients ? 0 : -1;
    for (size_t i = graph->node_count; result == 0 && i-- > 0;)
        result = reverse_node(graph, gradients, graph->nodes[i], err);
    free(gradients);
    return result;
}
