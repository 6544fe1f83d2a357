/* Runs statements: assignments, `param`, `block`, `repeat`, `if`, `output`, `loss` and the rest.
 * Loops and blocks run by moving b->token. */
#include "model/interpreter_state.h"

#include <ctype.h>
#include <stdio.h>

enum { LANGUAGE_VERSION = 1, BLOCKS_MAX = 1024 };

static int run_statement(struct ps_builder *b);

static int read_word(struct ps_builder *b, const char **word)
{
    if (b->token->kind != PS_TOKEN_WORD)
        return ps_builder_unexpected(b, "a name");
    *word = b->token++->text;
    return 0;
}

static int end_line(struct ps_builder *b)
{
    if (b->token->kind != PS_TOKEN_LINE_END)
        return ps_builder_unexpected(b, "the end of the line");
    b->token++;
    return 0;
}

static int read_assignment(struct ps_builder *b, const char **name, struct ps_expr *value)
{
    if (read_word(b, name) < 0 || ps_builder_expect(b, "=") < 0)
        return -1;
    return ps_builder_expression(b, value);
}

static bool is_else(const struct ps_token *token)
{
    return ps_token_is(token, "else") && token[1].kind == PS_TOKEN_LINE_END;
}

/* From the start of a body, moves past its `end`. *otherwise gets what follows its own `else`. */
static int skip_body(struct ps_builder *b, const struct ps_token **otherwise)
{
    size_t opening_line = b->token[-1].line;
    for (size_t open_count = 1; open_count > 0; b->token++, b->step_count++) {
        if (b->token->kind == PS_TOKEN_END) {
            b->error_line = opening_line;
            return ps_fail(b->err, "this block, repeat or if has no `end`");
        }
        if (b->token[-1].kind != PS_TOKEN_LINE_END)
            continue;
        if (otherwise && !*otherwise && open_count == 1 && is_else(b->token))
            *otherwise = b->token + 2;
        if (ps_token_is(b->token, "block") || ps_token_is(b->token, "repeat") ||
            ps_token_is(b->token, "if"))
            open_count++;
        else if (ps_token_is(b->token, "end"))
            open_count--;
    }
    return 0;
}

static int run_format(struct ps_builder *b)
{
    if (b->token->kind != PS_TOKEN_NUMBER)
        return ps_builder_unexpected(b, "a version number");
    if (b->token->number != LANGUAGE_VERSION)
        return ps_fail(b->err,
                       "this model has format %s, and this pskit reads format %d; upgrade it",
                       b->token->text, LANGUAGE_VERSION);
    b->token++;
    return 0;
}

/* Copies the text, with the value of each number variable in place of its $NAME. */
static char *substitute_numbers(struct ps_builder *b, const char *text)
{
    const char *done = "", *comment = text + strcspn(text, "#");
    for (const char *dollar = strchr(text, '$'); dollar && dollar < comment;
         dollar = strchr(text, '$')) {
        int size = 0;
        while (isalnum((unsigned char)dollar[1 + size]) || dollar[1 + size] == '_')
            size++;
        const char *name = ps_arena_print(&b->scratch, b->err, "%.*s", size, dollar + 1);
        if (!name || ps_builder_step(b) < 0)
            return NULL;
        const struct ps_expr *value = ps_builder_lookup(b, name);
        if (!value || value->kind != PS_EXPR_NUMBER) {
            ps_error_set(b->err, PS_ERROR_FAILED, "`$%s` is not a variable with a number", name);
            return NULL;
        }
        done = ps_arena_print(&b->scratch, b->err, "%s%.*s%.9g", done, (int)(dollar - text), text,
                              value->number);
        if (!done)
            return NULL;
        b->step_count += strlen(done);
        text = dollar + 1 + size;
    }
    return ps_arena_print(b->arena, b->err, "%s%s", done, text);
}

static int run_default(struct ps_builder *b)
{
    if (b->block_depth || *b->scope)
        return ps_fail(b->err, "`default` cannot be inside a block or a repeat");
    struct ps_settings line = {0};
    const char *origin =
        ps_arena_print(b->arena, b->err, "%s:%zu", b->source->name, b->token->line);
    char *text = origin ? substitute_numbers(b, b->token->text) : NULL;
    if (!text)
        return -1;
    if (ps_settings_parse(&line, b->arena, "", text, b->err) < 0 && b->err->kind != PS_ERROR_USAGE)
        return -1;
    if (line.count != 1)
        return ps_fail(b->err, "expected `default OPTION = VALUE`");
    line.items[0].origin = origin;
    b->token++;
    return ps_settings_add(&b->model->defaults, b->arena, line.items[0], b->err);
}

