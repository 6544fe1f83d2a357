#include "convert/torch_layout.h"

#include "base/text.h"

const char *const ps_torch_prefixes[] = {"", "module.", "_orig_mod.", "module._orig_mod.",
                                         "_orig_mod.module."};

const char *ps_torch_table_name(struct ps_arena *arena, const struct ps_table_spec *table,
                                const char *suffix, struct ps_error *err)
{
    size_t cut = ps_text_ends_with(table->name, PS_TORCH_ROWS) ? strlen(PS_TORCH_ROWS) : 0;
    return ps_arena_print(arena, err, "%.*s%s", (int)(strlen(table->name) - cut), table->name,
                          suffix);
}

/* Our weight is [positions..., inputs, outputs]. PyTorch has an image's channels before its
 * positions, and flattens any other input as it is. */
static struct ps_torch_shape layer_shape(const struct ps_shape *ours, enum ps_op_code op)
{
    size_t count = ps_shape_count(ours), outputs = ps_shape_channels(ours);
    size_t inputs = ours->rank > 3 ? ours->sizes[ours->rank - 2] : count / outputs;
    struct ps_torch_shape theirs = {{2, {outputs, count / outputs}},
                                    {count / outputs / inputs, inputs, outputs}};
    if (op == PS_OP_CONV)
        theirs.shape = (struct ps_shape){4, {outputs, inputs, ours->sizes[0], ours->sizes[1]}};
    return theirs;
}

const struct ps_torch_shape *ps_torch_shapes(struct ps_arena *arena, const struct ps_layout *layout,
                                             const struct ps_model *model, struct ps_error *err)
{
    struct ps_torch_shape *shapes =
        ps_arena_allocate(arena, layout->tensor_count, sizeof *shapes, err);
    for (size_t i = 0; shapes && i < layout->tensor_count; i++) {
        const struct ps_shape *shape = &layout->tensors[i].shape;
        shapes[i] = (struct ps_torch_shape){*shape, {1, 1, ps_shape_count(shape)}};
        if (model && shape->rank > 1 && layout->tensors[i].kind == PS_TENSOR_DENSE)
            shapes[i] = layer_shape(shape, PS_OP_DENSE);
    }
    for (size_t i = 0; shapes && model && i < model->graph.node_count; i++) {
        const struct ps_node *node = &model->graph.nodes[i];
        if (node->op != PS_OP_CONV && node->op != PS_OP_DENSE)
            continue;
        const struct ps_tensor *weight =
            ps_layout_at(layout, model->graph.values[node->inputs[1]].place);
        shapes[weight - layout->tensors] = layer_shape(&weight->shape, node->op);
    }
    return shapes;
}

static const char *rename_one(struct ps_arena *arena, const char *name,
                              const struct ps_settings *renames, bool *is_used,
                              struct ps_error *err)
{
    for (size_t i = 0; i < renames->count; i++) {
        const char *prefix = renames->items[i].key, *replacement = renames->items[i].value;
        if (!ps_name_is_in_scope(name, ps_text_span(prefix)))
            continue;
        is_used[i] = true;
        const char *rest = name + strlen(prefix);
        rest += *rest == '.';
        bool lacks_dot = *rest && *replacement && !ps_text_ends_with(replacement, ".");
        return ps_arena_print(arena, err, "%s%s%s", replacement, lacks_dot ? "." : "", rest);
    }
    return name;
}

int ps_arrays_rename(struct ps_arrays *arrays, struct ps_arena *arena,
                     const struct ps_settings *renames, struct ps_error *err)
{
    bool *is_used = ps_arena_allocate(arena, renames->count, sizeof *is_used, err);
    if (!is_used)
        return -1;
    for (struct ps_array *array = arrays->items; array < arrays->items + arrays->count; array++) {
        array->name = rename_one(arena, array->name, renames, is_used, err);
        if (!array->name)
            return -1;
    }
    for (size_t i = 0; i < renames->count; i++)
        if (!is_used[i])
            return ps_fail_usage(err, "--rename %s: no array has that name or is under it",
                                 renames->items[i].key);
    for (size_t i = 0; i < arrays->count; i++) {
        const char *name = arrays->items[i].name;
        if (ps_dictionary_add(&arrays->names, ps_text_span(name), err) < 0)
            return -1;
        if (arrays->names.count == i)
            return ps_fail(err, "two arrays would be named %.200s", name);
    }
    return 0;
}
