/* Evaluates expressions by recursive descent. Numbers are computed at once; tensors add nodes to
 * the graph. */
#include "model/interpreter_state.h"

/* The pipe, `|`, binds more loosely than any of these. */
static const struct {
    const char *text;
    enum ps_formula_op op;
    size_t precedence;
} operators[] = {
    {"==", PS_FORMULA_EQUAL, 0},   {"!=", PS_FORMULA_UNEQUAL, 0},  {"<", PS_FORMULA_LESS, 0},
    {"<=", PS_FORMULA_AT_MOST, 0}, {">", PS_FORMULA_GREATER, 0},   {">=", PS_FORMULA_AT_LEAST, 0},
    {"+", PS_FORMULA_ADD, 1},      {"-", PS_FORMULA_SUBTRACT, 1},  {"*", PS_FORMULA_MULTIPLY, 2},
    {"/", PS_FORMULA_DIVIDE, 2},   {"%", PS_FORMULA_REMAINDER, 2},
};

static int read_list(struct ps_builder *b, struct ps_expr *result)
{
    double *items = NULL;
    size_t count = 0;
    do {
        struct ps_expr item;
        if (ps_builder_expression(b, &item) < 0 ||
            ps_builder_check_kind(b, &item, PS_EXPR_NUMBER, "a list's item") < 0 ||
            PS_ARENA_APPEND(&b->scratch, items, count, item.number, b->err) < 0)
            return -1;
    } while (ps_builder_accept(b, ",") && !ps_token_is(b->token, "]"));
    *result = (struct ps_expr){PS_EXPR_LIST, .items = items, .count = count};
    return ps_builder_expect(b, "]");
}

static int read_name(struct ps_builder *b, struct ps_expr *result)
{
    const char *name = b->token->text;
    const struct ps_expr *variable = ps_builder_lookup(b, name);
    if (variable)
        *result = *variable;
    else if (strcmp(name, "true") == 0 || strcmp(name, "false") == 0)
        *result = ps_expr_number(*name == 't');
    else
        return ps_fail(b->err, "`%s` is not defined", name);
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

static int read_unary(struct ps_builder *b, struct ps_expr *result)
{
    bool is_negated = ps_builder_accept(b, "-");
    if (read_primary(b, result) < 0)
        return -1;
    if (!is_negated)
        return 0;
    if (result->kind == PS_EXPR_TENSOR)
        return ps_builder_binary_op(b, '*', result, ps_expr_number(-1));
    if (result->kind != PS_EXPR_NUMBER)
        return ps_fail(b->err, "`-` takes a number or a tensor, not %s",
                       ps_expr_kind_name(result->kind));
    result->number = -result->number;
    return 0;
}

static bool is_operand(const struct ps_expr *value)
{
    return value->kind == PS_EXPR_TENSOR || value->kind == PS_EXPR_NUMBER;
}

static int combine(struct ps_builder *b, const struct ps_token *token, enum ps_formula_op op,
                   struct ps_expr *left, const struct ps_expr *right)
{
    char symbol = *token->text;
    bool has_tensor = left->kind == PS_EXPR_TENSOR || right->kind == PS_EXPR_TENSOR;
    if (has_tensor && is_operand(left) && is_operand(right) && strchr("+-*/", symbol)) {
        b->line = token->line;
        int result = ps_builder_binary_op(b, symbol, left, *right);
        return result < 0 ? ps_fail_prefix(b->err, "`%c`", symbol) : 0;
    }
    if (left->kind == PS_EXPR_FIELDS && right->kind == PS_EXPR_FIELDS && strchr("+-", symbol))
        return ps_builder_merge_fields(b, left, right, symbol == '-');
    if (left->kind == PS_EXPR_KEYS && right->kind == PS_EXPR_KEYS && symbol == '+')
        return ps_builder_join_keys(b, left, right);
    if (left->kind != PS_EXPR_NUMBER || right->kind != PS_EXPR_NUMBER)
        return ps_fail(b->err, "`%s` is not defined for %s and %s", token->text,
                       ps_expr_kind_name(left->kind), ps_expr_kind_name(right->kind));
    double number = ps_formula_binary_op(op, left->number, right->number);
    if (!isfinite(number))
        return ps_fail(b->err, "the result of %g %s %g is not finite", left->number, token->text,
                       right->number);
    bool is_counted = left->is_counted || right->is_counted;
    *left = ps_expr_number(number);
    left->is_counted = is_counted;
    return 0;
}

bool ps_builder_accept_operator(struct ps_builder *b, size_t precedence, enum ps_formula_op *op)
{
    for (size_t i = 0; i < PS_COUNT_OF(operators); i++) {
        *op = operators[i].op;
        if (operators[i].precedence == precedence && ps_builder_accept(b, operators[i].text))
            return true;
    }
    return false;
}

static int read_binary(struct ps_builder *b, size_t precedence, struct ps_expr *result)
{
    if (precedence == PS_PRECEDENCE_COUNT)
        return read_unary(b, result);
    if (read_binary(b, precedence + 1, result) < 0)
        return -1;
    for (enum ps_formula_op op; ps_builder_accept_operator(b, precedence, &op);) {
        const struct ps_token *token = b->token - 1;
        struct ps_expr right;
        if (ps_builder_step(b) < 0 || read_binary(b, precedence + 1, &right) < 0)
            return -1;
        if (combine(b, token, op, result, &right) < 0) {
            b->error_line = token->line;
            return -1;
        }
    }
    return 0;
}

int ps_builder_expression(struct ps_builder *b, struct ps_expr *result)
{
    if (ps_builder_descend(b) < 0 || read_binary(b, 0, result) < 0)
        return -1;
    while (ps_builder_accept(b, "|")) {
        struct ps_expr piped = *result;
        if (ps_builder_step(b) < 0 || ps_builder_call(b, &piped, result) < 0)
            return -1;
    }
    b->depth--;
    return 0;
}
