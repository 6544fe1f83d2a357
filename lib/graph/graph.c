#include "graph/graph.h"

/* Kernels and BLAS index one record's value with 32 bits. */
#define VALUE_ELEMENTS_MAX ((size_t)1 << 28)

size_t ps_value_size(const struct ps_value *value)
{
    return ps_shape_count(&value->shape) * ps_dtype_size(value->dtype);
}

int ps_graph_add_value(struct ps_graph *graph, struct ps_value value, ps_value_id *id,
                       struct ps_error *err)
{
    do {
        if (!ps_arena_push(graph->arena, &graph->values, &graph->value_count, sizeof value, err))
            return -1;
    } while (graph->value_count == 1); /* position 0 stands for none */
    *id = (ps_value_id)(graph->value_count - 1);
    graph->values[*id] = value;
    return 0;
}

static size_t output_count_of(const struct ps_node *node)
{
    return ps_op_of(node->op)->has_two_outputs ? 2 : 1;
}

static int add_node(struct ps_graph *graph, const struct ps_node *node, struct ps_error *err)
{
    if (graph->node_count == PS_NODES_MAX)
        return ps_fail(err, "there are more than %d ops, which is the limit", PS_NODES_MAX);
    return PS_ARENA_APPEND(graph->arena, graph->nodes, graph->node_count, *node, err);
}

int ps_graph_apply(struct ps_graph *graph, struct ps_node *node, struct ps_error *err)
{
    const struct ps_op *op = ps_op_of(node->op);
    struct ps_value result = {.dtype = PS_F32, .is_batched = op->scope == PS_SCOPE_RECORD};
    struct ps_shape shapes[PS_OP_INPUTS_MAX] = {0};
    for (size_t i = 0; i < PS_OP_INPUTS_MAX; i++) {
        shapes[i] = graph->values[node->inputs[i]].shape;
        result.needs_gradient |= graph->values[node->inputs[i]].needs_gradient;
    }
    result.needs_gradient &= !op->stops_gradient;
    if (result.needs_gradient && !op->rules[0].targets[0])
        return ps_fail(err, "it prepares data, so it must come before any layer with weights");

    node->attributes.in = ps_extent_of(&shapes[0]);
    node->attributes.dtype = graph->values[node->inputs[0]].dtype;
    result.shape = shapes[0];
    if (op->shape && op->shape(shapes, &node->attributes, &result.shape, err) < 0)
        return -1;
    if (!ps_shape_is_valid(&result.shape) || ps_shape_count(&result.shape) > VALUE_ELEMENTS_MAX)
        return ps_fail(err, "its result, %s, is over the limit of 2^28 numbers a record",
                       ps_shape_to_text(&result.shape).text);
    node->attributes.out = ps_extent_of(&result.shape);
    for (size_t i = 0; i < output_count_of(node); i++)
        if (ps_graph_add_value(graph, result, &node->outputs[i], err) < 0)
            return -1;
    return add_node(graph, node, err);
}

int ps_graph_apply_like(struct ps_graph *graph, struct ps_node *node, const ps_value_id *likes,
                        struct ps_error *err)
{
    for (size_t i = 0; i < output_count_of(node); i++) {
        struct ps_value result = graph->values[likes[i]];
        if (result.kind != PS_VALUE_ROWS)
            result.kind = result.kind == PS_VALUE_WEIGHT ? PS_VALUE_GRADIENT : PS_VALUE_WORK;
        result.needs_gradient = false;
        if (ps_graph_add_value(graph, result, &node->outputs[i], err) < 0)
            return -1;
    }
    return add_node(graph, node, err);
}
