/* The graph's inputs, which become fields of the data, and its output, which decides the loss. */
#include "convert/onnx/import_graph.h"

#include <math.h>

static int check_input(struct ps_onnx_walk *w, const struct ps_onnx_file_port *port,
                       const struct ps_shape *shape)
{
    const char *why;
    if (!ps_onnx_is_real(port->element) && port->element != PS_ONNX_UINT8)
        why = "is not of floats or bytes";
    else if (port->shape.rank < 2)
        why = "has no axis but the batch";
    else if (!ps_shape_is_sound(shape))
        why = "has a dynamic size other than the batch";
    else if (ps_shape_count(shape) > PS_RECORD_SIZE_MAX / sizeof(float))
        why = "is over 64 MiB a record";
    else
        return 0;
    return ps_onnx_note_lack(w, "an input like `%s`, which %s", ps_onnx_show(port->name).text, why);
}

/* When there are several inputs, each reads the field of its own name. */
static int name_input(struct ps_onnx_walk *w, struct ps_draft_input *input, struct ps_span name)
{
    const struct ps_draft *draft = &w->draft;
    input->field = ps_onnx_clean_name(w, name);
    input->block = ps_arena_print(w->arena, w->err, "source%zu", draft->input_count + 1);
    if (!input->field || !input->block)
        return -1;
    bool is_taken = !*input->field || strcmp(input->field, "label") == 0;
    for (size_t i = 0; i < draft->input_count; i++)
        is_taken |= strcmp(draft->inputs[i].field, input->field) == 0;
    if (is_taken)
        return ps_fail(w->err, "the input `%s` needs another name, to have a field of its own",
                       ps_onnx_show(name).text);
    return 0;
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
    w->takes_doubles |= port->element == PS_ONNX_DOUBLE;

    struct ps_draft_input input = ps_draft_input_of(x->shape, is_only);
    input.block = "source";
    input.takes_bytes = port->element == PS_ONNX_UINT8;
    if ((!is_only && name_input(w, &input, port->name) < 0) ||
        !ps_arena_push(w->arena, &draft->inputs, &draft->input_count, sizeof input, w->err))
        return -1;
    draft->inputs[draft->input_count - 1] = input;
    x->held = input.held;
    x->is_turned = input.is_turned;
    x->is_whole = input.takes_bytes;
    return ps_onnx_call(w, x, (struct ps_draft_step){.function = input.block}, NULL);
}

/* The losses take logits, so a final sigmoid or softmax is removed. A log-softmax stays, as its
 * results are valid logits. */
static void strip_final_activation(struct ps_onnx_walk *w, struct ps_onnx_value *x)
{
    struct ps_draft *draft = &w->draft;
    struct ps_draft_step *last = x->step;
    if (ps_draft_is_call(last, "sigmoid"))
        draft->result = PS_DRAFT_SHARES;
    else if (ps_draft_is_call(last, "softmax") && draft->result == PS_DRAFT_CLASSES &&
             x->held.rank == 1)
        draft->had_softmax = true;
    else
        return;
    x->step = last->left;
    ps_log_say(w->log, PS_LOG_NOTE,
               "the output is the logits before the last %s; ps-eval --scores probabilities gives "
               "the graph's result",
               last->function);
}

int ps_onnx_take_output(struct ps_onnx_walk *w, struct ps_onnx_value x)
{
    struct ps_draft *draft = &w->draft;
    if (x.kind != PS_ONNX_RECORDS)
        return ps_fail(w->err, "its output is not a tensor that depends on its input");
    draft->output_count = ps_shape_count(&x.shape);
    bool is_vector = x.shape.rank > 0 && draft->output_count == x.shape.sizes[0];
    draft->result = is_vector && draft->output_count > 1 ? PS_DRAFT_CLASSES : PS_DRAFT_QUANTITIES;
    strip_final_activation(w, &x);
    if (ps_onnx_is_reordered(&x) &&
        ps_onnx_call(w, &x, (struct ps_draft_step){.function = "channels_first"}, NULL) < 0)
        return -1;
    if (x.held.rank != 1 && ps_onnx_call_simple(w, &x, "flatten") < 0)
        return -1;
    draft->output = x.step;
    ps_draft_trace(draft);
    return 0;
}
