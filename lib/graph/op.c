#include "graph/op.h"

struct ps_extent ps_extent_of(const struct ps_shape *shape)
{
    size_t channels = ps_shape_channels(shape);
    if (shape->rank == 3)
        return (struct ps_extent){shape->sizes[0], shape->sizes[1], channels};
    return (struct ps_extent){ps_shape_count(shape) / channels, 1, channels};
}

static int shape_pair(const struct ps_shape *inputs, const struct ps_attributes *a,
                      struct ps_shape *result, struct ps_error *err)
{
    if (!ps_shape_equal(&inputs[0], &inputs[1]))
        return ps_fail(err, "the shapes %s and %s disagree", ps_shape_to_text(&inputs[0]).text,
                       ps_shape_to_text(&inputs[1]).text);
    return 0;
}

static int shape_concat(const struct ps_shape *inputs, const struct ps_attributes *a,
                        struct ps_shape *result, struct ps_error *err)
{
    size_t added = ps_shape_channels(&inputs[1]);
    struct ps_shape shapes[2] = {inputs[0], inputs[1]};
    for (size_t i = 0; i < 2; i++) {
        shapes[i].rank = PS_MAX(shapes[i].rank, 1);
        shapes[i].sizes[shapes[i].rank - 1] = a->in.channels + added;
    }
    if (!ps_shape_equal(&shapes[0], &shapes[1]))
        return ps_fail(err, "the shapes %s and %s disagree in more than their last size",
                       ps_shape_to_text(&inputs[0]).text, ps_shape_to_text(&inputs[1]).text);
    *result = shapes[0];
    return 0;
}

static int shape_image(const struct ps_shape *inputs, const struct ps_attributes *a,
                       struct ps_shape *result, struct ps_error *err)
{
    if (inputs[0].rank != 3)
        return ps_fail(err, "it takes [height, width, channels], not %s",
                       ps_shape_to_text(&inputs[0]).text);
    return 0;
}

static int shape_window(const struct ps_shape *inputs, const struct ps_attributes *a,
                        struct ps_shape *result, struct ps_error *err)
{
    if (shape_image(inputs, a, result, err) < 0)
        return -1;
    if (a->pad >= a->size)
        return ps_fail(err, "a pad of %zu must be below the size, %zu", a->pad, a->size);
    for (size_t axis = 0; axis < 2; axis++) {
        size_t padded = inputs[0].sizes[axis] + 2 * a->pad;
        if (padded < a->size)
            return ps_fail(err, "a window of [%zu, %zu] does not fit in %s", a->size, a->size,
                           ps_shape_to_text(&inputs[0]).text);
        result->sizes[axis] = (padded - a->size) / a->stride + 1;
    }
    result->sizes[2] = a->out.channels ? a->out.channels : a->in.channels;
    return 0;
}

static int shape_shortcut(const struct ps_shape *inputs, const struct ps_attributes *a,
                          struct ps_shape *result, struct ps_error *err)
{
    if (shape_window(inputs, a, result, err) < 0)
        return -1;
    if (a->out.channels < a->in.channels)
        return ps_fail(err, "it cannot reduce the channels of %s to %s",
                       ps_shape_to_text(&inputs[0]).text, ps_shape_to_text(result).text);
    return 0;
}

static int shape_dense(const struct ps_shape *inputs, const struct ps_attributes *a,
                       struct ps_shape *result, struct ps_error *err)
{
    *result = (struct ps_shape){1, {a->out.channels}};
    return 0;
}

static int shape_channels(const struct ps_shape *inputs, const struct ps_attributes *a,
                          struct ps_shape *result, struct ps_error *err)
{
    *result = (struct ps_shape){1, {a->in.channels}};
    return 0;
}

static int shape_chosen(const struct ps_shape *inputs, const struct ps_attributes *a,
                        struct ps_shape *result, struct ps_error *err)
{
    *result = a->shape;
    return 0;
}

static int shape_second(const struct ps_shape *inputs, const struct ps_attributes *a,
                        struct ps_shape *result, struct ps_error *err)
{
    *result = inputs[1];
    return 0;
}

