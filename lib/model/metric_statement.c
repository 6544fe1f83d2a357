/* Runs the `metric` statement, which adds built-in or custom metrics to an output. */
#include "model/interpreter_state.h"

/* The outputs that the statement is for, as a bit mask: the one that it names, or else all that a
 * loss takes. */
static int find_outputs(struct ps_builder *b, uint64_t *mask)
{
    const struct ps_model *model = b->model;
    bool is_named = b->token->kind == PS_TOKEN_WORD && ps_token_is(b->token + 1, ":");
    *mask = 0;
    for (size_t i = 0; i < model->output_count; i++)
        if (model->outputs[i].kind != PS_OUTPUT_PLAIN &&
            (!is_named || strcmp(model->outputs[i].name, b->token->text) == 0))
            *mask |= (uint64_t)1 << i;
    if (*mask == 0 && is_named)
        return ps_fail(b->err, "no loss %stakes an output named `%s`",
                       b->source ? "above this line " : "", b->token->text);
    if (*mask == 0)
        return ps_fail(
            b->err,
            "a metric must come after its output, and after the loss that takes the output");
    b->token += is_named ? 2 : 0;
    return 0;
}

/* A statement from an option runs after the graph is finished, so it must call nothing. */
static int read_argument(struct ps_builder *b, struct ps_expr *value)
{
    if (b->source)
        return ps_builder_expression(b, value);
    if (b->token->kind == PS_TOKEN_NUMBER) {
        *value = ps_expr_number(b->token++->number);
        return 0;
    }
    if (b->token->kind != PS_TOKEN_STRING)
        return ps_builder_unexpected(b, "a number, or a string in double quotes");
    *value = (struct ps_expr){PS_EXPR_STRING, .text = b->token++->text};
    return 0;
}

static int read_top_k(struct ps_builder *b, struct ps_metric_spec *spec)
{
    struct ps_expr value;
    size_t k;
    if (ps_builder_expect(b, "(") < 0 || read_argument(b, &value) < 0 ||
        ps_builder_integer(b, &value, "k", 1, &k) < 0 || ps_builder_expect(b, ")") < 0)
        return -1;
    const struct ps_formula_step steps[] = {
        {PS_FORMULA_MEAN, 3}, {PS_FORMULA_RANK}, {PS_FORMULA_NUMBER, (double)k}, {PS_FORMULA_LESS}};
    spec->formula = (struct ps_formula){ps_arena_copy(b->arena, steps, sizeof steps, b->err),
                                        PS_COUNT_OF(steps)};
    spec->name = ps_arena_print(b->arena, b->err, "top_%zu", k);
    return spec->formula.steps && spec->name ? 0 : -1;
}

static int set_average(struct ps_builder *b, struct ps_metric_spec *spec,
                       const struct ps_expr *value)
{
    static const char *const names[PS_AVERAGE_COUNT] = {"macro", "weighted", "micro"};
    bool is_auc = ps_metric_is_area(spec->kind);
    for (size_t i = 0; value->kind == PS_EXPR_STRING && i < (is_auc ? 2 : 3); i++) {
        if (strcmp(value->text, names[i]) == 0) {
            spec->average = (enum ps_average)i;
            spec->first = 0;
            spec->count = ps_metric_spec_class_count(&b->model->outputs[spec->output]);
            return 0;
        }
    }
    return ps_fail(b->err, "average must be \"macro\"%s",
                   is_auc ? " or \"weighted\"" : ", \"weighted\" or \"micro\"");
}

static int set_class(struct ps_builder *b, struct ps_metric_spec *spec, const struct ps_expr *value)
{
    const struct ps_output_spec *output = &b->model->outputs[spec->output];
    const struct ps_field *label = &b->model->schema.fields[output->label_field];
    size_t index = 0;
    if (value->kind == PS_EXPR_STRING) {
        if (!b->data)
            return ps_fail(b->err,
                           "the names of classes come from data; name some with --like SHARD");
        while (label->class_names && index < label->class_count &&
               strcmp(label->class_names[index], value->text) != 0)
            index++;
        if (!label->class_names || index == label->class_count)
            return ps_fail(b->err, "`%s` has no class named `%s`", label->name, value->text);
    } else if (ps_builder_integer(b, value, "class", 0, &index) < 0) {
        return -1;
    }
    size_t class_count = ps_metric_spec_class_count(output);
    if (index >= class_count)
        return ps_fail(b->err, "`%s` has classes 0 to %zu", output->name, class_count - 1);
    spec->first = index;
    spec->count = 1;
    return 0;
}

static int set_threshold(struct ps_builder *b, struct ps_metric_spec *spec,
                         const struct ps_expr *value)
{
    const struct ps_output_spec *output = &b->model->outputs[spec->output];
    double probability = value->number;
    if (output->kind == PS_OUTPUT_CLASSES && output->count != 2)
        return ps_fail(b->err, "a threshold is for two classes, and `%s` has %zu", output->name,
                       output->count);
    if (value->kind != PS_EXPR_NUMBER || !(probability > 0 && probability < 1))
        return ps_fail(b->err, "threshold must be a probability above 0 and below 1");
    spec->threshold = log(probability / (1 - probability));
    return 0;
}

