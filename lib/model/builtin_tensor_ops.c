/* Arithmetic on tensors, and the functions that change their shapes. */
#include "model/builder.h"

#include <float.h>
#include <math.h>
#include <string.h>

static int apply_to(struct ps_builder *b, struct ps_expr *x, enum ps_op_code op,
                    struct ps_attributes attributes)
{
    return ps_builder_apply(b, &(struct ps_node){op, {x->value}, .attributes = attributes}, x);
}

int ps_builder_reshape(struct ps_builder *b, struct ps_expr *x, struct ps_shape shape)
{
    struct ps_shape now = ps_builder_shape(b, x);
    if (ps_shape_count(&now) != ps_shape_count(&shape))
        return ps_fail(b->err, "%s and %s hold different amounts", ps_shape_text(&now).text,
                       ps_shape_text(&shape).text);
    return ps_shape_equal(&now, &shape)
               ? 0
               : apply_to(b, x, PS_OP_COPY, (struct ps_attributes){.shape = shape});
}

static struct ps_axis axis_of(const struct ps_shape *shape, size_t index)
{
    struct ps_axis axis = {1, shape->sizes[index], 1};
    for (size_t i = 0; i < shape->rank; i++)
        *(i < index ? &axis.outer : &axis.inner) *= i == index ? 1 : shape->sizes[i];
    return axis;
}

/* Puts sizes of 1 in front. */
static struct ps_shape with_rank(struct ps_shape shape, size_t rank)
{
    struct ps_shape wider = {rank};
    for (size_t i = 0; i < rank; i++)
        wider.sizes[i] = i + shape.rank < rank ? 1 : shape.sizes[i + shape.rank - rank];
    return wider;
}

static int stretch(struct ps_builder *b, struct ps_expr *x, const struct ps_shape *goal)
{
    struct ps_shape shape = with_rank(ps_builder_shape(b, x), goal->rank);
    for (size_t i = 0; i < goal->rank; i++) {
        if (shape.sizes[i] == goal->sizes[i])
            continue;
        shape.sizes[i] = goal->sizes[i];
        if (apply_to(b, x, PS_OP_SPREAD,
                     (struct ps_attributes){.shape = shape, .axis = axis_of(&shape, i)}) < 0)
            return -1;
    }
    return ps_builder_reshape(b, x, shape);
}

/* NumPy's rule. */
static int broadcast(struct ps_builder *b, struct ps_expr *x, struct ps_expr *other)
{
    struct ps_shape left = ps_builder_shape(b, x), right = ps_builder_shape(b, other);
    size_t rank = PS_MAX(left.rank, right.rank);
    struct ps_shape goal = with_rank(left, rank), second = with_rank(right, rank);
    for (size_t i = 0; i < rank; i++) {
        if (goal.sizes[i] != second.sizes[i] && goal.sizes[i] > 1 && second.sizes[i] > 1)
            return ps_fail(b->err, "the shapes %s and %s disagree", ps_shape_text(&left).text,
                           ps_shape_text(&right).text);
        goal.sizes[i] = PS_MAX(goal.sizes[i], second.sizes[i]);
    }
    return stretch(b, x, &goal) < 0 ? -1 : stretch(b, other, &goal);
}

static int invert(struct ps_builder *b, char sign, struct ps_expr *x)
{
    if (x->kind == PS_EXPR_NUMBER) {
        x->numbers[0] = sign == '-' ? -x->numbers[0] : 1 / x->numbers[0];
        return 0;
    }
    return sign == '-'
               ? apply_to(b, x, PS_OP_SCALE, (struct ps_attributes){.number = -1})
               : apply_to(b, x, PS_OP_MAP, (struct ps_attributes){.map = PS_MAP_RECIPROCAL});
}

