#include "convert/onnx/import_graph.h"

#include <stdarg.h>
#include <stdio.h>

enum { OPSET_MIN = 9, VALUES_MAX = 1 << 17, NODES_MAX = 1 << 16, UNSUPPORTED_MAX = 256 };
enum { PHRASE_SIZE_MAX = 240, LIST_SIZE_MAX = 1000 };

void ps_onnx_add_lack(struct ps_onnx_walk *w, const char *format, ...)
{
    char text[PHRASE_SIZE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    w->has_lacked = w->lacks.count == UNSUPPORTED_MAX ||
                    ps_dictionary_add(&w->lacks, ps_text_span(text), w->err) >= 0;
}

/* What the error has no room for goes to the log. */
static int report_unsupported(struct ps_onnx_walk *w)
{
    size_t logged_count = 0;
    ps_error_set(w->err, PS_ERROR_FAILED, "pskit does not support");
    for (size_t i = 0; i < w->lacks.count; i++) {
        const char *lack = (const char *)ps_dictionary_key(&w->lacks, i).data;
        if (strlen(w->err->text) < LIST_SIZE_MAX) {
            ps_error_append(w->err, "%s %s", i ? ";" : "", lack);
        } else {
            ps_log_say(w->log, PS_LOG_WARNING, "pskit does not support %s", lack);
            logged_count++;
        }
    }
    if (logged_count > 0)
        ps_error_append(w->err, "; and the %zu above", logged_count);
    ps_error_append(w->err, ". pskit-onnx(7) lists the supported operators");
    return -1;
}

static int fail_malformed(struct ps_onnx_walk *w, const char *part)
{
    return ps_fail(w->err, "%s is malformed, or over the limits in pskit-onnx(7)", part);
}

static struct ps_onnx_value *find(struct ps_onnx_walk *w, struct ps_span name)
{
    int64_t number = name.size ? ps_dictionary_find(&w->names, name) : -1;
    return number < 0 ? NULL : w->values[number];
}

static int define(struct ps_onnx_walk *w, struct ps_span name, struct ps_onnx_value value)
{
    if (name.size == 0)
        return 0;
    /* Unoptimised, the dynamo exporter may give a result the name of a buffer, such as `mean`. */
    const struct ps_onnx_value *old = find(w, name);
    if (old && old->kind == PS_ONNX_CONSTANT && value.kind != PS_ONNX_CONSTANT)
        return ps_fail(w->err,
                       "`%s` names a constant and then a result, so a later use could mean either; "
                       "rename that buffer of the model, or export it with optimize=True",
                       ps_onnx_show(name).text);
    if (old)
        return ps_fail(w->err, "it is malformed: `%s` is defined twice", ps_onnx_show(name).text);
    if (w->value_count == VALUES_MAX)
        return ps_fail(w->err, "it has more than %d values, which is the limit", VALUES_MAX);
    value.name = name;
    struct ps_onnx_value *kept = ps_arena_copy(w->arena, &value, sizeof value, w->err);
    int64_t number = kept ? ps_dictionary_add(&w->names, name, w->err) : -1;
    if (number < 0 || !ps_arena_push(w->arena, &w->values, &w->value_count, sizeof(void *), w->err))
        return -1;
    w->values[number] = kept;
    return 0;
}

/* Defines the value that a function returned, or an unknown value if the function rejected it. */
static int define_result(struct ps_onnx_walk *w, int result, struct ps_span name,
                         const struct ps_onnx_value *value)
{
    if (result < 0 && !w->has_lacked)
        return -1;
    return define(w, name, result < 0 ? (struct ps_onnx_value){PS_ONNX_UNKNOWN} : *value);
}

static int read_initializers(struct ps_onnx_walk *w, struct ps_span graph)
{
    struct ps_cursor fields = {graph};
    for (struct ps_span message; ps_onnx_next(&fields, GRAPH_INITIALIZER, &message);) {
        struct ps_onnx_value x = {0};
        w->has_lacked = false;
        int result = ps_onnx_take_tensor(w, &x, message);
        if (define_result(w, result, x.name, &x) < 0)
            return -1;
        if (x.name.size == 0)
            return fail_malformed(w, "a tensor");
    }
    return fields.failed ? fail_malformed(w, "its graph") : 0;
}

/* Some files list their weights among the inputs too. */
static int read_inputs(struct ps_onnx_walk *w, struct ps_span graph)
{
    struct ps_onnx_file_port ports[PS_ONNX_OPERANDS_MAX];
    size_t count = 0;
    struct ps_cursor fields = {graph};
    for (struct ps_span message; ps_onnx_next(&fields, GRAPH_INPUT, &message);) {
        if (count == PS_COUNT_OF(ports) || !ps_onnx_read_port(&ports[count], message))
            return fail_malformed(w, "an input");
        if (!find(w, ports[count].name))
            count++;
    }
    for (size_t i = 0; i < count; i++) {
        struct ps_onnx_value x = {0};
        w->has_lacked = false;
        int result = ps_onnx_take_input(w, &x, &ports[i], count == 1);
        if (define_result(w, result, ports[i].name, &x) < 0)
            return -1;
    }
    return fields.failed ? fail_malformed(w, "its graph") : 0;
}

static int fail_undefined(struct ps_onnx_walk *w, struct ps_span name)
{
    return ps_fail(w->err, "it is malformed: `%s` is used before it is defined",
                   ps_onnx_show(name).text);
}

static int apply_node(struct ps_onnx_walk *w)
{
    const struct ps_onnx_file_node *node = &w->node;
    memset(w->in, 0, sizeof w->in);
    for (size_t i = 0; i < node->input_count; i++) {
        w->in[i] = find(w, node->inputs[i]);
        if (!w->in[i] && node->inputs[i].size > 0)
            return fail_undefined(w, node->inputs[i]);
    }
    for (size_t i = 1; i < node->output_count; i++)
        w->out[i] = (struct ps_onnx_value){PS_ONNX_UNMADE};
    w->out[0] = w->in[0] ? *w->in[0] : (struct ps_onnx_value){0};
    w->rule = ps_onnx_choose_rule(w);
    w->has_lacked = !w->rule;
    int result = w->rule ? w->rule->apply(w) : -1;
    for (size_t i = 0; i < node->output_count; i++)
        if (define_result(w, result, node->outputs[i], &w->out[i]) < 0)
            return -1;
    return 0;
}

static int read_nodes(struct ps_onnx_walk *w, struct ps_span graph)
{
    struct ps_cursor fields = {graph};
    size_t count = 0;
    for (struct ps_span message; ps_onnx_next(&fields, GRAPH_NODE, &message);) {
        if (++count > NODES_MAX)
            return ps_fail(w->err, "it has more than %d nodes, which is the limit", NODES_MAX);
        if (!ps_onnx_read_node(&w->node, message) || w->node.output_count == 0)
            return fail_malformed(w, "a node");
        if (apply_node(w) < 0)
            return -1;
    }
    return fields.failed ? fail_malformed(w, "its graph") : 0;
}

static int read_output(struct ps_onnx_walk *w, struct ps_span graph)
{
    struct ps_cursor fields = {graph};
    struct ps_span message;
    struct ps_onnx_file_port port;
    if (!ps_onnx_next(&fields, GRAPH_OUTPUT, &message) || !ps_onnx_read_port(&port, message))
        return fail_malformed(w, "its output");
    if (ps_onnx_next(&fields, GRAPH_OUTPUT, &message))
        ps_log_say(w->log, PS_LOG_WARNING, "only the first output, `%s`, is imported",
                   ps_onnx_show(port.name).text);
    const struct ps_onnx_value *x = find(w, port.name);
    if (!x)
        return fail_undefined(w, port.name);
    w->has_lacked = false;
    if (x->kind == PS_ONNX_UNKNOWN && w->lacks.count > 0)
        return 0;
    return ps_onnx_take_output(w, *x) < 0 && !w->has_lacked ? -1 : 0;
}

int ps_onnx_walk_run(struct ps_onnx_walk *w, const struct ps_onnx_model *model)
{
    if (model->opset < OPSET_MIN)
        return ps_fail(w->err, "it has opset %d; export it with %d or later", (int)model->opset,
                       OPSET_MIN);
    w->opset = model->opset;
    if (read_initializers(w, model->graph) < 0 || read_inputs(w, model->graph) < 0 ||
        read_nodes(w, model->graph) < 0 || read_output(w, model->graph) < 0)
        return -1;
    for (const struct ps_draft_step *step = w->draft.first; step; step = step->next) {
        if (!step->lack || (!step->use_count && (w->draft.output || step->is_absorbed)))
            continue;
        ps_onnx_add_lack(w, "%s", step->lack);
        if (!w->has_lacked)
            return -1;
    }
    return w->lacks.count > 0 ? report_unsupported(w) : 0;
}

void ps_onnx_walk_free(struct ps_onnx_walk *w)
{
    ps_dictionary_free(&w->store.files);
    ps_dictionary_free(&w->names);
    ps_dictionary_free(&w->labels);
    ps_dictionary_free(&w->weights);
    ps_dictionary_free(&w->lacks);
}
