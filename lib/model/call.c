#include "model/builder.h"

#include <math.h>
#include <string.h>

const struct ps_function *const ps_function_tables[] = {
    ps_layer_functions,   ps_field_functions,
    ps_picture_functions, ps_arithmetic_functions,
    ps_key_functions,     ps_loss_functions,
    ps_number_functions,  ps_selection_functions,
    ps_column_functions,  NULL};

static const struct ps_function *find_function(const char *name)
{
    for (const struct ps_function *const *table = ps_function_tables; *table; table++)
        for (const struct ps_function *function = *table; function->name; function++)
            if (strcmp(function->name, name) == 0)
                return function;
    return NULL;
}

/* Finds the parameter that the next argument is for. */
static int find_position(struct ps_builder *b, const struct ps_function *callee, size_t *next,
                         size_t *position)
{
    const struct ps_parameter *parameters = callee->parameters;
    if (b->token->kind != PS_TOKEN_WORD || !ps_token_is(b->token + 1, "=")) {
        *position = (*next)++;
        if (*position >= PS_ARGUMENTS_MAX || !parameters[*position].name)
            return ps_fail(b->err, "%s takes only %zu arguments", callee->name, *position);
        return 0;
    }
    for (*position = 0; *position < PS_ARGUMENTS_MAX && parameters[*position].name; ++*position) {
        if (strcmp(parameters[*position].name, b->token->text) == 0) {
            b->token += 2;
            return 0;
        }
    }
    ps_error_set(b->err, PS_ERROR_FAILED, "%s has no argument `%s`", callee->name, b->token->text);
    for (size_t i = 0; i < *position; i++)
        ps_error_append(b->err, "%s%s", i ? ", " : "; it takes ", parameters[i].name);
    return -1;
}

static int read_arguments(struct ps_builder *b, const struct ps_function *callee, size_t next,
                          struct ps_term *arguments)
{
    if (!ps_builder_accept(b, "("))
        return 0;
    while (!ps_builder_accept(b, ")")) {
        size_t position;
        if (find_position(b, callee, &next, &position) < 0)
            return -1;
        if (arguments[position].kind != PS_TERM_NONE)
            return ps_fail(b->err, "%s is given `%s` twice", callee->name,
                           callee->parameters[position].name);
        if (ps_builder_expression(b, &arguments[position]) < 0)
            return -1;
        if (!ps_token_is(b->token, ")") && !ps_builder_accept(b, ","))
            return ps_builder_unexpected(b, "`,` or `)`");
    }
    return 0;
}

static int complete_argument(struct ps_builder *b, const struct ps_parameter *parameter,
                             struct ps_term *argument)
{
    if (argument->kind == PS_TERM_NONE) {
        if (!parameter->is_optional)
            return ps_fail(b->err, "the argument `%s` is missing", parameter->name);
        if (!isnan(parameter->fallback))
            *argument = ps_term_number(parameter->fallback);
        return 0;
    }
    if (argument->kind == PS_TERM_TEXT)
        b->step_count += strlen(argument->text) / 16;
    if (parameter->kind == PS_TERM_FIELDS)
        return ps_builder_select(b, argument, argument);
    if (parameter->kind == PS_TERM_LIST && argument->all)
        return ps_fail(b->err, "%s holds at most %d numbers", parameter->name, PS_LIST_MAX);
    bool is_list = (parameter->kind == PS_TERM_LIST || parameter->kind == PS_TERM_LONG_LIST) &&
                   (argument->kind == PS_TERM_NUMBER || argument->kind == PS_TERM_LIST);
    if (parameter->kind != PS_TERM_NONE && parameter->kind != argument->kind && !is_list)
        return ps_fail(b->err, "%s must be %s, not %s", parameter->name,
                       ps_term_kind_name(parameter->kind), ps_term_kind_name(argument->kind));
    return 0;
}

static int complete_arguments(struct ps_builder *b, const struct ps_function *callee,
                              struct ps_term *arguments)
{
    if (!callee->parameters[0].name && arguments[0].kind != PS_TERM_NONE)
        return ps_fail(b->err, "it takes no arguments, so nothing can be piped into it");
    for (size_t i = 0; i < PS_ARGUMENTS_MAX && callee->parameters[i].name; i++)
        if (complete_argument(b, &callee->parameters[i], &arguments[i]) < 0)
            return -1;
    return 0;
}

/* Describes a block as a function that takes anything and has no `call`. */
static int find_callee(struct ps_builder *b, struct ps_function *callee)
{
    if (b->token->kind != PS_TOKEN_WORD)
        return ps_builder_unexpected(b, "a layer or a block");
    const char *name = b->token->text;
    const struct ps_block *block = ps_builder_block(b, name);
    const struct ps_function *function = block ? NULL : find_function(name);
    if (!block && !function)
        return ps_fail(b->err, "there is no layer or block named `%s`; see pskit-model(5)", name);
    *callee = function ? *function : (struct ps_function){.name = name};
    for (size_t i = 0; block && i < PS_ARGUMENTS_MAX; i++)
        callee->parameters[i].name = block->parameters[i];
    b->token++;
    return 0;
}

int ps_builder_call(struct ps_builder *b, const struct ps_term *piped, struct ps_term *result)
{
    const char *label = NULL;
    bool is_name = b->token->kind == PS_TOKEN_WORD || b->token->kind == PS_TOKEN_NUMBER;
    if (is_name && ps_token_is(b->token + 1, ":")) {
        label = b->token->text;
        b->token += 2;
    }
    size_t line = b->token->line, scope_size = strlen(b->scope);
    struct ps_function callee = {0};
    struct ps_term arguments[PS_ARGUMENTS_MAX] = {0};
    if (piped)
        arguments[0] = *piped;
    if (find_callee(b, &callee) < 0 || read_arguments(b, &callee, piped != NULL, arguments) < 0 ||
        (label && ps_builder_enter(b, label) < 0))
        return -1;

    b->line = line;
    b->is_labelled = label != NULL;
    if (complete_arguments(b, &callee, arguments) < 0 ||
        (callee.call && callee.call(b, arguments, result) < 0)) {
        b->error_line = line;
        return ps_fail_within(b->err, "%s", callee.name);
    }
    if (!callee.call &&
        ps_builder_run_block(b, ps_builder_block(b, callee.name), arguments, result) < 0)
        return -1;
    b->scope[scope_size] = '\0';
    return 0;
}
