/* The builtins for tensor arithmetic, broadcasting, reductions and changes of shape. */
#include "model/interpreter_state.h"

#include <float.h>

int ps_builder_reshape(struct ps_builder *b, struct ps_expr *x, struct ps_shape shape)
{
    struct ps_shape old = ps_builder_shape(b, x);
    if (ps_shape_count(&old) != ps_shape_count(&shape))
        return ps_fail(b->err, "cannot reshape %s to %s: the numbers of elements differ",
                       ps_shape_to_text(&old).text, ps_shape_to_text(&shape).text);
    if (ps_shape_equal(&old, &shape))
        return 0;
    return ps_builder_apply_unary(b, x, PS_OP_COPY, (struct ps_attributes){.shape = shape});
}

static struct ps_axis axis_of(const struct ps_shape *shape, size_t index)
{
    struct ps_axis axis = {.outer = 1, .size = shape->sizes[index], .inner = 1};
    for (size_t i = 0; i < index; i++)
        axis.outer *= shape->sizes[i];
    for (size_t i = index + 1; i < shape->rank; i++)
        axis.inner *= shape->sizes[i];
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

static int broadcast_to(struct ps_builder *b, struct ps_expr *x, const struct ps_shape *target)
{
    struct ps_shape shape = with_rank(ps_builder_shape(b, x), target->rank);
    for (size_t i = 0; i < target->rank; i++) {
        if (shape.sizes[i] == target->sizes[i])
            continue;
        shape.sizes[i] = target->sizes[i];
        struct ps_attributes a = {.shape = shape, .axis = axis_of(&shape, i)};
        if (ps_builder_apply_unary(b, x, PS_OP_BROADCAST, a) < 0)
            return -1;
    }
    return ps_builder_reshape(b, x, shape);
}

/* NumPy's broadcasting rule. */
static int broadcast(struct ps_builder *b, struct ps_expr *x, struct ps_expr *other)
{
    struct ps_shape left = ps_builder_shape(b, x), right = ps_builder_shape(b, other);
    size_t rank = PS_MAX(left.rank, right.rank);
    struct ps_shape target = with_rank(left, rank), second = with_rank(right, rank);
    for (size_t i = 0; i < rank; i++) {
        if (target.sizes[i] != second.sizes[i] && target.sizes[i] > 1 && second.sizes[i] > 1)
            return ps_fail(b->err, "the shapes %s and %s cannot be broadcast together",
                           ps_shape_to_text(&left).text, ps_shape_to_text(&right).text);
        target.sizes[i] = PS_MAX(target.sizes[i], second.sizes[i]);
    }
    return broadcast_to(b, x, &target) < 0 ? -1 : broadcast_to(b, other, &target);
}

/* Turns a subtraction into an addition, or a division into a multiplication. */
static int invert(struct ps_builder *b, char symbol, struct ps_expr *x)
{
    if (x->kind == PS_EXPR_NUMBER) {
        x->number = symbol == '-' ? -x->number : 1 / x->number;
        return 0;
    }
    if (symbol == '-')
        return ps_builder_apply_unary(b, x, PS_OP_SCALE, (struct ps_attributes){.number = -1});
    return ps_builder_apply_unary(b, x, PS_OP_UNARY,
                                  (struct ps_attributes){.unary = PS_UNARY_RECIPROCAL});
}

int ps_builder_binary_op(struct ps_builder *b, char symbol, struct ps_expr *x, struct ps_expr other)
{
    bool adds = symbol == '+' || symbol == '-';
    if ((symbol == '-' || symbol == '/') && invert(b, symbol, &other) < 0)
        return -1;
    if (x->kind == PS_EXPR_TENSOR && other.kind == PS_EXPR_TENSOR) {
        if (broadcast(b, x, &other) < 0)
            return -1;
        struct ps_node node = {adds ? PS_OP_ADD : PS_OP_MULTIPLY, {x->value, other.value}};
        return ps_builder_apply(b, &node, x);
    }
    double number = (x->kind == PS_EXPR_NUMBER ? x : &other)->number;
    bool is_counted = x->is_counted || other.is_counted;
    *x = x->kind == PS_EXPR_NUMBER ? other : *x;
    if (is_counted && ps_builder_keep_operand(b, x->value, adds ? 0 : 1, &number) < 0)
        return -1;
    if (!(fabs(number) <= FLT_MAX))
        return ps_fail(b->err, "the result is not finite");
    if (number == (adds ? 0 : 1))
        return 0;
    struct ps_attributes a = {.number = (float)number};
    return ps_builder_apply_unary(b, x, adds ? PS_OP_SHIFT : PS_OP_SCALE, a);
}

/* A negative axis counts from the end. */
static int read_axis(struct ps_builder *b, const struct ps_expr *value,
                     const struct ps_shape *shape, size_t *index)
{
    double given = value->number, number = given < 0 ? given + (double)shape->rank : given;
    if (number != floor(number) || number < 0 || number >= (double)shape->rank)
        return ps_fail(b->err, "%s has no axis %g", ps_shape_to_text(shape).text, given);
    *index = (size_t)number;
    return 0;
}

/* Without an axis, it reduces all of x. */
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
            a.shape.sizes[i] = shape.sizes[i < index ? i : i + 1];
    }
    if (a.axis.size == 1)
        return ps_builder_reshape(b, x, a.shape);
    if (ps_builder_apply_unary(b, x, PS_OP_SUM, a) < 0)
        return -1;
    struct ps_expr size = ps_expr_number((double)a.axis.size);
    size.is_counted = true;
    return takes_mean ? ps_builder_binary_op(b, '/', x, size) : 0;
}

