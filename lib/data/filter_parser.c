/* Parses a condition by recursive descent:
 *
 *     either  = both {or both}
 *     both    = factor {and factor}
 *     factor  = not factor | ( either ) | test
 *     test    = operand COMPARISON operand | value [not] in field | field [not] in ( value, ... )
 *             | field [not] between value and value | field is [not] missing */
#include "data/record_filter.h"

#include <ctype.h>
#include <strings.h>

enum { DEPTH_MAX = 100 };

enum token_kind { END, SYMBOL, WORD, NAME, NUMERAL, STRING };

struct token {
    enum token_kind kind;
    const char *text;  /* without quotes */
    const char *start; /* in the condition */
};

struct parser {
    struct ps_record_filter *filter;
    struct ps_arena *arena;
    struct ps_error *err;
    const char *rest;
    struct token token;
    size_t depth;
};

/* A quote is written twice, or after a backslash. */
static int read_quoted(struct parser *p)
{
    const char *start = p->rest, *at = start + 1;
    size_t size = 0;
    for (; *at && (*at != *start || at[1] == *start); at++, size++)
        at += *at == *start || (*at == '\\' && (at[1] == *start || at[1] == '\\'));
    if (!*at)
        return ps_fail_usage(p->err, "the quote at `%.30s` is not closed", start);
    char *text = ps_arena_allocate(p->arena, size + 1, 1, p->err);
    if (!text)
        return -1;
    at = start + 1;
    for (size_t i = 0; i < size; i++) {
        at += *at == *start || (*at == '\\' && (at[1] == *start || at[1] == '\\'));
        text[i] = *at++;
    }
    p->token = (struct token){*start == '`' ? NAME : STRING, text, start};
    p->rest = at + 1;
    return 0;
}

/* There is no arithmetic, so a word may hold any sign, as education-num and 2026-12-07 do. */
static int advance(struct parser *p)
{
    static const char *const symbols[] = {"<=", ">=", "==", "!=", "<>", "&&", "||"};
    p->rest += strspn(p->rest, " \t\r\n");
    const char *start = p->rest;
    if (*start && strchr("\"'`", *start))
        return read_quoted(p);
    size_t size = strcspn(start, " \t\r\n\"'`<>=!&|()[],");
    enum token_kind kind = isdigit((uint8_t)*start) || strchr("+-.", *start) ? NUMERAL : WORD;
    if (size == 0) {
        kind = *start ? SYMBOL : END;
        size = *start ? 1 : 0;
        for (size_t i = 0; i < PS_COUNT_OF(symbols); i++)
            size = strncmp(start, symbols[i], 2) == 0 ? 2 : size;
    }
    p->token = (struct token){kind, ps_arena_copy(p->arena, start, size, p->err), start};
    p->rest += size;
    return p->token.text ? 0 : -1;
}

static bool is(struct token token, const char *text)
{
    return (token.kind == SYMBOL || token.kind == WORD) && strcasecmp(token.text, text) == 0;
}

static int fail_expecting(const struct parser *p, const char *wanted)
{
    if (p->token.kind == END)
        return ps_fail_usage(p->err, "expected %s at the end", wanted);
    return ps_fail_usage(p->err, "expected %s at `%.30s`", wanted, p->token.start);
}

static int expect(struct parser *p, const char *text, const char *wanted)
{
    return is(p->token, text) ? advance(p) : fail_expecting(p, wanted);
}

static int add_step(struct parser *p, struct ps_filter_step step)
{
    return PS_ARENA_APPEND(p->arena, p->filter->steps, p->filter->step_count, step, p->err);
}

static int add_op(struct parser *p, enum ps_filter_op op)
{
    return add_step(p, (struct ps_filter_step){op});
}

static bool is_value(struct token token)
{
    return token.kind == NUMERAL || token.kind == STRING || is(token, "true") || is(token, "false");
}

static int take_operand(struct parser *p, struct token *operand)
{
    *operand = p->token;
    if (operand->kind == END || operand->kind == SYMBOL)
        return fail_expecting(p, "a field or a value");
    return advance(p);
}

static struct ps_filter_literal literal_of(struct token token)
{
    return (struct ps_filter_literal){token.text, token.kind == STRING};
}

