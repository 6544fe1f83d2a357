/* The functions that take fields as numbers, and scale them by what has been seen of them. */
#include "model/builder.h"

#include <math.h>

int ps_builder_read_numbers(struct ps_builder *b, const struct ps_expr *fields,
                            struct ps_numbers numbers, struct ps_expr *result)
{
    struct ps_feature_plan *plan = &b->model->features;
    if (fields->count == 0)
        return ps_fail(b->err, "it is given no field");
    size_t *positions = ps_arena_allocate(b->arena, fields->count, sizeof *positions, b->err);
    if (!positions)
        return -1;
    b->step_count += fields->count;
    numbers.fields = positions;
    for (size_t i = 0; i < b->data->field_count; i++) {
        const struct ps_field *field = &b->data->fields[i];
        if (!fields->is_chosen[i])
            continue;
        if (ps_builder_check_array(b, field) < 0 ||
            ps_builder_use_field(b, *field, &positions[numbers.field_count++]) < 0)
            return -1;
        numbers.count += ps_shape_count(&field->shape);
    }
    struct ps_value value = {
        PS_VALUE_NUMBERS, PS_F32, {1, {numbers.count}}, plan->numbers_count, .is_batched = true};
    if (!ps_arena_push(b->arena, &plan->numbers, &plan->numbers_count, sizeof numbers, b->err))
        return -1;
    plan->numbers[value.place] = numbers;
    *result = ps_expr_tensor(0);
    return ps_graph_add_value(&b->model->graph, value, &result->value, b->err);
}

static bool surveys_now(struct ps_builder *b)
{
    return b->purpose == PS_FOR_TRAINING && !ps_builder_is_frozen(b);
}

/* Applies op to *x and a survey of `seen`. In training the batch joins the survey first, so that
 * the first step has one too, and the servers take the result as it is. */
static int apply_surveyed(struct ps_builder *b, enum ps_op_code op, ps_value_id seen,
                          struct ps_expr *x)
{
    struct ps_graph *graph = &b->model->graph;
    struct ps_node node = {op, {x->value}};
    struct ps_tensor tensor = {
        "survey", PS_TENSOR_STATISTIC, {2, {PS_SURVEY_ROWS, ps_builder_size(b, x)}}, .momentum = 1};
    if (ps_builder_add_tensor(b, tensor, &node.inputs[1]) < 0)
        return -1;
    if (surveys_now(b)) {
        struct ps_node survey = {PS_OP_SURVEY, {seen, node.inputs[1]}};
        if (ps_builder_apply(b, &survey, &(struct ps_expr){0}) < 0)
            return -1;
        graph->values[survey.outputs[1]].kind = PS_VALUE_GRADIENT;
        graph->values[survey.outputs[1]].place = graph->values[node.inputs[1]].place;
        node.inputs[1] = survey.outputs[0];
    }
    return ps_builder_apply(b, &node, x);
}

/* One for each number; `fallback` if the list is not given. */
static const double *spread_list(struct ps_builder *b, const struct ps_expr *list, double fallback,
                                 size_t count)
{
    if (list->count > 1 && list->count != count) {
        ps_error_set(b->err, PS_ERROR_FAILED, "a list of [%zu] disagrees with the %zu numbers",
                     list->count, count);
        return NULL;
    }
    double *items = ps_arena_allocate(b->arena, count, sizeof *items, b->err);
    b->step_count += count / 16;
    for (size_t i = 0; items && i < count; i++)
        items[i] = list->count ? ps_expr_item(list, i % list->count) : fallback;
    return items;
}

static int call_numbers(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    const struct ps_expr *mean = &args[3], *deviation = &args[4];
    bool is_given = mean->count || deviation->count;
    bool is_surveyed = !is_given && args[2].numbers[0] != 0;
    struct ps_numbers how = {.form =
                                 args[1].numbers[0] != 0 ? PS_NUMBER_LOGARITHM : PS_NUMBER_PLAIN,
                             .missing = is_surveyed ? NAN : 0};
    if (ps_builder_read_numbers(b, &args[0], how, result) < 0)
        return -1;
    if (is_surveyed)
        return ps_builder_ensure_label(b, PS_OP_STANDARDIZE) < 0
                   ? -1
                   : apply_surveyed(b, PS_OP_STANDARDIZE, result->value, result);
    if (!is_given)
        return 0;
    struct ps_numbers *n = &b->model->features.numbers[b->model->features.numbers_count - 1];
    if (!(n->means = spread_list(b, mean, 0, n->count)) ||
        !(n->deviations = spread_list(b, deviation, 1, n->count)))
        return -1;
    for (size_t i = 0; i < n->count; i++)
        if (n->deviations[i] <= 0)
            return ps_fail(b->err, "a deviation must be above 0");
    return 0;
}

static int call_missing(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    return ps_builder_read_numbers(
        b, &args[0], (struct ps_numbers){.form = PS_NUMBER_ABSENCE, .missing = 1}, result);
}

static int call_rescale(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_expr seen = args[1];
    *result = args[0];
    if (b->data && ps_builder_size(b, result) != ps_builder_size(b, &seen))
        return ps_fail(b->err, "x has %zu numbers, and the label %zu", ps_builder_size(b, result),
                       ps_builder_size(b, &seen));
    if (ps_builder_ensure_label(b, PS_OP_RESCALE) < 0 ||
        (surveys_now(b) &&
         ps_builder_apply(b, &(struct ps_node){PS_OP_CONVERT, {seen.value}}, &seen) < 0))
        return -1;
    return apply_surveyed(b, PS_OP_RESCALE, seen.value, result);
}

const struct ps_builtin ps_numeric_builtins[] = {
    {"numbers",
     call_numbers,
     {{"fields", PS_EXPR_FIELDS},
      PS_ARG_DEFAULT("log", 0),
      PS_ARG_DEFAULT("standardize", 1),
      PS_ARG_OPTIONAL("mean", PS_EXPR_LONG_LIST),
      PS_ARG_OPTIONAL("deviation", PS_EXPR_LONG_LIST)}},
    {"missing", call_missing, {{"fields", PS_EXPR_FIELDS}}},
    {"rescale", call_rescale, {PS_ARG_X, {"label", PS_EXPR_LABEL}}},
    {0},
};