static int set_group(struct ps_builder *b, struct ps_metric_spec *spec, const struct ps_expr *value)
{
    struct ps_metric_specs *specs = &b->model->metrics;
    if (value->kind != PS_EXPR_STRING)
        return ps_fail(b->err, "group must be the name of a field, as a string");
    for (spec->group = 0; spec->group < specs->field_count; spec->group++)
        if (strcmp(specs->fields[spec->group].name, value->text) == 0)
            return 0;
    struct ps_metric_field field = {ps_arena_print(b->arena, b->err, "%s", value->text)};
    if (!field.name)
        return -1;
    return PS_ARENA_APPEND(b->arena, specs->fields, specs->field_count, field, b->err);
}

enum { CLASS, AVERAGE, THRESHOLD, GROUP, ARGUMENT_COUNT };

static const struct {
    const char *name;
    int (*set)(struct ps_builder *b, struct ps_metric_spec *spec, const struct ps_expr *value);
} arguments[ARGUMENT_COUNT] = {[CLASS] = {"class", set_class},
                               [AVERAGE] = {"average", set_average},
                               [THRESHOLD] = {"threshold", set_threshold},
                               [GROUP] = {"group", set_group}};

static bool takes_argument(enum ps_metric_kind kind, size_t argument)
{
    bool is_of_decisions = kind <= PS_METRIC_CONFUSION;
    if (argument == AVERAGE)
        return ps_metric_is_area(kind) || (is_of_decisions && kind != PS_METRIC_CONFUSION);
    if (argument == THRESHOLD)
        return is_of_decisions;
    return argument == CLASS || kind == PS_METRIC_GAUC;
}

static int accept_argument(struct ps_builder *b, enum ps_metric_kind kind, size_t *argument)
{
    struct ps_error names = {0};
    for (*argument = 0; *argument < ARGUMENT_COUNT; ++*argument) {
        if (!takes_argument(kind, *argument))
            continue;
        if (ps_builder_accept(b, arguments[*argument].name))
            return ps_builder_expect(b, "=");
        ps_error_append(&names, "%s`%s`", *names.text ? " or " : "", arguments[*argument].name);
    }
    return ps_builder_unexpected(b, names.text);
}

static int read_arguments(struct ps_builder *b, struct ps_metric_spec *spec, bool *is_given)
{
    do {
        size_t argument;
        struct ps_expr value;
        if (accept_argument(b, spec->kind, &argument) < 0)
            return -1;
        if (argument <= AVERAGE && (is_given[CLASS] || is_given[AVERAGE]))
            return ps_fail(b->err, "%s takes one class, or one average", spec->name);
        is_given[argument] = true;
        if (read_argument(b, &value) < 0 || arguments[argument].set(b, spec, &value) < 0)
            return -1;
    } while (ps_builder_accept(b, ","));
    return ps_builder_expect(b, ")");
}

/* top_k is top_5 with a number of its own. */
static const struct ps_metric_spec *find_builtin(const struct ps_token *token)
{
    const char *name = ps_token_is(token, "top_k") ? "top_5" : token->text;
    for (const struct ps_metric_spec *builtin = ps_builtin_metrics; builtin->name; builtin++)
        if (token->kind == PS_TOKEN_WORD && strcmp(builtin->name, name) == 0)
            return builtin;
    return NULL;
}

static int read_builtin(struct ps_builder *b, size_t output, struct ps_metric_spec *spec)
{
    const struct ps_metric_spec *builtin = find_builtin(b->token);
    const struct ps_output_spec *outputs = b->model->outputs;
    if (!builtin) {
        ps_builder_unexpected(b, "a metric");
        ps_error_append(b->err, "; write `NAME = ...`, or one of top_k");
        for (builtin = ps_builtin_metrics; builtin->name; builtin++)
            ps_error_append(b->err, ", %s", builtin->name);
        return -1;
    }
    if (!(builtin->output_kinds >> outputs[output].kind & 1))
        return ps_fail(b->err, "`%s` has no meaning for an output such as `%s`", b->token->text,
                       outputs[output].name);
    *spec = ps_metric_spec_for_output(builtin, outputs, output);
    spec->is_minor = false;
    if (ps_token_is(b->token++, "top_k"))
        return read_top_k(b, spec);
    if (builtin->kind == PS_METRIC_FORMULA || outputs[output].kind == PS_OUTPUT_VALUES)
        return 0;
    bool is_given[ARGUMENT_COUNT] = {false};
    if (ps_builder_accept(b, "(") && read_arguments(b, spec, is_given) < 0)
        return -1;
    if (spec->kind == PS_METRIC_GAUC && !is_given[GROUP])
        return ps_fail(b->err, "gauc needs the field to group by, as in gauc(group=\"user\")");

    const struct ps_output_spec *evaluated = &outputs[output];
    size_t count_max = ps_metric_width_max(spec->kind);
    if (spec->kind == PS_METRIC_CONFUSION && evaluated->kind == PS_OUTPUT_BINARY &&
        evaluated->count > 1 && spec->count > 1)
        return ps_fail(b->err, "`%s` is multi-label, with %zu labels, so confusion needs a class",
                       evaluated->name, evaluated->count);
    if (spec->count > count_max && count_max == 1)
        return ps_fail(b->err, "`%s` has %zu classes, so %s needs one, as in %s(class=1)",
                       evaluated->name, evaluated->count, spec->name, spec->name);
    if (spec->count > count_max)
        return ps_fail(b->err, "%s takes up to %zu classes, and `%s` has %zu; name a class",
                       spec->name, count_max, evaluated->name, evaluated->count);
    return 0;
}