/* Replaces a parameter's default by the value that --set gives. */
static int override(struct ps_builder *b, const char *text, struct ps_expr *value)
{
    if (value->kind == PS_EXPR_STRING) {
        value->text = text;
        return 0;
    }
    enum ps_expr_kind kind = value->kind;
    const struct ps_token *resume = b->token;
    size_t line;
    const struct ps_token *tokens = ps_tokenize(&b->scratch, text, &line, b->err);
    if (!tokens)
        return -1;
    b->token = tokens;
    int result = ps_builder_expression(b, value) < 0 ? -1 : end_line(b);
    b->token = resume;
    b->error_line = 0;
    if (result == 0 && value->kind != kind)
        return ps_fail(b->err, "it must be %s", ps_expr_kind_name(kind));
    return result;
}

static int run_param(struct ps_builder *b)
{
    const char *name = "";
    struct ps_expr value;
    if (read_assignment(b, &name, &value) < 0)
        return -1;
    if (value.kind > PS_EXPR_STRING)
        return ps_fail(b->err, "a parameter must be a number, a list or a string, not %s",
                       ps_expr_kind_name(value.kind));
    const char *given = ps_settings_find(&b->source->parameters, name);
    if (given && override(b, given, &value) < 0)
        return ps_fail_prefix(b->err, "--set %s=%s", name, given);
    if (!given && value.is_counted && ps_builder_keep_parameter(b, name, &value.number) < 0)
        return -1;
    if (ps_settings_add(&b->declared, &b->scratch, (struct ps_setting){name, "", NULL}, b->err) < 0)
        return -1;
    return ps_builder_bind(b, name, &value);
}

static int run_block_definition(struct ps_builder *b)
{
    struct ps_model_block block = {.name = ""};
    if (read_word(b, &block.name) < 0 || ps_builder_expect(b, "(") < 0)
        return -1;
    if (ps_builder_find_block(b, block.name))
        return ps_fail(b->err, "there is a block named `%s` already", block.name);
    for (size_t i = 0; !ps_builder_accept(b, ")"); i++) {
        if (i == PS_ARGUMENTS_MAX)
            return ps_fail(b->err, "a block takes at most %d arguments", PS_ARGUMENTS_MAX);
        if ((i > 0 && ps_builder_expect(b, ",") < 0) || read_word(b, &block.parameters[i]) < 0)
            return -1;
    }
    if (b->block_count == BLOCKS_MAX)
        return ps_fail(b->err, "there are more than %d blocks, which is the limit", BLOCKS_MAX);
    if (end_line(b) < 0)
        return -1;
    block.body = b->token;
    if (PS_ARENA_APPEND(&b->scratch, b->blocks, b->block_count, block, b->err) < 0)
        return -1;
    return skip_body(b, NULL);
}

/* Runs statements, one level deeper, up to the `end` or `else` at `stop`. */
static int run_body(struct ps_builder *b, const struct ps_token *stop)
{
    if (ps_builder_descend(b) < 0)
        return -1;
    while (b->token != stop)
        if (run_statement(b) < 0)
            return -1;
    b->depth--;
    return 0;
}

/* Runs the body once, with the counter's value as one more label. */
static int run_iteration(struct ps_builder *b, const char *counter, struct ps_expr value,
                         const struct ps_token *body, const struct ps_token *stop)
{
    char number[24];
    snprintf(number, sizeof number, "%.0f", value.number);
    size_t scope_size = strlen(b->scope);
    b->token = body;
    if (ps_builder_enter_scope(b, value.text ? value.text : number) < 0 ||
        ps_builder_bind(b, counter, &value) < 0 || run_body(b, stop) < 0)
        return -1;
    b->scope[scope_size] = '\0';
    return 0;
}

/* Counts from 0, or goes through the names in a set of fields. */
static int run_repeat(struct ps_builder *b)
{
    const char *counter = "";
    struct ps_expr range;
    if (read_word(b, &counter) < 0 || ps_builder_expect(b, "in") < 0 ||
        ps_builder_expression(b, &range) < 0)
        return -1;
    bool takes_fields = range.kind == PS_EXPR_FIELDS;
    size_t count = takes_fields ? b->data->field_count : 0;
    if ((!takes_fields && ps_builder_integer(b, &range, "the number of repeats", 0, &count) < 0) ||
        end_line(b) < 0)
        return -1;
    const struct ps_token *body = b->token;
    if (skip_body(b, NULL) < 0)
        return -1;
    const struct ps_token *after = b->token;
    b->step_count += takes_fields ? count / 16 : 0;
    for (size_t i = 0; i < count; i++) {
        if (takes_fields && !range.is_chosen[i])
            continue;
        struct ps_expr value = ps_expr_number((double)i);
        if (takes_fields)
            value = (struct ps_expr){PS_EXPR_STRING, .text = b->data->fields[i].name};
        if (run_iteration(b, counter, value, body, after - 1) < 0)
            return -1;
    }
    b->token = after;
    return 0;
}

