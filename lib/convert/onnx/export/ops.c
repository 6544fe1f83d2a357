/* The table that maps our ops to ONNX's, and the export of the elementwise and shape ops. */
#include "convert/onnx/export/op_context.h"

ps_onnx_name ps_onnx_native(struct ps_onnx_exporter *e, ps_value_id id)
{
    const struct ps_value *ours = &e->model.graph.values[id];
    struct ps_onnx_tensors *v = &e->values[id];
    struct ps_onnx_node permute = {
        "Transpose", {v->nchw}, {{"perm", PS_ATTR_INTS, {0, 2, 3, 1}, 4}}};
    if (!v->native)
        v->native = ours->kind == PS_VALUE_WEIGHT ? add_tensor(e, id, ours->shape, PS_BLOB_BYTES)
                                                  : ps_onnx_add_node(&e->builder, permute);
    return v->native;
}

static ps_onnx_name in_x_layout(const struct op_context *c, size_t input)
{
    return is_nchw(c) ? nchw(c, input) : native(c, input);
}

static struct ps_onnx_tensors as_x_layout(const struct op_context *c, ps_onnx_name name)
{
    return is_nchw(c) ? as_nchw(name) : as_native(name);
}

/* Gives a scalar one channel, so that the last axis is never the batch. */
static struct ps_shape with_channels(struct ps_shape shape)
{
    return shape.rank ? shape : (struct ps_shape){1, {1}};
}

static struct ps_onnx_tensors convert(const struct op_context *c)
{
    ps_onnx_name x = native(c, 0);
    if (c->a->dtype != PS_F32)
        x = ps_onnx_apply_with(c->b, "Cast", x, "to", PS_ONNX_FLOAT);
    return as_native(c->a->dtype == PS_U8 ? with_scalar(c, "Div", x, 255) : x);
}

/* With more channels than the op's lists can hold, one mean and deviation serve all channels. */
static struct ps_onnx_tensors normalize(const struct op_context *c)
{
    size_t channels = c->a->in.channels;
    struct ps_shape shape = {channels > 1 && channels <= PS_NORMALIZE_CHANNELS_MAX, {channels}};
    ps_onnx_name x = with_floats(c, "Sub", native(c, 0), shape, c->a->mean);
    return as_native(with_floats(c, "Div", x, shape, c->a->deviation));
}

static struct ps_onnx_tensors unary(const struct op_context *c)
{
    return as_x_layout(c, PS_ONNX_APPLY(c->b, c->op, in_x_layout(c, 0)));
}

static struct ps_onnx_tensors binary(const struct op_context *c)
{
    ps_onnx_name x = in_x_layout(c, 0);
    return as_x_layout(c, PS_ONNX_APPLY(c->b, c->op, x, in_x_layout(c, 1)));
}

static struct ps_onnx_tensors by_scalar(const struct op_context *c)
{
    return as_x_layout(c, with_scalar(c, c->op, in_x_layout(c, 0), c->a->number));
}

static struct ps_onnx_tensors map(const struct op_context *c)
{
    static const char *const ops[] = {[PS_UNARY_EXP] = "Exp",
                                      [PS_UNARY_LOG] = "Log",
                                      [PS_UNARY_SQRT] = "Sqrt",
                                      [PS_UNARY_ABS] = "Abs",
                                      [PS_UNARY_RECIPROCAL] = "Reciprocal",
                                      [PS_UNARY_SOFTPLUS] = "Softplus"};
    return as_x_layout(c, PS_ONNX_APPLY(c->b, ops[c->a->unary], in_x_layout(c, 0)));
}

static struct ps_onnx_tensors gelu(const struct op_context *c)
{
    ps_onnx_name x = in_x_layout(c, 0);
    ps_onnx_name y = PS_ONNX_APPLY(c->b, "Erf", with_scalar(c, "Div", x, M_SQRT2));
    y = PS_ONNX_APPLY(c->b, "Mul", x, with_scalar(c, "Add", y, 1));
    return as_x_layout(c, with_scalar(c, "Mul", y, 0.5));
}

