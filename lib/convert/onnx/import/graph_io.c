/* The graph's inputs, which become fields of the data, and its output, which decides the loss. */
#include "convert/onnx/import/importer.h"

#include <math.h>

static int check_input(struct ps_onnx_importer *im, const struct ps_onnx_io_proto *info,
                       const struct ps_shape *shape)
{
    const char *why;
    if (!ps_onnx_is_float(info->element) && info->element != PS_ONNX_UINT8)
        why = "is not of floats or bytes";
    else if (info->shape.rank < 2)
        why = "has no axis but the batch";
    else if (!ps_shape_is_valid(shape))
        why = "has a dynamic size other than the batch";
    else if (ps_shape_count(shape) > PS_RECORD_SIZE_MAX / sizeof(float))
        why = "is over 64 MiB a record";
    else
        return 0;
    return ps_onnx_unsupported(im, "an input like `%s`, which %s", ps_onnx_show(info->name).text,
                               why);
}

/* When there are several inputs, each reads the field of its own name. */
static int name_input(struct ps_onnx_importer *im, struct ps_onnx_input *input, struct ps_span name)
{
    const struct ps_onnx_program *program = &im->program;
    input->field = ps_onnx_clean_name(im, name);
    input->block = ps_arena_print(im->arena, im->err, "source%zu", program->input_count + 1);
    if (!input->field || !input->block)
        return -1;
    bool is_taken = !*input->field || strcmp(input->field, "label") == 0;
    for (size_t i = 0; i < program->input_count; i++)
        is_taken |= strcmp(program->inputs[i].field, input->field) == 0;
    if (is_taken)
        return ps_fail(im->err, "the input `%s` needs another name, to have a field of its own",
                       ps_onnx_show(name).text);
    return 0;
}

int ps_onnx_import_input(struct ps_onnx_importer *im, struct ps_onnx_value *x,
                         const struct ps_onnx_io_proto *info, bool is_only)
{
    struct ps_onnx_program *program = &im->program;
    *x = (struct ps_onnx_value){PS_ONNX_RUNTIME};
    for (size_t i = 1; i < info->shape.rank; i++)
        x->shape.sizes[x->shape.rank++] = info->shape.sizes[i];
    if (check_input(im, info, &x->shape) < 0)
        return -1;
    im->batch = info->shape.sizes[0] ? (double)info->shape.sizes[0] : NAN;
    im->takes_doubles |= info->element == PS_ONNX_DOUBLE;

    struct ps_onnx_input input = ps_onnx_input_of(x->shape, is_only);
    input.block = "source";
    input.takes_bytes = info->element == PS_ONNX_UINT8;
    if ((!is_only && name_input(im, &input, info->name) < 0) ||
        PS_ARENA_APPEND(im->arena, program->inputs, program->input_count, input, im->err) < 0)
        return -1;
    x->our_shape = input.our_shape;
    x->is_nchw = input.is_nchw;
    x->is_integer = input.takes_bytes;
    return ps_onnx_call(im, x, (struct ps_onnx_step){.function = input.block}, NULL);
}

/* The losses take logits, so a final sigmoid or softmax is removed. A log-softmax stays, as its
 * results are valid logits. */
static void strip_final_activation(struct ps_onnx_importer *im, struct ps_onnx_value *x)
{
    struct ps_onnx_program *program = &im->program;
    struct ps_onnx_step *last = x->step;
    if (ps_onnx_is_call(last, "sigmoid"))
        program->task = PS_ONNX_MULTILABEL;
    else if (ps_onnx_is_call(last, "softmax") && program->task == PS_ONNX_MULTICLASS &&
             x->our_shape.rank == 1)
        program->had_softmax = true;
    else
        return;
    x->step = last->left;
    ps_log_printf(
        im->log, PS_LOG_NOTE,
        "the output is the logits before the last %s; ps-eval --scores probabilities gives "
        "the graph's result",
        last->function);
}

int ps_onnx_import_output(struct ps_onnx_importer *im, struct ps_onnx_value x)
{
    struct ps_onnx_program *program = &im->program;
    if (x.kind != PS_ONNX_RUNTIME)
        return ps_fail(im->err, "its output is not a tensor that depends on its input");
    program->output_count = ps_shape_count(&x.shape);
    bool is_vector = x.shape.rank > 0 && program->output_count == x.shape.sizes[0];
    program->task =
        is_vector && program->output_count > 1 ? PS_ONNX_MULTICLASS : PS_ONNX_REGRESSION;
    strip_final_activation(im, &x);
    if (ps_onnx_is_reordered(&x) &&
        ps_onnx_call(im, &x, (struct ps_onnx_step){.function = "channels_first"}, NULL) < 0)
        return -1;
    if (x.our_shape.rank != 1 && ps_onnx_call_simple(im, &x, "flatten") < 0)
        return -1;
    program->output = x.step;
    ps_onnx_count_uses(program);
    return 0;
}
