/* Registers a model's outputs and its loss, checks the graph that leads to them, and prunes or
 * differentiates the graph for the mode. */
#include "model/interpreter_state.h"

#include "schema/time_feature.h"

#include "graph/autodiff.h"

/* Makes a value an output or the loss. Each is written to the caller's memory, so a value that
 * already has such a role is copied first. */
static int set_value_kind(struct ps_builder *b, struct ps_expr *x, enum ps_value_kind kind,
                          size_t place)
{
    struct ps_graph *graph = &b->model->graph;
    struct ps_node copy = {PS_OP_COPY, {x->value}, .attributes.shape = ps_builder_shape(b, x)};
    if (graph->values[x->value].kind != PS_VALUE_WORK && ps_builder_apply(b, &copy, x) < 0)
        return -1;
    graph->values[x->value].kind = kind;
    graph->values[x->value].place = place;
    return 0;
}

/* The first loss that takes an output decides the output's kind and label. */
static void attach_target(struct ps_builder *b, size_t index, struct ps_loss_target target)
{
    struct ps_output_spec *output = &b->model->outputs[index];
    if (target.logits == b->outputs[index] && output->kind == PS_OUTPUT_PLAIN) {
        output->kind = target.kind;
        output->label_field = target.label_field;
    }
}

int ps_builder_add_target(struct ps_builder *b, const struct ps_expr *logits,
                          enum ps_output_kind kind, const struct ps_expr *label)
{
    struct ps_loss_target target = {logits->value, kind,
                                    b->model->graph.values[label->value].place};
    if (PS_ARENA_APPEND(&b->scratch, b->targets, b->target_count, target, b->err) < 0)
        return -1;
    for (size_t i = 0; i < b->model->output_count; i++)
        attach_target(b, i, target);
    return 0;
}

int ps_builder_add_output(struct ps_builder *b, const char *name, struct ps_expr *value)
{
    struct ps_model *model = b->model;
    size_t index = model->output_count;
    if (ps_builder_check_kind(b, value, PS_EXPR_TENSOR, "an output") < 0)
        return -1;
    if (index == PS_OUTPUTS_MAX)
        return ps_fail(b->err, "there are more than %d outputs, which is the limit",
                       PS_OUTPUTS_MAX);
    for (size_t i = 0; i < index; i++)
        if (strcmp(model->outputs[i].name, name) == 0)
            return ps_fail(b->err, "there is an output named `%s` already", name);
    if (set_value_kind(b, value, PS_VALUE_OUTPUT, index) < 0)
        return -1;
    b->outputs[index] = value->value;
    model->outputs[model->output_count++] = (struct ps_output_spec){
        ps_arena_print(b->arena, b->err, "%s", name), .count = ps_builder_size(b, value)};
    for (size_t i = 0; i < b->target_count; i++)
        attach_target(b, index, b->targets[i]);
    return model->outputs[index].name ? 0 : -1;
}

int ps_builder_run_loss(struct ps_builder *b)
{
    struct ps_graph *graph = &b->model->graph;
    struct ps_expr value;
    if (ps_builder_expression(b, &value) < 0 ||
        ps_builder_check_kind(b, &value, PS_EXPR_TENSOR, "a loss") < 0)
        return -1;
    struct ps_shape shape = ps_builder_shape(b, &value);
    if (ps_shape_count(&shape) != 1)
        return ps_fail(b->err,
                       "a loss must be one number for each record, not %s; take its sum or mean",
                       ps_shape_to_text(&shape).text);
    if (graph->loss && ps_builder_binary_op(b, '+', &value, ps_expr_tensor(graph->loss)) < 0)
        return -1;
    graph->loss = value.value;
    return 0;
}

enum { TO_LOSS = 1, TO_OUTPUT = 2 };

/* Marks which values reach the loss or an output. An update of running statistics counts as
 * reaching the loss, as its result goes to the servers; evaluation needs no such update. */
static void trace_reachability(const struct ps_builder *b, uint8_t *reaches)
{
    const struct ps_graph *graph = &b->model->graph;
    reaches[graph->loss] |= TO_LOSS;
    for (size_t i = 0; i < b->model->output_count; i++)
        reaches[b->outputs[i]] |= TO_OUTPUT;
    for (const struct ps_node *node = graph->nodes + graph->node_count; node-- > graph->nodes;) {
        uint8_t reached = node->op == PS_OP_RUNNING_STATS ? TO_LOSS : reaches[node->outputs[0]];
        for (size_t i = 0; i < PS_OP_INPUTS_MAX && node->inputs[i]; i++)
            reaches[node->inputs[i]] |= reached;
    }
}