static struct ps_onnx_tensors concat(const struct op_context *c)
{
    ps_onnx_name parts[2];
    for (size_t i = 0; i < 2; i++) {
        struct ps_shape shape = c->e->model.graph.values[c->node->inputs[i]].shape;
        parts[i] = is_nchw(c) ? nchw(c, i) : view(c, i, with_channels(shape));
    }
    return as_x_layout(c, ps_onnx_concat(c->b, parts, 2, is_nchw(c) ? 1 : -1));
}

static struct ps_onnx_tensors copy(const struct op_context *c)
{
    return as_native(view(c, 0, c->y_shape));
}

static struct ps_onnx_tensors softmax(const struct op_context *c)
{
    struct ps_shape shape = with_channels(c->x_shape);
    return from_view(c, ps_onnx_apply_with(c->b, c->op, view(c, 0, shape), "axis", -1), shape);
}

static struct ps_shape around_axis(const struct op_context *c, size_t size)
{
    return (struct ps_shape){3, {c->a->axis.outer, size, c->a->axis.inner}};
}

static struct ps_onnx_tensors sum(const struct op_context *c)
{
    ps_onnx_name x = view(c, 0, around_axis(c, c->a->axis.size));
    return from_view(c, ps_onnx_sum(c->b, x, 2, true), around_axis(c, 1));
}

static struct ps_onnx_tensors expand(const struct op_context *c)
{
    ps_onnx_name x = view(c, 0, around_axis(c, 1));
    x = PS_ONNX_APPLY(c->b, "Expand", x, PS_ONNX_LIST(c->b, (int64_t)c->a->axis.size, 1));
    return from_view(c, x, around_axis(c, c->a->axis.size));
}

static struct ps_onnx_tensors slice(const struct op_context *c)
{
    struct ps_axis axis = c->a->axis;
    ps_onnx_name x = view(c, 0, around_axis(c, axis.size));
    return from_view(c, add_slice(c, x, 2, axis.first, axis.first + axis.count, 1),
                     around_axis(c, axis.count));
}

static struct ps_onnx_tensors transpose(const struct op_context *c)
{
    struct ps_axis axis = c->a->axis;
    struct ps_onnx_node node = {"Transpose",
                                {view(c, 0, (struct ps_shape){2, {axis.size, axis.inner}})},
                                {{"perm", PS_ATTR_INTS, {0, 2, 1}, 3}}};
    return from_view(c, ps_onnx_add_node(c->b, node),
                     (struct ps_shape){2, {axis.inner, axis.size}});
}

static struct ps_onnx_tensors pairs(const struct op_context *c)
{
    ps_onnx_name x = native(c, 0);
    ps_onnx_name total = ps_onnx_sum(c->b, x, 1, false);
    ps_onnx_name squares = ps_onnx_sum(c->b, PS_ONNX_APPLY(c->b, "Mul", x, x), 1, false);
    ps_onnx_name twice =
        PS_ONNX_APPLY(c->b, "Sub", PS_ONNX_APPLY(c->b, "Mul", total, total), squares);
    return as_native(with_scalar(c, "Mul", twice, 0.5));
}

/* Gathers the lower triangle of x times its transpose. */
static struct ps_onnx_tensors dots(const struct op_context *c)
{
    size_t slot_count = c->x_shape.sizes[0], pair_count = c->y_shape.sizes[0];
    int64_t *positions = ps_onnx_allocate(c->e, pair_count, sizeof *positions);
    if (!positions)
        return as_native(0);
    for (size_t slot = 1; slot < slot_count; slot++)
        for (size_t earlier = 0; earlier < slot; earlier++)
            positions[ps_dot_position(slot, earlier)] = (int64_t)(slot * slot_count + earlier);

    ps_onnx_name x = native(c, 0);
    struct ps_onnx_node swap = {"Transpose", {x}, {{"perm", PS_ATTR_INTS, {0, 2, 1}, 3}}};
    ps_onnx_name products = PS_ONNX_APPLY(c->b, "MatMul", x, ps_onnx_add_node(c->b, swap));
    products = ps_onnx_reshape(c->b, products, (struct ps_shape){1, {slot_count * slot_count}});
    struct ps_onnx_node gather = {"Gather",
                                  {products, ps_onnx_add_integers(c->b, positions, pair_count)},
                                  {{"axis", PS_ATTR_INT, {1}}}};
    return as_native(ps_onnx_add_node(c->b, gather));
}