static int run_if(struct ps_builder *b)
{
    struct ps_expr value;
    if (ps_builder_expression(b, &value) < 0 ||
        ps_builder_check_kind(b, &value, PS_EXPR_NUMBER, "a condition") < 0 || end_line(b) < 0)
        return -1;
    const struct ps_token *body = b->token, *otherwise = NULL;
    if (skip_body(b, &otherwise) < 0)
        return -1;

    const struct ps_token *after = b->token;
    bool is_true = value.number != 0;
    b->token = is_true ? body : otherwise;
    if (b->token && run_body(b, is_true && otherwise ? otherwise - 2 : after - 1) < 0)
        return -1;
    b->token = after;
    return 0;
}

static int run_output(struct ps_builder *b)
{
    const char *name = "";
    struct ps_expr value;
    if (read_assignment(b, &name, &value) < 0 || ps_builder_add_output(b, name, &value) < 0)
        return -1;
    return ps_builder_bind(b, name, &value);
}

static int run_require(struct ps_builder *b)
{
    struct ps_expr condition, message;
    if (ps_builder_expression(b, &condition) < 0 || ps_builder_expect(b, ",") < 0 ||
        ps_builder_expression(b, &message) < 0)
        return -1;
    if (condition.kind != PS_EXPR_NUMBER || message.kind != PS_EXPR_STRING)
        return ps_fail(
            b->err,
            "`require` takes a condition, which is a number, and a message, which is a string");
    return condition.number != 0 ? 0 : ps_fail_usage(b->err, "%s", message.text);
}

static int run_assignment(struct ps_builder *b)
{
    const char *name = "";
    struct ps_expr value;
    if (b->token->kind != PS_TOKEN_WORD || !ps_token_is(b->token + 1, "="))
        return ps_builder_unexpected(b, "a statement such as `x = ...`");
    return read_assignment(b, &name, &value) < 0 ? -1 : ps_builder_bind(b, name, &value);
}

static int run_unterminated(struct ps_builder *b)
{
    static const struct {
        const char *keyword;
        int (*run)(struct ps_builder *b);
        bool is_top_level;
    } statements[] = {
        {"format", run_format, true},
        {"param", run_param, true},
        {"block", run_block_definition, true},
        {"freeze", ps_builder_run_freeze, true},
        {"repeat", run_repeat},
        {"if", run_if},
        {"output", run_output},
        {"loss", ps_builder_run_loss},
        {"require", run_require},
        {"metric", ps_builder_run_metric},
    };

    if (b->token->kind == PS_TOKEN_DEFAULT)
        return run_default(b);
    /* These keywords may be names too, as they are in the texts of some checkpoints. */
    bool is_name = ps_token_is(b->token, "freeze") || ps_token_is(b->token, "metric") ||
                   ps_token_is(b->token, "require");
    if (is_name && ps_token_is(b->token + 1, "="))
        return run_assignment(b);
    for (size_t i = 0; i < PS_COUNT_OF(statements); i++) {
        const char *keyword = statements[i].keyword;
        if (!ps_builder_accept(b, keyword))
            continue;
        if (b->depth && statements[i].is_top_level)
            return ps_fail(b->err, "`%s` cannot be inside a block, a repeat or an if", keyword);
        return statements[i].run(b);
    }
    return run_assignment(b);
}

static int run_statement(struct ps_builder *b)
{
    const struct ps_token *outer = b->statement;
    b->statement = b->token;
    int result = run_unterminated(b);
    b->statement = outer;
    return result < 0 ? -1 : end_line(b);
}

int ps_builder_run(struct ps_builder *b)
{
    while (b->token->kind != PS_TOKEN_END)
        if (run_statement(b) < 0)
            return -1;
    return 0;
}

int ps_builder_run_block(struct ps_builder *b, const struct ps_model_block *block,
                         const struct ps_expr *args, struct ps_expr *result)
{
    const struct ps_token *resume = b->token;
    size_t frame_first = b->frame_first, global_count = b->global_count;
    if (b->block_depth++ == 0)
        b->global_count = b->variable_count;
    b->frame_first = b->variable_count;
    for (size_t i = 0; i < PS_ARGUMENTS_MAX && block->parameters[i]; i++)
        if (ps_builder_bind(b, block->parameters[i], &args[i]) < 0)
            return -1;
    b->token = block->body;
    if (ps_builder_descend(b) < 0)
        return -1;
    while (!ps_builder_accept(b, "return")) {
        if (ps_token_is(b->token, "end"))
            return ps_fail(b->err, "this block ends without a `return`");
        if (run_statement(b) < 0)
            return -1;
    }
    if (ps_builder_expression(b, result) < 0 || end_line(b) < 0 || ps_builder_expect(b, "end") < 0)
        return -1;

    b->depth--;
    b->block_depth--;
    b->token = resume;
    b->variable_count = b->frame_first;
    b->frame_first = frame_first;
    b->global_count = global_count;
    return 0;
}
