/* The layers that a model can call. Each adds its weights to the layout and its ops to the graph,
 * with PyTorch's names and first values. */
#include "model/builder.h"

#include <math.h>
#include <string.h>

/* Applies a node whose second input is a weight of that shape, and then perhaps a bias. */
static int apply_weighted(struct ps_builder *b, struct ps_node *node, struct ps_shape shape,
                          const struct ps_expr *has_bias, struct ps_expr *result)
{
    size_t width = ps_shape_channels(&shape);
    double spread = 1 / sqrt((double)ps_shape_count(&shape) / (double)width);
    struct ps_tensor weight = {"weight", .shape = shape, .spread = spread};
    if (ps_builder_ensure_label(b, node->op) < 0 ||
        ps_builder_add_tensor(b, weight, &node->inputs[1]) < 0 ||
        ps_builder_apply(b, node, result) < 0)
        return -1;
    if (has_bias->numbers[0] == 0)
        return 0;
    struct ps_tensor bias = {"bias", .shape = {1, {width}}, .spread = spread};
    struct ps_node sum = {PS_OP_BIAS, .inputs = {result->value}};
    return ps_builder_add_tensor(b, bias, &sum.inputs[1]) < 0 ? -1
                                                              : ps_builder_apply(b, &sum, result);
}

/* arguments are size, stride and pad; the stride defaults to the size. */
static int read_window(struct ps_builder *b, const struct ps_expr *args, struct ps_attributes *a)
{
    const struct ps_expr *stride = &args[args[1].kind != PS_EXPR_NONE];
    if (ps_builder_integer(b, &args[0], "size", 1, &a->size) < 0 ||
        ps_builder_integer(b, stride, "stride", 1, &a->stride) < 0 ||
        ps_builder_integer(b, &args[2], "pad", 0, &a->pad) < 0)
        return -1;
    if (a->size > 255 || a->stride > 255)
        return ps_fail(b->err, "size and stride are limited to 255");
    return 0;
}

static int call_conv(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_node node = {PS_OP_CONV, .inputs = {args[0].value}};
    struct ps_attributes *a = &node.attributes;
    if (ps_builder_integer(b, &args[1], "width", 1, &a->out.channels) < 0 ||
        read_window(b, &args[2], a) < 0)
        return -1;
    struct ps_shape x = ps_builder_shape(b, &args[0]);
    struct ps_shape weight = {4, {a->size, a->size, ps_shape_channels(&x), a->out.channels}};
    return apply_weighted(b, &node, weight, &args[5], result);
}

static int call_dense(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_node node = {PS_OP_DENSE, .inputs = {args[0].value}};
    if (ps_builder_integer(b, &args[1], "width", 1, &node.attributes.out.channels) < 0)
        return -1;
    struct ps_shape weight = ps_builder_shape(b, &args[0]);
    if (weight.rank == PS_RANK_MAX)
        return ps_fail(b->err, "it takes at most %d axes, not %s", PS_RANK_MAX - 1,
                       ps_shape_text(&weight).text);
    weight.sizes[weight.rank++] = node.attributes.out.channels;
    return apply_weighted(b, &node, weight, &args[2], result);
}

static int call_bias(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_node node = {PS_OP_BIAS, .inputs = {args[0].value}};
    struct ps_shape x = ps_builder_shape(b, &args[0]);
    struct ps_tensor bias = {"bias", .shape = {1, {ps_shape_channels(&x)}}};
    if (ps_builder_ensure_label(b, node.op) < 0 ||
        ps_builder_add_tensor(b, bias, &node.inputs[1]) < 0)
        return -1;
    return ps_builder_apply(b, &node, result);
}

/* Replaces the running statistics by the batch's moments, and reports those to the servers. */
static int use_moments(struct ps_builder *b, ps_value_id x, ps_value_id statistics[2])
{
    struct ps_expr ignored;
    struct ps_node moments = {PS_OP_MOMENTS, .inputs = {x}};
    if (ps_builder_apply(b, &moments, &ignored) < 0)
        return -1;
    struct ps_node observe = {PS_OP_OBSERVE,
                              {moments.outputs[0], moments.outputs[1]},
                              .attributes = moments.attributes,
                              .line = b->line};
    if (ps_graph_apply_like(&b->model->graph, &observe, statistics, b->err) < 0)
        return -1;
    memcpy(statistics, moments.outputs, sizeof moments.outputs);
    return 0;
}