int ps_builder_binary_op(struct ps_builder *b, char sign, struct ps_expr *x, struct ps_expr other)
{
    bool adds = sign == '+' || sign == '-';
    if ((sign == '-' || sign == '/') && invert(b, sign, &other) < 0)
        return -1;
    if (x->kind == PS_EXPR_TENSOR && other.kind == PS_EXPR_TENSOR) {
        if (broadcast(b, x, &other) < 0)
            return -1;
        struct ps_node node = {adds ? PS_OP_ADD : PS_OP_MULTIPLY, {x->value, other.value}};
        return ps_builder_apply(b, &node, x);
    }
    double number = (x->kind == PS_EXPR_NUMBER ? x : &other)->numbers[0];
    *x = x->kind == PS_EXPR_NUMBER ? other : *x;
    if (!(fabs(number) <= FLT_MAX))
        return ps_fail(b->err, "the result is not finite");
    return number == !adds ? 0
                           : apply_to(b, x, adds ? PS_OP_SHIFT : PS_OP_SCALE,
                                      (struct ps_attributes){.number = (float)number});
}

/* It may count from the end. */
static int read_axis(struct ps_builder *b, const struct ps_expr *term, const struct ps_shape *shape,
                     size_t *index)
{
    double given = term->numbers[0], number = given < 0 ? given + (double)shape->rank : given;
    if (number != floor(number) || number < 0 || number >= (double)shape->rank)
        return ps_fail(b->err, "%s has no axis %g", ps_shape_text(shape).text, given);
    *index = (size_t)number;
    return 0;
}

/* Without an axis it takes all of x. */
static int reduce(struct ps_builder *b, struct ps_expr *x, const struct ps_expr *axis,
                  bool takes_mean)
{
    struct ps_shape shape = ps_builder_shape(b, x);
    struct ps_attributes a = {.shape = {1, {1}}, .axis = {1, ps_shape_count(&shape), 1}};
    if (axis->kind != PS_EXPR_NONE) {
        size_t index;
        if (read_axis(b, axis, &shape, &index) < 0)
            return -1;
        a.axis = axis_of(&shape, index);
        a.shape = (struct ps_shape){shape.rank - 1};
        for (size_t i = 0; i < a.shape.rank; i++)
            a.shape.sizes[i] = shape.sizes[i + (i >= index)];
    }
    if (a.axis.size == 1)
        return ps_builder_reshape(b, x, a.shape);
    if (apply_to(b, x, PS_OP_SUM, a) < 0)
        return -1;
    return takes_mean ? ps_builder_binary_op(b, '/', x, ps_expr_number((double)a.axis.size)) : 0;
}

int ps_builder_take_mean(struct ps_builder *b, struct ps_expr *x)
{
    return reduce(b, x, &(struct ps_expr){0}, true);
}

static int call_sum(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    *result = args[0];
    return reduce(b, result, &args[1], false);
}

static int call_mean(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    *result = args[0];
    return reduce(b, result, &args[1], true);
}

/* Whether each axis of `coarse` is a run of adjacent axes of `fine`. */
static bool merges_axes(const struct ps_shape *fine, const struct ps_shape *coarse)
{
    for (size_t i = 0, k = 0; i < coarse->rank; i++) {
        size_t size = 1;
        while (size < coarse->sizes[i] && k < fine->rank)
            size *= fine->sizes[k++];
        if (size != coarse->sizes[i])
            return false;
    }
    return true;
}

static int call_reshape(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_shape old = ps_builder_shape(b, &args[0]), shape = {0};
    *result = args[0];
    if (ps_builder_read_shape(b, &args[1], &shape) < 0 || ps_builder_reshape(b, result, shape) < 0)
        return -1;
    if (args[2].numbers[0] != 0 && !merges_axes(&old, &shape) && !merges_axes(&shape, &old))
        return ps_fail(b->err, "%s has other axes than %s, or has them in another order",
                       ps_shape_text(&old).text, ps_shape_text(&shape).text);
    return 0;
}

/* Moves the first `count` axes behind the others. */
static int rotate_axes(struct ps_builder *b, struct ps_expr *x, size_t count)
{
    struct ps_shape old = ps_builder_shape(b, x);
    struct ps_attributes a = {.shape = old, .axis = {.outer = 1, .size = 1, .inner = 1}};
    for (size_t i = 0; i < old.rank; i++) {
        a.shape.sizes[i] = old.sizes[(i + count) % old.rank];
        *(i < count ? &a.axis.size : &a.axis.inner) *= old.sizes[i];
    }
    if (a.axis.size == 1 || a.axis.inner == 1)
        return ps_builder_reshape(b, x, a.shape);
    return apply_to(b, x, PS_OP_TRANSPOSE, a);
}