static int shape_pairs(const struct ps_shape *inputs, const struct ps_attributes *a,
                       struct ps_shape *result, struct ps_error *err)
{
    if (inputs[0].rank != 2)
        return ps_fail(err, "it takes [slots, width], not %s", ps_shape_to_text(&inputs[0]).text);
    return shape_channels(inputs, a, result, err);
}

static int shape_dots(const struct ps_shape *inputs, const struct ps_attributes *a,
                      struct ps_shape *result, struct ps_error *err)
{
    enum { SLOTS_MAX = 1 << 14 };
    size_t slot_count = inputs[0].sizes[0];
    if (inputs[0].rank != 2 || slot_count < 2 || slot_count > SLOTS_MAX)
        return ps_fail(err, "it takes [slots, width] with 2 to %d slots, not %s", SLOTS_MAX,
                       ps_shape_to_text(&inputs[0]).text);
    *result = (struct ps_shape){1, {ps_dot_position(slot_count, 0)}};
    return 0;
}

static int shape_loss(const struct ps_shape *inputs, const struct ps_attributes *a,
                      struct ps_shape *result, struct ps_error *err)
{
    if (inputs[0].rank != 1)
        return ps_fail(err, "it takes one logit for each class, not %s",
                       ps_shape_to_text(&inputs[0]).text);
    *result = (struct ps_shape){0};
    return 0;
}

