/* Imports the ops that become layers: convolution, dense, normalization, pooling and dropout. */
#include "convert/onnx/import/importer.h"

#include <math.h>
#include <stdio.h>

enum { WINDOW_MAX = 255 };

struct window {
    size_t size, stride, pad;
};

static int require_image(struct ps_onnx_importer *im)
{
    return im->out->shape.rank == 3 ? ps_onnx_set_layout(im, im->out, true)
                                    : ps_onnx_reject(im, "in other than two dimensions");
}

/* The padding of auto_pad=SAME, which gives ceil(side / stride) outputs, or -1 unless it is equal
 * on all four sides. Where the windows leave several pixels over, runtimes disagree on which those
 * are. */
static double find_same_pad(const struct ps_shape *image, const struct window *window)
{
    size_t totals[2];
    for (size_t i = 0; i < 2; i++) {
        size_t side = image->sizes[i];
        size_t reach = (ps_divide_up(side, window->stride) - 1) * window->stride + window->size;
        if (reach + 1 < side)
            return -1;
        totals[i] = reach > side ? reach - side : 0;
    }
    return totals[0] == totals[1] && totals[0] % 2 == 0 ? (double)totals[0] / 2 : -1;
}

/* Reads the window's attributes, and gives the result its shape. */
static int read_window(struct ps_onnx_importer *im, double size, size_t channels,
                       struct window *window)
{
    const struct ps_onnx_attr_proto *automatic = ps_onnx_find_attr(im, "auto_pad");
    const struct ps_shape *image = &im->out->our_shape;
    double stride = ps_onnx_number(im, "strides", 1), pad = ps_onnx_number(im, "pads", 0);
    if (!(size >= 1 && size <= WINDOW_MAX && stride >= 1 && stride <= WINDOW_MAX))
        return ps_onnx_reject(im, "with a size or stride beyond 1 to 255");
    *window = (struct window){(size_t)size, (size_t)stride};
    if (automatic && automatic->text.size > 0 && !ps_onnx_equals(automatic->text, "NOTSET"))
        pad = ps_onnx_equals(automatic->text, "VALID") ? 0 : find_same_pad(image, window);
    if (!(pad >= 0 && pad < size))
        return ps_onnx_reject(im, "with pads that are unequal, negative, or not below its size");
    window->pad = (size_t)pad;
    size_t sides[2];
    for (size_t i = 0; i < 2; i++) {
        size_t padded = image->sizes[i] + 2 * window->pad;
        if (padded < window->size)
            return ps_onnx_mismatch(im);
        sides[i] = (padded - window->size) / window->stride + 1;
        if (ps_onnx_number(im, "ceil_mode", 0) != 0 && (padded - window->size) % window->stride)
            return ps_onnx_reject(im, "with a ceil_mode that adds a window");
    }
    im->out->shape = (struct ps_shape){3, {channels, sides[0], sides[1]}};
    im->out->our_shape = (struct ps_shape){3, {sides[0], sides[1], channels}};
    return 0;
}

/* An exporter may compute zeros for a layer that has no bias. */
static bool stands_for_no_bias(const struct ps_onnx_value *bias)
{
    for (size_t i = 0; !bias->stored && i < ps_shape_count(&bias->shape); i++)
        if (bias->numbers[i] != 0)
            return false;
    return !bias->stored;
}

/* Gives a convolution or a dense layer its weight and its bias. */
static int attach_weights(struct ps_onnx_importer *im, struct ps_onnx_step *step)
{
    struct ps_onnx_value *weight = im->in[1], *bias = im->in[2];
    if (bias && (ps_shape_count(&bias->shape) != step->width ||
                 ps_shape_channels(&bias->shape) != step->width))
        return ps_onnx_reject(im, "with a bias that is not one number for each output");
    if (bias && ps_onnx_check_offset(im, bias) < 0)
        return -1;
    step->weights[0] = weight;
    step->weights[1] = bias && !stands_for_no_bias(bias) ? bias : NULL;
    /* A stored tensor may come under several names, as through Identity or Transpose. */
    struct ps_span name =
        weight->stored && weight->stored->name.size ? weight->stored->name : weight->name;
    step->is_tied = ps_dictionary_find(&im->weights, name) >= 0;
    return ps_dictionary_add(&im->weights, name, im->err) < 0 ? -1 : 0;
}

static int call_conv(struct ps_onnx_importer *im, struct ps_onnx_step step, struct window window)
{
    char stride[32] = "", pad[32] = "";
    if (window.stride > 1)
        snprintf(stride, sizeof stride, ", stride=%zu", window.stride);
    if (window.pad > 0)
        snprintf(pad, sizeof pad, ", pad=%zu", window.pad);
    step.function = "conv";
    if (attach_weights(im, &step) < 0)
        return -1;
    return ps_onnx_call(im, im->out, step, "%zu%s%s%s", window.size, stride, pad,
                        step.weights[1] ? "" : ", bias=false");
}