static int call_channels_last(struct ps_builder *b, const struct ps_expr *args,
                              struct ps_expr *result)
{
    *result = args[0];
    return rotate_axes(b, result, 1);
}

static int call_channels_first(struct ps_builder *b, const struct ps_expr *args,
                               struct ps_expr *result)
{
    *result = args[0];
    return rotate_axes(b, result, PS_MAX(ps_builder_shape(b, result).rank, 1) - 1);
}

static int call_flatten(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    *result = args[0];
    return ps_builder_reshape(b, result, (struct ps_shape){1, {ps_builder_size(b, result)}});
}

static int call_slice(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_attributes a = {.shape = ps_builder_shape(b, &args[0])};
    size_t index;
    if (read_axis(b, &args[3], &a.shape, &index) < 0)
        return -1;
    a.axis = axis_of(&a.shape, index);
    if (ps_builder_integer(b, &args[1], "first", 0, &a.axis.first) < 0 ||
        ps_builder_integer(b, &args[2], "count", 1, &a.axis.count) < 0)
        return -1;
    if (a.axis.first + a.axis.count > a.axis.size)
        return ps_fail(b->err, "%zu from %zu on do not fit in axis %zu of %s", a.axis.count,
                       a.axis.first, index, ps_shape_text(&a.shape).text);
    a.shape.sizes[index] = a.axis.count;
    *result = args[0];
    return apply_to(b, result, PS_OP_SLICE, a);
}

static int call_square(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    *result = args[0];
    return ps_builder_binary_op(b, '*', result, args[0]);
}

#define PLAIN(name, op, function)                                                                  \
    static int name(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)      \
    {                                                                                              \
        *result = args[0];                                                                         \
        return apply_to(b, result, op, (struct ps_attributes){.map = (function)});                 \
    }

PLAIN(call_exp, PS_OP_MAP, PS_MAP_EXP)
PLAIN(call_log, PS_OP_MAP, PS_MAP_LOG)
PLAIN(call_abs, PS_OP_MAP, PS_MAP_ABS)
PLAIN(call_softplus, PS_OP_MAP, PS_MAP_SOFTPLUS)
PLAIN(call_softmax, PS_OP_SOFTMAX, 0)
PLAIN(call_log_softmax, PS_OP_LOG_SOFTMAX, 0)
PLAIN(call_pairs, PS_OP_PAIRS, 0)

static int call_sqrt(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    *result = args[0];
    if (result->kind == PS_EXPR_TENSOR)
        return apply_to(b, result, PS_OP_MAP, (struct ps_attributes){.map = PS_MAP_SQRT});
    if (result->kind != PS_EXPR_NUMBER || result->numbers[0] < 0)
        return ps_fail(b->err, "x must be a tensor, or a number that is at least 0");
    *result = ps_expr_number(sqrt(result->numbers[0]));
    return 0;
}

const struct ps_builtin ps_tensor_builtins[] = {
    {"sum", call_sum, {PS_ARG_X, PS_ARG_DEFAULT("axis", NAN)}},
    {"mean", call_mean, {PS_ARG_X, PS_ARG_DEFAULT("axis", NAN)}},
    {"reshape", call_reshape, {PS_ARG_X, {"shape", PS_EXPR_LIST}, PS_ARG_DEFAULT("strict", 0)}},
    {"channels_first", call_channels_first, {PS_ARG_X}},
    {"channels_last", call_channels_last, {PS_ARG_X}},
    {"flatten", call_flatten, {PS_ARG_X}},
    {"slice",
     call_slice,
     {PS_ARG_X, PS_ARG_NUMBER("first"), PS_ARG_DEFAULT("count", 1), PS_ARG_DEFAULT("axis", -1)}},
    {"square", call_square, {PS_ARG_X}},
    {"exp", call_exp, {PS_ARG_X}},
    {"log", call_log, {PS_ARG_X}},
    {"sqrt", call_sqrt, {{"x"}}},
    {"abs", call_abs, {PS_ARG_X}},
    {"softplus", call_softplus, {PS_ARG_X}},
    {"softmax", call_softmax, {PS_ARG_X}},
    {"log_softmax", call_log_softmax, {PS_ARG_X}},
    {"pairs", call_pairs, {PS_ARG_X}},
    {0},
};
