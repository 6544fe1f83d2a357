/* Adds steps to the draft, in the shapes that they need and under names that are safe. */
#include "convert/onnx/import_graph.h"

#include "convert/torch.h"

#include <stdarg.h>
#include <stdio.h>

enum { ARGUMENTS_SIZE_MAX = 640, NAME_SIZE_MAX = 200 };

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
    if (!(x->step = ps_arena_copy(w->arena, &step, sizeof step, w->err)))
        return -1;
    *(draft->last ? &draft->last->next : &draft->first) = x->step;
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
        if (!(step.arguments = ps_arena_print(w->arena, w->err, "%s", text)))
            return -1;
    }
    step.left = x->step;
    return ps_onnx_add_step(w, x, step);
}

/* How many channels are interleaved that ONNX has one after the other. */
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
        return ps_onnx_call(
            w, x, (struct ps_draft_step){.function = "flatten", .keeps_width = true}, NULL);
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

char *ps_onnx_clean_name(struct ps_onnx_walk *w, struct ps_span name)
{
    char clean[NAME_SIZE_MAX];
    size_t size = 0;
    for (size_t i = 0; i < PS_MIN(name.size, sizeof clean); i++) {
        uint8_t byte = name.data[i];
        bool is_plain = (byte >= '0' && byte <= '9') || ((byte | 32) >= 'a' && (byte | 32) <= 'z');
        if (byte != '.')
            clean[size++] = (char)(is_plain ? byte : '_');
        else if (size > 0 && clean[size - 1] != '.')
            clean[size++] = '.';
    }
    return ps_arena_copy(w->arena, clean, size - (size > 0 && clean[size - 1] == '.'), w->err);
}

/* The layer's part of a name such as `fc.weight`, or nothing. */
static struct ps_span cut_ending(const struct ps_onnx_value *tensor, const char *ending)
{
    size_t size = strlen(ending);
    if (!tensor || tensor->name.size <= size ||
        memcmp(tensor->name.data + tensor->name.size - size, ending, size) != 0)
        return (struct ps_span){0};
    return (struct ps_span){tensor->name.data, tensor->name.size - size};
}

/* The TorchScript exporter calls a node of layer1.0.conv1 `/layer1/layer1.0/conv1/Conv`. */
static struct ps_span join_path(struct ps_span path, uint8_t *room)
{
    struct ps_span last = {0};
    size_t size = 0;
    if (path.size == 0 || path.size > NAME_SIZE_MAX || path.data[0] != '/')
        return last;
    const uint8_t *at = path.data + 1, *end = path.data + path.size;
    for (const uint8_t *slash; (slash = memchr(at, '/', (size_t)(end - at))); at = slash + 1) {
        struct ps_span part = {at, (size_t)(slash - at)};
        bool repeats = last.size > 0 && part.size > last.size && at[last.size] == '.' &&
                       memcmp(at, last.data, last.size) == 0;
        size_t skipped = repeats ? last.size + 1 : 0;
        room[size++] = '.';
        memcpy(room + size, at + skipped, part.size - skipped);
        size += part.size - skipped;
        last = part;
    }
    return (struct ps_span){room, size};
}

/* The dynamo exporter lists `['', 'layer1', 'layer1.0', 'layer1.0.conv1', 'conv2d']`. */
static struct ps_span find_scope(struct ps_span scopes)
{
    const uint8_t *quotes[4];
    for (size_t i = 0; i < PS_COUNT_OF(quotes); i++) {
        if (scopes.size == 0 || !(quotes[i] = memrchr(scopes.data, '\'', scopes.size)))
            return (struct ps_span){0};
        scopes.size = (size_t)(quotes[i] - scopes.data);
    }
    return (struct ps_span){quotes[3] + 1, (size_t)(quotes[2] - quotes[3] - 1)};
}

/* Leaves the step without a label if this one is empty or taken. */
static int try_label(struct ps_onnx_walk *w, struct ps_draft_step *step, struct ps_span name)
{
    const char *label = ps_onnx_clean_name(w, name);
    if (!label)
        return -1;
    size_t p = PS_TORCH_PREFIX_COUNT - 1;
    while (strncmp(label, ps_torch_prefixes[p], strlen(ps_torch_prefixes[p])) != 0)
        p--;
    label += strlen(ps_torch_prefixes[p]);
    if (!*label || ps_dictionary_find(&w->labels, ps_text_span(label)) >= 0)
        return 0;
    step->label = label;
    return ps_dictionary_add(&w->labels, ps_text_span(label), w->err) < 0 ? -1 : 0;
}

int ps_onnx_label(struct ps_onnx_walk *w, struct ps_draft_step *step)
{
    uint8_t room[NAME_SIZE_MAX];
    const struct ps_span names[] = {cut_ending(step->weights[0], ".weight"),
                                    cut_ending(step->weights[1], ".bias"),
                                    join_path(w->node.name, room), find_scope(w->node.scopes)};
    /* A constant is no layer of PyTorch's, and must not take the name of the module around it. */
    for (size_t i = 0; i < PS_COUNT_OF(names) && !step->label && !step->is_frozen; i++)
        if (try_label(w, step, names[i]) < 0)
            return -1;
    while (!step->label) {
        char spare[64];
        snprintf(spare, sizeof spare, "%s%zu", step->is_frozen ? "constant" : step->function,
                 ++w->spare_label_count);
        if (try_label(w, step, ps_text_span(spare)) < 0)
            return -1;
    }
    return 0;
}
