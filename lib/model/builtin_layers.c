/* The builtin layers. Each adds its weights to the layout and its ops to the graph, with PyTorch's
 * tensor names and initialisation. */
#include "model/interpreter_state.h"

/* Replaces *x by the result of a node whose inputs are x and a new tensor. */
static int apply_tensor(struct ps_builder *b, struct ps_node node, struct ps_tensor tensor,
                        struct ps_expr *x)
{
    node.inputs[0] = x->value;
    if (ps_builder_ensure_label(b, node.op) < 0 ||
        ps_builder_add_tensor(b, tensor, &node.inputs[1]) < 0)
        return -1;
    return ps_builder_apply(b, &node, x);
}

/* How a layer's weights start. They are uniform within `spread` of 0, and its bias of `offset`. */
struct layer_init {
    const struct ps_expr *spread; /* NULL or omitted for PyTorch's range */
    double offset;
};

/* Applies a node with a weight of that shape, and then perhaps a bias. */
static int apply_weighted(struct ps_builder *b, struct ps_node node, struct ps_shape shape,
                          const struct ps_expr *has_bias, struct layer_init init, struct ps_expr *x)
{
    size_t width = ps_shape_channels(&shape);
    double limit = 1 / sqrt((double)ps_shape_count(&shape) / (double)width);
    if (init.spread && init.spread->kind == PS_EXPR_NUMBER)
        limit = init.spread->number;
    if (limit < 0)
        return ps_fail(b->err, "spread, the init range, must be at least 0, not %g", limit);
    struct ps_tensor weight = {"weight", .shape = shape, .init_range = limit};
    struct ps_tensor bias = {"bias", .shape = {1, {width}}, .init_mean = init.offset,
                             .init_range = limit};
    if (apply_tensor(b, node, weight, x) < 0)
        return -1;
    return has_bias->number != 0 ? apply_tensor(b, (struct ps_node){PS_OP_BIAS}, bias, x) : 0;
}

/* `args` are size, stride and pad. The stride defaults to the size. */
static int read_window(struct ps_builder *b, const struct ps_expr *args, struct ps_attributes *a)
{
    a->size = args[0].integer;
    a->stride = args[1].kind == PS_EXPR_NONE ? a->size : args[1].integer;
    a->pad = args[2].integer;
    if (a->size > 255 || a->stride > 255)
        return ps_fail(b->err, "the kernel size and the stride must be at most 255");
    return 0;
}

static int call_conv(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_node node = {PS_OP_CONV, .attributes.out.channels = args[1].integer};
    struct ps_attributes *a = &node.attributes;
    if (read_window(b, &args[2], a) < 0)
        return -1;
    struct ps_shape x = ps_builder_shape(b, &args[0]);
    struct ps_shape weight = {4, {a->size, a->size, ps_shape_channels(&x), a->out.channels}};
    return apply_weighted(b, node, weight, &args[5], (struct layer_init){0}, result);
}

static int call_dense(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_node node = {PS_OP_DENSE, .attributes.out.channels = args[1].integer};
    struct ps_shape weight = ps_builder_shape(b, &args[0]);
    if (weight.rank == PS_RANK_MAX)
        return ps_fail(b->err, "its input may have at most %d dimensions, not %s", PS_RANK_MAX - 1,
                       ps_shape_to_text(&weight).text);
    weight.sizes[weight.rank++] = node.attributes.out.channels;
    struct layer_init init = {.spread = &args[3], .offset = args[4].number};
    return apply_weighted(b, node, weight, &args[2], init, result);
}

static int call_bias(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_shape x = ps_builder_shape(b, &args[0]);
    struct ps_tensor bias = {"bias", .shape = {1, {ps_shape_channels(&x)}}};
    return apply_tensor(b, (struct ps_node){PS_OP_BIAS}, bias, result);
}

