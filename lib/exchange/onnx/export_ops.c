/* Each of our ops in ONNX's. Shapes here are one record's, and ONNX's axes count the batch. */
#include "exchange/onnx/exporter.h"

/* One node's translation. */
struct call {
    struct ps_onnx_exporter *e;
    struct ps_onnx_draft *d;
    const struct ps_node *node;
    const struct ps_attributes *a;
    struct ps_shape x_shape, y_shape;
    const char *op;   /* from the rule */
    ps_value_id bias; /* of a following node that this one absorbs */
};

typedef struct ps_onnx_value translation(const struct call *c);

static struct ps_onnx_value as_plain(ps_onnx_name name)
{
    return (struct ps_onnx_value){.plain = name};
}

static struct ps_onnx_value as_planar(ps_onnx_name name)
{
    return (struct ps_onnx_value){.planar = name};
}

static ps_onnx_name add_tensor(struct ps_onnx_exporter *e, ps_value_id id, struct ps_shape shape,
                               enum ps_onnx_gap_kind kind)
{
    size_t offset = e->model.graph.values[id].place;
    return ps_onnx_add_weight(&e->draft, ps_layout_at(&e->model.layout, offset)->name, shape,
                              (struct ps_onnx_gap){kind, offset});
}

ps_onnx_name ps_onnx_plain(struct ps_onnx_exporter *e, ps_value_id id)
{
    const struct ps_value *ours = &e->model.graph.values[id];
    struct ps_onnx_value *v = &e->values[id];
    struct ps_onnx_node turn = {
        "Transpose", {v->planar}, {{"perm", PS_ONNX_INTEGERS, {0, 2, 3, 1}, 4}}};
    if (!v->plain)
        v->plain = ours->kind == PS_VALUE_WEIGHT ? add_tensor(e, id, ours->shape, PS_GAP_FLOATS)
                                                 : ps_onnx_add_node(&e->draft, turn);
    return v->plain;
}

static ps_onnx_name plain(const struct call *c, size_t input)
{
    return ps_onnx_plain(c->e, c->node->inputs[input]);
}

static ps_onnx_name planar(const struct call *c, size_t input)
{
    struct ps_onnx_value *v = &c->e->values[c->node->inputs[input]];
    struct ps_onnx_node turn = {
        "Transpose", {v->plain}, {{"perm", PS_ONNX_INTEGERS, {0, 3, 1, 2}, 4}}};
    if (!v->planar)
        v->planar = ps_onnx_add_node(c->d, turn);
    return v->planar;
}

/* An op that can work in either form takes the one that x has. */
static bool is_planar(const struct call *c)
{
    return c->e->values[c->node->inputs[0]].planar != 0;
}

static ps_onnx_name either(const struct call *c, size_t input)
{
    return is_planar(c) ? planar(c, input) : plain(c, input);
}

static struct ps_onnx_value as_x(const struct call *c, ps_onnx_name name)
{
    return is_planar(c) ? as_planar(name) : as_plain(name);
}

static ps_onnx_name view(const struct call *c, size_t input, struct ps_shape shape)
{
    const struct ps_shape *now = &c->e->model.graph.values[c->node->inputs[input]].shape;
    ps_onnx_name x = plain(c, input);
    return ps_shape_equal(now, &shape) ? x : ps_onnx_reshape(c->d, x, shape);
}

/* The result, of a tensor that has its numbers in that shape. */
static struct ps_onnx_value from_view(const struct call *c, ps_onnx_name y, struct ps_shape shape)
{
    return as_plain(ps_shape_equal(&c->y_shape, &shape) ? y : ps_onnx_reshape(c->d, y, c->y_shape));
}

/* A single number has one channel, and the last axis must not be the batch. */
static struct ps_shape with_channels(struct ps_shape shape)
{
    return shape.rank ? shape : (struct ps_shape){1, {1}};
}

static ps_onnx_name with_number(const struct call *c, const char *op, ps_onnx_name x, double number)
{
    return PS_ONNX_APPLY(c->d, op, x, ps_onnx_add_scalar(c->d, PS_ONNX_FLOAT, number));
}

