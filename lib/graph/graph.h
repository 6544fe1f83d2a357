/* A computation: values, and the nodes that make them, in the order in which they run.
 *
 * Each value is written once. Nothing in a graph depends on the size of a batch. */
#pragma once

#include "graph/op.h"

enum { PS_NODES_MAX = 1 << 17 };

/* Values are named by their position; 0 is none. */
typedef uint32_t ps_value_id;

enum ps_value_kind {
    PS_VALUE_WORK,     /* the back end finds room for it */
    PS_VALUE_FIELD,    /* the batch's column number `place` */
    PS_VALUE_WEIGHT,   /* at offset `place` of the weights */
    PS_VALUE_GRADIENT, /* at offset `place` of the gradient */
    PS_VALUE_NUMBERS,  /* the batch's numbers `place` */
    PS_VALUE_PICKS,    /* a struct ps_picks of lookup `place` */
    PS_VALUE_ROWS,     /* the struct ps_row_set of table `place`, for its values or its gradient */
    PS_VALUE_OUTPUT,   /* of outlet `place` */
    PS_VALUE_LOSS,
};

struct ps_value {
    enum ps_value_kind kind;
    enum ps_dtype dtype;
    struct ps_shape shape;
    size_t place;
    bool is_batched; /* there is one for each record */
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
};

PS_MUST_CHECK int ps_graph_add_value(struct ps_graph *graph, struct ps_value value, ps_value_id *id,
                                     struct ps_error *err);

/* Checks the shapes of a forward node's inputs, fills in its extents and outputs, and adds it. */
PS_MUST_CHECK int ps_graph_apply(struct ps_graph *graph, struct ps_node *node,
                                 struct ps_error *err);

/* Adds a node whose outputs are shaped like the given values. One like a weight is written to that
 * weight's place in the gradient, and one like rows to theirs. */
PS_MUST_CHECK int ps_graph_apply_like(struct ps_graph *graph, struct ps_node *node,
                                      const ps_value_id *likes, struct ps_error *err);

/* In bytes, for one record if it is batched. */
size_t ps_value_size(const struct ps_value *value);