/* The reserved names are the other keys of an evaluation result, in events.jsonl, for hooks and in
 * ps-eval's output, and those that ps_key_is_metric keeps out of TensorBoard, the report and the
 * status. */
static int check_name(struct ps_builder *b, const char *name)
{
    const char *taken[] = {"loss",    "accuracy",   "correct",    "rank", "best",
                           "members", "checkpoint", "train_loss", "dir"};
    if (ps_texts_has(&(struct ps_texts){taken, PS_COUNT_OF(taken)}, name) ||
        !ps_key_is_metric(name))
        return ps_fail(b->err, "a metric cannot be named `%s`, which is reserved", name);
    if (strlen(name) > PS_METRIC_NAME_MAX)
        return ps_fail(b->err, "a metric's name has at most %d characters", PS_METRIC_NAME_MAX);
    return 0;
}

/* Consumes a word such as `only`, if a name follows it. */
static bool accept_qualifier(struct ps_builder *b, const char *word)
{
    return ps_token_is(b->token, word) && b->token[1].kind == PS_TOKEN_WORD &&
           ps_builder_accept(b, word);
}

static int add_spec(struct ps_builder *b, const struct ps_metric_spec *spec)
{
    struct ps_metric_specs *specs = &b->model->metrics;
    for (size_t i = 0; i < specs->count; i++) {
        if (specs->items[i].output != spec->output || strcmp(specs->items[i].name, spec->name) != 0)
            continue;
        if (i >= specs->replaceable_count)
            return ps_fail(b->err, "there is a metric named `%s` already", spec->name);
        memmove(&specs->items[i], &specs->items[i + 1], (specs->count - i - 1) * sizeof *spec);
        specs->items[specs->count - 1] = *spec;
        specs->replaceable_count--;
        return 0;
    }
    if (specs->count == PS_METRIC_SPECS_MAX)
        return ps_fail(b->err, "there are more than %d metrics, which is the limit",
                       PS_METRIC_SPECS_MAX);
    return PS_ARENA_APPEND(b->arena, specs->items, specs->count, *spec, b->err);
}

/* Those of the outputs for which the built-in metric has a meaning, or all if it has none. */
static uint64_t fitting_outputs(const struct ps_model *model, const struct ps_metric_spec *builtin,
                                uint64_t mask)
{
    uint64_t fitting = 0;
    for (size_t i = 0; builtin && i < model->output_count; i++)
        fitting |= (uint64_t)(builtin->output_kinds >> model->outputs[i].kind & 1) << i;
    return fitting & mask ? fitting & mask : mask;
}

/* The item is read once for each output, as its meaning depends on the output's kind. */
static int read_item(struct ps_builder *b, uint64_t mask)
{
    enum ps_metric_direction direction =
        accept_qualifier(b, "higher") ? PS_METRIC_MAXIMIZE : PS_METRIC_NO_DIRECTION;
    if (direction == PS_METRIC_NO_DIRECTION && accept_qualifier(b, "lower"))
        direction = PS_METRIC_MINIMIZE;
    const char *name = NULL;
    if (b->token->kind == PS_TOKEN_WORD && ps_token_is(b->token + 1, "=")) {
        name = ps_arena_print(b->arena, b->err, "%s", b->token->text);
        if (!name || check_name(b, name) < 0)
            return -1;
        b->token += 2;
    }
    const struct ps_token *start = b->token;
    const struct ps_metric_spec *builtin = find_builtin(start);
    mask = fitting_outputs(b->model, builtin, mask);
    for (size_t output = 0; output < b->model->output_count; output++) {
        if (!(mask >> output & 1))
            continue;
        b->token = start;
        struct ps_metric_spec spec = {.output = output};
        int result = name && !builtin
                         ? ps_builder_read_formula(b, &b->model->outputs[output], &spec.formula)
                         : read_builtin(b, output, &spec);
        spec.name = name ? name : spec.name;
        spec.direction = direction ? direction : spec.direction;
        if (result < 0 || add_spec(b, &spec) < 0)
            return -1;
    }
    return 0;
}

int ps_builder_run_metric(struct ps_builder *b)
{
    uint64_t mask;
    if (find_outputs(b, &mask) < 0)
        return -1;
    if (accept_qualifier(b, "only"))
        b->model->metrics.only_mask |= mask;
    do {
        if (read_item(b, mask) < 0)
            return -1;
    } while (ps_builder_accept(b, ","));
    return 0;
}
