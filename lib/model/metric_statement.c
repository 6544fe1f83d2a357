/* The `metric` statement. */
#include "model/metric_formula_parser.h"

#include <math.h>

static int find_outlet(struct ps_builder *b, size_t *outlet)
{
    const struct ps_model *model = b->model;
    bool is_named = b->token->kind == PS_TOKEN_WORD && ps_token_is(b->token + 1, ":");
    size_t found_count = 0;
    for (size_t i = 0; i < model->outlet_count; i++) {
        if (model->outlets[i].kind != PS_OUTLET_PLAIN &&
            (!is_named || strcmp(model->outlets[i].name, b->token->text) == 0)) {
            *outlet = i;
            found_count++;
        }
    }
    if (found_count > 1)
        return ps_fail(b->err, "say which output is meant, as in `metric %s: ...`",
                       model->outlets[*outlet].name);
    if (found_count == 0 && is_named)
        return ps_fail(b->err, "no loss above this line takes an output named `%s`",
                       b->token->text);
    if (found_count == 0)
        return ps_fail(b->err, "a metric comes after its output, and after the loss of that");
    b->token += is_named ? 2 : 0;
    return 0;
}

static int read_top_k(struct ps_builder *b, struct ps_metric_spec *gauge)
{
    struct ps_expr term;
    size_t k;
    if (ps_builder_expect(b, "(") < 0 || ps_builder_expression(b, &term) < 0 ||
        ps_builder_integer(b, &term, "k", 1, &k) < 0 || ps_builder_expect(b, ")") < 0)
        return -1;
    const struct ps_formula_step steps[] = {
        {PS_FORMULA_MEAN, 3}, {PS_FORMULA_RANK}, {PS_FORMULA_NUMBER, (double)k}, {PS_FORMULA_LESS}};
    gauge->formula = (struct ps_formula){ps_arena_copy(b->arena, steps, sizeof steps, b->err),
                                         PS_COUNT_OF(steps)};
    gauge->name = ps_arena_print(b->arena, b->err, "top_%zu", k);
    return gauge->formula.steps && gauge->name ? 0 : -1;
}

static int set_average(struct ps_builder *b, struct ps_metric_spec *gauge,
                       const struct ps_expr *term)
{
    static const char *const names[PS_AVERAGE_COUNT] = {"macro", "weighted", "micro"};
    bool is_auc = gauge->kind == PS_METRIC_AUC;
    for (size_t i = 0; term->kind == PS_EXPR_STRING && i < (is_auc ? 2 : 3); i++) {
        if (strcmp(term->text, names[i]) == 0) {
            gauge->average = (enum ps_average)i;
            gauge->first = 0;
            gauge->count = ps_metric_spec_class_count(&b->model->outlets[gauge->outlet]);
            return 0;
        }
    }
    return ps_fail(b->err, "the average is \"macro\"%s",
                   is_auc ? " or \"weighted\"" : ", \"weighted\" or \"micro\"");
}

static int set_class(struct ps_builder *b, struct ps_metric_spec *gauge, const struct ps_expr *term)
{
    const struct ps_output_spec *outlet = &b->model->outlets[gauge->outlet];
    const struct ps_field *label = &b->model->schema.fields[outlet->label_field];
    size_t class = 0;
    if (term->kind == PS_EXPR_STRING) {
        if (!b->data)
            return ps_fail(b->err,
                           "the names of classes come from data; name some with --like SHARD");
        while (label->class_names && class < label->class_count &&
               strcmp(label->class_names[class], term->text) != 0)
            class ++;
        if (!label->class_names || class == label->class_count)
            return ps_fail(b->err, "`%s` has no class named `%s`", label->name, term->text);
    } else if (ps_builder_integer(b, term, "class", 0, &class) < 0) {
        return -1;
    }
    size_t class_count = ps_metric_spec_class_count(outlet);
    if (class >= class_count)
        return ps_fail(b->err, "`%s` has classes 0 to %zu", outlet->name, class_count - 1);
    gauge->first = class;
    gauge->count = 1;
    return 0;
}

