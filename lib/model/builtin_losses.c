/* The builtin losses. Each gives one number for a record, and records which label its input
 * predicts. */
#include "model/interpreter_state.h"

#include <float.h>

/* The order of the arguments. */
enum { LOGITS, LABEL, SMOOTHING, CLASS_WEIGHTS, WEIGHT };

static struct ps_field *field_of(const struct ps_builder *b, const struct ps_expr *label)
{
    return &b->model->schema.fields[b->model->graph.values[label->value].place];
}

/* Without data, the loss decides the label's type. */
static void declare_target(struct ps_builder *b, const struct ps_expr *label, size_t count)
{
    struct ps_field *field = field_of(b, label);
    struct ps_value *value = &b->model->graph.values[label->value];
    *field = (struct ps_field){.name = field->name, .role = PS_FIELD_TARGET, .dtype = PS_F32};
    field->shape = count > 1 ? (struct ps_shape){1, {count}} : (struct ps_shape){0};
    value->dtype = field->dtype;
    value->shape = field->shape;
}

static int read_options(struct ps_builder *b, const struct ps_expr *args, size_t class_count,
                        struct ps_attributes *a)
{
    const struct ps_expr *list = &args[CLASS_WEIGHTS];
    double smoothing = args[SMOOTHING].number;
    if (smoothing < 0 || smoothing >= 1)
        return ps_fail(b->err, "smoothing must be at least 0 and below 1, not %g", smoothing);
    a->smoothing = b->mode == PS_MODEL_TRAIN ? (float)smoothing : 0;
    if (list->count == 0 || (list->count == 1 && list->items[0] == 1))
        return 0;
    if (list->count != class_count)
        return ps_fail(b->err, "there are %zu class_weights for %zu classes", list->count,
                       class_count);
    float *weights = ps_arena_allocate(b->arena, class_count, sizeof *weights, b->err);
    b->step_count += class_count / 16;
    for (size_t k = 0; weights && k < class_count; k++) {
        double weight = list->items[k];
        if (weight < 0 || weight > FLT_MAX)
            return ps_fail(b->err, "a class weight must be from 0 to 3e38, not %g", weight);
        weights[k] = (float)weight;
    }
    a->class_weights = weights;
    return weights ? 0 : -1;
}

static int apply_sample_weight(struct ps_builder *b, const struct ps_expr *weight,
                               struct ps_expr *loss)
{
    struct ps_expr fields, factor;
    if (!weight->text || !*weight->text)
        return 0;
    if (ps_builder_select(b, weight, &fields) < 0 ||
        ps_builder_read_numbers(b, &fields, (struct ps_numeric_input){.missing = 1}, &factor) < 0)
        return -1;
    if (ps_builder_size(b, &factor) != 1)
        return ps_fail(b->err, "a sample weight must be one number, and `%s` gives %zu",
                       weight->text, ps_builder_size(b, &factor));
    return ps_builder_binary_op(b, '*', loss, factor);
}

static int call_cross_entropy(struct ps_builder *b, const struct ps_expr *args,
                              struct ps_expr *result)
{
    const struct ps_expr *logits = &args[LOGITS];
    struct ps_node node = {PS_OP_CROSS_ENTROPY, .inputs = {logits->value, args[LABEL].value}};
    struct ps_field *label = field_of(b, &args[LABEL]);
    size_t count = ps_builder_size(b, logits);
    if (label->role == PS_FIELD_TARGET)
        return ps_fail(b->err,
                       "the data's `%s` is a regression target, not a class label; import it with "
                       "--label, or use a model with squared_error",
                       label->name);
    if (read_options(b, args, count, &node.attributes) < 0 ||
        ps_builder_apply(b, &node, result) < 0)
        return -1;
    if (count > PS_CLASSES_MAX)
        return ps_fail(b->err, "there are more than %d classes, which is the limit",
                       PS_CLASSES_MAX);
    if (!b->data)
        label->class_count = count;
    if (label->class_count > count)
        return ps_fail(b->err, "the data's `%s` has labels up to %zu, out of range for %zu logits",
                       label->name, label->class_count - 1, count);
    if (ps_builder_add_target(b, logits, PS_OUTPUT_CLASSES, &args[LABEL]) < 0)
        return -1;
    return apply_sample_weight(b, &args[WEIGHT], result);
}

