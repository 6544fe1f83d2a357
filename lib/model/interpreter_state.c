/* The interpreter's shared services: matching tokens, variables, scopes, limits and graph nodes. */
#include "model/interpreter_state.h"

#include <stdio.h>

enum { DEPTH_MAX = 128, STEPS_MAX = 1 << 22, VARIABLES_MAX = 4096, INTEGER_MAX = 1 << 28 };
enum { NAMES_PER_STEP = 64 };

const char *ps_expr_kind_name(enum ps_expr_kind kind)
{
    static const char *const names[] = {"nothing",  "a number", "a list",          "a string",
                                        "a tensor", "a label",  "a set of fields", "a set of keys"};
    return names[kind];
}

bool ps_builder_accept(struct ps_builder *b, const char *text)
{
    bool is_next = ps_token_is(b->token, text);
    if (is_next)
        b->token++;
    return is_next;
}

int ps_builder_unexpected(struct ps_builder *b, const char *wanted)
{
    if (b->token->kind == PS_TOKEN_END || b->token->kind == PS_TOKEN_LINE_END)
        return ps_fail(b->err, "expected %s before the end of the line", wanted);
    return ps_fail(b->err, "expected %s, found `%s`", wanted, b->token->text);
}

int ps_builder_expect(struct ps_builder *b, const char *text)
{
    char quoted[16];
    snprintf(quoted, sizeof quoted, "`%s`", text);
    return ps_builder_accept(b, text) ? 0 : ps_builder_unexpected(b, quoted);
}

static struct ps_expr *find(struct ps_builder *b, const char *name, size_t first, size_t end)
{
    b->step_count += (end - first) / NAMES_PER_STEP;
    for (size_t i = first; i < end; i++)
        if (strcmp(b->variables[i].name, name) == 0)
            return &b->variables[i].value;
    return NULL;
}

struct ps_expr *ps_builder_lookup(struct ps_builder *b, const char *name)
{
    struct ps_expr *local = find(b, name, b->frame_first, b->variable_count);
    return local ? local : find(b, name, 0, b->global_count);
}

int ps_builder_bind(struct ps_builder *b, const char *name, const struct ps_expr *value)
{
    struct ps_expr *local = find(b, name, b->frame_first, b->variable_count);
    if (local) {
        *local = *value;
        return 0;
    }
    if (b->variable_count == VARIABLES_MAX)
        return ps_fail(b->err, "there are more than %d variables, which is the limit",
                       VARIABLES_MAX);
    if (ps_grow(&b->variables, &b->variable_capacity, b->variable_count + 1, sizeof *b->variables,
                b->err) < 0)
        return -1;
    b->variables[b->variable_count++] = (struct ps_model_variable){name, *value};
    return 0;
}

const struct ps_model_block *ps_builder_find_block(struct ps_builder *b, const char *name)
{
    b->step_count += b->block_count / NAMES_PER_STEP;
    for (size_t i = 0; i < b->block_count; i++)
        if (strcmp(b->blocks[i].name, name) == 0)
            return &b->blocks[i];
    return NULL;
}

int ps_builder_step(struct ps_builder *b)
{
    if (++b->step_count > STEPS_MAX)
        return ps_fail(
            b->err,
            "the model takes more than %d steps to build, which is the limit; check its repeats",
            STEPS_MAX);
    return 0;
}

int ps_builder_descend(struct ps_builder *b)
{
    if (++b->depth > DEPTH_MAX)
        return ps_fail(b->err, "brackets, blocks and repeats nest more than %d deep", DEPTH_MAX);
    return ps_builder_step(b);
}

int ps_builder_enter_scope(struct ps_builder *b, const char *label)
{
    size_t used = strlen(b->scope), space = sizeof b->scope - used;
    if ((size_t)snprintf(b->scope + used, space, "%s.", label) >= space)
        return ps_fail(b->err,
                       "the layer's full name, of all enclosing labels, is over %d bytes long",
                       PS_SCOPE_MAX - 1);
    return 0;
}

int ps_builder_check_kind(struct ps_builder *b, const struct ps_expr *value, enum ps_expr_kind kind,
                          const char *name)
{
    if (value->kind == kind)
        return 0;
    return ps_fail(b->err, "%s must be %s, not %s", name, ps_expr_kind_name(kind),
                   ps_expr_kind_name(value->kind));
}

int ps_builder_integer(struct ps_builder *b, const struct ps_expr *value, const char *name,
                       size_t low, size_t *integer)
{
    double number = value->number;
    if (ps_builder_check_kind(b, value, PS_EXPR_NUMBER, name) < 0)
        return -1;
    if (number != floor(number) || number < (double)low || number > INTEGER_MAX)
        return ps_fail(b->err, "%s must be a whole number from %zu to %d, not %g", name, low,
                       INTEGER_MAX, number);
    *integer = (size_t)number;
    return 0;
}

int ps_builder_read_shape(struct ps_builder *b, const struct ps_expr *list, struct ps_shape *shape)
{
    if (list->count > PS_RANK_MAX)
        return ps_fail(b->err, "a shape has at most %d dimensions", PS_RANK_MAX);
    for (shape->rank = 0; shape->rank < list->count; shape->rank++) {
        struct ps_expr size = ps_expr_number(list->items[shape->rank]);
        if (ps_builder_integer(b, &size, "each dimension", 1, &shape->sizes[shape->rank]) < 0)
            return -1;
    }
    if (!ps_shape_is_valid(shape))
        return ps_fail(b->err, "the shape %s is over the limit of 2^34 elements",
                       ps_shape_to_text(shape).text);
    return 0;
}

int ps_builder_apply_unary(struct ps_builder *b, struct ps_expr *x, enum ps_op_code op,
                           struct ps_attributes attributes)
{
    return ps_builder_apply(b, &(struct ps_node){op, {x->value}, .attributes = attributes}, x);
}

int ps_builtin_unary(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    return ps_builder_apply_unary(b, result, b->callee->op,
                                  (struct ps_attributes){.unary = b->callee->map});
}

int ps_builder_apply(struct ps_builder *b, struct ps_node *node, struct ps_expr *result)
{
    node->line = b->line;
    if (ps_graph_apply(&b->model->graph, node, b->err) < 0)
        return -1;
    *result = ps_expr_tensor(node->outputs[0]);
    return 0;
}

const struct ps_field *ps_builder_field_named(const struct ps_builder *b, const char *name)
{
    int64_t position = ps_dictionary_find(&b->data_names, ps_text_span(name));
    return position < 0 ? NULL : &b->data->fields[position];
}