static int set_threshold(struct ps_builder *b, struct ps_metric_spec *gauge,
                         const struct ps_expr *term)
{
    const struct ps_output_spec *outlet = &b->model->outlets[gauge->outlet];
    double probability = term->numbers[0];
    if (outlet->kind == PS_OUTLET_CLASSES && outlet->count != 2)
        return ps_fail(b->err, "a threshold is for two classes, and `%s` has %zu", outlet->name,
                       outlet->count);
    if (term->kind != PS_EXPR_NUMBER || !(probability > 0 && probability < 1))
        return ps_fail(b->err, "the threshold is a probability above 0 and below 1");
    gauge->threshold = log(probability / (1 - probability));
    return 0;
}

static int read_arguments(struct ps_builder *b, struct ps_metric_spec *gauge)
{
    bool has_choice = false;
    do {
        bool is_threshold = gauge->kind != PS_METRIC_AUC && ps_builder_accept(b, "threshold"),
             is_class = !is_threshold && ps_builder_accept(b, "class");
        if (!is_threshold && !is_class &&
            (gauge->kind == PS_METRIC_SPEC_CONFUSION || !ps_builder_accept(b, "average")))
            return ps_builder_unexpected(b, gauge->kind == PS_METRIC_AUC ? "`class` or `average`"
                                            : gauge->kind == PS_METRIC_SPEC_CONFUSION
                                                ? "`class` or `threshold`"
                                                : "`class`, `average` or `threshold`");
        if (!is_threshold && has_choice)
            return ps_fail(b->err, "%s takes one class, or one average", gauge->name);
        has_choice |= !is_threshold;
        struct ps_expr term;
        if (ps_builder_expect(b, "=") < 0 || ps_builder_expression(b, &term) < 0 ||
            (is_threshold ? set_threshold
             : is_class   ? set_class
                          : set_average)(b, gauge, &term) < 0)
            return -1;
    } while (ps_builder_accept(b, ","));
    return ps_builder_expect(b, ")");
}

static int check_width(struct ps_builder *b, const struct ps_metric_spec *gauge)
{
    const struct ps_output_spec *outlet = &b->model->outlets[gauge->outlet];
    size_t count_max = gauge->kind >= PS_METRIC_SPEC_CONFUSION ? PS_PAIRED_CLASSES_MAX
                                                               : (size_t)PS_COUNTED_CLASSES_MAX;
    if (gauge->kind == PS_METRIC_SPEC_CONFUSION && outlet->kind == PS_OUTLET_BINARY &&
        outlet->count > 1 && gauge->count > 1)
        return ps_fail(b->err, "`%s` makes %zu choices, so confusion needs a class", outlet->name,
                       outlet->count);
    if (gauge->kind != PS_METRIC_FORMULA && gauge->count > count_max)
        return ps_fail(b->err, "%s takes up to %zu classes, and `%s` has %zu; name a class",
                       gauge->name, count_max, outlet->name, outlet->count);
    return 0;
}

/* top_k is top_5 with a number of its own. */
static const struct ps_metric_spec *find_known(const struct ps_token *token)
{
    const char *name = ps_token_is(token, "top_k") ? "top_5" : token->text;
    for (const struct ps_metric_spec *known = ps_builtin_metrics; known->name; known++)
        if (token->kind == PS_TOKEN_WORD && strcmp(known->name, name) == 0)
            return known;
    return NULL;
}

static int read_known(struct ps_builder *b, size_t outlet, struct ps_metric_spec *gauge)
{
    const struct ps_metric_spec *known = find_known(b->token);
    const struct ps_output_spec *outlets = b->model->outlets;
    if (!known) {
        ps_builder_unexpected(b, "a metric");
        ps_error_append(b->err, "; write `NAME = ...`, or one of top_k");
        for (known = ps_builtin_metrics; known->name; known++)
            ps_error_append(b->err, ", %s", known->name);
        return -1;
    }
    if (!(known->outlet_kinds >> outlets[outlet].kind & 1))
        return ps_fail(b->err, "`%s` has no meaning for an output such as `%s`", b->token->text,
                       outlets[outlet].name);
    *gauge = ps_metric_spec_for_output(known, outlets, outlet);
    gauge->is_minor = false;
    if (ps_token_is(b->token++, "top_k"))
        return read_top_k(b, gauge);
    if (known->kind != PS_METRIC_FORMULA && ps_builder_accept(b, "(") &&
        read_arguments(b, gauge) < 0)
        return -1;
    return check_width(b, gauge);
}