static ps_onnx_name with_floats(const struct call *c, const char *op, ps_onnx_name x,
                                struct ps_shape shape, const float *values)
{
    return PS_ONNX_APPLY(c->d, op, x, ps_onnx_add_constant(c->d, PS_ONNX_FLOAT, shape, values));
}

static struct ps_onnx_value convert(const struct call *c)
{
    ps_onnx_name x = plain(c, 0);
    if (c->a->dtype != PS_F32)
        x = ps_onnx_apply_with(c->d, "Cast", x, "to", PS_ONNX_FLOAT);
    return as_plain(c->a->dtype == PS_U8 ? with_number(c, "Div", x, 255) : x);
}

/* With more channels than a list may have, one number serves them all. */
static struct ps_onnx_value normalize(const struct call *c)
{
    size_t channels = c->a->in.channels;
    struct ps_shape shape = {channels > 1 && channels <= PS_NORMALIZE_CHANNELS_MAX, {channels}};
    ps_onnx_name x = with_floats(c, "Sub", plain(c, 0), shape, c->a->mean);
    return as_plain(with_floats(c, "Div", x, shape, c->a->deviation));
}

static struct ps_onnx_value unary(const struct call *c)
{
    return as_x(c, PS_ONNX_APPLY(c->d, c->op, either(c, 0)));
}

static struct ps_onnx_value binary(const struct call *c)
{
    ps_onnx_name x = either(c, 0);
    return as_x(c, PS_ONNX_APPLY(c->d, c->op, x, either(c, 1)));
}

static struct ps_onnx_value by_number(const struct call *c)
{
    return as_x(c, with_number(c, c->op, either(c, 0), c->a->number));
}

static struct ps_onnx_value map(const struct call *c)
{
    static const char *const ops[] = {[PS_MAP_EXP] = "Exp",
                                      [PS_MAP_LOG] = "Log",
                                      [PS_MAP_SQRT] = "Sqrt",
                                      [PS_MAP_ABS] = "Abs",
                                      [PS_MAP_RECIPROCAL] = "Reciprocal"};
    return as_x(c, PS_ONNX_APPLY(c->d, ops[c->a->map], either(c, 0)));
}

static struct ps_onnx_value gelu(const struct call *c)
{
    ps_onnx_name x = either(c, 0);
    ps_onnx_name y = PS_ONNX_APPLY(c->d, "Erf", with_number(c, "Div", x, M_SQRT2));
    y = PS_ONNX_APPLY(c->d, "Mul", x, with_number(c, "Add", y, 1));
    return as_x(c, with_number(c, "Mul", y, 0.5));
}

static struct ps_onnx_value bias(const struct call *c)
{
    ps_onnx_name x = plain(c, 0);
    return as_plain(PS_ONNX_APPLY(c->d, "Add", x, plain(c, 1)));
}

static struct ps_onnx_node window(const struct call *c)
{
    int64_t size = (int64_t)c->a->size, stride = (int64_t)c->a->stride, pad = (int64_t)c->a->pad;
    return (struct ps_onnx_node){c->op,
                                 {planar(c, 0)},
                                 {{"kernel_shape", PS_ONNX_INTEGERS, {size, size}, 2},
                                  {"strides", PS_ONNX_INTEGERS, {stride, stride}, 2},
                                  {"pads", PS_ONNX_INTEGERS, {pad, pad, pad, pad}, 4}}};
}

static struct ps_onnx_value conv(const struct call *c)
{
    struct ps_shape shape = {4, {c->a->out.channels, c->a->in.channels, c->a->size, c->a->size}};
    struct ps_onnx_node node = window(c);
    node.inputs[1] = add_tensor(c->e, c->node->inputs[1], shape, PS_GAP_KERNELS);
    node.inputs[2] = c->bias ? ps_onnx_plain(c->e, c->bias) : 0;
    return as_planar(ps_onnx_add_node(c->d, node));
}

static struct ps_onnx_value max_pool(const struct call *c)
{
    return as_planar(ps_onnx_add_node(c->d, window(c)));
}