/* Replaces the running statistics by the batch's moments, and reports those to the servers. */
static int use_moments(struct ps_builder *b, ps_value_id x, ps_value_id statistics[2])
{
    struct ps_node moments = {PS_OP_MOMENTS, .inputs = {x}};
    if (ps_builder_apply(b, &moments, &(struct ps_expr){0}) < 0)
        return -1;
    struct ps_node observe = {PS_OP_BATCH_STATS,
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
    double gain = args[1].number, momentum = args[2].number;
    struct ps_node node = {PS_OP_BATCH_NORM, .inputs = {args[0].value},
                           .attributes.epsilon = (float)args[3].number};
    if (momentum < 0 || momentum > 1 || node.attributes.epsilon <= 0)
        return ps_fail(b->err, "momentum must be from 0 to 1, and epsilon above 0");
    struct ps_shape x = ps_builder_shape(b, &args[0]), shape = {1, {ps_shape_channels(&x)}};
    const struct ps_tensor tensors[] = {
        {"weight", PS_TENSOR_DENSE, shape, .init_mean = gain},
        {"bias", PS_TENSOR_DENSE, shape},
        {"running_mean", PS_TENSOR_STATISTIC, shape, .momentum = momentum},
        {"running_var", PS_TENSOR_STATISTIC, shape, .init_mean = 1, .momentum = momentum},
    };
    /* The op takes the running statistics before the weight and the bias. */
    static const size_t positions[] = {3, 4, 1, 2};
    if (ps_builder_ensure_label(b, PS_OP_BATCH_NORM) < 0)
        return -1;
    for (size_t i = 0; i < PS_COUNT_OF(tensors); i++)
        if (ps_builder_add_tensor(b, tensors[i], &node.inputs[positions[i]]) < 0)
            return -1;
    if (b->mode == PS_MODEL_TRAIN && !ps_builder_is_frozen(b) &&
        use_moments(b, node.inputs[0], &node.inputs[1]) < 0)
        return -1;
    return ps_builder_apply(b, &node, result);
}

static int call_layer_norm(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_node node = {PS_OP_LAYER_NORM, .inputs = {args[0].value},
                           .attributes.epsilon = (float)args[1].number};
    struct ps_shape x = ps_builder_shape(b, &args[0]), shape = {1, {ps_shape_channels(&x)}};
    if (node.attributes.epsilon <= 0)
        return ps_fail(b->err, "epsilon must be above 0");
    if (shape.sizes[0] == 1)
        return ps_fail(b->err,
                       "it normalises across the last axis, and that of %s has only one element",
                       ps_shape_to_text(&x).text);
    if (ps_builder_ensure_label(b, node.op) < 0 ||
        ps_builder_add_tensor(b, (struct ps_tensor){"weight", .shape = shape, .init_mean = 1},
                              &node.inputs[1]) < 0 ||
        ps_builder_add_tensor(b, (struct ps_tensor){"bias", .shape = shape}, &node.inputs[2]) < 0)
        return -1;
    return ps_builder_apply(b, &node, result);
}

static int call_concat(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    for (size_t i = 1; i < PS_ARGUMENTS_MAX; i++) {
        struct ps_node node = {PS_OP_CONCAT, {result->value, args[i].value}};
        if (args[i].kind == PS_EXPR_TENSOR && ps_builder_apply(b, &node, result) < 0)
            return -1;
    }
    return 0;
}

static int call_max_pool(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_attributes a = {0};
    if (read_window(b, &args[1], &a) < 0)
        return -1;
    return ps_builder_apply_unary(b, result, PS_OP_MAX_POOL, a);
}

static int call_shortcut(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_attributes a = {
        .out.channels = args[1].integer, .size = 1, .stride = args[2].integer};
    struct ps_shape x = ps_builder_shape(b, result);
    bool is_identity = a.stride == 1 && a.out.channels == ps_shape_channels(&x);
    return is_identity ? 0 : ps_builder_apply_unary(b, result, PS_OP_SHORTCUT, a);
}

static int call_normalize(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_node node = {PS_OP_NORMALIZE, .inputs = {args[0].value}};
    struct ps_shape x = ps_builder_shape(b, &args[0]);
    const struct ps_expr *mean = &args[1], *deviation = &args[2];
    for (const struct ps_expr *list = mean; list <= deviation; list++) {
        if (list->count > PS_NORMALIZE_CHANNELS_MAX)
            return ps_fail(b->err, "mean and deviation take at most %d numbers",
                           PS_NORMALIZE_CHANNELS_MAX);
        if (list->count != 1 && list->count != ps_shape_channels(&x))
            return ps_fail(b->err,
                           "mean and deviation need 1 number or one for each channel, and there "
                           "are %zu for %s",
                           list->count, ps_shape_to_text(&x).text);
    }
    /* A single number fills every place, and so serves any number of channels. */
    for (size_t c = 0; c < PS_NORMALIZE_CHANNELS_MAX; c++) {
        node.attributes.mean[c] = (float)mean->items[c % mean->count];
        node.attributes.deviation[c] = (float)deviation->items[c % deviation->count];
        if (node.attributes.deviation[c] <= 0)
            return ps_fail(b->err, "a standard deviation must be above 0");
    }
    return ps_builder_apply(b, &node, result);
}

/* Random ops act in training only. One that has no effect still takes a salt, so that turning it
 * off does not change the others' random streams. */
static int apply_random(struct ps_builder *b, enum ps_op_code op, struct ps_attributes a,
                        bool has_effect, struct ps_expr *x)
{
    a.salt = b->random_count++;
    return has_effect && b->mode == PS_MODEL_TRAIN ? ps_builder_apply_unary(b, x, op, a) : 0;
}

static int call_dropout(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    float rate = (float)args[1].number;
    if (rate < 0 || rate >= 1)
        return ps_fail(b->err, "rate must be at least 0 and below 1, not %g", (double)rate);
    return apply_random(b, PS_OP_DROPOUT, (struct ps_attributes){.rate = rate}, rate > 0, result);
}

static int call_pad_crop(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    size_t pad = args[1].integer;
    return apply_random(b, PS_OP_PAD_CROP, (struct ps_attributes){.pad = pad}, pad > 0, result);
}

static int call_flip(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    return apply_random(b, PS_OP_FLIP, (struct ps_attributes){0}, args[1].number != 0, result);
}

// clang-format off
#define MORE(name) PS_ARG_OPTIONAL(name, PS_EXPR_TENSOR)
#define FLOATS(name) {name, PS_EXPR_LIST, .range = PS_ANY_FLOAT}
#define WIDTH PS_ARG_NUMBER("width", PS_FROM_1)
#define EPSILON PS_ARG_DEFAULT("epsilon", 1e-5, PS_ANY_FLOAT)

const struct ps_builtin ps_layer_builtins[] = {
    {"conv", call_conv,
     {PS_ARG_X, WIDTH, PS_ARG_NUMBER("size", PS_FROM_1), PS_ARG_DEFAULT("stride", 1, PS_FROM_1),
      PS_ARG_DEFAULT("pad", 0, PS_FROM_0), PS_ARG_DEFAULT("bias", 1)}},
    {"dense", call_dense,
     {PS_ARG_X, WIDTH, PS_ARG_DEFAULT("bias", 1), PS_ARG_DEFAULT("spread", NAN, PS_ANY_FLOAT),
      PS_ARG_DEFAULT("offset", 0, PS_ANY_FLOAT)}},
    {"bias", call_bias, {PS_ARG_X}},
    {"batch_norm", call_batch_norm,
     {PS_ARG_X, PS_ARG_DEFAULT("gain", 1, PS_ANY_FLOAT), PS_ARG_DEFAULT("momentum", 0.1), EPSILON}},
    {"layer_norm", call_layer_norm, {PS_ARG_X, EPSILON}},
    {"relu", ps_builtin_unary, {PS_ARG_X}, PS_OP_RELU},
    {"sigmoid", ps_builtin_unary, {PS_ARG_X}, PS_OP_SIGMOID},
    {"tanh", ps_builtin_unary, {PS_ARG_X}, PS_OP_TANH},
    {"gelu", ps_builtin_unary, {PS_ARG_X}, PS_OP_GELU},
    {"concat", call_concat,
     {PS_ARG_X, {"x2", PS_EXPR_TENSOR}, MORE("x3"), MORE("x4"), MORE("x5"),
      MORE("x6"), MORE("x7"), MORE("x8")}},
    {"max_pool", call_max_pool,
     {PS_ARG_X, PS_ARG_NUMBER("size", PS_FROM_1), PS_ARG_DEFAULT("stride", NAN, PS_FROM_1),
      PS_ARG_DEFAULT("pad", 0, PS_FROM_0)}},
    {"mean_pool", ps_builtin_unary, {PS_ARG_X}, PS_OP_MEAN_POOL},
    {"shortcut", call_shortcut, {PS_ARG_X, WIDTH, PS_ARG_DEFAULT("stride", 1, PS_FROM_1)}},
    {"normalize", call_normalize, {PS_ARG_X, FLOATS("mean"), FLOATS("deviation")}},
    {"dropout", call_dropout, {PS_ARG_X, PS_ARG_NUMBER("rate", PS_ANY_NUMBER)}},
    {"pad_crop", call_pad_crop, {PS_ARG_X, PS_ARG_NUMBER("pad", PS_FROM_0)}},
    {"flip", call_flip, {PS_ARG_X, PS_ARG_DEFAULT("enabled", 1)}},
    {0},
};
// clang-format on
