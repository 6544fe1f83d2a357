/* The builtin `columns`, which feeds fields to weights that were trained elsewhere. Such weights
 * know their inputs by position alone, so the order must be stated, or be that of a CSV header. */
#include "model/builder.h"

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
    if (ps_builder_field_named(b, names))
        return take_matching(b, names, &args[EXCLUDE], order);
    struct ps_texts patterns;
    if (ps_builder_split(b, names, &patterns) < 0)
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

const struct ps_builtin ps_column_builtins[] = {
    {"columns",
     call_columns,
     {[NAMES] = {"names", PS_EXPR_STRING},
      [EXCLUDE] = PS_ARG_OPTIONAL("exclude", PS_EXPR_FIELDS),
      [FILL_MISSING] = PS_ARG_DEFAULT("fill_missing", 0)}},
    {0},
};