/* Losses and training-only ops have no entry. */
static const struct rule {
    ps_onnx_emitter *emit;
    const char *op;
} rules[PS_OP_COUNT] = {
    [PS_OP_CONVERT] = {convert},
    [PS_OP_NORMALIZE] = {normalize},
    [PS_OP_RELU] = {unary, "Relu"},
    [PS_OP_SIGMOID] = {unary, "Sigmoid"},
    [PS_OP_TANH] = {unary, "Tanh"},
    [PS_OP_GELU] = {gelu},
    [PS_OP_ADD] = {binary, "Add"},
    [PS_OP_BIAS] = {ps_onnx_emit_bias},
    [PS_OP_CONV] = {ps_onnx_emit_conv, "Conv"},
    [PS_OP_DENSE] = {ps_onnx_emit_dense},
    [PS_OP_BATCH_NORM] = {ps_onnx_emit_batch_norm, "BatchNormalization"},
    [PS_OP_LAYER_NORM] = {ps_onnx_emit_layer_norm, "LayerNormalization"},
    [PS_OP_CONCAT] = {concat},
    [PS_OP_MAX_POOL] = {ps_onnx_emit_max_pool, "MaxPool"},
    [PS_OP_MEAN_POOL] = {ps_onnx_emit_mean_pool},
    [PS_OP_SHORTCUT] = {ps_onnx_emit_shortcut},
    [PS_OP_COPY] = {copy},
    [PS_OP_SCALE] = {by_scalar, "Mul"},
    [PS_OP_SHIFT] = {by_scalar, "Add"},
    [PS_OP_MULTIPLY] = {binary, "Mul"},
    [PS_OP_UNARY] = {map},
    [PS_OP_SOFTMAX] = {softmax, "Softmax"},
    [PS_OP_LOG_SOFTMAX] = {softmax, "LogSoftmax"},
    [PS_OP_SUM] = {sum},
    [PS_OP_BROADCAST] = {expand},
    [PS_OP_SLICE] = {slice},
    [PS_OP_TRANSPOSE] = {transpose},
    [PS_OP_PAIRS] = {pairs},
    [PS_OP_DOTS] = {dots},
    [PS_OP_EMBED] = {ps_onnx_emit_embed},
    [PS_OP_STANDARDIZE] = {ps_onnx_emit_standardize},
    [PS_OP_RESCALE] = {ps_onnx_emit_rescale},
};

int ps_onnx_check_ops(const struct ps_graph *graph, const char *model_name, struct ps_error *err)
{
    for (const struct ps_node *n = graph->nodes; n < graph->nodes + graph->node_count; n++)
        if (!rules[n->op].emit)
            return ps_fail(err, "%s:%zu: an output depends on the op `%s`, which cannot go to ONNX",
                           model_name, n->line, ps_op_of(n->op)->name);
    return 0;
}

/* Runtimes expect a layer's bias in its Conv or Gemm node. */
static bool fuses_next_bias(const struct ps_onnx_exporter *e, size_t n)
{
    const struct ps_graph *graph = &e->model.graph;
    const struct ps_node *node = &graph->nodes[n], *next = node + 1;
    return (node->op == PS_OP_CONV || node->op == PS_OP_DENSE) && n + 1 < graph->node_count &&
           next->op == PS_OP_BIAS && next->inputs[0] == node->outputs[0] &&
           e->use_counts[node->outputs[0]] == 1;
}

void ps_onnx_add_ops(struct ps_onnx_exporter *e)
{
    const struct ps_graph *graph = &e->model.graph;
    for (size_t n = 0; n < graph->node_count && !e->builder.failed; n++) {
        const struct ps_node *node = &graph->nodes[n];
        struct op_context c = {.e = e,
                               .b = &e->builder,
                               .node = node,
                               .a = &node->attributes,
                               .x_shape = graph->values[node->inputs[0]].shape,
                               .y_shape = graph->values[node->outputs[0]].shape,
                               .op = rules[node->op].op};
        if (fuses_next_bias(e, n))
            c.bias = graph->nodes[++n].inputs[1];
        e->values[graph->nodes[n].outputs[0]] = rules[node->op].emit(&c);
    }
}
