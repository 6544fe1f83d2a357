/* Registers layers' weights and embedding tables under their scoped names, and runs the `freeze`
 * statement. */
#include "model/interpreter_state.h"

#include <stdio.h>

enum { FREEZES_MAX = 1024 };

int ps_builder_ensure_label(struct ps_builder *b, enum ps_op_code op)
{
    if (b->is_labelled)
        return 0;
    b->is_labelled = true;
    char label[64];
    snprintf(label, sizeof label, "%s%zu", ps_op_of(op)->name, ++b->unlabelled_counts[op]);
    return ps_builder_enter_scope(b, label);
}

/* Tries each prefix of the scope, so that freezing a block freezes the layers in it. */
bool ps_builder_is_frozen(struct ps_builder *b)
{
    bool is_frozen = false;
    for (char *dot = strchr(b->scope, '.'); dot; dot = strchr(dot + 1, '.')) {
        *dot = '\0';
        b->step_count += b->freeze_count / 16;
        for (size_t i = 0; i < b->freeze_count; i++)
            if (ps_pattern_matches(b->freezes[i].pattern, b->scope))
                is_frozen = b->freezes[i].has_matched = true;
        *dot = '.';
    }
    return is_frozen;
}

int ps_builder_run_freeze(struct ps_builder *b)
{
    size_t line = b->token->line;
    struct ps_expr value;
    struct ps_texts words;
    if (ps_builder_expression(b, &value) < 0)
        return -1;
    if (value.kind != PS_EXPR_STRING)
        return ps_fail(b->err, "`freeze` takes a string of labels, not %s",
                       ps_expr_kind_name(value.kind));
    if (b->model->layout.tensor_count + b->model->layout.table_count > 0)
        return ps_fail(b->err, "`freeze` must come before any layer with weights");
    if (ps_builder_split(b, value.text, &words) < 0)
        return -1;
    if (b->freeze_count + words.count > FREEZES_MAX)
        return ps_fail(b->err, "`freeze` takes at most %d labels", FREEZES_MAX);
    for (size_t i = 0; i < words.count; i++) {
        struct ps_freeze_pattern freeze = {.pattern = words.items[i], .line = line};
        if (PS_ARENA_APPEND(&b->scratch, b->freezes, b->freeze_count, freeze, b->err) < 0)
            return -1;
    }
    return 0;
}

static void list_outer_labels(struct ps_builder *b)
{
    const struct ps_layout *layout = &b->model->layout;
    const char *last = NULL;
    for (size_t i = 0; i < layout->table_count + layout->tensor_count; i++) {
        const char *name = i < layout->table_count ? layout->tables[i].name
                                                   : layout->tensors[i - layout->table_count].name;
        size_t size = strcspn(name, ".");
        if (!last || strcspn(last, ".") != size || strncmp(last, name, size) != 0)
            ps_error_append(b->err, "%s%.*s", last ? ", " : "; the outermost are ", (int)size,
                            name);
        last = name;
    }
}

int ps_builder_check_freezes(struct ps_builder *b)
{
    for (size_t i = 0; i < b->freeze_count; i++) {
        if (b->freezes[i].has_matched)
            continue;
        b->error_line = b->freezes[i].line;
        ps_error_set(b->err, PS_ERROR_FAILED, "freeze: no layer with weights has the label `%s`",
                     b->freezes[i].pattern);
        list_outer_labels(b);
        return -1;
    }
    return 0;
}

int ps_builder_add_tensor(struct ps_builder *b, struct ps_tensor tensor, ps_value_id *id)
{
    struct ps_layout *layout = &b->model->layout;
    tensor.name = ps_arena_print(b->arena, b->err, "%s%s", b->scope, tensor.name);
    if (!tensor.name)
        return -1;
    if (ps_layout_find(layout, tensor.name))
        return ps_fail(b->err,
                       "there is a tensor named %s already; give this layer, or the block that it "
                       "is in, another label",
                       tensor.name);
    tensor.is_frozen = ps_builder_is_frozen(b);
    struct ps_value value = {PS_VALUE_WEIGHT, PS_F32, tensor.shape, .place = layout->count};
    value.needs_gradient = tensor.kind == PS_TENSOR_DENSE && !tensor.is_frozen;
    if (ps_layout_add(layout, b->arena, tensor, b->err) < 0)
        return -1;
    return ps_graph_add_value(&b->model->graph, value, id, b->err);
}

int ps_builder_add_table(struct ps_builder *b, struct ps_table_spec table, ps_value_id *id)
{
    struct ps_layout *layout = &b->model->layout;
    table.name = ps_arena_print(b->arena, b->err, "%.*s", (int)strlen(b->scope) - 1, b->scope);
    if (!table.name)
        return -1;
    table.is_frozen = ps_builder_is_frozen(b);
    if (!ps_layout_find_table(layout, table.name) &&
        ps_layout_add_table(layout, b->arena, table, b->err) < 0)
        return -1;
    const struct ps_table_spec *existing = ps_layout_find_table(layout, table.name);
    if (existing->width != table.width || existing->init_range != table.init_range)
        return ps_fail(b->err,
                       "the embedding table %s already has width %zu and spread %g; give the same "
                       "to share it, or else another label",
                       existing->name, existing->width, existing->init_range);
    struct ps_value rows = {PS_VALUE_ROWS, PS_F32, .place = (size_t)(existing - layout->tables),
                            .needs_gradient = !table.is_frozen};
    return ps_graph_add_value(&b->model->graph, rows, id, b->err);
}