static int call_batch_norm(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    if (ps_builder_check_floats(b, &args[1], "gain") < 0 ||
        ps_builder_check_floats(b, &args[3], "epsilon") < 0)
        return -1;
    double gain = args[1].numbers[0], momentum = args[2].numbers[0];
    struct ps_node node = {PS_OP_NORM, .inputs = {args[0].value},
                           .attributes.epsilon = (float)args[3].numbers[0]};
    if (momentum < 0 || momentum > 1 || node.attributes.epsilon <= 0)
        return ps_fail(b->err, "momentum must be from 0 to 1, and epsilon above 0");
    struct ps_shape x = ps_builder_shape(b, &args[0]), shape = {1, {ps_shape_channels(&x)}};
    const struct ps_tensor tensors[] = {
        {"weight", PS_TENSOR_DENSE, shape, .centre = gain},
        {"bias", PS_TENSOR_DENSE, shape},
        {"running_mean", PS_TENSOR_STATISTIC, shape, .momentum = momentum},
        {"running_var", PS_TENSOR_STATISTIC, shape, .centre = 1, .momentum = momentum},
    };
    static const size_t positions[] = {3, 4, 1, 2};
    if (ps_builder_ensure_label(b, PS_OP_NORM) < 0)
        return -1;
    for (size_t i = 0; i < PS_COUNT_OF(tensors); i++)
        if (ps_builder_add_tensor(b, tensors[i], &node.inputs[positions[i]]) < 0)
            return -1;
    if (b->purpose == PS_FOR_TRAINING && !ps_builder_is_frozen(b) &&
        use_moments(b, node.inputs[0], &node.inputs[1]) < 0)
        return -1;
    return ps_builder_apply(b, &node, result);
}

static int call_layer_norm(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    if (ps_builder_check_floats(b, &args[1], "epsilon") < 0)
        return -1;
    struct ps_node node = {PS_OP_LAYER_NORM, .inputs = {args[0].value},
                           .attributes.epsilon = (float)args[1].numbers[0]};
    struct ps_shape x = ps_builder_shape(b, &args[0]), shape = {1, {ps_shape_channels(&x)}};
    if (node.attributes.epsilon <= 0)
        return ps_fail(b->err, "epsilon must be above 0");
    if (shape.sizes[0] == 1)
        return ps_fail(b->err, "it works across channels, and %s has only one",
                       ps_shape_text(&x).text);
    if (ps_builder_ensure_label(b, node.op) < 0 ||
        ps_builder_add_tensor(b, (struct ps_tensor){"weight", .shape = shape, .centre = 1},
                              &node.inputs[1]) < 0 ||
        ps_builder_add_tensor(b, (struct ps_tensor){"bias", .shape = shape}, &node.inputs[2]) < 0)
        return -1;
    return ps_builder_apply(b, &node, result);
}

#define PLAIN_LAYER(name, op)                                                                      \
    static int name(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)      \
    {                                                                                              \
        return ps_builder_apply(b, &(struct ps_node){op, {args[0].value}}, result);                \
    }

PLAIN_LAYER(call_relu, PS_OP_RELU)
PLAIN_LAYER(call_sigmoid, PS_OP_SIGMOID)
PLAIN_LAYER(call_tanh, PS_OP_TANH)
PLAIN_LAYER(call_gelu, PS_OP_GELU)
PLAIN_LAYER(call_mean_pool, PS_OP_MEAN_POOL)

static int call_concat(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    *result = args[0];
    for (size_t i = 1; i < PS_ARGUMENTS_MAX; i++)
        if (args[i].kind == PS_EXPR_TENSOR &&
            ps_builder_apply(b, &(struct ps_node){PS_OP_CONCAT, {result->value, args[i].value}},
                             result) < 0)
            return -1;
    return 0;
}

static int call_max_pool(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_node node = {PS_OP_MAX_POOL, .inputs = {args[0].value}};
    return read_window(b, &args[1], &node.attributes) < 0 ? -1 : ps_builder_apply(b, &node, result);
}

static int call_shortcut(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_node node = {PS_OP_SHORTCUT, .inputs = {args[0].value}, .attributes.size = 1};
    struct ps_attributes *a = &node.attributes;
    if (ps_builder_integer(b, &args[1], "width", 1, &a->out.channels) < 0 ||
        ps_builder_integer(b, &args[2], "stride", 1, &a->stride) < 0)
        return -1;
    struct ps_shape x = ps_builder_shape(b, &args[0]);
    *result = args[0];
    bool is_identity = a->stride == 1 && a->out.channels == ps_shape_channels(&x);
    return is_identity ? 0 : ps_builder_apply(b, &node, result);
}