/* A score's other keys, in events.jsonl, for hooks and in what ps-eval prints; and all that
 * ps_is_metric keeps out of TensorBoard, the report and the status. */
static int check_name(struct ps_builder *b, const char *name)
{
    static const char *const taken[] = {"version",     "records", "loss",    "accuracy",
                                        "correct",     "time",    "event",   "who",
                                        "rank",        "best",    "members", "checkpoint",
                                        "train_loss",  "dir",     "epoch",   "records_omitted",
                                        "unknown_keys"};
    for (size_t i = 0; i < PS_COUNT_OF(taken); i++)
        if (strcmp(name, taken[i]) == 0)
            return ps_fail(b->err, "a metric cannot be named `%s`", name);
    if (strlen(name) > PS_METRIC_NAME_MAX)
        return ps_fail(b->err, "a metric's name has up to %d letters", PS_METRIC_NAME_MAX);
    return 0;
}

/* Whether a word such as `only` has a name behind it. */
static bool accept_qualifier(struct ps_builder *b, const char *word)
{
    return ps_token_is(b->token, word) && b->token[1].kind == PS_TOKEN_WORD &&
           ps_builder_accept(b, word);
}

static int read_gauge(struct ps_builder *b, size_t outlet, struct ps_metric_spec *gauge)
{
    enum ps_sense sense = accept_qualifier(b, "higher")  ? PS_SENSE_HIGHER
                          : accept_qualifier(b, "lower") ? PS_SENSE_LOWER
                                                         : PS_SENSE_UNKNOWN;
    const char *name = NULL;
    if (b->token->kind == PS_TOKEN_WORD && ps_token_is(b->token + 1, "=")) {
        if (check_name(b, b->token->text) < 0 ||
            !(name = ps_arena_print(b->arena, b->err, "%s", b->token->text)))
            return -1;
        b->token += 2;
    }
    *gauge = (struct ps_metric_spec){.outlet = outlet};
    if ((name && !find_known(b->token)
             ? ps_builder_read_formula(b, &b->model->outlets[outlet], &gauge->formula)
             : read_known(b, outlet, gauge)) < 0)
        return -1;
    gauge->name = name ? name : gauge->name;
    gauge->sense = sense ? sense : gauge->sense;
    return 0;
}

static int add_gauge(struct ps_builder *b, const struct ps_metric_spec *gauge)
{
    struct ps_metric_specs *gauges = &b->model->gauges;
    for (size_t i = 0; i < gauges->count; i++)
        if (gauges->items[i].outlet == gauge->outlet &&
            strcmp(gauges->items[i].name, gauge->name) == 0)
            return ps_fail(b->err, "there is a metric named `%s` already", gauge->name);
    if (gauges->count == PS_METRIC_SPECS_MAX)
        return ps_fail(b->err, "there are more than %d metrics, which is the limit",
                       PS_METRIC_SPECS_MAX);
    if (!ps_arena_push(b->arena, &gauges->items, &gauges->count, sizeof *gauge, b->err))
        return -1;
    gauges->items[gauges->count - 1] = *gauge;
    return 0;
}

int ps_builder_run_metric(struct ps_builder *b)
{
    size_t outlet = 0;
    if (find_outlet(b, &outlet) < 0)
        return -1;
    if (accept_qualifier(b, "only"))
        b->model->gauges.choosers |= (uint64_t)1 << outlet;
    do {
        struct ps_metric_spec gauge;
        if (read_gauge(b, outlet, &gauge) < 0 || add_gauge(b, &gauge) < 0)
            return -1;
    } while (ps_builder_accept(b, ","));
    return 0;
}
