/* Imports the elementwise ops, softmax and the reductions. */
#include "convert/onnx/import/importer.h"

#include "graph/op.h"

#include <float.h>
#include <stdio.h>

static const char lone_erf[] = "Erf outside of a GELU";

static int apply_unary(struct ps_onnx_importer *im)
{
    return ps_onnx_call_simple(im, im->out, im->rule->ours);
}

/* Applies an operator to the result and a scalar, which is the left operand if is_first. */
static int apply_scalar(struct ps_onnx_importer *im, char sign, double number, bool is_first)
{
    struct ps_onnx_step *x = im->out->step;
    if (sign == '*' && x->sign == '*' && !x->right && x->number * number == 1) {
        im->out->step = x->left;
        return 0;
    }
    is_first &= sign == '-' || sign == '/';
    if (!(fabs(number) <= FLT_MAX) || (sign == '/' && !is_first && fabs(number) < FLT_MIN))
        return ps_onnx_reject(im, "with the batch's size, or with no finite result");
    struct ps_onnx_step step = {.sign = sign, .number = number, .keeps_width = true};
    if (is_first)
        step.right = x;
    else
        step.left = x;
    return ps_onnx_add_step(im, im->out, step);
}

static int apply_neg(struct ps_onnx_importer *im)
{
    return apply_scalar(im, '*', -1, false);
}

/* A probability underflows long before its logarithm does, so the logarithm of a softmax or a
 * sigmoid is computed from the logits. */
static int apply_log(struct ps_onnx_importer *im)
{
    const struct ps_onnx_step *x = im->out->step;
    if (ps_onnx_is_call(x, "softmax")) {
        im->out->step = x->left;
        return ps_onnx_call_simple(im, im->out, "log_softmax");
    }
    if (!ps_onnx_is_call(x, "sigmoid"))
        return ps_onnx_call_simple(im, im->out, "log");
    im->out->step = x->left;
    if (apply_neg(im) < 0 || ps_onnx_call_simple(im, im->out, "softplus") < 0)
        return -1;
    return apply_neg(im);
}

static int apply_reciprocal(struct ps_onnx_importer *im)
{
    return apply_scalar(im, '/', 1, true);
}

static int apply_pow(struct ps_onnx_importer *im)
{
    struct ps_onnx_list given = ps_onnx_get_list(im, "exponent", 1);
    double power = given.count == 1 ? given.items[0] : NAN;
    if (fabs(power) != 2 && fabs(power) != 1 && fabs(power) != 0.5)
        return ps_onnx_reject(im, "other than to 2, 1, 0.5 or their negatives");
    if (im->in[1]->shape.rank > im->out->shape.rank + 1)
        return ps_onnx_reject(im, "that broadcasts along the batch");
    if (fabs(power) != 1 &&
        ps_onnx_call_simple(im, im->out, fabs(power) == 2 ? "square" : "sqrt") < 0)
        return -1;
    return power < 0 ? apply_reciprocal(im) : 0;
}

static int apply_erf(struct ps_onnx_importer *im)
{
    return ps_onnx_call(im, im->out,
                        (struct ps_onnx_step){.function = "erf", .unsupported = lone_erf}, NULL);
}

static bool is_scalar_op(const struct ps_onnx_step *step, char sign, double number)
{
    return step->sign == sign && !step->right && fabs(step->number - number) < 1e-6;
}

/* Before opset 20 a GELU is x (erf(x / sqrt(2)) + 1), with a half before or after the product.
 * Returns the erf if the gate is that of x. */
static struct ps_onnx_step *find_erf(const struct ps_onnx_step *x, const struct ps_onnx_step *gate)
{
    if (is_scalar_op(gate, '*', 0.5))
        gate = gate->left;
    if (!is_scalar_op(gate, '+', 1) || gate->left->unsupported != lone_erf)
        return NULL;
    const struct ps_onnx_step *inner = gate->left->left;
    return is_scalar_op(inner, '/', M_SQRT2) && inner->left == x ? gate->left : NULL;
}