static struct ps_onnx_value dense(const struct call *c)
{
    struct ps_shape shape = {2, {ps_shape_count(&c->x_shape), c->a->out.channels}};
    struct ps_onnx_node node = {"Gemm", {view(c, 0, (struct ps_shape){1, {shape.sizes[0]}})}};
    node.inputs[1] = add_tensor(c->e, c->node->inputs[1], shape, PS_GAP_FLOATS);
    node.inputs[2] = c->bias ? ps_onnx_plain(c->e, c->bias) : 0;
    return as_plain(ps_onnx_add_node(c->d, node));
}

static struct ps_onnx_node normalization(const struct call *c, ps_onnx_name x)
{
    return (struct ps_onnx_node){c->op, {x}, {{"epsilon", PS_ONNX_REAL, .real = c->a->epsilon}}};
}

/* ONNX takes the axis after the batch for the channels. */
static struct ps_onnx_value batch_norm(const struct call *c)
{
    static const size_t order[] = {3, 4, 1, 2};
    struct ps_shape image = {3, {ps_extent_pixels(c->a->in), 1, c->a->in.channels}};
    bool is_image = c->x_shape.rank == 3, is_flat = c->x_shape.rank == 1;
    struct ps_onnx_node swap = {"Transpose", {0}, {{"perm", PS_ONNX_INTEGERS, {0, 3, 2, 1}, 4}}};
    swap.inputs[0] = is_image ? planar(c, 0) : is_flat ? plain(c, 0) : view(c, 0, image);
    struct ps_onnx_node node =
        normalization(c, is_image || is_flat ? swap.inputs[0] : ps_onnx_add_node(c->d, swap));
    for (size_t i = 0; i < PS_COUNT_OF(order); i++)
        node.inputs[1 + i] = plain(c, order[i]);
    ps_onnx_name y = swap.inputs[0] = ps_onnx_add_node(c->d, node);
    if (is_image || is_flat)
        return is_image ? as_planar(y) : as_plain(y);
    return from_view(c, ps_onnx_add_node(c->d, swap), image);
}

static struct ps_onnx_value layer_norm(const struct call *c)
{
    struct ps_onnx_node node = normalization(c, plain(c, 0));
    node.inputs[1] = plain(c, 1);
    node.inputs[2] = plain(c, 2);
    return as_plain(ps_onnx_add_node(c->d, node));
}

static struct ps_onnx_value concat(const struct call *c)
{
    ps_onnx_name parts[2];
    for (size_t i = 0; i < 2; i++) {
        struct ps_shape shape = c->e->model.graph.values[c->node->inputs[i]].shape;
        parts[i] = is_planar(c) ? planar(c, i) : view(c, i, with_channels(shape));
    }
    return as_x(c, ps_onnx_concat(c->d, parts, 2, is_planar(c) ? 1 : -1));
}

static struct ps_onnx_value mean_pool(const struct call *c)
{
    if (is_planar(c))
        return as_plain(
            PS_ONNX_APPLY(c->d, "Flatten", PS_ONNX_APPLY(c->d, "GlobalAveragePool", planar(c, 0))));
    size_t pixels = ps_extent_pixels(c->a->in);
    ps_onnx_name x = view(c, 0, (struct ps_shape){2, {pixels, c->a->in.channels}});
    return as_plain(with_number(c, "Div", ps_onnx_sum(c->d, x, 1, false), (double)pixels));
}

static ps_onnx_name take_part(const struct call *c, ps_onnx_name x, int64_t axis, size_t first,
                              size_t end, size_t step)
{
    const int64_t operands[] = {(int64_t)first, (int64_t)end, axis, (int64_t)step};
    struct ps_onnx_node node = {"Slice", {x}};
    for (size_t i = 0; i < PS_COUNT_OF(operands); i++)
        node.inputs[1 + i] = ps_onnx_add_integers(c->d, &operands[i], 1);
    return ps_onnx_add_node(c->d, node);
}