/* Each row begins with the op's name, as --profile prints it, and its family. */
// clang-format off
static const struct ps_op ops[PS_OP_COUNT] = {
    [PS_OP_CONVERT] = {"convert", PS_FAMILY_AUGMENT},
    [PS_OP_NORMALIZE] = {"normalize", PS_FAMILY_AUGMENT, .in_place = true},
    [PS_OP_PAD_CROP] = {"pad_crop", PS_FAMILY_AUGMENT, .shape = shape_image},
    [PS_OP_FLIP] = {"flip", PS_FAMILY_AUGMENT, .shape = shape_image},
    [PS_OP_DROPOUT] = {"dropout", PS_FAMILY_ELEMENTWISE, .in_place = true,
        .rules = {{{PS_X0}, PS_OP_DROPOUT, {PS_DY}}}},

    [PS_OP_RELU] = {"relu", PS_FAMILY_ACTIVATION, .in_place = true,
        .rules = {{{PS_X0}, PS_OP_RELU_GRADIENT, {PS_DY, PS_Y}}}},
    [PS_OP_RELU_GRADIENT] = {"relu_gradient", PS_FAMILY_ACTIVATION, .in_place = true},

    [PS_OP_SIGMOID] = {"sigmoid", PS_FAMILY_ACTIVATION, .in_place = true,
        .rules = {{{PS_X0}, PS_OP_SIGMOID_GRADIENT, {PS_DY, PS_Y}}}},
    [PS_OP_SIGMOID_GRADIENT] = {"sigmoid_gradient", PS_FAMILY_ACTIVATION, .in_place = true},

    [PS_OP_TANH] = {"tanh", PS_FAMILY_ACTIVATION, .in_place = true,
        .rules = {{{PS_X0}, PS_OP_TANH_GRADIENT, {PS_DY, PS_Y}}}},
    [PS_OP_TANH_GRADIENT] = {"tanh_gradient", PS_FAMILY_ACTIVATION, .in_place = true},

    [PS_OP_GELU] = {"gelu", PS_FAMILY_ACTIVATION, .in_place = true,
        .rules = {{{PS_X0}, PS_OP_GELU_GRADIENT, {PS_DY, PS_X0}}}},
    [PS_OP_GELU_GRADIENT] = {"gelu_gradient", PS_FAMILY_ACTIVATION, .in_place = true},

    [PS_OP_ADD] = {"add", PS_FAMILY_ELEMENTWISE, .in_place = true, .shape = shape_pair,
        .rules = {{{PS_X0}}, {{PS_X1}}}},

    [PS_OP_BIAS] = {"bias", PS_FAMILY_ELEMENTWISE, .in_place = true,
        .rules = {{{PS_X1}, PS_OP_BIAS_GRADIENT, {PS_DY}}, {{PS_X0}}}},
    [PS_OP_BIAS_GRADIENT] = {"bias_gradient", PS_FAMILY_ELEMENTWISE, PS_SCOPE_SUM},

    [PS_OP_CONV] = {"conv", PS_FAMILY_CONV, .shape = shape_window,
        .rules = {{{PS_X1}, PS_OP_CONV_WEIGHT_GRADIENT, {PS_DY, PS_X0}},
                  {{PS_X0}, PS_OP_CONV_GRADIENT, {PS_DY, PS_X1}}}},
    [PS_OP_CONV_GRADIENT] = {"conv_gradient", PS_FAMILY_CONV},
    [PS_OP_CONV_WEIGHT_GRADIENT] = {"conv_weight_gradient", PS_FAMILY_CONV, PS_SCOPE_SUM},

    [PS_OP_DENSE] = {"dense", PS_FAMILY_MATMUL, .shape = shape_dense,
        .rules = {{{PS_X1}, PS_OP_DENSE_WEIGHT_GRADIENT, {PS_DY, PS_X0}},
                  {{PS_X0}, PS_OP_DENSE_GRADIENT, {PS_DY, PS_X1}}}},
    [PS_OP_DENSE_GRADIENT] = {"dense_gradient", PS_FAMILY_MATMUL},
    [PS_OP_DENSE_WEIGHT_GRADIENT] = {"dense_weight_gradient", PS_FAMILY_MATMUL, PS_SCOPE_SUM},

    /* In training, batch norm's mean and variance are the moments of its own x, unless frozen. */
    [PS_OP_MOMENTS] = {"moments", PS_FAMILY_NORM, PS_SCOPE_SUM, .has_two_outputs = true,
        .stops_gradient = true, .shape = shape_channels},
    [PS_OP_BATCH_STATS] = {"observe", PS_FAMILY_NORM, PS_SCOPE_BATCH, .has_two_outputs = true},
    [PS_OP_BATCH_NORM] = {"batch_norm", PS_FAMILY_NORM, .in_place = true,
        .rules = {{{PS_X3, PS_X4}, PS_OP_BATCH_NORM_WEIGHT_GRADIENT,
                   {PS_DY, PS_X0, PS_X1, PS_X2}},
                  {{PS_X0}, PS_OP_BATCH_NORM_GRADIENT,
                   {PS_DY, PS_X0, PS_X1, PS_X2, PS_X3, PS_DX3, PS_DX4}}},
        .frozen_rule = {{PS_X0}, PS_OP_FROZEN_NORM_GRADIENT, {PS_DY, PS_X2, PS_X3}}},
    [PS_OP_BATCH_NORM_WEIGHT_GRADIENT] = {"batch_norm_weight_gradient", PS_FAMILY_NORM,
        PS_SCOPE_SUM, .has_two_outputs = true},
    [PS_OP_BATCH_NORM_GRADIENT] = {"batch_norm_gradient", PS_FAMILY_NORM},
    [PS_OP_FROZEN_NORM_GRADIENT] = {"frozen_norm_gradient", PS_FAMILY_NORM, .in_place = true},

    [PS_OP_LAYER_NORM] = {"layer_norm", PS_FAMILY_NORM, .in_place = true,
        .rules = {{{PS_X1, PS_X2}, PS_OP_LAYER_NORM_WEIGHT_GRADIENT, {PS_DY, PS_X0}},
                  {{PS_X0}, PS_OP_LAYER_NORM_GRADIENT, {PS_DY, PS_X0, PS_X1}}}},
    [PS_OP_LAYER_NORM_WEIGHT_GRADIENT] = {"layer_norm_weight_gradient", PS_FAMILY_NORM,
        PS_SCOPE_SUM, .has_two_outputs = true},
    [PS_OP_LAYER_NORM_GRADIENT] = {"layer_norm_gradient", PS_FAMILY_NORM, .in_place = true},

    [PS_OP_CONCAT] = {"concat", PS_FAMILY_AXIS_OPS, .shape = shape_concat,
        .rules = {{{PS_X0}, PS_OP_CONCAT_FIRST_GRADIENT, {PS_DY}},
                  {{PS_X1}, PS_OP_CONCAT_SECOND_GRADIENT, {PS_DY}}}},
    [PS_OP_CONCAT_FIRST_GRADIENT] = {"concat_first_gradient", PS_FAMILY_AXIS_OPS},
    [PS_OP_CONCAT_SECOND_GRADIENT] = {"concat_second_gradient", PS_FAMILY_AXIS_OPS},

    [PS_OP_MAX_POOL] = {"max_pool", PS_FAMILY_POOLING, .shape = shape_window,
        .rules = {{{PS_X0}, PS_OP_MAX_POOL_GRADIENT, {PS_DY, PS_X0}}}},
    [PS_OP_MAX_POOL_GRADIENT] = {"max_pool_gradient", PS_FAMILY_POOLING},

    [PS_OP_MEAN_POOL] = {"mean_pool", PS_FAMILY_POOLING, .shape = shape_channels,
        .rules = {{{PS_X0}, PS_OP_MEAN_POOL_GRADIENT, {PS_DY}}}},
    [PS_OP_MEAN_POOL_GRADIENT] = {"mean_pool_gradient", PS_FAMILY_POOLING},

    [PS_OP_SHORTCUT] = {"shortcut", PS_FAMILY_POOLING, .shape = shape_shortcut,
        .rules = {{{PS_X0}, PS_OP_SHORTCUT_GRADIENT, {PS_DY}}}},
    [PS_OP_SHORTCUT_GRADIENT] = {"shortcut_gradient", PS_FAMILY_POOLING},

    [PS_OP_COPY] = {"copy", PS_FAMILY_ELEMENTWISE, .in_place = true, .shape = shape_chosen,
        .rules = {{{PS_X0}, PS_OP_COPY, {PS_DY}}}},
    [PS_OP_SCALE] = {"scale", PS_FAMILY_ELEMENTWISE, .in_place = true,
        .rules = {{{PS_X0}, PS_OP_SCALE, {PS_DY}}}},
    [PS_OP_SHIFT] = {"shift", PS_FAMILY_ELEMENTWISE, .in_place = true, .rules = {{{PS_X0}}}},
    [PS_OP_MULTIPLY] = {"multiply", PS_FAMILY_ELEMENTWISE, .in_place = true, .shape = shape_pair,
        .rules = {{{PS_X0}, PS_OP_MULTIPLY, {PS_DY, PS_X1}},
                  {{PS_X1}, PS_OP_MULTIPLY, {PS_DY, PS_X0}}}},

    [PS_OP_UNARY] = {"map", PS_FAMILY_ELEMENTWISE, .in_place = true,
        .rules = {{{PS_X0}, PS_OP_UNARY_GRADIENT, {PS_DY, PS_X0}}}},
    [PS_OP_UNARY_GRADIENT] = {"map_gradient", PS_FAMILY_ELEMENTWISE, .in_place = true},

    [PS_OP_SOFTMAX] = {"softmax", PS_FAMILY_LOSS,
        .rules = {{{PS_X0}, PS_OP_SOFTMAX_GRADIENT, {PS_DY, PS_Y}}}},
    [PS_OP_SOFTMAX_GRADIENT] = {"softmax_gradient", PS_FAMILY_LOSS},

    [PS_OP_LOG_SOFTMAX] = {"log_softmax", PS_FAMILY_LOSS,
        .rules = {{{PS_X0}, PS_OP_LOG_SOFTMAX_GRADIENT, {PS_DY, PS_Y}}}},
    [PS_OP_LOG_SOFTMAX_GRADIENT] = {"log_softmax_gradient", PS_FAMILY_LOSS},

    [PS_OP_SUM] = {"sum", PS_FAMILY_AXIS_OPS, .shape = shape_chosen,
        .rules = {{{PS_X0}, PS_OP_BROADCAST, {PS_DY}}}},
    [PS_OP_BROADCAST] = {"spread", PS_FAMILY_AXIS_OPS, .shape = shape_chosen,
        .rules = {{{PS_X0}, PS_OP_SUM, {PS_DY}}}},

    [PS_OP_SLICE] = {"slice", PS_FAMILY_AXIS_OPS, .shape = shape_chosen,
        .rules = {{{PS_X0}, PS_OP_SLICE_GRADIENT, {PS_DY}}}},
    [PS_OP_SLICE_GRADIENT] = {"slice_gradient", PS_FAMILY_AXIS_OPS},

    [PS_OP_TRANSPOSE] = {"transpose", PS_FAMILY_AXIS_OPS, .shape = shape_chosen,
        .rules = {{{PS_X0}, PS_OP_TRANSPOSE_GRADIENT, {PS_DY}}}},
    [PS_OP_TRANSPOSE_GRADIENT] = {"transpose_gradient", PS_FAMILY_AXIS_OPS},

    [PS_OP_PAIRS] = {"pairs", PS_FAMILY_EMBEDDING, .shape = shape_pairs,
        .rules = {{{PS_X0}, PS_OP_PAIRS_GRADIENT, {PS_DY, PS_X0}}}},
    [PS_OP_PAIRS_GRADIENT] = {"pairs_gradient", PS_FAMILY_EMBEDDING},

    [PS_OP_DOTS] = {"dots", PS_FAMILY_EMBEDDING, .shape = shape_dots,
        .rules = {{{PS_X0}, PS_OP_DOTS_GRADIENT, {PS_DY, PS_X0}}}},
    [PS_OP_DOTS_GRADIENT] = {"dots_gradient", PS_FAMILY_EMBEDDING},

    [PS_OP_EMBED] = {"embed", PS_FAMILY_EMBEDDING, .shape = shape_chosen,
        .rules = {{{PS_X1}, PS_OP_EMBED_GRADIENT, {PS_DY, PS_X0, PS_X1}}}},
    [PS_OP_EMBED_GRADIENT] = {"embed_gradient", PS_FAMILY_EMBEDDING, PS_SCOPE_SUM},

    [PS_OP_RUNNING_STATS] = {"survey", PS_FAMILY_NORM, PS_SCOPE_SUM, .has_two_outputs = true,
        .shape = shape_second},
    [PS_OP_STANDARDIZE] = {"standardize", PS_FAMILY_NORM},
    [PS_OP_RESCALE] = {"rescale", PS_FAMILY_NORM, .in_place = true,
        .rules = {{{PS_X0}, PS_OP_RESCALE_GRADIENT, {PS_DY, PS_X1}}}},
    [PS_OP_RESCALE_GRADIENT] = {"rescale_gradient", PS_FAMILY_NORM, .in_place = true},

    [PS_OP_CROSS_ENTROPY] = {"cross_entropy", PS_FAMILY_LOSS, .shape = shape_loss,
        .rules = {{{PS_X0}, PS_OP_CROSS_ENTROPY_GRADIENT, {PS_X0, PS_X1, PS_DY}}}},
    [PS_OP_CROSS_ENTROPY_GRADIENT] = {"cross_entropy_gradient", PS_FAMILY_LOSS},

    [PS_OP_LOGISTIC_LOSS] = {"logistic_loss", PS_FAMILY_LOSS,
        .rules = {{{PS_X0}, PS_OP_LOGISTIC_LOSS_GRADIENT, {PS_X0, PS_X1, PS_DY}}}},
    [PS_OP_LOGISTIC_LOSS_GRADIENT] = {"logistic_loss_gradient", PS_FAMILY_LOSS},

    [PS_OP_MEAN_GRADIENT] = {"share", PS_FAMILY_LOSS},
};
// clang-format on

const struct ps_op *ps_op_of(enum ps_op_code code)
{
    return &ops[code];
}
