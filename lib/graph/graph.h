/* The computation graph: values (tensors), and the nodes (ops) that produce them, in execution
 * order.
 *
 * Each value is written once. Shapes are those of one record, so one graph serves every batch size.
 * The graph's arena owns all of it. One thread builds a graph, and any number may then read it. */
#pragma once

#include "graph/op.h"

enum { PS_NODES_MAX = 1 << 17 };

/* An index into the graph's values; 0 is none. */
typedef uint32_t ps_value_id;

enum ps_value_kind {
    PS_VALUE_WORK,     /* an intermediate, which the back end allocates */
    PS_VALUE_FIELD,    /* the batch's column number `place` */
    PS_VALUE_WEIGHT,   /* at offset `place` of the weights */
    PS_VALUE_GRADIENT, /* at offset `place` of the gradient */
    PS_VALUE_NUMBERS,  /* the batch's numeric features number `place` */
    PS_VALUE_INDICES,  /* the rows that each record reads in lookup `place` */
    PS_VALUE_ROWS,   /* the struct ps_batch_rows of table `place`, for its values or its gradient */
    PS_VALUE_OUTPUT, /* the model's output number `place` */
    PS_VALUE_LOSS,
};

struct ps_value {
    enum ps_value_kind kind;
    enum ps_dtype dtype;
    struct ps_shape shape;
    size_t place;
    bool is_batched; /* each record has its own */
    bool needs_gradient;
};

struct ps_node {
    enum ps_op_code op;
    ps_value_id inputs[PS_OP_INPUTS_MAX], outputs[PS_OP_OUTPUTS_MAX];
    struct ps_attributes attributes;
    size_t line; /* of the model text */
};

/* Starts zeroed but for its arena. */
struct ps_graph {
    struct ps_arena *arena;
    struct ps_value *values;
    struct ps_node *nodes;
    size_t value_count, node_count;
    ps_value_id loss;
    bool has_backward_pass;
};

PS_MUST_CHECK int ps_graph_add_value(struct ps_graph *graph, struct ps_value value, ps_value_id *id,
                                     struct ps_error *err);

/* Checks the shapes of a forward node's inputs, fills in the node's extents and outputs, and
 * appends the node. */
PS_MUST_CHECK int ps_graph_apply(struct ps_graph *graph, struct ps_node *node,
                                 struct ps_error *err);

/* Appends a node whose outputs are shaped like the values in `likes`. An output that is like a
 * weight, or like a table's rows, becomes the gradient of that weight or table. */
PS_MUST_CHECK int ps_graph_apply_like(struct ps_graph *graph, struct ps_node *node,
                                      const ps_value_id *likes, struct ps_error *err);

/* In bytes; of one record if the value is batched. */
size_t ps_value_size(const struct ps_value *value);
