#include "model/builder.h"

#include "graph/autodiff.h"

#include <stdlib.h>
#include <string.h>

static int check_parameters_are_known(struct ps_builder *b)
{
    const struct ps_settings *given = &b->source->parameters;
    for (size_t i = 0; i < given->count; i++) {
        if (ps_settings_find(&b->declared, given->items[i].key))
            continue;
        ps_error_set(b->err, PS_ERROR_USAGE, "--set: %s has no parameter `%s`", b->source->name,
                     given->items[i].key);
        for (size_t k = 0; k < b->declared.count; k++)
            ps_error_append(b->err, "%s%s", k ? ", " : "; it has ", b->declared.items[k].key);
        return -1;
    }
    return 0;
}

/* A layer that leads nowhere is a slip, such as `x | relu` written for `y | relu`. */
static int check_layers_are_used(struct ps_builder *b)
{
    const struct ps_graph *graph = &b->model->graph;
    bool *is_used = ps_arena_allocate(&b->scratch, graph->value_count, sizeof *is_used, b->err);
    if (!is_used)
        return -1;
    is_used[graph->loss] = true;
    for (size_t n = graph->node_count; n-- > 0;) {
        const struct ps_node *node = &graph->nodes[n];
        if (!is_used[node->outputs[0]] && node->op != PS_OP_OBSERVE) {
            b->error_line = node->line;
            return ps_fail(b->err, "the result of this layer never reaches the loss");
        }
        if (node->op == PS_OP_CROSS_ENTROPY && node->outputs[0] != graph->loss) {
            b->error_line = node->line;
            return ps_fail(b->err, "cross_entropy can only be the loss");
        }
        for (size_t i = 0; i < PS_OP_INPUTS_MAX; i++)
            is_used[node->inputs[i]] = true;
    }
    return 0;
}

static int finish(struct ps_builder *b)
{
    struct ps_graph *graph = &b->model->graph;
    if (!graph->output || !graph->loss)
        return ps_fail(b->err, "the model ends without %s",
                       graph->output ? "a `loss`" : "an `output`");
    if (b->model->layout.count == 0)
        return ps_fail(b->err, "the model has no layer with weights");
    if (check_layers_are_used(b) < 0)
        return -1;
    graph->values[graph->output].kind = PS_VALUE_OUTPUT;
    graph->values[graph->loss].kind = PS_VALUE_LOSS;
    if (b->purpose == PS_FOR_PREDICTING) {
        graph->node_count--; /* as every node leads to the loss, it is the last */
        graph->loss = 0;
    }
    return b->purpose == PS_FOR_TRAINING ? ps_graph_differentiate(graph, b->err) : 0;
}

static int build(struct ps_builder *b)
{
    size_t line;
    b->token = ps_tokenize(&b->scratch, b->source->text, &line, b->err);
    if (b->token && ps_builder_run(b) == 0 && finish(b) == 0)
        return check_parameters_are_known(b);
    if (b->token)
        line = b->error_line ? b->error_line : b->token->line;
    if (*b->scope)
        ps_error_append(b->err, " (in %.*s)", (int)strlen(b->scope) - 1, b->scope);
    return ps_fail_within(b->err, "%s:%zu", b->source->name, line);
}

int ps_model_build(struct ps_model *model, struct ps_arena *arena,
                   const struct ps_model_source *source, const struct ps_schema *data,
                   enum ps_purpose purpose, struct ps_error *err)
{
    *model = (struct ps_model){.graph.arena = arena};
    struct ps_builder b = {model,     arena, .source = source, .data = data, .purpose = purpose,
                           .err = err};
    int result = build(&b);
    free(b.bindings);
    ps_arena_free(&b.scratch);
    return result;
}
