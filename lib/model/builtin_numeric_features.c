/* The builtins for dense features: they read fields as floats, and standardise them with a running
 * mean and variance. */
#include "model/interpreter_state.h"

int ps_builder_read_numbers(struct ps_builder *b, const struct ps_expr *fields,
                            struct ps_numeric_input numbers, struct ps_expr *result)
{
    struct ps_feature_spec *plan = &b->model->features;
    if (fields->count == 0)
        return ps_fail(b->err, "the set of fields is empty");
    size_t *positions = ps_arena_allocate(b->arena, fields->count, sizeof *positions, b->err);
    if (!positions)
        return -1;
    b->step_count += fields->count;
    numbers.fields = positions;
    numbers.age = fields->age;
    bool reads_raw = !numbers.age && numbers.transform != PS_NUMERIC_IS_MISSING;
    for (size_t i = 0; i < b->data->field_count; i++) {
        const struct ps_field *field = &b->data->fields[i];
        if (!fields->is_chosen[i])
            continue;
        if ((reads_raw && ps_builder_refuse_time(b, field) < 0) ||
            ps_builder_check_array(b, field) < 0 ||
            ps_builder_use_field(b, *field, &positions[numbers.field_count++]) < 0)
            return -1;
        numbers.count += ps_shape_count(&field->shape);
    }
    struct ps_value value = {PS_VALUE_NUMBERS, PS_F32, {1, {numbers.count}}, .is_batched = true};
    value.place = plan->numbers_count;
    if (PS_ARENA_APPEND(b->arena, plan->numbers, plan->numbers_count, numbers, b->err) < 0)
        return -1;
    *result = ps_expr_tensor(0);
    return ps_graph_add_value(&b->model->graph, value, &result->value, b->err);
}

static bool updates_statistics(struct ps_builder *b)
{
    return b->mode == PS_MODEL_TRAIN && !ps_builder_is_frozen(b);
}

/* Applies the op to *x and to the running mean and variance of `observed`. In training the batch
 * updates those first, so that the first step has statistics too, and the servers store the
 * result. */
static int apply_with_statistics(struct ps_builder *b, enum ps_op_code op, ps_value_id observed,
                                 struct ps_expr *x)
{
    struct ps_graph *graph = &b->model->graph;
    struct ps_node node = {op, {x->value}};
    struct ps_tensor tensor = {
        "survey", PS_TENSOR_STATISTIC, {2, {PS_STATS_ROWS, ps_builder_size(b, x)}}, .momentum = 1};
    if (ps_builder_ensure_label(b, op) < 0 || ps_builder_add_tensor(b, tensor, &node.inputs[1]) < 0)
        return -1;
    if (updates_statistics(b)) {
        struct ps_node update = {PS_OP_RUNNING_STATS, {observed, node.inputs[1]}};
        if (ps_builder_apply(b, &update, &(struct ps_expr){0}) < 0)
            return -1;
        graph->values[update.outputs[1]].kind = PS_VALUE_GRADIENT;
        graph->values[update.outputs[1]].place = graph->values[node.inputs[1]].place;
        node.inputs[1] = update.outputs[0];
    }
    return ps_builder_apply(b, &node, x);
}

/* Expands a list argument to `count` numbers, which are default_value if it was not given. */
static const double *expand_list(struct ps_builder *b, const struct ps_expr *list,
                                 double default_value, size_t count)
{
    double *items = ps_arena_allocate(b->arena, count, sizeof *items, b->err);
    b->step_count += count / 16;
    for (size_t i = 0; items && i < count; i++)
        items[i] = list->count ? list->items[i % list->count] : default_value;
    return items;
}

static int call_numbers(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    const struct ps_expr *mean = &args[3], *deviation = &args[4];
    bool is_given = mean->count || deviation->count;
    bool is_standardised = !is_given && args[2].number != 0;
    struct ps_numeric_input spec = {.missing = is_standardised ? NAN : 0};
    spec.transform = args[1].number != 0 ? PS_NUMERIC_LOG1P : PS_NUMERIC_IDENTITY;
    if (ps_builder_read_numbers(b, &args[0], spec, result) < 0)
        return -1;
    if (is_standardised)
        return apply_with_statistics(b, PS_OP_STANDARDIZE, result->value, result);
    if (!is_given)
        return 0;
    struct ps_numeric_input *n = &b->model->features.numbers[b->model->features.numbers_count - 1];
    for (const struct ps_expr *list = mean; list <= deviation; list++)
        if (list->count > 1 && list->count != n->count)
            return ps_fail(
                b->err,
                "mean and deviation need 1 number or one for each input, and there are %zu for %zu",
                list->count, n->count);
    n->means = expand_list(b, mean, 0, n->count);
    n->deviations = expand_list(b, deviation, 1, n->count);
    if (!n->means || !n->deviations)
        return -1;
    for (size_t i = 0; i < n->count; i++)
        if (n->deviations[i] <= 0)
            return ps_fail(b->err, "a standard deviation must be above 0");
    return 0;
}

static int call_missing(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_numeric_input spec = {.transform = PS_NUMERIC_IS_MISSING, .missing = 1};
    return ps_builder_read_numbers(b, &args[0], spec, result);
}

