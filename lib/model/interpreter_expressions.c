#include "model/builder.h"

#include <math.h>
#include <string.h>

/* From the loosest to the tightest. The pipe is looser still. */
static const char *const levels[][7] = {
    {"==", "!=", "<=", ">=", "<", ">"},
    {"+", "-"},
    {"*", "/", "%"},
};

static int read_list(struct ps_builder *b, struct ps_expr *result)
{
    *result = (struct ps_expr){.kind = PS_EXPR_LIST};
    double *all = NULL;
    do {
        struct ps_expr item;
        if (ps_builder_expression(b, &item) < 0)
            return -1;
        if (item.kind != PS_EXPR_NUMBER)
            return ps_fail(b->err, "a list holds numbers, and nothing else");
        if (!ps_arena_push(&b->scratch, &all, &result->count, sizeof *all, b->err))
            return -1;
        all[result->count - 1] = item.numbers[0];
    } while (ps_builder_accept(b, ",") && !ps_token_is(b->token, "]"));
    for (size_t i = 0; i < PS_MIN(result->count, PS_LIST_MAX); i++)
        result->numbers[i] = all[i];
    result->all = result->count > PS_LIST_MAX ? all : NULL;
    return ps_builder_expect(b, "]");
}

static int read_name(struct ps_builder *b, struct ps_expr *result)
{
    const char *name = b->token->text;
    const struct ps_expr *bound = ps_builder_lookup(b, name);
    if (bound)
        *result = *bound;
    else if (strcmp(name, "true") == 0 || strcmp(name, "false") == 0)
        *result = ps_expr_number(*name == 't');
    else
        return ps_fail(b->err, "`%s` has no value here", name);
    b->token++;
    return 0;
}

static int read_primary(struct ps_builder *b, struct ps_expr *result)
{
    const struct ps_token *token = b->token;
    if (ps_builder_accept(b, "("))
        return ps_builder_expression(b, result) < 0 ? -1 : ps_builder_expect(b, ")");
    if (ps_builder_accept(b, "["))
        return read_list(b, result);
    if (token->kind == PS_TOKEN_STRING) {
        *result = (struct ps_expr){.kind = PS_EXPR_STRING, .text = b->token++->text};
        return 0;
    }
    if (token->kind != PS_TOKEN_WORD && token->kind != PS_TOKEN_NUMBER)
        return ps_builder_unexpected(b, "a value");
    if (ps_token_is(token + 1, ":") || ps_token_is(token + 1, "("))
        return ps_builder_call(b, NULL, result);
    if (token->kind == PS_TOKEN_WORD)
        return read_name(b, result);
    *result = ps_expr_number(b->token++->number);
    return 0;
}

static int read_signed(struct ps_builder *b, struct ps_expr *result)
{
    bool is_negated = ps_builder_accept(b, "-");
    if (read_primary(b, result) < 0)
        return -1;
    if (is_negated && result->kind == PS_EXPR_TENSOR)
        return ps_builder_binary_op(b, '*', result, ps_expr_number(-1));
    if (is_negated && result->kind != PS_EXPR_NUMBER)
        return ps_fail(b->err, "`-` takes a number or a tensor, not %s",
                       ps_expr_kind_name(result->kind));
    if (is_negated)
        result->numbers[0] = -result->numbers[0];
    return 0;
}

static double calculate(const char *sign, double left, double right)
{
    bool takes_equal = sign[1] == '=';
    switch (sign[0]) {
    case '+':
        return left + right;
    case '-':
        return left - right;
    case '*':
        return left * right;
    case '/':
        return left / right;
    case '%':
        return fmod(left, right);
    case '<':
        return left < right || (takes_equal && left == right);
    case '>':
        return left > right || (takes_equal && left == right);
    default:
        return (left == right) == (sign[0] == '=');
    }
}

static bool is_operand(const struct ps_expr *term)
{
    return term->kind == PS_EXPR_TENSOR || term->kind == PS_EXPR_NUMBER;
}

static int combine(struct ps_builder *b, const struct ps_token *sign, struct ps_expr *left,
                   const struct ps_expr *right)
{
    char mark = *sign->text;
    bool has_tensor = left->kind == PS_EXPR_TENSOR || right->kind == PS_EXPR_TENSOR;
    if (has_tensor && is_operand(left) && is_operand(right) && strchr("+-*/", mark)) {
        b->line = sign->line;
        return ps_builder_binary_op(b, mark, left, *right) < 0
                   ? ps_fail_within(b->err, "`%c`", mark)
                   : 0;
    }
    if (left->kind == PS_EXPR_FIELDS && right->kind == PS_EXPR_FIELDS && strchr("+-", mark))
        return ps_builder_merge_fields(b, left, right, mark == '-');
    if (left->kind == PS_EXPR_KEYS && right->kind == PS_EXPR_KEYS && mark == '+')
        return ps_builder_join_keys(b, left, right);
    if (left->kind != PS_EXPR_NUMBER || right->kind != PS_EXPR_NUMBER)
        return ps_fail(b->err, "`%s` cannot take %s and %s", sign->text,
                       ps_expr_kind_name(left->kind), ps_expr_kind_name(right->kind));
    double number = calculate(sign->text, left->numbers[0], right->numbers[0]);
    if (!isfinite(number))
        return ps_fail(b->err, "%g %s %g has no finite result", left->numbers[0], sign->text,
                       right->numbers[0]);
    *left = ps_expr_number(number);
    return 0;
}

static bool is_of_level(const struct ps_token *token, size_t level)
{
    for (const char *const *sign = levels[level]; *sign; sign++)
        if (ps_token_is(token, *sign))
            return true;
    return false;
}

static int read_level(struct ps_builder *b, size_t level, struct ps_expr *result)
{
    if (level == PS_COUNT_OF(levels))
        return read_signed(b, result);
    if (read_level(b, level + 1, result) < 0)
        return -1;
    while (is_of_level(b->token, level)) {
        const struct ps_token *sign = b->token++;
        struct ps_expr right;
        if (ps_builder_step(b) < 0 || read_level(b, level + 1, &right) < 0)
            return -1;
        if (combine(b, sign, result, &right) < 0) {
            b->error_line = sign->line;
            return -1;
        }
    }
    return 0;
}

int ps_builder_expression(struct ps_builder *b, struct ps_expr *result)
{
    if (ps_builder_descend(b) < 0 || read_level(b, 0, result) < 0)
        return -1;
    while (ps_builder_accept(b, "|")) {
        struct ps_expr piped = *result;
        if (ps_builder_step(b) < 0 || ps_builder_call(b, &piped, result) < 0)
            return -1;
    }
    b->depth--;
    return 0;
}
