/* A model's outputs and its loss, and the checks of the graph that leads to them. */
#include "model/builder.h"

#include "graph/autodiff.h"

#include <string.h>

/* The caller's memory takes the place of the back end's, which only one role can have. */
static int give_role(struct ps_builder *b, struct ps_expr *x, enum ps_value_kind kind, size_t place)
{
    struct ps_graph *graph = &b->model->graph;
    struct ps_node copy = {PS_OP_COPY, {x->value}, .attributes.shape = ps_builder_shape(b, x)};
    if (graph->values[x->value].kind != PS_VALUE_WORK && ps_builder_apply(b, &copy, x) < 0)
        return -1;
    graph->values[x->value].kind = kind;
    graph->values[x->value].place = place;
    return 0;
}

/* The first loss that takes an output says what it means. */
static void judge(struct ps_builder *b, size_t index, struct ps_loss_target verdict)
{
    struct ps_output_spec *outlet = &b->model->outlets[index];
    if (verdict.scores == b->outputs[index] && outlet->kind == PS_OUTLET_PLAIN) {
        outlet->kind = verdict.kind;
        outlet->label_field = verdict.label_field;
    }
}

int ps_builder_add_target(struct ps_builder *b, struct ps_loss_target verdict)
{
    if (!ps_arena_push(&b->scratch, &b->verdicts, &b->verdict_count, sizeof verdict, b->err))
        return -1;
    b->verdicts[b->verdict_count - 1] = verdict;
    for (size_t i = 0; i < b->model->outlet_count; i++)
        judge(b, i, verdict);
    return 0;
}

int ps_builder_add_output(struct ps_builder *b, const char *name, struct ps_expr *term)
{
    struct ps_model *model = b->model;
    size_t index = model->outlet_count;
    if (term->kind != PS_EXPR_TENSOR)
        return ps_fail(b->err, "an output must be a tensor, not %s", ps_expr_kind_name(term->kind));
    if (index == PS_OUTLETS_MAX)
        return ps_fail(b->err, "there are more than %d outputs, which is the limit",
                       PS_OUTLETS_MAX);
    for (size_t i = 0; i < index; i++)
        if (strcmp(model->outlets[i].name, name) == 0)
            return ps_fail(b->err, "there is an output named `%s` already", name);
    if (give_role(b, term, PS_VALUE_OUTPUT, index) < 0)
        return -1;
    b->outputs[index] = term->value;
    model->outlets[model->outlet_count++] = (struct ps_output_spec){
        ps_arena_print(b->arena, b->err, "%s", name), .count = ps_builder_size(b, term)};
    for (size_t i = 0; i < b->verdict_count; i++)
        judge(b, index, b->verdicts[i]);
    return model->outlets[index].name ? 0 : -1;
}

int ps_builder_add_loss(struct ps_builder *b, struct ps_expr term)
{
    struct ps_graph *graph = &b->model->graph;
    if (term.kind != PS_EXPR_TENSOR)
        return ps_fail(b->err, "a loss must be a tensor, not %s", ps_expr_kind_name(term.kind));
    struct ps_shape shape = ps_builder_shape(b, &term);
    if (ps_shape_count(&shape) != 1)
        return ps_fail(b->err, "a loss is one number for each record, not %s; take its sum or mean",
                       ps_shape_text(&shape).text);
    if (graph->loss && ps_builder_binary_op(b, '+', &term, ps_expr_tensor(graph->loss)) < 0)
        return -1;
    graph->loss = term.value;
    return 0;
}

enum { TO_LOSS = 1, TO_OUTPUT = 2 };

/* A survey of labels goes to the servers, and its outputs need no label when they are scored. */
static void trace(const struct ps_builder *b, uint8_t *leads)
{
    const struct ps_graph *graph = &b->model->graph;
    leads[graph->loss] |= TO_LOSS;
    for (size_t i = 0; i < b->model->outlet_count; i++)
        leads[b->outputs[i]] |= TO_OUTPUT;
    for (const struct ps_node *node = graph->nodes + graph->node_count; node-- > graph->nodes;) {
        uint8_t ends = node->op == PS_OP_SURVEY ? TO_LOSS : leads[node->outputs[0]];
        for (size_t i = 0; i < PS_OP_INPUTS_MAX && node->inputs[i]; i++)
            leads[node->inputs[i]] |= ends;
    }
}

