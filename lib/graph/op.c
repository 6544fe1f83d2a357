#include "graph/op.h"

struct ps_extent ps_extent_of(const struct ps_shape *shape)
{
    size_t channels = ps_shape_channels(shape);
    if (shape->rank == 3)
        return (struct ps_extent){shape->sizes[0], shape->sizes[1], channels};
    return (struct ps_extent){ps_shape_count(shape) / channels, 1, channels};
}

static int shape_same(const struct ps_shape *inputs, const struct ps_attributes *a,
                      struct ps_shape *result, struct ps_error *err)
{
    *result = inputs[0];
    return 0;
}

static int shape_pair(const struct ps_shape *inputs, const struct ps_attributes *a,
                      struct ps_shape *result, struct ps_error *err)
{
    if (!ps_shape_equal(&inputs[0], &inputs[1]))
        return ps_fail(err, "the shapes %s and %s disagree", ps_shape_text(&inputs[0]).text,
                       ps_shape_text(&inputs[1]).text);
    return shape_same(inputs, a, result, err);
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
                       ps_shape_text(&inputs[0]).text, ps_shape_text(&inputs[1]).text);
    *result = shapes[0];
    return 0;
}

static int shape_image(const struct ps_shape *inputs, const struct ps_attributes *a,
                       struct ps_shape *result, struct ps_error *err)
{
    if (inputs[0].rank != 3)
        return ps_fail(err, "it takes [height, width, channels], not %s",
                       ps_shape_text(&inputs[0]).text);
    return shape_same(inputs, a, result, err);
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
                           ps_shape_text(&inputs[0]).text);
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
        return ps_fail(err, "it cannot narrow %s to %s", ps_shape_text(&inputs[0]).text,
                       ps_shape_text(result).text);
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
        return ps_fail(err, "it takes [slots, width], not %s", ps_shape_text(&inputs[0]).text);
    return shape_channels(inputs, a, result, err);
}

static int shape_loss(const struct ps_shape *inputs, const struct ps_attributes *a,
                      struct ps_shape *result, struct ps_error *err)
{
    if (inputs[0].rank != 1)
        return ps_fail(err, "it takes one score for each class, not %s",
                       ps_shape_text(&inputs[0]).text);
    *result = (struct ps_shape){0};
    return 0;
}