/* A layer whose result is unused is a mistake, such as `x | relu` written for `y | relu`. */
static int check_node(struct ps_builder *b, const struct ps_node *node, const uint8_t *reaches)
{
    const struct ps_model *model = b->model;
    uint8_t reached = reaches[node->outputs[0]];
    b->error_line = node->line;
    for (size_t i = 0; i < PS_OP_INPUTS_MAX && node->inputs[i]; i++) {
        const struct ps_value *x = &model->graph.values[node->inputs[i]];
        if (x->kind == PS_VALUE_FIELD && reached & TO_OUTPUT &&
            model->schema.fields[x->place].role != PS_FIELD_FEATURE)
            return ps_fail(
                b->err,
                "an output depends on `%s`, which is what the model predicts (label leakage)",
                model->schema.fields[x->place].name);
        if (x->needs_gradient && (x->kind == PS_VALUE_WEIGHT || x->kind == PS_VALUE_ROWS))
            reached &= TO_LOSS;
    }
    if (!reached && node->op != PS_OP_BATCH_STATS)
        return ps_fail(b->err, "the result of this layer never reaches the loss");
    b->error_line = 0;
    return 0;
}

static void mark_read_age(struct ps_model *model, const struct ps_time_feature *age)
{
    if (ps_time_feature_is_relative(age))
        model->is_read[age->at_field] = true;
}

static void mark_read_fields(struct ps_model *model, const struct ps_value *value, bool is_needed)
{
    if (value->kind == PS_VALUE_FIELD)
        model->is_read[value->place] |= is_needed;
    if (value->kind == PS_VALUE_NUMBERS) {
        struct ps_numeric_input *numbers = &model->features.numbers[value->place];
        *numbers = is_needed ? *numbers : (struct ps_numeric_input){0};
        for (size_t i = 0; i < numbers->field_count; i++)
            model->is_read[numbers->fields[i]] = true;
        mark_read_age(model, numbers->age);
    }
    if (value->kind == PS_VALUE_INDICES) {
        struct ps_lookup *lookup = &model->features.lookups[value->place];
        *lookup = is_needed ? *lookup : (struct ps_lookup){lookup->table};
        for (size_t i = 0; i < lookup->source_count; i++) {
            model->is_read[lookup->sources[i].field] = true;
            mark_read_age(model, lookup->sources[i].time);
            if (lookup->sources[i].weight_field != PS_NO_FIELD)
                model->is_read[lookup->sources[i].weight_field] = true;
        }
    }
}

static int check_complete(struct ps_builder *b)
{
    const struct ps_model *model = b->model;
    if (!model->output_count || !model->graph.loss)
        return ps_fail(b->err, "the model ends without %s",
                       model->output_count ? "a `loss`" : "an `output`");
    if (model->layout.count == 0)
        return ps_fail(b->err, "the model has no layer with weights%s",
                       model->layout.table_count ? " beside its embedding tables; add a `bias`"
                                                 : "");
    if (ps_builder_check_freezes(b) < 0)
        return -1;
    if (b->mode == PS_MODEL_TRAIN && !model->graph.values[model->graph.loss].needs_gradient)
        return ps_fail(b->err, "the loss depends on no weights%s",
                       b->freeze_count ? " that are not frozen" : "");
    return 0;
}

int ps_builder_finish(struct ps_builder *b)
{
    struct ps_model *model = b->model;
    struct ps_graph *graph = &model->graph;
    struct ps_expr loss = ps_expr_tensor(graph->loss);
    if (check_complete(b) < 0 || set_value_kind(b, &loss, PS_VALUE_LOSS, 0) < 0)
        return -1;
    graph->loss = loss.value;
    uint8_t *reaches = ps_arena_allocate(&b->scratch, graph->value_count, 1, b->err);
    model->is_read = ps_arena_allocate(b->arena, model->schema.field_count, sizeof(bool), b->err);
    if (!reaches || !model->is_read)
        return -1;
    trace_reachability(b, reaches);
    for (size_t n = graph->node_count; n-- > 0;)
        if (check_node(b, &graph->nodes[n], reaches) < 0)
            return -1;
    bool predicts = b->mode == PS_MODEL_PREDICT;
    for (size_t id = 1; id < graph->value_count; id++)
        mark_read_fields(model, &graph->values[id],
                         predicts ? reaches[id] & TO_OUTPUT : reaches[id]);
    if (!predicts)
        return b->mode == PS_MODEL_TRAIN ? ps_graph_differentiate(graph, b->err) : 0;

    /* Prediction keeps only the nodes that lead to an output. */
    size_t kept = 0;
    for (size_t n = 0; n < graph->node_count; n++)
        if (reaches[graph->nodes[n].outputs[0]] & TO_OUTPUT)
            graph->nodes[kept++] = graph->nodes[n];
    graph->node_count = kept;
    graph->loss = 0;
    return 0;
}
