/* Runs a call, `LABEL: NAME(ARGUMENTS)`: finds the builtin or block, matches the arguments to its
 * parameters, and checks them. */
#include "model/interpreter_state.h"

#include <float.h>

const struct ps_builtin *const ps_builtin_tables[] = {ps_layer_builtins,
                                                      ps_input_builtins,
                                                      ps_image_builtins,
                                                      ps_tensor_builtins,
                                                      ps_embedding_builtins,
                                                      ps_loss_builtins,
                                                      ps_numeric_builtins,
                                                      ps_field_set_builtins,
                                                      ps_time_builtins,
                                                      ps_table_builtins,
                                                      NULL};

static const struct ps_builtin *find_builtin(const char *name)
{
    for (const struct ps_builtin *const *table = ps_builtin_tables; *table; table++)
        for (const struct ps_builtin *builtin = *table; builtin->name; builtin++)
            if (strcmp(builtin->name, name) == 0)
                return builtin;
    return NULL;
}

/* Finds the parameter that the next argument is for. */
static int find_position(struct ps_builder *b, const struct ps_builtin *callee, size_t *next,
                         size_t *position)
{
    const struct ps_builtin_parameter *parameters = callee->parameters;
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

static int read_arguments(struct ps_builder *b, const struct ps_builtin *callee, size_t next,
                          struct ps_expr *args)
{
    if (!ps_builder_accept(b, "("))
        return 0;
    while (!ps_builder_accept(b, ")")) {
        size_t position;
        if (find_position(b, callee, &next, &position) < 0)
            return -1;
        if (args[position].kind != PS_EXPR_NONE)
            return ps_fail(b->err, "%s is given `%s` twice", callee->name,
                           callee->parameters[position].name);
        if (ps_builder_expression(b, &args[position]) < 0)
            return -1;
        if (!ps_token_is(b->token, ")") && !ps_builder_accept(b, ","))
            return ps_builder_unexpected(b, "`,` or `)`");
    }
    return 0;
}

static int complete_argument(struct ps_builder *b, const struct ps_builtin_parameter *parameter,
                             struct ps_expr *argument)
{
    if (argument->kind == PS_EXPR_NONE) {
        if (!parameter->is_optional)
            return ps_fail(b->err, "the argument `%s` is missing", parameter->name);
        if (isnan(parameter->default_value))
            return 0;
        *argument = ps_expr_number(parameter->default_value);
    }
    if (argument->kind == PS_EXPR_STRING)
        b->step_count += strlen(argument->text) / 16;
    if (parameter->kind == PS_EXPR_FIELDS && argument->age && !parameter->takes_ages)
        return ps_fail(b->err, "ages go only into numbers, missing and buckets");
    if (parameter->kind == PS_EXPR_FIELDS)
        return ps_builder_select(b, argument, argument);
    if (parameter->kind == PS_EXPR_LIST && argument->kind == PS_EXPR_NUMBER)
        argument->items = &argument->number;
    else if (parameter->kind != PS_EXPR_NONE &&
             ps_builder_check_kind(b, argument, parameter->kind, parameter->name) < 0)
        return -1;

    if (parameter->range == PS_FROM_0 || parameter->range == PS_FROM_1)
        return ps_builder_integer(b, argument, parameter->name,
                                  parameter->range == PS_FROM_1 ? 1 : 0, &argument->integer);
    const double *numbers = argument->items ? argument->items : &argument->number;
    for (size_t i = 0; parameter->range == PS_ANY_FLOAT && i < argument->count; i++)
        if (fabs(numbers[i]) > FLT_MAX)
            return ps_fail(b->err, "%s must be within the range of a float, not %g",
                           parameter->name, numbers[i]);
    return 0;
}

/* Checks the arguments and, unless the callee is a block, runs it. */
static int check_and_call(struct ps_builder *b, const struct ps_builtin *callee,
                          struct ps_expr *args, struct ps_expr *result)
{
    if (!callee->parameters[0].name && args[0].kind != PS_EXPR_NONE)
        return ps_fail(b->err, "it takes no arguments, so nothing can be piped into it");
    for (size_t i = 0; i < PS_ARGUMENTS_MAX && callee->parameters[i].name; i++)
        if (complete_argument(b, &callee->parameters[i], &args[i]) < 0)
            return -1;
    *result = args[0];
    b->callee = callee;
    return callee->call ? callee->call(b, args, result) : 0;
}

int ps_builder_call_builtin(struct ps_builder *b, const char *name, struct ps_expr *args,
                            struct ps_expr *result)
{
    return check_and_call(b, find_builtin(name), args, result);
}

/* A block is described as a builtin without `call`, whose parameters take any value. */
static int find_callee(struct ps_builder *b, struct ps_builtin *callee)
{
    if (b->token->kind != PS_TOKEN_WORD)
        return ps_builder_unexpected(b, "a layer or a block");
    const char *name = b->token->text;
    const struct ps_model_block *block = ps_builder_find_block(b, name);
    const struct ps_builtin *builtin = block ? NULL : find_builtin(name);
    if (!block && !builtin)
        return ps_fail(b->err, "there is no layer or block named `%s`; see pskit-model(5)", name);
    *callee = builtin ? *builtin : (struct ps_builtin){.name = name};
    for (size_t i = 0; block && i < PS_ARGUMENTS_MAX; i++)
        callee->parameters[i].name = block->parameters[i];
    b->token++;
    return 0;
}

int ps_builder_call(struct ps_builder *b, const struct ps_expr *piped, struct ps_expr *result)
{
    const char *label = NULL;
    bool is_name = b->token->kind == PS_TOKEN_WORD || b->token->kind == PS_TOKEN_NUMBER;
    if (is_name && ps_token_is(b->token + 1, ":")) {
        label = b->token->text;
        b->token += 2;
    }
    size_t line = b->token->line, scope_size = strlen(b->scope);
    struct ps_builtin callee = {0};
    struct ps_expr args[PS_ARGUMENTS_MAX] = {0};
    if (piped)
        args[0] = *piped;
    if (find_callee(b, &callee) < 0 || read_arguments(b, &callee, piped ? 1 : 0, args) < 0 ||
        (label && ps_builder_enter_scope(b, label) < 0))
        return -1;

    b->line = line;
    b->is_labelled = label != NULL;
    if (check_and_call(b, &callee, args, result) < 0) {
        b->error_line = line;
        return ps_fail_prefix(b->err, "%s", callee.name);
    }
    if (!callee.call &&
        ps_builder_run_block(b, ps_builder_find_block(b, callee.name), args, result) < 0)
        return -1;
    b->scope[scope_size] = '\0';
    return 0;
}