static int apply_two_tensors(struct ps_onnx_importer *im, char sign)
{
    struct ps_onnx_value *x = im->out, other = *im->in[1];
    bool is_alike = ps_shape_equal(&x->shape, &other.shape) &&
                    ps_shape_equal(&x->our_shape, &other.our_shape) &&
                    ps_onnx_is_reordered(x) == ps_onnx_is_reordered(&other);
    struct ps_onnx_step *erf_step = sign == '*' && is_alike ? find_erf(x->step, other.step) : NULL;
    if (erf_step) {
        erf_step->is_fused = true;
        if (ps_onnx_call_simple(im, im->out, "gelu") < 0)
            return -1;
        return other.step->sign == '*' ? 0 : apply_scalar(im, '*', 2, false);
    }
    if (x->shape.rank != other.shape.rank)
        return ps_onnx_reject(im, "that broadcasts along the batch");
    bool is_nchw = x->shape.rank > 1 && (ps_onnx_is_reordered(&other) || x->is_nchw);
    if (!is_alike &&
        (ps_onnx_set_layout(im, x, is_nchw) < 0 || ps_onnx_set_layout(im, &other, is_nchw) < 0))
        return -1;
    for (size_t i = 0; !is_alike && i < x->shape.rank; i++) {
        size_t size = x->shape.sizes[i], others = other.shape.sizes[i];
        if (size != others && size > 1 && others > 1)
            return ps_onnx_mismatch(im);
        x->our_shape.sizes[ps_onnx_our_axis(x, i)] = x->shape.sizes[i] = PS_MAX(size, others);
    }
    return ps_onnx_add_step(im, x, (struct ps_onnx_step){x->step, other.step, .sign = sign});
}

/* Lays the result out so that the one axis along which the constant varies is its last. */
static int align_channels(struct ps_onnx_importer *im, const struct ps_shape *constant)
{
    const struct ps_shape *shape = &im->out->shape;
    size_t count = ps_shape_count(constant), trailing = 0;
    while (trailing + 1 < constant->rank && constant->sizes[constant->rank - 1 - trailing] == 1)
        trailing++;
    if (trailing >= shape->rank || constant->sizes[constant->rank - 1 - trailing] != count ||
        shape->sizes[shape->rank - 1 - trailing] != count ||
        (trailing > 0 && trailing + 1 < shape->rank))
        return ps_onnx_reject(im, "with a constant that is not one number for each channel");
    return ps_onnx_set_layout(im, im->out, trailing > 0);
}

/* Before the first weights, a constant becomes the arguments of `normalize`, where a user can see
 * it. */
static int normalize(struct ps_onnx_importer *im, char sign, const struct ps_onnx_value *constant)
{
    char list[PS_NORMALIZE_CHANNELS_MAX * (sizeof(struct ps_onnx_numeral) + 2)] = "";
    for (size_t i = 0, size = 0; i < ps_shape_count(&constant->shape); i++)
        size += (size_t)snprintf(list + size, sizeof list - size, "%s%s", i ? ", " : "",
                                 ps_onnx_format_number(constant->numbers[i]).text);
    struct ps_onnx_step step = {.function = "normalize"};
    return sign == '-' ? ps_onnx_call(im, im->out, step, "[%s], 1", list)
                       : ps_onnx_call(im, im->out, step, "0, [%s]", list);
}

static bool can_normalize(const struct ps_onnx_importer *im, char sign,
                          const struct ps_onnx_value *constant)
{
    size_t count = ps_shape_count(&constant->shape);
    bool can = !im->out->step->follows_weights && count <= PS_NORMALIZE_CHANNELS_MAX &&
               (sign == '-' || sign == '/');
    for (size_t i = 0; can && i < count; i++)
        can = fabs(constant->numbers[i]) <= FLT_MAX && (sign == '-' || constant->numbers[i] > 0);
    return can;
}