int ps_builder_take_mean(struct ps_builder *b, struct ps_expr *x)
{
    return reduce(b, x, &(struct ps_expr){0}, true);
}

static int call_sum(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    return reduce(b, result, &args[1], false);
}

static int call_mean(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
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
    if (ps_builder_read_shape(b, &args[1], &shape) < 0 || ps_builder_reshape(b, result, shape) < 0)
        return -1;
    if (args[2].number != 0 && !merges_axes(&old, &shape) && !merges_axes(&shape, &old))
        return ps_fail(b->err,
                       "a strict reshape only merges or splits axes, and %s has other axes than "
                       "%s, or has them in another order",
                       ps_shape_to_text(&old).text, ps_shape_to_text(&shape).text);
    return 0;
}

/* Moves the first `count` axes behind the others. */
static int rotate_axes(struct ps_builder *b, struct ps_expr *x, size_t count)
{
    struct ps_shape old = ps_builder_shape(b, x);
    struct ps_attributes a = {.shape = old, .axis = {.outer = 1, .size = 1, .inner = 1}};
    for (size_t i = 0; i < old.rank; i++) {
        a.shape.sizes[i] = old.sizes[(i + count) % old.rank];
        a.axis.size *= i < count ? old.sizes[i] : 1;
    }
    a.axis.inner = ps_shape_count(&old) / a.axis.size;
    if (a.axis.size == 1 || a.axis.inner == 1)
        return ps_builder_reshape(b, x, a.shape);
    return ps_builder_apply_unary(b, x, PS_OP_TRANSPOSE, a);
}

static int call_channels_last(struct ps_builder *b, const struct ps_expr *args,
                              struct ps_expr *result)
{
    return rotate_axes(b, result, 1);
}

static int call_channels_first(struct ps_builder *b, const struct ps_expr *args,
                               struct ps_expr *result)
{
    return rotate_axes(b, result, PS_MAX(ps_builder_shape(b, result).rank, 1) - 1);
}

static int call_flatten(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    return ps_builder_reshape(b, result, (struct ps_shape){1, {ps_builder_size(b, result)}});
}

static int call_slice(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_attributes a = {.shape = ps_builder_shape(b, &args[0])};
    size_t index;
    if (read_axis(b, &args[3], &a.shape, &index) < 0)
        return -1;
    a.axis = axis_of(&a.shape, index);
    a.axis.first = args[1].integer;
    a.axis.count = args[2].integer;
    if (a.axis.first + a.axis.count > a.axis.size)
        return ps_fail(b->err, "%zu elements from index %zu are out of range for axis %zu of %s",
                       a.axis.count, a.axis.first, index, ps_shape_to_text(&a.shape).text);
    a.shape.sizes[index] = a.axis.count;
    return ps_builder_apply_unary(b, result, PS_OP_SLICE, a);
}

static int call_square(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    return ps_builder_binary_op(b, '*', result, args[0]);
}

static int call_sqrt(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    if (result->kind == PS_EXPR_TENSOR)
        return ps_builtin_unary(b, args, result);
    if (result->kind != PS_EXPR_NUMBER || result->number < 0)
        return ps_fail(b->err, "x must be a tensor, or a number that is at least 0");
    result->number = sqrt(result->number);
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
     {PS_ARG_X, PS_ARG_NUMBER("first", PS_FROM_0), PS_ARG_DEFAULT("count", 1, PS_FROM_1),
      PS_ARG_DEFAULT("axis", -1)}},
    {"square", call_square, {PS_ARG_X}},
    {"exp", ps_builtin_unary, {PS_ARG_X}, PS_OP_UNARY, PS_UNARY_EXP},
    {"log", ps_builtin_unary, {PS_ARG_X}, PS_OP_UNARY, PS_UNARY_LOG},
    {"sqrt", call_sqrt, {{"x"}}, PS_OP_UNARY, PS_UNARY_SQRT},
    {"abs", ps_builtin_unary, {PS_ARG_X}, PS_OP_UNARY, PS_UNARY_ABS},
    {"softplus", ps_builtin_unary, {PS_ARG_X}, PS_OP_UNARY, PS_UNARY_SOFTPLUS},
    {"softmax", ps_builtin_unary, {PS_ARG_X}, PS_OP_SOFTMAX},
    {"log_softmax", ps_builtin_unary, {PS_ARG_X}, PS_OP_LOG_SOFTMAX},
    {"pairs", ps_builtin_unary, {PS_ARG_X}, PS_OP_PAIRS},
    {"dots", ps_builtin_unary, {PS_ARG_X}, PS_OP_DOTS},
    {0},
};
