/* The ops that work number by number, and those that sum along axes. */
#include "convert/onnx/import_graph.h"

#include "graph/op.h"

#include <float.h>
#include <stdio.h>

static const char lone_erf[] = "Erf outside of a GELU";

static int call_plain(struct ps_onnx_walk *w, const char *function)
{
    return ps_onnx_call(w, w->out,
                        (struct ps_draft_step){.function = function, .keeps_width = true}, NULL);
}

#define PLAIN(function)                                                                            \
    static int apply_##function(struct ps_onnx_walk *w)                                            \
    {                                                                                              \
        return call_plain(w, #function);                                                           \
    }

PLAIN(relu)
PLAIN(sigmoid)
PLAIN(tanh)
PLAIN(gelu)
PLAIN(sqrt)
PLAIN(abs)
PLAIN(exp)
PLAIN(softplus)

static int use_number(struct ps_onnx_walk *w, char sign, double number, bool is_first)
{
    struct ps_draft_step *x = w->out->step;
    if (sign == '*' && x->sign == '*' && !x->right && x->number * number == 1) {
        w->out->step = x->left;
        return 0;
    }
    is_first &= sign == '-' || sign == '/';
    if (!(fabs(number) <= FLT_MAX) || (sign == '/' && !is_first && fabs(number) < FLT_MIN))
        return ps_onnx_lack(w, "with the batch's size, or with no finite result");
    struct ps_draft_step step = {.sign = sign, .number = number, .keeps_width = true};
    *(is_first ? &step.right : &step.left) = x;
    return ps_onnx_add_step(w, w->out, step);
}

static int apply_neg(struct ps_onnx_walk *w)
{
    return use_number(w, '*', -1, false);
}

/* A probability underflows long before its logarithm does, so that is taken of the logits. */
static int apply_log(struct ps_onnx_walk *w)
{
    const struct ps_draft_step *x = w->out->step;
    if (ps_draft_is_call(x, "softmax")) {
        w->out->step = x->left;
        return call_plain(w, "log_softmax");
    }
    if (!ps_draft_is_call(x, "sigmoid"))
        return call_plain(w, "log");
    w->out->step = x->left;
    return apply_neg(w) < 0 || apply_softplus(w) < 0 ? -1 : apply_neg(w);
}

static int apply_reciprocal(struct ps_onnx_walk *w)
{
    return use_number(w, '/', 1, true);
}

static int apply_pow(struct ps_onnx_walk *w)
{
    struct ps_onnx_list given;
    if (ps_onnx_list(w, "exponent", 1, &given) < 0)
        return -1;
    double power = given.count == 1 ? given.items[0] : NAN;
    if (fabs(power) != 2 && fabs(power) != 1 && fabs(power) != 0.5)
        return ps_onnx_lack(w, "other than to 2, 1, 0.5 or their negatives");
    if (w->in[1]->shape.rank > w->out->shape.rank + 1)
        return ps_onnx_lack(w, "that broadcasts along the batch");
    if (fabs(power) != 1 && call_plain(w, fabs(power) == 2 ? "square" : "sqrt") < 0)
        return -1;
    return power < 0 ? apply_reciprocal(w) : 0;
}

static int apply_erf(struct ps_onnx_walk *w)
{
    return ps_onnx_call(w, w->out, (struct ps_draft_step){.function = "erf", .lack = lone_erf},
                        NULL);
}

static bool uses_number(const struct ps_draft_step *step, char sign, double number)
{
    return step->sign == sign && !step->right && fabs(step->number - number) < 1e-6;
}

/* Before opset 20 a GELU is x (erf(x / sqrt(2)) + 1), with a half before or after the product.
 * Returns the erf if the gate is that of x. */
static struct ps_draft_step *find_erf(const struct ps_draft_step *x,
                                      const struct ps_draft_step *gate)
{
    if (uses_number(gate, '*', 0.5))
        gate = gate->left;
    if (!uses_number(gate, '+', 1) || gate->left->lack != lone_erf)
        return NULL;
    const struct ps_draft_step *inner = gate->left->left;
    return uses_number(inner, '/', M_SQRT2) && inner->left == x ? gate->left : NULL;
}

static int use_records(struct ps_onnx_walk *w, char sign)
{
    struct ps_onnx_value *x = w->out, other = *w->in[1];
    bool is_alike = ps_shape_equal(&x->shape, &other.shape) &&
                    ps_shape_equal(&x->held, &other.held) &&
                    ps_onnx_is_reordered(x) == ps_onnx_is_reordered(&other);
    struct ps_draft_step *erf_step = sign == '*' && is_alike ? find_erf(x->step, other.step) : NULL;
    if (erf_step) {
        erf_step->is_absorbed = true;
        return apply_gelu(w) < 0 ? -1 : other.step->sign == '*' ? 0 : use_number(w, '*', 2, false);
    }
    if (x->shape.rank != other.shape.rank)
        return ps_onnx_lack(w, "that broadcasts along the batch");
    bool is_turned = x->shape.rank > 1 && (ps_onnx_is_reordered(&other) || x->is_turned);
    if (!is_alike &&
        (ps_onnx_arrange(w, x, is_turned) < 0 || ps_onnx_arrange(w, &other, is_turned) < 0))
        return -1;
    for (size_t i = 0; !is_alike && i < x->shape.rank; i++) {
        size_t size = x->shape.sizes[i], others = other.shape.sizes[i];
        if (size != others && size > 1 && others > 1)
            return ps_onnx_misfit(w);
        x->held.sizes[ps_onnx_held_axis(x, i)] = x->shape.sizes[i] = PS_MAX(size, others);
    }
    return ps_onnx_add_step(w, x, (struct ps_draft_step){x->step, other.step, .sign = sign});
}

/* Arranges the records so that the one axis along which the constant varies is their last. */
static int align_channels(struct ps_onnx_walk *w, const struct ps_shape *constant)
{
    const struct ps_shape *shape = &w->out->shape;
    size_t count = ps_shape_count(constant), behind = 0;
    while (behind + 1 < constant->rank && constant->sizes[constant->rank - 1 - behind] == 1)
        behind++;
    if (behind >= shape->rank || constant->sizes[constant->rank - 1 - behind] != count ||
        shape->sizes[shape->rank - 1 - behind] != count || (behind > 0 && behind + 1 < shape->rank))
        return ps_onnx_lack(w, "with a constant that is not one number for each channel");
    return ps_onnx_arrange(w, w->out, behind > 0);
}

/* Before the first weights, `normalize` keeps the numbers in sight. */
static int normalize(struct ps_onnx_walk *w, char sign, const struct ps_onnx_value *constant)
{
    char list[PS_NORMALIZE_CHANNELS_MAX * (sizeof(struct ps_draft_number) + 2)] = "";
    for (size_t i = 0, size = 0; i < ps_shape_count(&constant->shape); i++)
        size += (size_t)snprintf(list + size, sizeof list - size, "%s%s", i ? ", " : "",
                                 ps_draft_number(constant->numbers[i]).text);
    struct ps_draft_step step = {.function = "normalize"};
    return sign == '-' ? ps_onnx_call(w, w->out, step, "[%s], 1", list)
                       : ps_onnx_call(w, w->out, step, "0, [%s]", list);
}

static bool can_normalize(const struct ps_onnx_walk *w, char sign,
                          const struct ps_onnx_value *constant)
{
    size_t count = ps_shape_count(&constant->shape);
    bool can =
        !w->out->step->learns && count <= PS_NORMALIZE_CHANNELS_MAX && (sign == '-' || sign == '/');
    for (size_t i = 0; can && i < count; i++)
        can = fabs(constant->numbers[i]) <= FLT_MAX && (sign == '-' || constant->numbers[i] > 0);
    return can;
}

static struct ps_onnx_value *invert(struct ps_onnx_walk *w, char sign,
                                    const struct ps_onnx_value *constant)
{
    struct ps_onnx_value *inverse = ps_arena_copy(w->arena, constant, sizeof *constant, w->err);
    double *numbers = inverse ? ps_onnx_make_constant(w, inverse, constant->shape, false) : NULL;
    for (size_t i = 0; numbers && i < ps_shape_count(&constant->shape); i++)
        numbers[i] = sign == '-' ? -constant->numbers[i] : 1 / constant->numbers[i];
    return numbers ? inverse : NULL;
}

static bool is_bias(const struct ps_onnx_value *constant)
{
    struct ps_span name = constant->name;
    return name.size >= 4 && memcmp(name.data + name.size - 4, "bias", 4) == 0;
}

static int add_bias(struct ps_onnx_walk *w, const struct ps_onnx_value *constant, bool learns)
{
    struct ps_draft_step *layer = w->out->step;
    struct ps_draft_step step = {.function = "bias", .weights[1] = constant, .is_frozen = !learns};
    /* MatMul and Add are one layer to PyTorch. */
    if (learns && layer->width && layer->label && !layer->weights[1] && !layer->is_absorbed) {
        step.label = layer->label;
        step.keeps_width = layer->is_absorbed = true;
    }
    return ps_onnx_label(w, &step) < 0 ? -1 : ps_onnx_call(w, w->out, step, NULL);
}

static int use_constant(struct ps_onnx_walk *w, char sign, struct ps_onnx_value *constant,
                        bool is_first)
{
    size_t count = ps_shape_count(&constant->shape);
    bool learns = sign == '+' && is_bias(constant);
    if (count == 0 || constant->shape.rank > w->out->shape.rank + 1)
        return ps_onnx_lack(w, "that broadcasts along the batch");
    bool is_offset = sign == '+' || sign == '-';
    if (ps_onnx_load(w, constant) < 0 || (is_offset && ps_onnx_check_offset(w, constant) < 0))
        return -1;
    if (count == 1 && !(learns && ps_shape_count(&w->out->shape) == 1))
        return use_number(w, sign, constant->numbers[0], is_first);
    if (count > 1 && align_channels(w, &constant->shape) < 0)
        return -1;
    if (is_first && (sign == '-' || sign == '/')) {
        if ((sign == '-' ? apply_neg(w) : apply_reciprocal(w)) < 0)
            return -1;
        sign = sign == '-' ? '+' : '*';
    }
    if (can_normalize(w, sign, constant))
        return normalize(w, sign, constant);
    if ((sign == '-' || sign == '/') && !(constant = invert(w, sign, constant)))
        return -1;
    if (sign == '+' || sign == '-')
        return add_bias(w, constant, learns);
    /* A frozen batch norm with a mean of 0 and a variance of 1 only multiplies. */
    struct ps_draft_step step = {
        .function = "batch_norm", .weights[0] = constant, .is_frozen = true};
    return ps_onnx_label(w, &step) < 0 ? -1 : ps_onnx_call(w, w->out, step, "epsilon=1e-12");
}

static int apply_binary(struct ps_onnx_walk *w)
{
    struct ps_span op = w->node.op;
    const char *sign = ps_onnx_is(op, "Add")   ? "+"
                       : ps_onnx_is(op, "Sub") ? "-"
                       : ps_onnx_is(op, "Mul") ? "*"
                                               : "/";
    /* Those wrap round, and their quotients are cut. */
    if (w->in[0]->is_whole)
        return ps_onnx_lack(w, "of bytes");
    if (w->in[0]->kind == w->in[1]->kind)
        return use_records(w, *sign);
    bool is_first = w->in[0]->kind == PS_ONNX_CONSTANT;
    *w->out = *w->in[is_first];
    return use_constant(w, *sign, w->in[!is_first], is_first);
}

static int apply_softmax(struct ps_onnx_walk *w)
{
    struct ps_onnx_value *x = w->out;
    size_t axis;
    if (ps_onnx_axis(w, x, ps_onnx_number(w, "axis", w->opset < 13 ? 1 : -1), &axis) < 0)
        return -1;
    /* Before opset 13 it goes over all axes from that one on. */
    bool is_last = axis + 1 == x->shape.rank;
    if (!is_last && (axis > 0 || w->opset < 13))
        return ps_onnx_lack(w, "along another axis than the channels");
    if (ps_onnx_arrange(w, x, !is_last) < 0)
        return -1;
    return call_plain(w, ps_onnx_is(w->node.op, "LogSoftmax") ? "log_softmax" : "softmax");
}

/* goes is by the axes of x's shape. */
static int reduce_held(struct ps_onnx_walk *w, const bool *goes, const char *function)
{
    struct ps_onnx_value *x = w->out;
    size_t rank = x->shape.rank;
    if (x->is_turned && rank == 3 && !goes[0] && goes[1] && goes[2] &&
        strcmp(function, "mean") == 0) {
        x->held = (struct ps_shape){1, {x->shape.sizes[0]}};
        return call_plain(w, "mean_pool");
    }
    struct ps_shape left = {0};
    for (size_t i = 0; i < rank; i++) {
        if (!goes[(i + x->is_turned) % rank])
            left.sizes[left.rank++] = x->held.sizes[i];
        else if (ps_onnx_call(w, x, (struct ps_draft_step){.function = function}, "%zu",
                              left.rank) < 0)
            return -1;
    }
    x->held = left;
    x->is_turned &= !goes[0];
    return 0;
}

static int apply_reduce(struct ps_onnx_walk *w)
{
    struct ps_onnx_value *x = w->out;
    struct ps_onnx_list axes;
    bool goes[PS_RANK_MAX] = {0};
    if (ps_onnx_list(w, "axes", 1, &axes) < 0)
        return -1;
    if (axes.count == 0)
        return ps_onnx_number(w, "noop_with_empty_axes", 0) != 0
                   ? 0
                   : ps_onnx_lack(w, "along the batch");
    for (size_t i = 0, axis; i < axes.count; i++) {
        if (ps_onnx_axis(w, x, axes.items[i], &axis) < 0)
            return -1;
        goes[axis] = true;
    }
    if (ps_onnx_settle(w, x) < 0 ||
        reduce_held(w, goes, ps_onnx_is(w->node.op, "ReduceSum") ? "sum" : "mean") < 0)
        return -1;
    struct ps_shape shape = {0};
    for (size_t i = 0; i < x->shape.rank; i++)
        if (!goes[i] || ps_onnx_number(w, "keepdims", 1) != 0)
            shape.sizes[shape.rank++] = goes[i] ? 1 : x->shape.sizes[i];
    x->shape = shape;
    return 0;
}

const struct ps_onnx_rule ps_onnx_arithmetic_rules[] = {
    {"Relu", "r", "", apply_relu},
    {"Sigmoid", "r", "", apply_sigmoid},
    {"Tanh", "r", "", apply_tanh},
    {"Softplus", "r", "", apply_softplus},
    {"Gelu", "r", "approximate=none", apply_gelu},
    {"Erf", "r", "", apply_erf},
    {"Sqrt", "r", "", apply_sqrt},
    {"Abs", "r", "", apply_abs},
    {"Exp", "r", "", apply_exp},
    {"Log", "r", "", apply_log},
    {"Neg", "r", "", apply_neg},
    {"Reciprocal", "r", "", apply_reciprocal},
    {"Pow", "rc", "", apply_pow},
    {"Add", "aa", "", apply_binary},
    {"Sub", "aa", "", apply_binary},
    {"Mul", "aa", "", apply_binary},
    {"Div", "aa", "", apply_binary},
    {"Softmax", "r", "axis", apply_softmax},
    {"LogSoftmax", "r", "axis", apply_softmax},
    {"ReduceMean", "rC", "axes keepdims noop_with_empty_axes", apply_reduce},
    {"ReduceSum", "rC", "axes keepdims noop_with_empty_axes", apply_reduce},
    {0},
};