static int take_value(struct parser *p, struct ps_filter_literal *literal)
{
    *literal = literal_of(p->token);
    return is_value(p->token) ? advance(p) : fail_expecting(p, "a number, or a text in quotes");
}

static int find_field(struct parser *p, struct token token, bool is_single, size_t *position)
{
    const struct ps_schema *schema = p->filter->schema;
    if (is_value(token))
        return ps_fail_usage(
            p->err, "expected a field at `%.30s`; an unusual name goes in backquotes", token.start);
    if ((is(token, "null") || is(token, "missing")) && ps_schema_find(schema, token.text) < 0)
        return ps_fail_usage(p->err, "nothing compares with a missing value; use `is missing`");
    if (ps_schema_find_given(schema, token.text, position, p->err) < 0)
        return -1;
    const struct ps_field *field = &schema->fields[*position];
    if (is_single && (ps_field_is_list(field) || ps_shape_count(&field->shape) > 1))
        return ps_fail_usage(p->err, "`%s` is %s, and not one value; `VALUE in %s` tests its items",
                             field->name, ps_field_type(field).text, field->name);
    return 0;
}

static int add_test(struct parser *p, struct ps_filter_step step,
                    const struct ps_filter_literal *literals, size_t count)
{
    const struct ps_field *field = &p->filter->schema->fields[step.field];
    if (ps_filter_step_set_values(&step, p->arena, field, literals, count, p->err) < 0)
        return -1;
    return add_step(p, step);
}

static int compare_fields(struct parser *p, struct ps_filter_step step, struct token other)
{
    if (find_field(p, other, true, &step.other_field) < 0)
        return ps_fail_prefix(p->err, "a text needs quotes");
    const struct ps_field *a = &p->filter->schema->fields[step.field];
    const struct ps_field *b = &p->filter->schema->fields[step.other_field];
    if (ps_field_has_strings(a) || ps_field_has_strings(b) || a->class_names || b->class_names ||
        !a->time != !b->time)
        return ps_fail_usage(
            p->err,
            "`%s` and `%s` cannot be compared: two fields must both be numbers, or both be times",
            a->name, b->name);
    step.op = PS_FILTER_COMPARE_FIELDS;
    return add_step(p, step);
}

static int parse_comparison(struct parser *p, struct token left)
{
    enum { LESS = PS_FILTER_LESS, EQUAL = PS_FILTER_EQUAL, GREATER = PS_FILTER_GREATER };
    static const struct {
        const char *symbol;
        unsigned orders;
    } comparisons[] = {{"<", LESS},
                       {"<=", LESS | EQUAL},
                       {"=", EQUAL},
                       {"==", EQUAL},
                       {"!=", LESS | GREATER},
                       {"<>", LESS | GREATER},
                       {">=", GREATER | EQUAL},
                       {">", GREATER}};
    struct ps_filter_step step = {PS_FILTER_COMPARE};
    for (size_t i = 0; i < PS_COUNT_OF(comparisons); i++)
        step.orders |= is(p->token, comparisons[i].symbol) ? comparisons[i].orders : 0;
    if (!step.orders)
        return fail_expecting(p, "a comparison, `in`, `between` or `is missing`");
    struct token right;
    if (advance(p) < 0 || take_operand(p, &right) < 0)
        return -1;
    bool is_reversed = is_value(left) && !is_value(right);
    if (find_field(p, is_reversed ? right : left, true, &step.field) < 0)
        return -1;
    if (!is_value(left) && !is_value(right))
        return compare_fields(p, step, right);
    if (is_reversed && ps_filter_step_is_ordering(&step))
        step.orders ^= LESS | GREATER;
    struct ps_filter_literal literal = literal_of(is_reversed ? left : right);
    return add_test(p, step, &literal, 1);
}