static int call_normalize(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_node node = {PS_OP_NORMALIZE, .inputs = {args[0].value}};
    struct ps_shape x = ps_builder_shape(b, &args[0]);
    const struct ps_expr *mean = &args[1], *deviation = &args[2];
    for (const struct ps_expr *list = mean; list <= deviation; list++)
        if (list->count != 1 && list->count != ps_shape_channels(&x))
            return ps_fail(b->err, "a list of [%zu] disagrees with the channels of %s", list->count,
                           ps_shape_text(&x).text);
    if (ps_builder_check_floats(b, mean, "mean") < 0 ||
        ps_builder_check_floats(b, deviation, "deviation") < 0)
        return -1;
    /* A single number fills every place, and so serves any number of channels. */
    for (size_t c = 0; c < PS_NORMALIZE_CHANNELS_MAX; c++) {
        node.attributes.mean[c] = (float)mean->numbers[c % mean->count];
        node.attributes.deviation[c] = (float)deviation->numbers[c % deviation->count];
        if (node.attributes.deviation[c] <= 0)
            return ps_fail(b->err, "a deviation must be above 0");
    }
    return ps_builder_apply(b, &node, result);
}

/* Random ops act in training only. */
static int apply_random(struct ps_builder *b, struct ps_node *node, bool has_effect,
                        struct ps_expr *result)
{
    node->attributes.salt = b->random_count++;
    *result = ps_expr_tensor(node->inputs[0]);
    return has_effect && b->purpose == PS_FOR_TRAINING ? ps_builder_apply(b, node, result) : 0;
}

static int call_dropout(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    float rate = (float)args[1].numbers[0];
    if (rate < 0 || rate >= 1)
        return ps_fail(b->err, "rate must be at least 0 and below 1, not %g", (double)rate);
    struct ps_node node = {PS_OP_DROPOUT, .inputs = {args[0].value}, .attributes.rate = rate};
    return apply_random(b, &node, rate > 0, result);
}

static int call_pad_crop(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_node node = {PS_OP_PAD_CROP, .inputs = {args[0].value}};
    if (ps_builder_integer(b, &args[1], "pad", 0, &node.attributes.pad) < 0)
        return -1;
    return apply_random(b, &node, node.attributes.pad > 0, result);
}

static int call_flip(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_node node = {PS_OP_FLIP, .inputs = {args[0].value}};
    return apply_random(b, &node, args[1].numbers[0] != 0, result);
}

// clang-format off
#define MORE(name) PS_ARG_OPTIONAL(name, PS_EXPR_TENSOR)

const struct ps_builtin ps_layer_builtins[] = {
    {"conv", call_conv,
     {PS_ARG_X, PS_ARG_NUMBER("width"), PS_ARG_NUMBER("size"), PS_ARG_DEFAULT("stride", 1),
      PS_ARG_DEFAULT("pad", 0), PS_ARG_DEFAULT("bias", 1)}},
    {"dense", call_dense, {PS_ARG_X, PS_ARG_NUMBER("width"), PS_ARG_DEFAULT("bias", 1)}},
    {"bias", call_bias, {PS_ARG_X}},
    {"batch_norm", call_batch_norm,
     {PS_ARG_X, PS_ARG_DEFAULT("gain", 1), PS_ARG_DEFAULT("momentum", 0.1), PS_ARG_DEFAULT("epsilon", 1e-5)}},
    {"layer_norm", call_layer_norm, {PS_ARG_X, PS_ARG_DEFAULT("epsilon", 1e-5)}},
    {"relu", call_relu, {PS_ARG_X}},
    {"sigmoid", call_sigmoid, {PS_ARG_X}},
    {"tanh", call_tanh, {PS_ARG_X}},
    {"gelu", call_gelu, {PS_ARG_X}},
    {"concat", call_concat,
     {PS_ARG_X, {"x2", PS_EXPR_TENSOR}, MORE("x3"), MORE("x4"), MORE("x5"),
      MORE("x6"), MORE("x7"), MORE("x8")}},
    {"max_pool", call_max_pool,
     {PS_ARG_X, PS_ARG_NUMBER("size"), PS_ARG_DEFAULT("stride", NAN), PS_ARG_DEFAULT("pad", 0)}},
    {"mean_pool", call_mean_pool, {PS_ARG_X}},
    {"shortcut", call_shortcut, {PS_ARG_X, PS_ARG_NUMBER("width"), PS_ARG_DEFAULT("stride", 1)}},
    {"normalize", call_normalize,
     {PS_ARG_X, {"mean", PS_EXPR_LIST}, {"deviation", PS_EXPR_LIST}}},
    {"dropout", call_dropout, {PS_ARG_X, PS_ARG_NUMBER("rate")}},
    {"pad_crop", call_pad_crop, {PS_ARG_X, PS_ARG_NUMBER("pad")}},
    {"flip", call_flip, {PS_ARG_X, PS_ARG_DEFAULT("enabled", 1)}},
    {0},
};
// clang-format on