static struct ps_onnx_value shortcut(const struct call *c)
{
    int64_t added = (int64_t)(c->a->out.channels - c->a->in.channels);
    ps_onnx_name x = planar(c, 0);
    if (c->a->stride > 1) {
        x = take_part(c, x, 2, 0, c->a->in.height, c->a->stride);
        x = take_part(c, x, 3, 0, c->a->in.width, c->a->stride);
    }
    return as_planar(PS_ONNX_APPLY(
        c->d, "Pad", x, PS_ONNX_LIST(c->d, 0, added / 2, 0, 0, 0, added - added / 2, 0, 0)));
}

static struct ps_onnx_value copy(const struct call *c)
{
    return as_plain(view(c, 0, c->y_shape));
}

static struct ps_onnx_value softmax(const struct call *c)
{
    struct ps_shape shape = with_channels(c->x_shape);
    return from_view(c, ps_onnx_apply_with(c->d, "Softmax", view(c, 0, shape), "axis", -1), shape);
}

static struct ps_shape around_axis(const struct call *c, size_t size)
{
    return (struct ps_shape){3, {c->a->axis.outer, size, c->a->axis.inner}};
}

static struct ps_onnx_value sum(const struct call *c)
{
    ps_onnx_name x = view(c, 0, around_axis(c, c->a->axis.size));
    return from_view(c, ps_onnx_sum(c->d, x, 2, true), around_axis(c, 1));
}

static struct ps_onnx_value spread(const struct call *c)
{
    ps_onnx_name x = view(c, 0, around_axis(c, 1));
    x = PS_ONNX_APPLY(c->d, "Expand", x, PS_ONNX_LIST(c->d, (int64_t)c->a->axis.size, 1));
    return from_view(c, x, around_axis(c, c->a->axis.size));
}

static struct ps_onnx_value slice(const struct call *c)
{
    struct ps_axis axis = c->a->axis;
    ps_onnx_name x = view(c, 0, around_axis(c, axis.size));
    return from_view(c, take_part(c, x, 2, axis.first, axis.first + axis.count, 1),
                     around_axis(c, axis.count));
}

static struct ps_onnx_value pairs(const struct call *c)
{
    ps_onnx_name x = plain(c, 0);
    ps_onnx_name total = ps_onnx_sum(c->d, x, 1, false);
    ps_onnx_name squares = ps_onnx_sum(c->d, PS_ONNX_APPLY(c->d, "Mul", x, x), 1, false);
    ps_onnx_name twice =
        PS_ONNX_APPLY(c->d, "Sub", PS_ONNX_APPLY(c->d, "Mul", total, total), squares);
    return as_plain(with_number(c, "Mul", twice, 0.5));
}

static struct ps_onnx_value embed(const struct call *c)
{
    size_t lookup = c->e->model.graph.values[c->node->inputs[0]].place;
    /* The reshaping restores the sizes that a list's length hides from shape inference. */
    return as_plain(ps_onnx_reshape(c->d, ps_onnx_embed(c->e, lookup, c->a->squares), c->y_shape));
}

/* Its means, and behind them its deviations. */
static float *read_survey(const struct call *c)
{
    size_t count = ps_shape_count(&c->x_shape);
    size_t offset = c->e->model.graph.values[c->node->inputs[1]].place + PS_SURVEY_MEAN * count;
    float *rows = ps_onnx_allocate(c->e, 2 * count, sizeof *rows);
    if (rows && ps_onnx_state_get(&c->e->state, rows, offset, 2 * count, c->d->err) == 0)
        return rows;
    c->d->failed = true;
    return NULL;
}

static struct ps_onnx_value standardize(const struct call *c)
{
    size_t count = ps_shape_count(&c->x_shape);
    float *means = read_survey(c);
    if (!means)
        return as_plain(0);
    /* A column that has never varied gives 0, as a missing value does. */
    float *deviations = means + count;
    for (size_t i = 0; i < count; i++)
        deviations[i] = ps_has_varied(means[i], deviations[i]) ? deviations[i] : INFINITY;
    ps_onnx_name y = with_floats(c, "Sub", plain(c, 0), c->x_shape, means);
    y = with_floats(c, "Div", y, c->x_shape, deviations);
    ps_onnx_name is_missing = PS_ONNX_APPLY(c->d, "IsNaN", y);
    return as_plain(
        PS_ONNX_APPLY(c->d, "Where", is_missing, ps_onnx_add_scalar(c->d, PS_ONNX_FLOAT, 0), y));
}