static struct ps_onnx_value *invert(struct ps_onnx_importer *im, char sign,
                                    const struct ps_onnx_value *constant)
{
    struct ps_onnx_value *inverse = ps_arena_copy(im->arena, constant, sizeof *constant, im->err);
    double *numbers = inverse ? ps_onnx_make_constant(im, inverse, constant->shape, false) : NULL;
    for (size_t i = 0; numbers && i < ps_shape_count(&constant->shape); i++)
        numbers[i] = sign == '-' ? -constant->numbers[i] : 1 / constant->numbers[i];
    return numbers ? inverse : NULL;
}

static int add_bias(struct ps_onnx_importer *im, const struct ps_onnx_value *constant,
                    bool is_trainable)
{
    struct ps_onnx_step *layer = im->out->step;
    struct ps_onnx_step step = {
        .function = "bias", .weights[1] = constant, .is_frozen = !is_trainable};
    /* MatMul and Add are one layer to PyTorch. */
    if (is_trainable && layer->width && layer->label && !layer->weights[1] && !layer->is_fused) {
        step.label = layer->label;
        step.keeps_width = layer->is_fused = true;
    }
    return ps_onnx_call(im, im->out, step, NULL);
}

static int apply_with_constant(struct ps_onnx_importer *im, char sign,
                               struct ps_onnx_value *constant, bool is_first)
{
    size_t count = ps_shape_count(&constant->shape);
    bool is_trainable = sign == '+' && ps_onnx_ends_with(constant->name, "bias");
    if (count == 0 || constant->shape.rank > im->out->shape.rank + 1)
        return ps_onnx_reject(im, "that broadcasts along the batch");
    bool is_offset = sign == '+' || sign == '-';
    if (ps_onnx_load(im, constant) < 0 || (is_offset && ps_onnx_check_offset(im, constant) < 0))
        return -1;
    if (count == 1 && !(is_trainable && ps_shape_count(&im->out->shape) == 1))
        return apply_scalar(im, sign, constant->numbers[0], is_first);
    if (count > 1 && align_channels(im, &constant->shape) < 0)
        return -1;
    if (is_first && (sign == '-' || sign == '/')) {
        if ((sign == '-' ? apply_neg(im) : apply_reciprocal(im)) < 0)
            return -1;
        sign = sign == '-' ? '+' : '*';
    }
    if (can_normalize(im, sign, constant))
        return normalize(im, sign, constant);
    if (sign == '-' || sign == '/')
        constant = invert(im, sign, constant);
    if (!constant)
        return -1;
    if (is_offset)
        return add_bias(im, constant, is_trainable);
    /* A frozen batch norm with a mean of 0 and a variance of 1 only multiplies. */
    struct ps_onnx_step step = {
        .function = "batch_norm", .weights[0] = constant, .is_frozen = true};
    return ps_onnx_call(im, im->out, step, "epsilon=1e-12");
}

static int apply_binary(struct ps_onnx_importer *im)
{
    char sign = *im->rule->ours;
    /* ONNX's uint8 arithmetic wraps around and truncates, and ours is in floats. */
    if (im->in[0]->is_integer)
        return ps_onnx_reject(im, "of bytes");
    if (im->in[0]->kind == im->in[1]->kind)
        return apply_two_tensors(im, sign);
    bool is_first = im->in[0]->kind == PS_ONNX_CONSTANT;
    *im->out = *im->in[is_first ? 1 : 0];
    return apply_with_constant(im, sign, im->in[is_first ? 0 : 1], is_first);
}

static int apply_softmax(struct ps_onnx_importer *im)
{
    struct ps_onnx_value *x = im->out;
    size_t axis;
    if (ps_onnx_axis(im, x, ps_onnx_number(im, "axis", im->opset < 13 ? 1 : -1), &axis) < 0)
        return -1;
    /* Before opset 13 it goes over all axes from that one on. */
    bool is_last = axis + 1 == x->shape.rank;
    if (!is_last && (axis > 0 || im->opset < 13))
        return ps_onnx_reject(im, "along another axis than the channels");
    if (ps_onnx_set_layout(im, x, !is_last) < 0)
        return -1;
    return apply_unary(im);
}

