/* Adds steps to the program, with the reshapes that give each step its layout. */
#include "convert/onnx/import_graph.h"

#include <stdarg.h>
#include <stdio.h>

enum { ARGUMENTS_SIZE_MAX = 640 };

int ps_onnx_add_step(struct ps_onnx_walk *w, struct ps_onnx_value *x, struct ps_draft_step step)
{
    struct ps_draft *draft = &w->draft;
    if (++w->step_count > PS_ONNX_STEPS_MAX)
        return ps_fail(w->err, "it takes more than %d steps, which is the limit",
                       PS_ONNX_STEPS_MAX);
    if (!ps_shape_is_sound(&x->shape))
        return ps_onnx_lack(w, "with a result that is empty or too big");
    step.learns =
        step.label || (step.left && step.left->learns) || (step.right && step.right->learns);
    step.previous = draft->last;
    x->step = ps_arena_copy(w->arena, &step, sizeof step, w->err);
    if (!x->step)
        return -1;
    if (draft->last)
        draft->last->next = x->step;
    else
        draft->first = x->step;
    draft->last = x->step;
    return 0;
}

int ps_onnx_call(struct ps_onnx_walk *w, struct ps_onnx_value *x, struct ps_draft_step step,
                 const char *arguments, ...)
{
    if (arguments) {
        char text[ARGUMENTS_SIZE_MAX];
        va_list list;
        va_start(list, arguments);
        vsnprintf(text, sizeof text, arguments, list);
        va_end(list);
        step.arguments = ps_arena_print(w->arena, w->err, "%s", text);
        if (!step.arguments)
            return -1;
    }
    step.left = x->step;
    return ps_onnx_add_step(w, x, step);
}

int ps_onnx_call_simple(struct ps_onnx_walk *w, struct ps_onnx_value *x, const char *function)
{
    return ps_onnx_call(w, x, (struct ps_draft_step){.function = function, .keeps_width = true},
                        NULL);
}

/* How many channels we interleave where ONNX stores one after the other; 1 if the orders agree. */
static size_t count_interleaved(const struct ps_shape *held, bool is_turned)
{
    size_t channels = ps_shape_channels(held);
    return is_turned && channels < ps_shape_count(held) ? channels : 1;
}

bool ps_onnx_is_reordered(const struct ps_onnx_value *x)
{
    return count_interleaved(&x->held, x->is_turned) > 1;
}

int ps_onnx_arrange(struct ps_onnx_walk *w, struct ps_onnx_value *x, bool is_turned)
{
    struct ps_shape goal = x->shape.rank ? x->shape : (struct ps_shape){1, {1}};
    for (size_t i = 0; is_turned && i < x->shape.rank; i++)
        goal.sizes[i] = x->shape.sizes[(i + 1) % goal.rank];
    if (count_interleaved(&goal, is_turned) != count_interleaved(&x->held, x->is_turned))
        return ps_onnx_lack(w, "where the channels would have to change places with other axes");
    x->is_turned = is_turned;
    if (ps_shape_equal(&x->held, &goal))
        return 0;
    x->held = goal;
    if (goal.rank == 1)
        return ps_onnx_call_simple(w, x, "flatten");
    return ps_onnx_call(w, x, (struct ps_draft_step){.function = "reshape"}, "%s",
                        ps_shape_text(&goal).text);
}

int ps_onnx_settle(struct ps_onnx_walk *w, struct ps_onnx_value *x)
{
    bool has_channels_first =
        x->is_turned && x->shape.rank > 1 && x->shape.sizes[0] == ps_shape_channels(&x->held);
    return ps_onnx_arrange(w, x, has_channels_first);
}

size_t ps_onnx_held_axis(const struct ps_onnx_value *x, size_t axis)
{
    return x->is_turned ? (axis + x->shape.rank - 1) % x->shape.rank : axis;
}