static struct ps_onnx_value rescale(const struct call *c)
{
    const float *means = read_survey(c);
    if (!means)
        return as_plain(0);
    const float *deviations = means + ps_shape_count(&c->x_shape);
    ps_onnx_name y = with_floats(c, "Mul", plain(c, 0), c->x_shape, deviations);
    return as_plain(with_floats(c, "Add", y, c->x_shape, means));
}

/* The losses are not here, nor the ops that act in training alone. */
static const struct rule {
    translation *translate;
    const char *op;
} rules[PS_OP_COUNT] = {
    [PS_OP_CONVERT] = {convert},
    [PS_OP_NORMALIZE] = {normalize},
    [PS_OP_RELU] = {unary, "Relu"},
    [PS_OP_SIGMOID] = {unary, "Sigmoid"},
    [PS_OP_TANH] = {unary, "Tanh"},
    [PS_OP_GELU] = {gelu},
    [PS_OP_ADD] = {binary, "Add"},
    [PS_OP_BIAS] = {bias},
    [PS_OP_CONV] = {conv, "Conv"},
    [PS_OP_DENSE] = {dense},
    [PS_OP_NORM] = {batch_norm, "BatchNormalization"},
    [PS_OP_LAYER_NORM] = {layer_norm, "LayerNormalization"},
    [PS_OP_CONCAT] = {concat},
    [PS_OP_MAX_POOL] = {max_pool, "MaxPool"},
    [PS_OP_MEAN_POOL] = {mean_pool},
    [PS_OP_SHORTCUT] = {shortcut},
    [PS_OP_COPY] = {copy},
    [PS_OP_SCALE] = {by_number, "Mul"},
    [PS_OP_SHIFT] = {by_number, "Add"},
    [PS_OP_MULTIPLY] = {binary, "Mul"},
    [PS_OP_MAP] = {map},
    [PS_OP_SOFTMAX] = {softmax},
    [PS_OP_SUM] = {sum},
    [PS_OP_SPREAD] = {spread},
    [PS_OP_SLICE] = {slice},
    [PS_OP_PAIRS] = {pairs},
    [PS_OP_EMBED] = {embed},
    [PS_OP_STANDARDIZE] = {standardize},
    [PS_OP_RESCALE] = {rescale},
};

int ps_onnx_check_ops(const struct ps_graph *graph, const char *model_name, struct ps_error *err)
{
    for (const struct ps_node *n = graph->nodes; n < graph->nodes + graph->node_count; n++)
        if (!rules[n->op].translate)
            return ps_fail(err, "%s:%zu: an output depends on the op `%s`, which cannot go to ONNX",
                           model_name, n->line, ps_op_of(n->op)->name);
    return 0;
}

/* Runtimes expect a layer's bias within its node. */
static bool absorbs_next(const struct ps_onnx_exporter *e, size_t n)
{
    const struct ps_graph *graph = &e->model.graph;
    const struct ps_node *node = &graph->nodes[n], *next = node + 1;
    return (node->op == PS_OP_CONV || node->op == PS_OP_DENSE) && n + 1 < graph->node_count &&
           next->op == PS_OP_BIAS && next->inputs[0] == node->outputs[0] &&
           e->values[node->outputs[0]].use_count == 1;
}

void ps_onnx_add_ops(struct ps_onnx_exporter *e)
{
    const struct ps_graph *graph = &e->model.graph;
    for (size_t n = 0; n < graph->node_count && !e->draft.failed; n++) {
        const struct ps_node *node = &graph->nodes[n];
        struct call c = {e,
                         &e->draft,
                         node,
                         &node->attributes,
                         graph->values[node->inputs[0]].shape,
                         graph->values[node->outputs[0]].shape,
                         rules[node->op].op};
        if (absorbs_next(e, n))
            c.bias = graph->nodes[++n].inputs[1];
        struct ps_onnx_value result = rules[node->op].translate(&c);
        struct ps_onnx_value *y = &e->values[graph->nodes[n].outputs[0]];
        y->plain = result.plain;
        y->planar = result.planar;
    }
}