/* A layer that leads nowhere is a slip, such as `x | relu` written for `y | relu`. */
static int check_node(struct ps_builder *b, const struct ps_node *node, const uint8_t *leads)
{
    const struct ps_model *model = b->model;
    uint8_t ends = leads[node->outputs[0]];
    b->error_line = node->line;
    for (size_t i = 0; i < PS_OP_INPUTS_MAX && node->inputs[i]; i++) {
        const struct ps_value *x = &model->graph.values[node->inputs[i]];
        if (x->kind == PS_VALUE_FIELD && ends & TO_OUTPUT &&
            model->schema.fields[x->place].role != PS_FIELD_FEATURE)
            return ps_fail(b->err, "an output depends on `%s`, which is what the model predicts",
                           model->schema.fields[x->place].name);
        if (x->needs_gradient && (x->kind == PS_VALUE_WEIGHT || x->kind == PS_VALUE_ROWS))
            ends &= TO_LOSS;
    }
    if (!ends && node->op != PS_OP_OBSERVE)
        return ps_fail(b->err, "the result of this layer never reaches the loss");
    b->error_line = 0;
    return 0;
}

static void keep_outputs_only(struct ps_graph *graph, const uint8_t *leads)
{
    size_t kept = 0;
    for (size_t n = 0; n < graph->node_count; n++)
        if (leads[graph->nodes[n].outputs[0]] & TO_OUTPUT)
            graph->nodes[kept++] = graph->nodes[n];
    graph->node_count = kept;
    graph->loss = 0;
}

static void note_reading(struct ps_model *model, const struct ps_value *value, bool is_needed)
{
    if (value->kind == PS_VALUE_FIELD)
        model->is_read[value->place] |= is_needed;
    if (value->kind == PS_VALUE_NUMBERS) {
        struct ps_numbers *numbers = &model->features.numbers[value->place];
        *numbers = is_needed ? *numbers : (struct ps_numbers){0};
        for (size_t i = 0; i < numbers->field_count; i++)
            model->is_read[numbers->fields[i]] = true;
    }
    if (value->kind == PS_VALUE_PICKS) {
        struct ps_lookup *lookup = &model->features.lookups[value->place];
        *lookup = is_needed ? *lookup : (struct ps_lookup){lookup->table};
        for (size_t i = 0; i < lookup->source_count; i++) {
            model->is_read[lookup->sources[i].field] = true;
            if (lookup->sources[i].weight_field != PS_NO_FIELD)
                model->is_read[lookup->sources[i].weight_field] = true;
        }
    }
}

static int check_ends(struct ps_builder *b)
{
    const struct ps_model *model = b->model;
    if (!model->outlet_count || !model->graph.loss)
        return ps_fail(b->err, "the model ends without %s",
                       model->outlet_count ? "a `loss`" : "an `output`");
    if (model->layout.count == 0)
        return ps_fail(b->err, "the model has no layer with weights%s",
                       model->layout.table_count ? " beside its tables; add a `bias`" : "");
    if (ps_builder_check_freezes(b) < 0)
        return -1;
    if (b->purpose == PS_FOR_TRAINING && !model->graph.values[model->graph.loss].needs_gradient)
        return ps_fail(b->err, "the loss depends on no weights%s",
                       b->freeze_count ? " that are not frozen" : "");
    return 0;
}

int ps_builder_finish(struct ps_builder *b)
{
    struct ps_model *model = b->model;
    struct ps_graph *graph = &model->graph;
    struct ps_expr loss = ps_expr_tensor(graph->loss);
    if (check_ends(b) < 0 || give_role(b, &loss, PS_VALUE_LOSS, 0) < 0)
        return -1;
    graph->loss = loss.value;
    uint8_t *leads = ps_arena_allocate(&b->scratch, graph->value_count, 1, b->err);
    model->is_read = ps_arena_allocate(b->arena, model->schema.field_count, sizeof(bool), b->err);
    if (!leads || !model->is_read)
        return -1;
    trace(b, leads);
    for (size_t n = graph->node_count; n-- > 0;)
        if (check_node(b, &graph->nodes[n], leads) < 0)
            return -1;
    bool predicts = b->purpose == PS_FOR_PREDICTING;
    for (size_t id = 1; id < graph->value_count; id++)
        note_reading(model, &graph->values[id], predicts ? leads[id] & TO_OUTPUT : leads[id]);
    if (predicts)
        keep_outputs_only(graph, leads);
    return b->purpose == PS_FOR_TRAINING ? ps_graph_differentiate(graph, b->err) : 0;
}
