/* Compiles the formula of a custom metric, `metric NAME = FORMULA`, to the postfix steps of
 * metrics/formula.h. */
#include "model/interpreter_state.h"

enum { ANY = PS_CLASSIFIER_MASK | PS_REGRESSION_MASK };

struct parser {
    struct ps_builder *b;
    const struct ps_output_spec *output;
    struct ps_formula_step steps[PS_FORMULA_STEPS_MAX];
    size_t count;
    bool is_in_sum;
};

static const struct word {
    const char *text;
    enum ps_formula_op op;
    size_t operand_count;
    unsigned output_kinds; /* 0 unless it is a per-record value */
} words[] = {
    {"sum", PS_FORMULA_SUM, 1},
    {"mean", PS_FORMULA_MEAN, 1},
    {"part", PS_FORMULA_PART, 0, ANY},
    {"label", PS_FORMULA_LABEL, 0, ANY},
    {"prediction", PS_FORMULA_PREDICTION, 0, ANY},
    {"right", PS_FORMULA_IS_CORRECT, 0, PS_CLASSIFIER_MASK},
    {"rank", PS_FORMULA_RANK, 0, PS_MULTICLASS_MASK},
    {"log_loss", PS_FORMULA_LOG_LOSS, 0, PS_CLASSIFIER_MASK},
    {"loss", PS_FORMULA_LOSS, 0, ANY},
    {"output", PS_FORMULA_OUTPUT, 1, ANY},
    {"probability", PS_FORMULA_PROBABILITY, 1, PS_CLASSIFIER_MASK},
    {"abs", PS_FORMULA_ABS, 1},
    {"sqrt", PS_FORMULA_SQRT, 1},
    {"exp", PS_FORMULA_EXP, 1},
    {"log", PS_FORMULA_LOG, 1},
    {"round", PS_FORMULA_ROUND, 1},
    {"pow", PS_FORMULA_POWER, 2},
    {"min", PS_FORMULA_MIN, 2},
    {"max", PS_FORMULA_MAX, 2},
    {"if", PS_FORMULA_IF, 3},
};

static int read_binary(struct parser *r, size_t precedence);

static int emit(struct parser *r, enum ps_formula_op op, double number)
{
    if (r->count == PS_FORMULA_STEPS_MAX)
        return ps_fail(r->b->err, "a metric's formula has at most %d values and operations",
                       PS_FORMULA_STEPS_MAX);
    r->steps[r->count++] = (struct ps_formula_step){op, number};
    return 0;
}

static int read_operands(struct parser *r, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (ps_builder_expect(r->b, i ? "," : "(") < 0 || read_binary(r, 0) < 0)
            return -1;
    return count ? ps_builder_expect(r->b, ")") : 0;
}

static int read_sum(struct parser *r, const struct word *word)
{
    size_t position = r->count;
    if (r->is_in_sum)
        return ps_fail(r->b->err, "`%s` cannot be inside a sum or a mean", word->text);
    r->is_in_sum = true;
    if (emit(r, word->op, 0) < 0 || read_operands(r, 1) < 0)
        return -1;
    r->is_in_sum = false;
    r->steps[position].number = (double)(r->count - position - 1);
    return 0;
}

static int read_word(struct parser *r, const struct word *word)
{
    if (word->op == PS_FORMULA_SUM || word->op == PS_FORMULA_MEAN)
        return read_sum(r, word);
    if (word->output_kinds && !(word->output_kinds >> r->output->kind & 1))
        return ps_fail(r->b->err, "`%s` has no meaning for an output such as `%s`", word->text,
                       r->output->name);
    if (word->output_kinds && !r->is_in_sum)
        return ps_fail(r->b->err,
                       "`%s` is a per-record value, so it belongs inside a sum or a mean",
                       word->text);
    bool is_of_own_part = word->output_kinds && word->operand_count &&
                          r->output->kind != PS_OUTPUT_CLASSES && !ps_token_is(r->b->token, "(");
    int result =
        is_of_own_part ? emit(r, PS_FORMULA_PART, 0) : read_operands(r, word->operand_count);
    return result < 0 ? -1 : emit(r, word->op, 0);
}

static int read_value(struct parser *r)
{
    struct ps_builder *b = r->b;
    if (ps_token_is(b->token, "("))
        return read_operands(r, 1);
    if (b->token->kind == PS_TOKEN_NUMBER)
        return emit(r, PS_FORMULA_NUMBER, b->token++->number);
    if (b->token->kind != PS_TOKEN_WORD)
        return ps_builder_unexpected(b, "a value");
    for (size_t i = 0; i < PS_COUNT_OF(words); i++)
        if (ps_builder_accept(b, words[i].text))
            return read_word(r, &words[i]);
    const struct ps_expr *variable = ps_builder_lookup(b, b->token->text);
    if (!variable || variable->kind != PS_EXPR_NUMBER)
        return ps_fail(b->err, "`%s` is neither a number nor a function of metric formulas",
                       b->token->text);
    b->token++;
    return emit(r, PS_FORMULA_NUMBER, variable->number);
}

static int read_unary(struct parser *r)
{
    bool is_negated = ps_builder_accept(r->b, "-");
    if (ps_builder_descend(r->b) < 0 || read_value(r) < 0)
        return -1;
    r->b->depth--;
    return is_negated ? emit(r, PS_FORMULA_NEGATE, 0) : 0;
}

static int read_binary(struct parser *r, size_t precedence)
{
    if (precedence == PS_PRECEDENCE_COUNT)
        return read_unary(r);
    if (read_binary(r, precedence + 1) < 0)
        return -1;
    for (enum ps_formula_op op; ps_builder_accept_operator(r->b, precedence, &op);)
        if (read_binary(r, precedence + 1) < 0 || emit(r, op, 0) < 0)
            return -1;
    return 0;
}

int ps_builder_read_formula(struct ps_builder *b, const struct ps_output_spec *output,
                            struct ps_formula *formula)
{
    struct parser r = {b, output};
    if (read_binary(&r, 0) < 0)
        return -1;
    formula->steps = ps_arena_copy(b->arena, r.steps, r.count * sizeof *r.steps, b->err);
    formula->step_count = r.count;
    return formula->steps ? 0 : -1;
}
