/* How a graph's inputs become fields, and what its output is taken for. */
#include "exchange/onnx/import_graph.h"

#include <math.h>

static bool is_channel_count(size_t size)
{
    return size == 1 || size == 3;
}

static int check_input(struct ps_onnx_walk *w, const struct ps_onnx_file_port *port,
                       const struct ps_shape *shape)
{
    const char *why = !ps_onnx_is_real(port->element) && port->element != PS_ONNX_UINT8
                          ? "is not of floats or bytes"
                      : port->shape.rank < 2      ? "has no axis but the batch"
                      : !ps_shape_is_sound(shape) ? "has a free size beside the batch"
                      : ps_shape_count(shape) > PS_RECORD_SIZE_MAX / sizeof(float)
                          ? "is over 64 MiB a record"
                          : NULL;
    if (why)
        ps_onnx_note_lack(w, "an input like `%s`, which %s", ps_onnx_show(port->name).text, why);
    return why ? -1 : 0;
}

/* One of several has the field of its name. */
static int read_named(struct ps_onnx_walk *w, struct ps_onnx_value *x, struct ps_field *field,
                      struct ps_span name)
{
    if (!(field->name = ps_onnx_clean_name(w, name)))
        return -1;
    if (!*field->name || ps_schema_find(&w->draft.inputs, field->name) >= 0 ||
        strcmp(field->name, "label") == 0)
        return ps_fail(w->err, "the input `%s` needs another name, to have a field of its own",
                       ps_onnx_show(name).text);
    struct ps_draft_step input = {.function = "input"}, reshape = {.function = "reshape"};
    struct ps_shape_text shape = ps_shape_text(&x->held);
    if (x->is_turned)
        return ps_onnx_call(w, x, input, "\"%s\", %s", field->name, shape.text);
    return ps_onnx_call(w, x, input, "\"%s\"", field->name) < 0
               ? -1
               : ps_onnx_call(w, x, reshape, "%s", shape.text);
}

int ps_onnx_take_input(struct ps_onnx_walk *w, struct ps_onnx_value *x,
                       const struct ps_onnx_file_port *port, bool is_only)
{
    struct ps_draft *draft = &w->draft;
    *x = (struct ps_onnx_value){PS_ONNX_RECORDS};
    for (size_t i = 1; i < port->shape.rank; i++)
        x->shape.sizes[x->shape.rank++] = port->shape.sizes[i];
    if (check_input(w, port, &x->shape) < 0)
        return -1;
    w->batch = port->shape.sizes[0] ? (double)port->shape.sizes[0] : NAN;

    const size_t *sizes = x->shape.sizes;
    x->is_turned =
        x->shape.rank == 3 && (is_channel_count(sizes[0]) || !is_channel_count(sizes[2]));
    x->held = x->is_turned ? (struct ps_shape){3, {sizes[1], sizes[2], sizes[0]}} : x->shape;
    bool has_bytes = port->element == PS_ONNX_UINT8;
    struct ps_field field = {"features", .dtype = has_bytes ? PS_U8 : PS_F32, .shape = x->held};
    if (is_only && x->held.rank == 3 && is_channel_count(x->held.sizes[2])) {
        draft->image = x->held;
        field = (struct ps_field){"image", .dtype = PS_U8, .form = PS_FORM_JPEG};
    }
    if ((is_only ? ps_onnx_call(w, x, (struct ps_draft_step){.function = "source"}, NULL)
                 : read_named(w, x, &field, port->name)) < 0 ||
        !ps_arena_push(w->arena, &draft->inputs.fields, &draft->inputs.field_count, sizeof field,
                       w->err))
        return -1;
    draft->inputs.fields[draft->inputs.field_count - 1] = field;
    /* Our bytes come divided by 255. */
    return has_bytes
               ? ps_onnx_add_step(w, x, (struct ps_draft_step){x->step, .sign = '*', .number = 255})
               : 0;
}

static bool is_call(const struct ps_draft_step *step, const char *function)
{
    return step->function && strcmp(step->function, function) == 0;
}

/* The losses take logits, so what turns those into probabilities is left to them. */
static void take_off_probabilities(struct ps_onnx_walk *w, struct ps_onnx_value *x)
{
    struct ps_draft_step *last = x->step;
    if (is_call(last, "log") && is_call(last->left, "softmax"))
        last = last->left;
    bool has_shares = is_call(last, "sigmoid");
    if (!has_shares && !(is_call(last, "softmax") && x->held.rank == 1))
        return;
    w->draft.result = has_shares ? PS_DRAFT_SHARES : w->draft.result;
    x->step = last->left;
    ps_log_say(w->log, PS_LOG_NOTE, "the output is the logits before the last %s", last->function);
}

int ps_onnx_take_output(struct ps_onnx_walk *w, struct ps_onnx_value x)
{
    struct ps_draft *draft = &w->draft;
    if (x.kind != PS_ONNX_RECORDS)
        return ps_fail(w->err, "its output is no tensor that follows from its input");
    draft->output_count = ps_shape_count(&x.shape);
    bool is_vector = x.shape.rank > 0 && draft->output_count == x.shape.sizes[0];
    draft->result = is_vector && draft->output_count > 1 ? PS_DRAFT_CLASSES : PS_DRAFT_QUANTITIES;
    if (ps_onnx_is_reordered(&x))
        ps_log_say(w->log, PS_LOG_NOTE, "the output has its channels last: %s",
                   ps_shape_text(&x.held).text);
    take_off_probabilities(w, &x);
    if (x.held.rank != 1 &&
        ps_onnx_call(w, &x, (struct ps_draft_step){.function = "flatten", .keeps_width = true},
                     NULL) < 0)
        return -1;
    draft->output = x.step;
    ps_draft_trace(draft);
    return 0;
}
