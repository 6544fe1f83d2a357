/* The builtins that let one model serve any table: `features` and `amounts` read each field as its
 * type and usage suggest, and `task` gives a label the output and loss that its type calls for.
 *
 * Checkpoints hold models that call these, so their rules can never change. */
#include "model/interpreter_state.h"

#include "schema/field_usage.h"
#include "schema/schema_union.h"

/* Calls a builtin with positional arguments. */
#define CALL(b, name, result, ...)                                                                 \
    ps_builder_call_builtin(b, name, (struct ps_expr[PS_ARGUMENTS_MAX]){__VA_ARGS__}, result)

static const struct ps_expr omitted = {PS_EXPR_NONE};

const struct ps_field_usage *ps_builder_usage_of(struct ps_builder *b, const struct ps_field *field)
{
    /* For a field that has not been sampled. */
    static const struct ps_field_usage unknown = {
        .has_rare_values = true, .is_skewed = true, .mean = 0.5, .variance = 1};
    b->model->reads_usage = true;
    return field->usage ? field->usage : &unknown;
}

/* The arguments of `amounts`, and the first of `features`. */
enum { FIELDS, NUMERIC, CATEGORICAL, DIGITS, POOLING, UTC_OFFSET };

/* The ways in which a field is read. */
enum { AS_CATEGORY = 1, AS_BUCKET = 2, AS_NUMBER = 4, AS_TIME = 8 };

static bool is_among(const struct ps_expr *fields, size_t position)
{
    return fields->is_chosen && fields->is_chosen[position];
}

static unsigned uses_of(struct ps_builder *b, const struct ps_expr *args, size_t position)
{
    const struct ps_field *field = &b->data->fields[position];
    bool is_array = field->form == PS_FORM_ARRAY;
    if (!is_among(&args[FIELDS], position))
        return 0;
    if (field->time && !is_among(&args[CATEGORICAL], position))
        return AS_TIME;
    const struct ps_field *items = ps_builder_items_of(b, field);
    if (items)
        return uses_of(b, args, (size_t)(items - b->data->fields)) & ~(unsigned)AS_NUMBER;
    if (is_among(&args[NUMERIC], position))
        return is_array ? AS_BUCKET | AS_NUMBER : AS_BUCKET;
    if (!is_array || is_among(&args[CATEGORICAL], position))
        return AS_CATEGORY;
    if (!ps_field_reads_as_integer(field))
        return AS_BUCKET | AS_NUMBER;
    const struct ps_field_usage *usage = ps_builder_usage_of(b, field);
    if (field->shape.rank > 0 || usage->is_id)
        return AS_CATEGORY;
    if (usage->is_amount)
        return AS_BUCKET | AS_NUMBER;
    return AS_CATEGORY | AS_NUMBER | (usage->has_rare_values ? AS_BUCKET : 0);
}

static int choose_fields(struct ps_builder *b, const struct ps_expr *args, unsigned use,
                         struct ps_expr *fields)
{
    bool *is_chosen = ps_builder_new_field_set(b, fields);
    for (size_t i = 0; is_chosen && i < b->data->field_count; i++) {
        is_chosen[i] = uses_of(b, args, i) & use;
        fields->count += is_chosen[i] ? 1 : 0;
    }
    return is_chosen ? 0 : -1;
}

static int call_amounts(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    return choose_fields(b, args, AS_NUMBER, result);
}

/* A field's buckets would have the keys of its categories, and so get a key space of their own. */
static int refine_buckets(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *keys)
{
    struct ps_key_source *sources = (struct ps_key_source *)keys->sources;
    for (struct ps_key_source *s = sources; s < sources + keys->count; s++) {
        const struct ps_field *field = ps_builder_field_named(b, s->name);
        const struct ps_field_usage *usage = ps_builder_usage_of(b, field);
        if (args[DIGITS].integer == 0 && usage->edge_count > 0) {
            s->digit_count = 0;
            s->edges = usage->edges;
            s->edge_count = usage->edge_count;
        }
        if (uses_of(b, args, (size_t)(field - b->data->fields)) & AS_CATEGORY)
            s->name = ps_arena_print(b->arena, b->err, "%s.bucket", field->name);
        if (!s->name)
            return -1;
    }
    return 0;
}

static int call_features(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_expr discrete, continuous, times, buckets, hours, weekdays;
    struct ps_expr digits = args[DIGITS].integer ? args[DIGITS] : omitted;
    if (choose_fields(b, args, AS_CATEGORY, &discrete) < 0 ||
        choose_fields(b, args, AS_BUCKET, &continuous) < 0 ||
        choose_fields(b, args, AS_TIME, &times) < 0 ||
        CALL(b, "categories", result, discrete, args[POOLING]) < 0 ||
        CALL(b, "buckets", &buckets, continuous, omitted, digits, args[POOLING]) < 0 ||
        refine_buckets(b, args, &buckets) < 0 ||
        CALL(b, "hour", &hours, times, args[UTC_OFFSET]) < 0 ||
        CALL(b, "weekday", &weekdays, times, args[UTC_OFFSET]) < 0)
        return -1;
    if (ps_builder_join_keys(b, result, &buckets) < 0 ||
        ps_builder_join_keys(b, result, &hours) < 0)
        return -1;
    return ps_builder_join_keys(b, result, &weekdays);
}