// clang-format off
static const struct ps_op ops[PS_OP_COUNT] = {
    [PS_OP_CONVERT] = {"convert", 1, 1, .shape = shape_same},
    [PS_OP_NORMALIZE] = {"normalize", 1, 1, .in_place = true, .shape = shape_same},
    [PS_OP_PAD_CROP] = {"pad_crop", 1, 1, .shape = shape_image},
    [PS_OP_FLIP] = {"flip", 1, 1, .shape = shape_image},
    [PS_OP_DROPOUT] = {"dropout", 1, 1, .in_place = true, .shape = shape_same,
        .rules = {{{PS_X0}, PS_OP_DROPOUT, {PS_DY}}}},

    [PS_OP_RELU] = {"relu", 1, 1, .in_place = true, .shape = shape_same,
        .rules = {{{PS_X0}, PS_OP_RELU_GRADIENT, {PS_DY, PS_Y}}}},
    [PS_OP_RELU_GRADIENT] = {"relu_gradient", 2, 1, .in_place = true},

    [PS_OP_SIGMOID] = {"sigmoid", 1, 1, .in_place = true, .shape = shape_same,
        .rules = {{{PS_X0}, PS_OP_SIGMOID_GRADIENT, {PS_DY, PS_Y}}}},
    [PS_OP_SIGMOID_GRADIENT] = {"sigmoid_gradient", 2, 1, .in_place = true},

    [PS_OP_TANH] = {"tanh", 1, 1, .in_place = true, .shape = shape_same,
        .rules = {{{PS_X0}, PS_OP_TANH_GRADIENT, {PS_DY, PS_Y}}}},
    [PS_OP_TANH_GRADIENT] = {"tanh_gradient", 2, 1, .in_place = true},

    [PS_OP_GELU] = {"gelu", 1, 1, .in_place = true, .shape = shape_same,
        .rules = {{{PS_X0}, PS_OP_GELU_GRADIENT, {PS_DY, PS_X0}}}},
    [PS_OP_GELU_GRADIENT] = {"gelu_gradient", 2, 1, .in_place = true},

    [PS_OP_ADD] = {"add", 2, 1, .in_place = true, .shape = shape_pair,
        .rules = {{{PS_X0}}, {{PS_X1}}}},

    [PS_OP_BIAS] = {"bias", 2, 1, .in_place = true, .shape = shape_same,
        .rules = {{{PS_X1}, PS_OP_BIAS_GRADIENT, {PS_DY}}, {{PS_X0}}}},
    [PS_OP_BIAS_GRADIENT] = {"bias_gradient", 1, 1, PS_REACH_SUM},

    [PS_OP_CONV] = {"conv", 2, 1, .shape = shape_window,
        .rules = {{{PS_X1}, PS_OP_CONV_WEIGHT_GRADIENT, {PS_DY, PS_X0}},
                  {{PS_X0}, PS_OP_CONV_GRADIENT, {PS_DY, PS_X1}}}},
    [PS_OP_CONV_GRADIENT] = {"conv_gradient", 2, 1},
    [PS_OP_CONV_WEIGHT_GRADIENT] = {"conv_weight_gradient", 2, 1, PS_REACH_SUM},

    [PS_OP_DENSE] = {"dense", 2, 1, .shape = shape_dense,
        .rules = {{{PS_X1}, PS_OP_DENSE_WEIGHT_GRADIENT, {PS_DY, PS_X0}},
                  {{PS_X0}, PS_OP_DENSE_GRADIENT, {PS_DY, PS_X1}}}},
    [PS_OP_DENSE_GRADIENT] = {"dense_gradient", 2, 1},
    [PS_OP_DENSE_WEIGHT_GRADIENT] = {"dense_weight_gradient", 2, 1, PS_REACH_SUM},

    /* In training, norm's mean and variance are the moments of its own x, unless it is frozen. */
    [PS_OP_MOMENTS] = {"moments", 1, 2, PS_REACH_SUM, .stops_gradient = true,
        .shape = shape_channels},
    [PS_OP_OBSERVE] = {"observe", 2, 2, PS_REACH_WHOLE},
    [PS_OP_NORM] = {"batch_norm", 5, 1, .in_place = true, .shape = shape_same,
        .rules = {{{PS_X3, PS_X4}, PS_OP_NORM_WEIGHT_GRADIENT, {PS_DY, PS_X0, PS_X1, PS_X2}},
                  {{PS_X0}, PS_OP_NORM_GRADIENT,
                   {PS_DY, PS_X0, PS_X1, PS_X2, PS_X3, PS_DX3, PS_DX4}}},
        .frozen_rule = {{PS_X0}, PS_OP_FROZEN_NORM_GRADIENT, {PS_DY, PS_X2, PS_X3}}},
    [PS_OP_NORM_WEIGHT_GRADIENT] = {"batch_norm_weight_gradient", 4, 2, PS_REACH_SUM},
    [PS_OP_NORM_GRADIENT] = {"batch_norm_gradient", 7, 1},
    [PS_OP_FROZEN_NORM_GRADIENT] = {"frozen_norm_gradient", 3, 1, .in_place = true},

    [PS_OP_LAYER_NORM] = {"layer_norm", 3, 1, .in_place = true, .shape = shape_same,
        .rules = {{{PS_X1, PS_X2}, PS_OP_LAYER_NORM_WEIGHT_GRADIENT, {PS_DY, PS_X0}},
                  {{PS_X0}, PS_OP_LAYER_NORM_GRADIENT, {PS_DY, PS_X0, PS_X1}}}},
    [PS_OP_LAYER_NORM_WEIGHT_GRADIENT] = {"layer_norm_weight_gradient", 2, 2, PS_REACH_SUM},
    [PS_OP_LAYER_NORM_GRADIENT] = {"layer_norm_gradient", 3, 1, .in_place = true},

    [PS_OP_CONCAT] = {"concat", 2, 1, .shape = shape_concat,
        .rules = {{{PS_X0}, PS_OP_CONCAT_FIRST_GRADIENT, {PS_DY}},
                  {{PS_X1}, PS_OP_CONCAT_SECOND_GRADIENT, {PS_DY}}}},
    [PS_OP_CONCAT_FIRST_GRADIENT] = {"concat_first_gradient", 1, 1},
    [PS_OP_CONCAT_SECOND_GRADIENT] = {"concat_second_gradient", 1, 1},

    [PS_OP_MAX_POOL] = {"max_pool", 1, 1, .shape = shape_window,
        .rules = {{{PS_X0}, PS_OP_MAX_POOL_GRADIENT, {PS_DY, PS_X0}}}},
    [PS_OP_MAX_POOL_GRADIENT] = {"max_pool_gradient", 2, 1},

    [PS_OP_MEAN_POOL] = {"mean_pool", 1, 1, .shape = shape_channels,
        .rules = {{{PS_X0}, PS_OP_MEAN_POOL_GRADIENT, {PS_DY}}}},
    [PS_OP_MEAN_POOL_GRADIENT] = {"mean_pool_gradient", 1, 1},

    [PS_OP_SHORTCUT] = {"shortcut", 1, 1, .shape = shape_shortcut,
        .rules = {{{PS_X0}, PS_OP_SHORTCUT_GRADIENT, {PS_DY}}}},
    [PS_OP_SHORTCUT_GRADIENT] = {"shortcut_gradient", 1, 1},

    [PS_OP_COPY] = {"copy", 1, 1, .in_place = true, .shape = shape_chosen,
        .rules = {{{PS_X0}, PS_OP_COPY, {PS_DY}}}},
    [PS_OP_SCALE] = {"scale", 1, 1, .in_place = true, .shape = shape_same,
        .rules = {{{PS_X0}, PS_OP_SCALE, {PS_DY}}}},
    [PS_OP_SHIFT] = {"shift", 1, 1, .in_place = true, .shape = shape_same, .rules = {{{PS_X0}}}},
    [PS_OP_MULTIPLY] = {"multiply", 2, 1, .in_place = true, .shape = shape_pair,
        .rules = {{{PS_X0}, PS_OP_MULTIPLY, {PS_DY, PS_X1}},
                  {{PS_X1}, PS_OP_MULTIPLY, {PS_DY, PS_X0}}}},

    [PS_OP_MAP] = {"map", 1, 1, .in_place = true, .shape = shape_same,
        .rules = {{{PS_X0}, PS_OP_MAP_GRADIENT, {PS_DY, PS_X0}}}},
    [PS_OP_MAP_GRADIENT] = {"map_gradient", 2, 1, .in_place = true},

    [PS_OP_SOFTMAX] = {"softmax", 1, 1, .shape = shape_same,
        .rules = {{{PS_X0}, PS_OP_SOFTMAX_GRADIENT, {PS_DY, PS_Y}}}},
    [PS_OP_SOFTMAX_GRADIENT] = {"softmax_gradient", 2, 1},

    [PS_OP_LOG_SOFTMAX] = {"log_softmax", 1, 1, .shape = shape_same,
        .rules = {{{PS_X0}, PS_OP_LOG_SOFTMAX_GRADIENT, {PS_DY, PS_Y}}}},
    [PS_OP_LOG_SOFTMAX_GRADIENT] = {"log_softmax_gradient", 2, 1},

    [PS_OP_SUM] = {"sum", 1, 1, .shape = shape_chosen, .rules = {{{PS_X0}, PS_OP_SPREAD, {PS_DY}}}},
    [PS_OP_SPREAD] = {"spread", 1, 1, .shape = shape_chosen,
        .rules = {{{PS_X0}, PS_OP_SUM, {PS_DY}}}},

    [PS_OP_SLICE] = {"slice", 1, 1, .shape = shape_chosen,
        .rules = {{{PS_X0}, PS_OP_SLICE_GRADIENT, {PS_DY}}}},
    [PS_OP_SLICE_GRADIENT] = {"slice_gradient", 1, 1},

    [PS_OP_TRANSPOSE] = {"transpose", 1, 1, .shape = shape_chosen,
        .rules = {{{PS_X0}, PS_OP_TRANSPOSE_GRADIENT, {PS_DY}}}},
    [PS_OP_TRANSPOSE_GRADIENT] = {"transpose_gradient", 1, 1},

    [PS_OP_PAIRS] = {"pairs", 1, 1, .shape = shape_pairs,
        .rules = {{{PS_X0}, PS_OP_PAIRS_GRADIENT, {PS_DY, PS_X0}}}},
    [PS_OP_PAIRS_GRADIENT] = {"pairs_gradient", 2, 1},

    [PS_OP_EMBED] = {"embed", 2, 1, .shape = shape_chosen,
        .rules = {{{PS_X1}, PS_OP_EMBED_GRADIENT, {PS_DY, PS_X0, PS_X1}}}},
    [PS_OP_EMBED_GRADIENT] = {"embed_gradient", 3, 1, PS_REACH_SUM},

    [PS_OP_SURVEY] = {"survey", 2, 2, PS_REACH_SUM, .shape = shape_second},
    [PS_OP_STANDARDIZE] = {"standardize", 2, 1, .shape = shape_same},
    [PS_OP_RESCALE] = {"rescale", 2, 1, .in_place = true, .shape = shape_same,
        .rules = {{{PS_X0}, PS_OP_RESCALE_GRADIENT, {PS_DY, PS_X1}}}},
    [PS_OP_RESCALE_GRADIENT] = {"rescale_gradient", 2, 1, .in_place = true},

    [PS_OP_CROSS_ENTROPY] = {"cross_entropy", 2, 1, .shape = shape_loss,
        .rules = {{{PS_X0}, PS_OP_CROSS_ENTROPY_GRADIENT, {PS_X0, PS_X1, PS_DY}}}},
    [PS_OP_CROSS_ENTROPY_GRADIENT] = {"cross_entropy_gradient", 3, 1},

    [PS_OP_LOGISTIC_LOSS] = {"logistic_loss", 2, 1, .shape = shape_same,
        .rules = {{{PS_X0}, PS_OP_LOGISTIC_LOSS_GRADIENT, {PS_X0, PS_X1, PS_DY}}}},
    [PS_OP_LOGISTIC_LOSS_GRADIENT] = {"logistic_loss_gradient", 3, 1},

    [PS_OP_SHARE] = {"share", 1, 1},
};
// clang-format on

const struct ps_op *ps_op_of(enum ps_op_code code)
{
    return &ops[code];
}