static int call_rescale(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_expr observed = args[1];
    if (b->data && ps_builder_size(b, result) != ps_builder_size(b, &observed))
        return ps_fail(b->err, "x has %zu elements, and the label has %zu",
                       ps_builder_size(b, result), ps_builder_size(b, &observed));
    if (ps_builder_ensure_label(b, PS_OP_RESCALE) < 0 ||
        (updates_statistics(b) && ps_builder_to_float(b, &observed) < 0))
        return -1;
    return apply_with_statistics(b, PS_OP_RESCALE, observed.value, result);
}

/* `columns` feeds fields to weights that were trained elsewhere. Such weights know their inputs by
 * position alone, so the order must be stated, or be that of a CSV header. */
enum { NAMES, EXCLUDE, FILL_MISSING };

struct order {
    bool *is_taken;    /* by field of the data */
    size_t *positions; /* in the data */
    size_t count;
};

static int check_order_is_known(struct ps_builder *b, const char *pattern, const size_t *positions,
                                size_t count)
{
    /* The import notes the header of a CSV or TSV file. The features of a tf.Example, the keys of a
     * JSON object and the arrays of an archive have no order. */
    if (count == 0 || ps_settings_find(&b->data->import_options, "column"))
        return 0;
    const struct ps_field *first = &b->data->fields[positions[0]];
    if (count > 1) {
        ps_error_set(b->err, PS_ERROR_USAGE,
                     "`%s` takes %zu fields, whose order only a CSV or TSV file would tell; name "
                     "them in the model's order, as in --set 'fields=NAME NAME ...'",
                     pattern, count);
        return ps_builder_fail_with_fields(b);
    }
    if (first->sources.count > 1 && strcmp(pattern, first->name) != 0)
        return ps_fail_usage(b->err,
                             "`%s` was joined from columns that have no order, starting with `%s` "
                             "and `%s`; if that is the model's order, say so with --set fields=%s",
                             first->name, first->sources.items[0], first->sources.items[1],
                             first->name);
    return 0;
}

static int take_matching(struct ps_builder *b, const char *pattern, const struct ps_expr *excluded,
                         struct order *order)
{
    struct ps_expr matching;
    size_t first = order->count;
    if (ps_builder_select(b, &(struct ps_expr){PS_EXPR_STRING, .text = pattern}, &matching) < 0)
        return -1;
    for (size_t i = 0; i < b->data->field_count; i++) {
        if (!matching.is_chosen[i] || order->is_taken[i] ||
            (excluded->is_chosen && excluded->is_chosen[i]))
            continue;
        order->is_taken[i] = true;
        order->positions[order->count++] = i;
    }
    return check_order_is_known(b, pattern, order->positions + first, order->count - first);
}

static int find_order(struct ps_builder *b, const struct ps_expr *args, struct order *order)
{
    const char *names = args[NAMES].text;
    size_t count = b->data->field_count;
    order->is_taken = ps_arena_allocate(&b->scratch, count, sizeof *order->is_taken, b->err);
    order->positions = ps_arena_allocate(b->arena, count, sizeof *order->positions, b->err);
    if (!order->is_taken || !order->positions)
        return -1;
    struct ps_texts patterns = {&names, 1};
    if (!ps_builder_field_named(b, names) && ps_builder_split(b, names, &patterns) < 0)
        return -1;
    for (size_t i = 0; i < patterns.count; i++)
        if (ps_builder_step(b) < 0 ||
            take_matching(b, patterns.items[i], &args[EXCLUDE], order) < 0)
            return -1;
    return 0;
}

static int call_columns(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct order order = {0};
    if (ps_builder_need_data(b) < 0 || find_order(b, args, &order) < 0)
        return -1;
    bool fills = args[FILL_MISSING].number != 0;
    struct ps_expr fields = {PS_EXPR_FIELDS, .count = order.count, .is_chosen = order.is_taken};
    struct ps_numeric_input spec = {.missing = fills ? 0 : NAN, .refuses_missing = !fills};
    if (ps_builder_read_numbers(b, &fields, spec, result) < 0)
        return -1;
    const struct ps_field *first = &b->data->fields[order.positions[0]];

    /* A field set is read in the data's order, which this order replaces. */
    struct ps_feature_spec *plan = &b->model->features;
    for (size_t *at = order.positions; at < order.positions + order.count; at++)
        if (ps_builder_use_field(b, b->data->fields[*at], at) < 0)
            return -1;
    plan->numbers[plan->numbers_count - 1].fields = order.positions;
    bool keeps_shape = order.count == 1 && first->shape.rank > 1;
    return keeps_shape ? ps_builder_reshape(b, result, first->shape) : 0;
}

const struct ps_builtin ps_numeric_builtins[] = {
    {"numbers",
     call_numbers,
     {PS_ARG_FIELDS_OR_AGES, PS_ARG_DEFAULT("log", 0), PS_ARG_DEFAULT("standardize", 1),
      PS_ARG_OPTIONAL("mean", PS_EXPR_LIST), PS_ARG_OPTIONAL("deviation", PS_EXPR_LIST)}},
    {"missing", call_missing, {PS_ARG_FIELDS_OR_AGES}},
    {"rescale", call_rescale, {PS_ARG_X, {"label", PS_EXPR_LABEL}}},
    {"columns",
     call_columns,
     {[NAMES] = {"names", PS_EXPR_STRING},
      [EXCLUDE] = PS_ARG_OPTIONAL("exclude", PS_EXPR_FIELDS),
      [FILL_MISSING] = PS_ARG_DEFAULT("fill_missing", 0)}},
    {0},
};