static const struct ps_field *field_of(const struct ps_builder *b, const struct ps_expr *label)
{
    return &b->model->schema.fields[b->model->graph.values[label->value].place];
}

/* A multi-hot target, with a class for each element. */
static bool is_multi_label(const struct ps_builder *b, const struct ps_field *field)
{
    const char *name = b->data ? ps_settings_find(&b->data->import_options, "multi-label") : NULL;
    return name && strcmp(name, field->name) == 0;
}

static bool is_regression(const struct ps_builder *b, const struct ps_field *field)
{
    return field->role == PS_FIELD_TARGET && !is_multi_label(b, field);
}

static int call_labels(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    return ps_builder_select_labels(b, args[0].text ? args[0].text : "*", result);
}

/* The gradient of a mean squared error grows with the target's variance, and that of any mean
 * shrinks with the number of elements. */
static int call_loss_scale(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    const struct ps_field *field = field_of(b, &args[0]);
    double variance = is_regression(b, field) ? ps_builder_usage_of(b, field)->variance : 1;
    double scale = (variance > 0 ? variance : 1) / (double)ps_shape_count(&field->shape);
    *result = ps_expr_number(fmin(fmax(scale, 1e-20), 1e20));
    return 0;
}

enum { X, LABEL, CLASSES, SMOOTHING, CLASS_WEIGHTS, WEIGHT, OUTPUT };

static double classes_of(const struct ps_builder *b, const struct ps_expr *label,
                         const struct ps_expr *given)
{
    return given->count ? given->number : (double)field_of(b, label)->class_count;
}

static int call_task_size(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    double classes = classes_of(b, &args[0], &args[1]);
    *result = ps_expr_number(classes > 2 ? classes : (double)ps_builder_size(b, &args[0]));
    return 0;
}

static int call_base_logit(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    const struct ps_field *field = field_of(b, &args[0]);
    *result = ps_expr_number(0);
    if (is_regression(b, field) || field->class_count > 2)
        return 0;
    double rate = fmin(fmax(ps_builder_usage_of(b, field)->mean, 1e-3), 1 - 1e-3);
    /* Rounded, so that it does not depend on the last bit of the C library's logarithm. */
    result->number = round(64 * log(rate / (1 - rate))) / 64;
    return 0;
}

static int call_task(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    const struct ps_expr label = args[LABEL];
    double classes = classes_of(b, &label, &args[CLASSES]);
    bool estimates = classes == 0 && !is_multi_label(b, field_of(b, &label));
    const char *usual_name = estimates ? "estimate" : "logits";
    struct ps_expr y = args[X];
    if ((estimates && CALL(b, "rescale", &y, y, label) < 0) ||
        ps_builder_add_output(b, args[OUTPUT].text ? args[OUTPUT].text : usual_name, &y) < 0)
        return -1;
    if (estimates)
        return CALL(b, "squared_error", result, y, label, args[WEIGHT]);
    bool is_softmax = classes > 2 || (classes > 0 && ps_builder_size(b, &y) > 1);
    return CALL(b, is_softmax ? "cross_entropy" : "binary_cross_entropy", result, y, label,
                args[SMOOTHING], args[CLASS_WEIGHTS], args[WEIGHT]);
}

// clang-format off
#define TABLE_FIELDS                                                                               \
    {"fields", PS_EXPR_FIELDS}, PS_ARG_OPTIONAL("numeric", PS_EXPR_FIELDS),                        \
    PS_ARG_OPTIONAL("categorical", PS_EXPR_FIELDS)
#define ARG_LABEL {"label", PS_EXPR_LABEL}
#define ARG_CLASSES PS_ARG_DEFAULT("classes", NAN, PS_FROM_0)

const struct ps_builtin ps_table_builtins[] = {
    {"features", call_features,
     {TABLE_FIELDS, PS_ARG_DEFAULT("digits", 0, PS_FROM_0),
      PS_ARG_OPTIONAL("pooling", PS_EXPR_STRING), PS_ARG_DEFAULT("utc_offset", 0)}},
    {"amounts", call_amounts, {TABLE_FIELDS}},
    {"labels", call_labels, {PS_ARG_OPTIONAL("names", PS_EXPR_STRING)}},
    {"loss_scale", call_loss_scale, {ARG_LABEL}},
    {"task_size", call_task_size, {ARG_LABEL, ARG_CLASSES}},
    {"base_logit", call_base_logit, {ARG_LABEL}},
    {"task", call_task,
     {PS_ARG_X, ARG_LABEL, ARG_CLASSES, PS_ARG_DEFAULT("smoothing", 0),
      PS_ARG_OPTIONAL("class_weights", PS_EXPR_LIST), PS_ARG_OPTIONAL("weight", PS_EXPR_STRING),
      PS_ARG_OPTIONAL("output", PS_EXPR_STRING)}},
    {0},
};
// clang-format on
