/* Helpers for exporting one op: its inputs and its result, in the layout that the ONNX op needs.
 *
 * Shapes here are those of one record, whereas ONNX's axis numbers count the batch as axis 0. */
#pragma once

#include "convert/onnx/export/exporter.h"

/* The node that is being exported. */
struct op_context {
    struct ps_onnx_exporter *e;
    struct ps_onnx_builder *b;
    const struct ps_node *node;
    const struct ps_attributes *a;
    struct ps_shape x_shape, y_shape;
    const char *op;   /* ONNX's name, from the table of ops */
    ps_value_id bias; /* of the next node, if that is fused into this one; else 0 */
};

typedef struct ps_onnx_tensors ps_onnx_emitter(const struct op_context *c);

/* layer_ops.c */
ps_onnx_emitter ps_onnx_emit_bias, ps_onnx_emit_conv, ps_onnx_emit_max_pool, ps_onnx_emit_dense,
    ps_onnx_emit_batch_norm, ps_onnx_emit_layer_norm, ps_onnx_emit_mean_pool, ps_onnx_emit_shortcut,
    ps_onnx_emit_embed, ps_onnx_emit_standardize, ps_onnx_emit_rescale;

static inline struct ps_onnx_tensors as_native(ps_onnx_name name)
{
    return (struct ps_onnx_tensors){.native = name};
}

static inline struct ps_onnx_tensors as_nchw(ps_onnx_name name)
{
    return (struct ps_onnx_tensors){.nchw = name};
}

/* Adds one of our weights as an initializer. */
static inline ps_onnx_name add_tensor(struct ps_onnx_exporter *e, ps_value_id id,
                                      struct ps_shape shape, enum ps_onnx_blob_kind kind)
{
    size_t offset = e->model.graph.values[id].place;
    return ps_onnx_add_weight(&e->builder, ps_layout_at(&e->model.layout, offset)->name, shape,
                              (struct ps_onnx_blob){kind, offset * sizeof(float)});
}

/* The node's input in our own layout. */
static inline ps_onnx_name native(const struct op_context *c, size_t input)
{
    return ps_onnx_native(c->e, c->node->inputs[input]);
}

/* The node's input as NCHW. The Transpose is added once, on first use. */
static inline ps_onnx_name nchw(const struct op_context *c, size_t input)
{
    struct ps_onnx_tensors *v = &c->e->values[c->node->inputs[input]];
    struct ps_onnx_node permute = {
        "Transpose", {v->native}, {{"perm", PS_ATTR_INTS, {0, 3, 1, 2}, 4}}};
    if (!v->nchw)
        v->nchw = ps_onnx_add_node(c->b, permute);
    return v->nchw;
}

/* An op that works in either layout uses the one that its first input already has. */
static inline bool is_nchw(const struct op_context *c)
{
    return c->e->values[c->node->inputs[0]].nchw != 0;
}

/* The node's input in our own layout, reshaped if necessary. */
static inline ps_onnx_name view(const struct op_context *c, size_t input, struct ps_shape shape)
{
    const struct ps_shape *now = &c->e->model.graph.values[c->node->inputs[input]].shape;
    ps_onnx_name x = native(c, input);
    return ps_shape_equal(now, &shape) ? x : ps_onnx_reshape(c->b, x, shape);
}

/* Makes y, which has `shape`, the node's result, reshaped if necessary. */
static inline struct ps_onnx_tensors from_view(const struct op_context *c, ps_onnx_name y,
                                               struct ps_shape shape)
{
    bool fits = ps_shape_equal(&c->y_shape, &shape);
    return as_native(fits ? y : ps_onnx_reshape(c->b, y, c->y_shape));
}

static inline ps_onnx_name with_scalar(const struct op_context *c, const char *op, ps_onnx_name x,
                                       double number)
{
    return PS_ONNX_APPLY(c->b, op, x, ps_onnx_add_scalar(c->b, PS_ONNX_FLOAT, number));
}

static inline ps_onnx_name with_floats(const struct op_context *c, const char *op, ps_onnx_name x,
                                       struct ps_shape shape, const float *values)
{
    return PS_ONNX_APPLY(c->b, op, x, ps_onnx_add_constant(c->b, PS_ONNX_FLOAT, shape, values));
}

static inline ps_onnx_name add_slice(const struct op_context *c, ps_onnx_name x, int64_t axis,
                                     size_t first, size_t end, size_t step)
{
    const int64_t operands[] = {(int64_t)first, (int64_t)end, axis, (int64_t)step};
    struct ps_onnx_node node = {"Slice", {x}};
    for (size_t i = 0; i < PS_COUNT_OF(operands); i++)
        node.inputs[1 + i] = ps_onnx_add_integers(c->b, &operands[i], 1);
    return ps_onnx_add_node(c->b, node);
}
