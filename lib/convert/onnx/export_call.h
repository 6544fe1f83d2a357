/* Helpers for exporting one op: its inputs and its result, in the layout that the ONNX op needs.
 *
 * Shapes here are those of one record, whereas ONNX's axis numbers count the batch as axis 0. */
#pragma once

#include "convert/onnx/exporter.h"

/* The node that is being exported. */
struct call {
    struct ps_onnx_exporter *e;
    struct ps_onnx_draft *d;
    const struct ps_node *node;
    const struct ps_attributes *a;
    struct ps_shape x_shape, y_shape;
    const char *op;   /* ONNX's name, from the table of ops */
    ps_value_id bias; /* of the next node, if that is fused into this one; else 0 */
};

typedef struct ps_onnx_value translation(const struct call *c);

/* layer_ops.c */
translation ps_onnx_draw_bias, ps_onnx_draw_conv, ps_onnx_draw_max_pool, ps_onnx_draw_dense,
    ps_onnx_draw_batch_norm, ps_onnx_draw_layer_norm, ps_onnx_draw_mean_pool, ps_onnx_draw_shortcut,
    ps_onnx_draw_embed, ps_onnx_draw_standardize, ps_onnx_draw_rescale;

static inline struct ps_onnx_value as_plain(ps_onnx_name name)
{
    return (struct ps_onnx_value){.plain = name};
}

static inline struct ps_onnx_value as_planar(ps_onnx_name name)
{
    return (struct ps_onnx_value){.planar = name};
}

/* Adds one of our weights as an initializer. */
static inline ps_onnx_name add_tensor(struct ps_onnx_exporter *e, ps_value_id id,
                                      struct ps_shape shape, enum ps_onnx_gap_kind kind)
{
    size_t offset = e->model.graph.values[id].place;
    return ps_onnx_add_weight(&e->draft, ps_layout_at(&e->model.layout, offset)->name, shape,
                              (struct ps_onnx_gap){kind, offset});
}

/* The node's input in our own layout. */
static inline ps_onnx_name plain(const struct call *c, size_t input)
{
    return ps_onnx_plain(c->e, c->node->inputs[input]);
}

/* The node's input as NCHW. The Transpose is added once, on first use. */
static inline ps_onnx_name planar(const struct call *c, size_t input)
{
    struct ps_onnx_value *v = &c->e->values[c->node->inputs[input]];
    struct ps_onnx_node turn = {
        "Transpose", {v->plain}, {{"perm", PS_ONNX_INTEGERS, {0, 3, 1, 2}, 4}}};
    if (!v->planar)
        v->planar = ps_onnx_add_node(c->d, turn);
    return v->planar;
}

/* An op that works in either layout uses the one that its first input already has. */
static inline bool is_planar(const struct call *c)
{
    return c->e->values[c->node->inputs[0]].planar != 0;
}

/* The node's input in our own layout, reshaped if necessary. */
static inline ps_onnx_name view(const struct call *c, size_t input, struct ps_shape shape)
{
    const struct ps_shape *now = &c->e->model.graph.values[c->node->inputs[input]].shape;
    ps_onnx_name x = plain(c, input);
    return ps_shape_equal(now, &shape) ? x : ps_onnx_reshape(c->d, x, shape);
}

/* Makes y, which has `shape`, the node's result, reshaped if necessary. */
static inline struct ps_onnx_value from_view(const struct call *c, ps_onnx_name y,
                                             struct ps_shape shape)
{
    return as_plain(ps_shape_equal(&c->y_shape, &shape) ? y : ps_onnx_reshape(c->d, y, c->y_shape));
}

static inline ps_onnx_name with_number(const struct call *c, const char *op, ps_onnx_name x,
                                       double number)
{
    return PS_ONNX_APPLY(c->d, op, x, ps_onnx_add_scalar(c->d, PS_ONNX_FLOAT, number));
}

static inline ps_onnx_name with_floats(const struct call *c, const char *op, ps_onnx_name x,
                                       struct ps_shape shape, const float *values)
{
    return PS_ONNX_APPLY(c->d, op, x, ps_onnx_add_constant(c->d, PS_ONNX_FLOAT, shape, values));
}

static inline ps_onnx_name take_part(const struct call *c, ps_onnx_name x, int64_t axis,
                                     size_t first, size_t end, size_t step)
{
    const int64_t operands[] = {(int64_t)first, (int64_t)end, axis, (int64_t)step};
    struct ps_onnx_node node = {"Slice", {x}};
    for (size_t i = 0; i < PS_COUNT_OF(operands); i++)
        node.inputs[1 + i] = ps_onnx_add_integers(c->d, &operands[i], 1);
    return ps_onnx_add_node(c->d, node);
}