static int apply_conv(struct ps_onnx_importer *im)
{
    const struct ps_shape *weight = &im->in[1]->shape;
    struct window window;
    if (require_image(im) < 0)
        return -1;
    if (weight->rank != 4 || weight->sizes[1] != im->out->shape.sizes[0])
        return ps_onnx_mismatch(im);
    if (weight->sizes[2] != weight->sizes[3])
        return ps_onnx_reject(im, "with unequal kernel_shape");
    if (read_window(im, (double)weight->sizes[2], weight->sizes[0], &window) < 0)
        return -1;
    return call_conv(
        im, (struct ps_onnx_step){.width = weight->sizes[0], .has_outputs_first = true}, window);
}

/* A dense layer for each of many rows is a convolution of size 1. */
static int multiply_rows(struct ps_onnx_importer *im, struct ps_onnx_step step)
{
    struct ps_onnx_value *x = im->out;
    struct ps_shape shape = x->shape;
    size_t inputs = ps_shape_channels(&shape);
    if (shape.rank != 3)
        x->shape = (struct ps_shape){3, {ps_shape_count(&shape) / inputs, 1, inputs}};
    if (ps_onnx_set_layout(im, x, false) < 0)
        return -1;
    x->our_shape.sizes[2] = shape.sizes[shape.rank - 1] = step.width;
    x->shape = shape;
    return call_conv(im, step, (struct window){1, 1});
}

static int apply_dense(struct ps_onnx_importer *im)
{
    struct ps_onnx_value *x = im->out;
    const struct ps_shape *weight = &im->in[1]->shape;
    struct ps_onnx_step step = {.function = "dense",
                                .has_outputs_first = ps_onnx_number(im, "transB", 0) != 0};
    if (weight->rank != 2)
        return ps_onnx_reject(im, "with weights that are not a matrix");
    if (x->shape.rank == 0 || weight->sizes[step.has_outputs_first] != ps_shape_channels(&x->shape))
        return ps_onnx_mismatch(im);
    step.width = weight->sizes[!step.has_outputs_first];
    if (x->shape.rank > 1)
        return multiply_rows(im, step);
    /* A flattened image stays as it is, and the weights take its order. */
    bool is_image = x->is_nchw && x->our_shape.rank == 3;
    if ((!is_image && !ps_onnx_is_reordered(x) && ps_onnx_set_layout(im, x, false) < 0) ||
        attach_weights(im, &step) < 0)
        return -1;
    x->shape = x->our_shape = (struct ps_shape){1, {step.width}};
    x->is_nchw = false;
    return ps_onnx_call(im, x, step, "%s", step.weights[1] ? "" : "bias=false");
}

static int add_norm_layer(struct ps_onnx_importer *im, struct ps_onnx_step step, double momentum)
{
    size_t channels = ps_shape_channels(&im->out->our_shape);
    double epsilon = ps_onnx_number(im, "epsilon", 1e-5);
    if (!(epsilon > 0 && epsilon < 1e30 && momentum >= 0 && momentum <= 1))
        return ps_onnx_reject(im, "with an epsilon of 0, or a momentum beyond 0 to 1");
    for (size_t i = 0; i < PS_ONNX_WEIGHTS_MAX; i++) {
        const struct ps_onnx_value *part = im->in[i + 1];
        if (part && (part->shape.rank != 1 || part->shape.sizes[0] != channels))
            return ps_onnx_mismatch(im);
        step.weights[i] = part;
    }
    char settings[80] = "";
    if (fabs(momentum - 0.1) > 1e-6)
        snprintf(settings, sizeof settings, ", momentum=%.5g", momentum);
    if ((float)epsilon != 1e-5F)
        snprintf(settings + strlen(settings), 40, ", epsilon=%s",
                 ps_onnx_format_number(epsilon).text);
    return ps_onnx_call(im, im->out, step, "%s", *settings ? settings + 2 : "");
}

static int apply_batch_norm(struct ps_onnx_importer *im)
{
    struct ps_onnx_step step = {.function = "batch_norm",
                                .is_in_training_mode = ps_onnx_number(im, "training_mode", 0) != 0};
    /* Before opset 14, it is in training mode if it gives its statistics too. */
    step.is_in_training_mode |= im->opset < 14 && im->node.output_count > 1;
    if (ps_onnx_check_offset(im, im->in[3]) < 0 ||
        ps_onnx_set_layout(im, im->out, im->out->shape.rank > 1) < 0)
        return -1;
    /* ONNX's momentum weights the old statistics, and ours, like PyTorch's, the new. */
    return add_norm_layer(im, step, 1 - ps_onnx_number(im, "momentum", 0.9));
}