/* Gives the label argument, which may be a tensor, as a tensor in the shape of the logits. */
static int read_target(struct ps_builder *b, const struct ps_expr *args, enum ps_output_kind kind,
                       struct ps_expr *target)
{
    const struct ps_expr *logits = &args[LOGITS];
    *target = args[LABEL];
    if (target->kind != PS_EXPR_LABEL && target->kind != PS_EXPR_TENSOR)
        return ps_fail(b->err, "label must be a label or a tensor, not %s",
                       ps_expr_kind_name(target->kind));
    if (ps_builder_size(b, logits) != ps_builder_size(b, target))
        return ps_fail(b->err, "the prediction has %zu elements, and the label has %zu",
                       ps_builder_size(b, logits), ps_builder_size(b, target));
    if (target->kind == PS_EXPR_LABEL &&
        (ps_builder_add_target(b, logits, kind, target) < 0 || ps_builder_to_float(b, target) < 0))
        return -1;
    return ps_builder_reshape(b, target, ps_builder_shape(b, logits));
}

static int check_binary(struct ps_builder *b, const struct ps_expr *label, size_t count)
{
    if (label->kind == PS_EXPR_TENSOR && b->model->graph.values[label->value].needs_gradient)
        return ps_fail(b->err, "its label cannot depend on weights");
    if (label->kind != PS_EXPR_LABEL)
        return 0;
    struct ps_field *field = field_of(b, label);
    if (!b->data && count > 1)
        declare_target(b, label, count);
    if (field->class_count > 2)
        return ps_fail(b->err, "the data's `%s` has %zu classes, not two; use cross_entropy",
                       field->name, field->class_count);
    /* Data that has shown only class 0 so far may yet bring the other. */
    if (field->role == PS_FIELD_LABEL && !field->class_names)
        field->class_count = 2;
    return 0;
}

static int call_binary_cross_entropy(struct ps_builder *b, const struct ps_expr *args,
                                     struct ps_expr *result)
{
    struct ps_node node = {PS_OP_LOGISTIC_LOSS, {args[LOGITS].value}};
    struct ps_expr target;
    if (check_binary(b, &args[LABEL], ps_builder_size(b, &args[LOGITS])) < 0 ||
        read_options(b, args, 2, &node.attributes) < 0 ||
        read_target(b, args, PS_OUTPUT_BINARY, &target) < 0)
        return -1;
    node.inputs[1] = target.value;
    if (ps_builder_apply(b, &node, result) < 0 || ps_builder_take_mean(b, result) < 0)
        return -1;
    return apply_sample_weight(b, &args[WEIGHT], result);
}

static int call_squared_error(struct ps_builder *b, const struct ps_expr *args,
                              struct ps_expr *result)
{
    const struct ps_expr *label = &args[LABEL];
    struct ps_expr target;
    if (label->kind == PS_EXPR_LABEL && !b->data)
        declare_target(b, label, ps_builder_size(b, result));
    if (label->kind == PS_EXPR_LABEL && field_of(b, label)->role != PS_FIELD_TARGET)
        return ps_fail(
            b->err,
            "the data's `%s` is a class label, not a regression target; import it with --target",
            field_of(b, label)->name);
    if (read_target(b, args, PS_OUTPUT_VALUES, &target) < 0 ||
        ps_builder_binary_op(b, '-', result, target) < 0 ||
        ps_builder_binary_op(b, '*', result, *result) < 0 || ps_builder_take_mean(b, result) < 0)
        return -1;
    return apply_sample_weight(b, &args[2], result);
}

#define LOSS_OPTIONS                                                                               \
    PS_ARG_DEFAULT("smoothing", 0), PS_ARG_OPTIONAL("class_weights", PS_EXPR_LIST),                \
        PS_ARG_OPTIONAL("weight", PS_EXPR_STRING)

const struct ps_builtin ps_loss_builtins[] = {
    {"cross_entropy",
     call_cross_entropy,
     {{"scores", PS_EXPR_TENSOR}, {"label", PS_EXPR_LABEL}, LOSS_OPTIONS}},
    {"binary_cross_entropy",
     call_binary_cross_entropy,
     {{"scores", PS_EXPR_TENSOR}, {"label"}, LOSS_OPTIONS}},
    {"squared_error",
     call_squared_error,
     {{"scores", PS_EXPR_TENSOR}, {"label"}, PS_ARG_OPTIONAL("weight", PS_EXPR_STRING)}},
    {0},
};
