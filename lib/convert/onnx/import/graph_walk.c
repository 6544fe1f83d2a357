#include "convert/onnx/import/importer.h"

#include <stdarg.h>
#include <stdio.h>

enum { OPSET_MIN = 9, VALUES_MAX = 1 << 17, NODES_MAX = 1 << 16, UNSUPPORTED_MAX = 256 };
enum { PHRASE_SIZE_MAX = 240, LIST_SIZE_MAX = 1000 };

void ps_onnx_note_unsupported(struct ps_onnx_importer *im, const char *format, ...)
{
    char text[PHRASE_SIZE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    im->is_rejected = im->unsupported.count == UNSUPPORTED_MAX ||
                      ps_dictionary_add(&im->unsupported, ps_text_span(text), im->err) >= 0;
}

/* What the error has no room for goes to the log. */
static int report_unsupported(struct ps_onnx_importer *im)
{
    size_t logged_count = 0;
    ps_error_set(im->err, PS_ERROR_FAILED, "pskit does not support");
    for (size_t i = 0; i < im->unsupported.count; i++) {
        const char *unsupported = (const char *)ps_dictionary_key(&im->unsupported, i).data;
        if (strlen(im->err->text) < LIST_SIZE_MAX) {
            ps_error_append(im->err, "%s %s", i ? ";" : "", unsupported);
        } else {
            ps_log_printf(im->log, PS_LOG_WARNING, "pskit does not support %s", unsupported);
            logged_count++;
        }
    }
    if (logged_count > 0)
        ps_error_append(im->err, "; and the %zu above", logged_count);
    ps_error_append(im->err, ". pskit-onnx(7) lists the supported operators");
    return -1;
}

static int fail_malformed(struct ps_onnx_importer *im, const char *part)
{
    return ps_fail(im->err, "%s is malformed, or over the limits in pskit-onnx(7)", part);
}

static struct ps_onnx_value *find(struct ps_onnx_importer *im, struct ps_span name)
{
    int64_t number = name.size ? ps_dictionary_find(&im->names, name) : -1;
    return number < 0 ? NULL : im->values[number];
}

static int define(struct ps_onnx_importer *im, struct ps_span name, struct ps_onnx_value value)
{
    if (name.size == 0)
        return 0;
    /* Unoptimised, the dynamo exporter may give a result the name of a buffer, such as `mean`. */
    const struct ps_onnx_value *old = find(im, name);
    if (old && old->kind == PS_ONNX_CONSTANT && value.kind != PS_ONNX_CONSTANT)
        return ps_fail(im->err,
                       "`%s` names a constant and then a result, so a later use could mean either; "
                       "rename that buffer of the model, or export it with optimize=True",
                       ps_onnx_show(name).text);
    if (old)
        return ps_fail(im->err, "it is malformed: `%s` is defined twice", ps_onnx_show(name).text);
    if (im->value_count == VALUES_MAX)
        return ps_fail(im->err, "it has more than %d values, which is the limit", VALUES_MAX);
    value.name = name;
    struct ps_onnx_value *kept = ps_arena_copy(im->arena, &value, sizeof value, im->err);
    if (!kept || ps_dictionary_add(&im->names, name, im->err) < 0)
        return -1;
    return PS_ARENA_APPEND(im->arena, im->values, im->value_count, kept, im->err);
}

/* Defines the value that a function returned, or an unknown value if the function rejected it. */
static int define_result(struct ps_onnx_importer *im, int result, struct ps_span name,
                         const struct ps_onnx_value *value)
{
    if (result < 0 && !im->is_rejected)
        return -1;
    return define(im, name, result < 0 ? (struct ps_onnx_value){PS_ONNX_UNKNOWN} : *value);
}

static int read_initializers(struct ps_onnx_importer *im, struct ps_cursor fields)
{
    for (struct ps_span message; ps_onnx_next(&fields, GRAPH_INITIALIZER, &message);) {
        struct ps_onnx_value x = {0};
        im->is_rejected = false;
        int result = ps_onnx_import_tensor(im, &x, message);
        if (define_result(im, result, x.name, &x) < 0)
            return -1;
        if (x.name.size == 0)
            return fail_malformed(im, "a tensor");
    }
    return fields.failed ? fail_malformed(im, "its graph") : 0;
}

/* Some files list their weights among the inputs too. */
static int read_inputs(struct ps_onnx_importer *im, struct ps_cursor fields)
{
    struct ps_onnx_io_proto infos[PS_ONNX_OPERANDS_MAX];
    size_t count = 0;
    for (struct ps_span message; ps_onnx_next(&fields, GRAPH_INPUT, &message);) {
        if (count == PS_COUNT_OF(infos) || !ps_onnx_read_io(&infos[count], message))
            return fail_malformed(im, "an input");
        if (!find(im, infos[count].name))
            count++;
    }
    for (size_t i = 0; i < count; i++) {
        struct ps_onnx_value x = {0};
        im->is_rejected = false;
        int result = ps_onnx_import_input(im, &x, &infos[i], count == 1);
        if (define_result(im, result, infos[i].name, &x) < 0)
            return -1;
    }
    return fields.failed ? fail_malformed(im, "its graph") : 0;
}

static int fail_undefined(struct ps_onnx_importer *im, struct ps_span name)
{
    return ps_fail(im->err, "it is malformed: `%s` is used before it is defined",
                   ps_onnx_show(name).text);
}

static int apply_node(struct ps_onnx_importer *im)
{
    const struct ps_onnx_node_proto *node = &im->node;
    memset(im->in, 0, sizeof im->in);
    for (size_t i = 0; i < node->input_count; i++) {
        im->in[i] = find(im, node->inputs[i]);
        if (!im->in[i] && node->inputs[i].size > 0)
            return fail_undefined(im, node->inputs[i]);
    }
    for (size_t i = 1; i < node->output_count; i++)
        im->out[i] = (struct ps_onnx_value){PS_ONNX_OMITTED};
    im->out[0] = im->in[0] ? *im->in[0] : (struct ps_onnx_value){0};
    int result = ps_onnx_apply_rule(im);
    for (size_t i = 0; i < node->output_count; i++)
        if (define_result(im, result, node->outputs[i], &im->out[i]) < 0)
            return -1;
    return 0;
}

static int read_nodes(struct ps_onnx_importer *im, struct ps_cursor fields)
{
    size_t count = 0;
    for (struct ps_span message; ps_onnx_next(&fields, GRAPH_NODE, &message);) {
        if (++count > NODES_MAX)
            return ps_fail(im->err, "it has more than %d nodes, which is the limit", NODES_MAX);
        if (!ps_onnx_read_node(&im->node, message) || im->node.output_count == 0)
            return fail_malformed(im, "a node");
        if (apply_node(im) < 0)
            return -1;
    }
    return fields.failed ? fail_malformed(im, "its graph") : 0;
}

static int read_output(struct ps_onnx_importer *im, struct ps_cursor fields)
{
    struct ps_span message;
    struct ps_onnx_io_proto info;
    if (!ps_onnx_next(&fields, GRAPH_OUTPUT, &message) || !ps_onnx_read_io(&info, message))
        return fail_malformed(im, "its output");
    if (ps_onnx_next(&fields, GRAPH_OUTPUT, &message))
        ps_log_printf(im->log, PS_LOG_WARNING, "only the first output, `%s`, is imported",
                      ps_onnx_show(info.name).text);
    const struct ps_onnx_value *x = find(im, info.name);
    if (!x)
        return fail_undefined(im, info.name);
    im->is_rejected = false;
    if (x->kind == PS_ONNX_UNKNOWN && im->unsupported.count > 0)
        return 0;
    return ps_onnx_import_output(im, *x) < 0 && !im->is_rejected ? -1 : 0;
}

int ps_onnx_import_graph(struct ps_onnx_importer *im, struct ps_span model)
{
    struct ps_cursor graph = {0}; /* each pass gets a copy */
    if (!ps_onnx_read_model(&graph.rest, &im->opset, model))
        return ps_fail(im->err, "it is not a valid ONNX model, or is truncated");
    if (im->opset < OPSET_MIN)
        return ps_fail(im->err, "it has opset %d; export it with %d or later", (int)im->opset,
                       OPSET_MIN);
    if (read_initializers(im, graph) < 0 || read_inputs(im, graph) < 0 ||
        read_nodes(im, graph) < 0 || read_output(im, graph) < 0)
        return -1;
    for (const struct ps_onnx_step *step = im->program.last; step; step = step->previous) {
        if (!step->unsupported || (!step->use_count && (im->program.output || step->is_fused)))
            continue;
        ps_onnx_note_unsupported(im, "%s", step->unsupported);
        if (!im->is_rejected)
            return -1;
    }
    return im->unsupported.count > 0 ? report_unsupported(im) : 0;
}