static int apply_layer_norm(struct ps_onnx_importer *im)
{
    size_t axis;
    if (ps_onnx_axis(im, im->out, ps_onnx_number(im, "axis", -1), &axis) < 0)
        return -1;
    if (axis + 1 != im->out->shape.rank)
        return ps_onnx_reject(im, "over several axes");
    if (im->out->shape.sizes[axis] == 1)
        return ps_onnx_reject(im, "over a single number");
    if (ps_onnx_set_layout(im, im->out, false) < 0)
        return -1;
    return add_norm_layer(im, (struct ps_onnx_step){.function = "layer_norm"}, 0.1);
}

static int apply_max_pool(struct ps_onnx_importer *im)
{
    struct window window;
    if (require_image(im) < 0 || read_window(im, ps_onnx_number(im, "kernel_shape", 0),
                                             im->out->shape.sizes[0], &window) < 0)
        return -1;
    struct ps_onnx_step step = {.function = "max_pool", .keeps_width = true};
    if (window.pad > 0)
        return ps_onnx_call(im, im->out, step, "%zu, stride=%zu, pad=%zu", window.size,
                            window.stride, window.pad);
    return ps_onnx_call(im, im->out, step, "%zu, stride=%zu", window.size, window.stride);
}

static int apply_mean_pool(struct ps_onnx_importer *im)
{
    struct ps_onnx_value *x = im->out;
    if (require_image(im) < 0)
        return -1;
    x->our_shape = (struct ps_shape){1, {x->shape.sizes[0]}};
    x->shape.sizes[1] = x->shape.sizes[2] = 1;
    return ps_onnx_call_simple(im, x, "mean_pool");
}

/* Windows that tile the image become axes of their own, over which the mean is taken. */
static int apply_average_pool(struct ps_onnx_importer *im)
{
    struct ps_onnx_value *x = im->out;
    if (require_image(im) < 0)
        return -1;
    size_t height = x->our_shape.sizes[0], width = x->our_shape.sizes[1],
           channels = x->our_shape.sizes[2];
    struct window window;
    if (read_window(im, ps_onnx_number(im, "kernel_shape", 0), channels, &window) < 0)
        return -1;
    size_t size = window.size;
    if (size == height && size == width)
        return apply_mean_pool(im);
    if (window.stride != size || height % size || width % size)
        return ps_onnx_reject(im, "with windows that do not tile the image");
    struct ps_shape tiles = {5, {height / size, size, width / size, size, channels}};
    struct ps_onnx_step reshape = {.function = "reshape"}, mean = {.function = "mean"};
    if (size == 1)
        return 0;
    if (ps_onnx_call(im, x, reshape, "%s", ps_shape_to_text(&tiles).text) < 0 ||
        ps_onnx_call(im, x, mean, "3") < 0)
        return -1;
    return ps_onnx_call(im, x, mean, "1");
}

static int apply_dropout(struct ps_onnx_importer *im)
{
    struct ps_onnx_list ratio = ps_onnx_get_list(im, "ratio", 1);
    struct ps_onnx_list mode = ps_onnx_get_list(im, "training_mode", 2);
    double rate = ratio.count ? ratio.items[0] : 0.5;
    if (!(rate >= 0 && rate < 1))
        return ps_onnx_mismatch(im);
    struct ps_onnx_step step = {.function = "dropout", .keeps_width = true};
    step.is_in_training_mode = mode.count > 0 && mode.items[0] != 0 && rate > 0;
    return ps_onnx_call(im, im->out, step, "%s", ps_onnx_format_number(rate).text);
}

#define WINDOW "auto_pad dilations=1 kernel_shape= strides= "

const struct ps_onnx_rule ps_onnx_layer_rules[] = {
    {"Conv", "rcC", WINDOW "pads= group=1", apply_conv},
    {"Gemm", "rcC", "alpha=1 beta=1 transA=0 transB", apply_dense},
    {"MatMul", "rc", "", apply_dense},
    {"BatchNormalization", "rcccc", "epsilon momentum training_mode", apply_batch_norm},
    {"LayerNormalization", "rcC", "axis epsilon stash_type", apply_layer_norm},
    {"MaxPool", "r", WINDOW "pads= ceil_mode storage_order", apply_max_pool},
    {"AveragePool", "r", "auto_pad=NOTSET " WINDOW "pads=0 ceil_mode count_include_pad",
     apply_average_pool},
    {"GlobalAveragePool", "r", "", apply_mean_pool},
    {"Dropout", "rLL", "ratio seed", apply_dropout},
    {0},
};
