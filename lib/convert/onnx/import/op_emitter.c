/* Adds steps to the program, with the reshapes that give each step its layout. */
#include "convert/onnx/import/importer.h"

#include <stdarg.h>
#include <stdio.h>

enum { ARGUMENTS_SIZE_MAX = 640 };

int ps_onnx_add_step(struct ps_onnx_importer *im, struct ps_onnx_value *x, struct ps_onnx_step step)
{
    struct ps_onnx_program *program = &im->program;
    if (++im->step_count > PS_ONNX_STEPS_MAX)
        return ps_fail(im->err, "it takes more than %d steps, which is the limit",
                       PS_ONNX_STEPS_MAX);
    if (!ps_shape_is_valid(&x->shape))
        return ps_onnx_reject(im, "with a result that is empty or too big");
    if ((step.weights[0] || step.weights[1]) && ps_onnx_label(im, &step) < 0)
        return -1;
    step.follows_weights = step.label || (step.left && step.left->follows_weights) ||
                           (step.right && step.right->follows_weights);
    step.previous = program->last;
    x->step = ps_arena_copy(im->arena, &step, sizeof step, im->err);
    if (!x->step)
        return -1;
    program->last = x->step;
    return 0;
}

int ps_onnx_call(struct ps_onnx_importer *im, struct ps_onnx_value *x, struct ps_onnx_step step,
                 const char *arguments, ...)
{
    if (arguments) {
        char text[ARGUMENTS_SIZE_MAX];
        va_list list;
        va_start(list, arguments);
        vsnprintf(text, sizeof text, arguments, list);
        va_end(list);
        step.arguments = ps_arena_print(im->arena, im->err, "%s", text);
        if (!step.arguments)
            return -1;
    }
    step.left = x->step;
    return ps_onnx_add_step(im, x, step);
}

int ps_onnx_call_simple(struct ps_onnx_importer *im, struct ps_onnx_value *x, const char *function)
{
    return ps_onnx_call(im, x, (struct ps_onnx_step){.function = function, .keeps_width = true},
                        NULL);
}

/* How many channels we interleave where ONNX stores one after the other; 1 if the orders agree. */
static size_t count_interleaved(const struct ps_shape *our_shape, bool is_nchw)
{
    size_t channels = ps_shape_channels(our_shape);
    return is_nchw && channels < ps_shape_count(our_shape) ? channels : 1;
}

bool ps_onnx_is_reordered(const struct ps_onnx_value *x)
{
    return count_interleaved(&x->our_shape, x->is_nchw) > 1;
}

int ps_onnx_set_layout(struct ps_onnx_importer *im, struct ps_onnx_value *x, bool is_nchw)
{
    struct ps_shape goal = x->shape.rank ? x->shape : (struct ps_shape){1, {1}};
    for (size_t i = 0; is_nchw && i < x->shape.rank; i++)
        goal.sizes[i] = x->shape.sizes[(i + 1) % goal.rank];
    if (count_interleaved(&goal, is_nchw) != count_interleaved(&x->our_shape, x->is_nchw))
        return ps_onnx_reject(im, "where the channels would have to change places with other axes");
    x->is_nchw = is_nchw;
    if (ps_shape_equal(&x->our_shape, &goal))
        return 0;
    x->our_shape = goal;
    if (goal.rank == 1)
        return ps_onnx_call_simple(im, x, "flatten");
    return ps_onnx_call(im, x, (struct ps_onnx_step){.function = "reshape"}, "%s",
                        ps_shape_to_text(&goal).text);
}

int ps_onnx_sync_shape(struct ps_onnx_importer *im, struct ps_onnx_value *x)
{
    bool has_channels_first =
        x->is_nchw && x->shape.rank > 1 && x->shape.sizes[0] == ps_shape_channels(&x->our_shape);
    return ps_onnx_set_layout(im, x, has_channels_first);
}

size_t ps_onnx_our_axis(const struct ps_onnx_value *x, size_t axis)
{
    return x->is_nchw ? (axis + x->shape.rank - 1) % x->shape.rank : axis;
}