static int parse_in(struct parser *p, struct token left)
{
    struct ps_filter_step step = {PS_FILTER_IN};
    bool has_brackets = is(p->token, "["), has_list = has_brackets || is(p->token, "(");
    if (is_value(left) && !has_list) {
        struct ps_filter_literal item = literal_of(left);
        struct token right;
        if (take_operand(p, &right) < 0 || find_field(p, right, false, &step.field) < 0)
            return -1;
        return add_test(p, step, &item, 1);
    }
    if (!has_list)
        return fail_expecting(p, "a list such as (1, 2)");
    if (find_field(p, left, false, &step.field) < 0)
        return -1;
    struct ps_filter_literal *literals = NULL, literal;
    size_t count = 0;
    do {
        if (advance(p) < 0 || take_value(p, &literal) < 0 ||
            PS_ARENA_APPEND(p->arena, literals, count, literal, p->err) < 0)
            return -1;
    } while (is(p->token, ","));
    if (expect(p, has_brackets ? "]" : ")", "a comma or the list's end") < 0)
        return -1;
    return add_test(p, step, literals, count);
}

static int parse_between(struct parser *p, struct token left)
{
    struct ps_filter_step step = {PS_FILTER_COMPARE, PS_FILTER_GREATER | PS_FILTER_EQUAL};
    struct ps_filter_literal low, high;
    if (find_field(p, left, true, &step.field) < 0 || take_value(p, &low) < 0 ||
        expect(p, "and", "`and`") < 0 || take_value(p, &high) < 0 || add_test(p, step, &low, 1) < 0)
        return -1;
    step.orders = PS_FILTER_LESS | PS_FILTER_EQUAL;
    return add_test(p, step, &high, 1) < 0 ? -1 : add_op(p, PS_FILTER_AND);
}

static int parse_missing(struct parser *p, struct token left)
{
    struct ps_filter_step step = {PS_FILTER_IS_MISSING};
    if (find_field(p, left, false, &step.field) < 0 ||
        expect(p, is(p->token, "null") ? "null" : "missing", "`missing`") < 0)
        return -1;
    return add_step(p, step);
}

static int parse_test(struct parser *p)
{
    struct token left;
    if (take_operand(p, &left) < 0)
        return -1;
    bool has_is = is(p->token, "is");
    if (has_is && advance(p) < 0)
        return -1;
    bool is_negated = is(p->token, "not");
    if (is_negated && advance(p) < 0)
        return -1;
    int result;
    if (has_is)
        result = parse_missing(p, left);
    else if (is(p->token, "in"))
        result = advance(p) < 0 ? -1 : parse_in(p, left);
    else if (is(p->token, "between"))
        result = advance(p) < 0 ? -1 : parse_between(p, left);
    else
        result = is_negated ? fail_expecting(p, "`in` or `between`") : parse_comparison(p, left);
    return result == 0 && is_negated ? add_op(p, PS_FILTER_NOT) : result;
}

static int parse_chain(struct parser *p, enum ps_filter_op op);

static int parse_factor(struct parser *p)
{
    bool is_negated = is(p->token, "not") || is(p->token, "!");
    if (!is_negated && !is(p->token, "("))
        return parse_test(p);
    if (++p->depth > DEPTH_MAX)
        return ps_fail_usage(p->err, "it is nested more than %d deep, which is the limit",
                             DEPTH_MAX);
    if (advance(p) < 0 || (is_negated ? parse_factor(p) : parse_chain(p, PS_FILTER_OR)) < 0)
        return -1;
    p->depth--;
    return is_negated ? add_op(p, PS_FILTER_NOT) : expect(p, ")", "`and`, `or` or `)`");
}

/* Both `either` and `both` of the grammar. */
static int parse_chain(struct parser *p, enum ps_filter_op op)
{
    bool is_or = op == PS_FILTER_OR;
    for (size_t count = 0;; count++) {
        if ((is_or ? parse_chain(p, PS_FILTER_AND) : parse_factor(p)) < 0 ||
            (count > 0 && add_op(p, op) < 0))
            return -1;
        if (!is(p->token, is_or ? "or" : "and") && !is(p->token, is_or ? "||" : "&&"))
            return 0;
        if (advance(p) < 0)
            return -1;
    }
}

int ps_record_filter_parse(struct ps_record_filter *filter, struct ps_arena *arena,
                           const struct ps_schema *schema, const char *text, struct ps_error *err)
{
    struct parser p = {filter, arena, err, text};
    *filter = (struct ps_record_filter){schema};
    if (advance(&p) < 0 || parse_chain(&p, PS_FILTER_OR) < 0)
        return -1;
    return p.token.kind == END ? 0 : fail_expecting(&p, "`and` or `or`");
}