/* is_reduced is indexed like x->shape. */
static int reduce_axes(struct ps_onnx_importer *im, const bool *is_reduced, const char *function)
{
    struct ps_onnx_value *x = im->out;
    size_t rank = x->shape.rank;
    if (x->is_nchw && rank == 3 && !is_reduced[0] && is_reduced[1] && is_reduced[2] &&
        strcmp(function, "mean") == 0) {
        x->our_shape = (struct ps_shape){1, {x->shape.sizes[0]}};
        return ps_onnx_call_simple(im, im->out, "mean_pool");
    }
    struct ps_shape left = {0};
    for (size_t i = 0; i < rank; i++) {
        if (!is_reduced[(i + x->is_nchw) % rank])
            left.sizes[left.rank++] = x->our_shape.sizes[i];
        else if (ps_onnx_call(im, x, (struct ps_onnx_step){.function = function}, "%zu",
                              left.rank) < 0)
            return -1;
    }
    x->our_shape = left;
    x->is_nchw &= !is_reduced[0];
    return 0;
}

static int apply_reduce(struct ps_onnx_importer *im)
{
    struct ps_onnx_value *x = im->out;
    struct ps_onnx_list axes = ps_onnx_get_list(im, "axes", 1);
    bool is_reduced[PS_RANK_MAX] = {0};
    if (axes.count == 0)
        return ps_onnx_number(im, "noop_with_empty_axes", 0) != 0
                   ? 0
                   : ps_onnx_reject(im, "along the batch");
    for (size_t i = 0, axis; i < axes.count; i++) {
        if (ps_onnx_axis(im, x, axes.items[i], &axis) < 0)
            return -1;
        is_reduced[axis] = true;
    }
    if (ps_onnx_sync_shape(im, x) < 0 || reduce_axes(im, is_reduced, im->rule->ours) < 0)
        return -1;
    struct ps_shape shape = {0};
    for (size_t i = 0; i < x->shape.rank; i++)
        if (!is_reduced[i] || ps_onnx_number(im, "keepdims", 1) != 0)
            shape.sizes[shape.rank++] = is_reduced[i] ? 1 : x->shape.sizes[i];
    x->shape = shape;
    return 0;
}

const struct ps_onnx_rule ps_onnx_elementwise_rules[] = {
    {"Relu", "r", "", apply_unary, "relu"},
    {"Sigmoid", "r", "", apply_unary, "sigmoid"},
    {"Tanh", "r", "", apply_unary, "tanh"},
    {"Softplus", "r", "", apply_unary, "softplus"},
    {"Gelu", "r", "approximate=none", apply_unary, "gelu"},
    {"Erf", "r", "", apply_erf},
    {"Sqrt", "r", "", apply_unary, "sqrt"},
    {"Abs", "r", "", apply_unary, "abs"},
    {"Exp", "r", "", apply_unary, "exp"},
    {"Log", "r", "", apply_log},
    {"Neg", "r", "", apply_neg},
    {"Reciprocal", "r", "", apply_reciprocal},
    {"Pow", "rl", "", apply_pow},
    {"Add", "aa", "", apply_binary, "+"},
    {"Sub", "aa", "", apply_binary, "-"},
    {"Mul", "aa", "", apply_binary, "*"},
    {"Div", "aa", "", apply_binary, "/"},
    {"Softmax", "r", "axis", apply_softmax, "softmax"},
    {"LogSoftmax", "r", "axis", apply_softmax, "log_softmax"},
    {"ReduceMean", "rL", "axes keepdims noop_with_empty_axes", apply_reduce, "mean"},
    {"ReduceSum", "rL", "axes keepdims noop_with_empty_axes", apply_reduce, "sum"},
    {0},
};
