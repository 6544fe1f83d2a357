#include "model/metric_formula_parser.h"

enum {
    CLASSES = 1 << PS_OUTLET_CLASSES,
    CHOICES = CLASSES | 1 << PS_OUTLET_BINARY,
    ANY = CHOICES | 1 << PS_OUTLET_VALUES,
};

struct reader {
    struct ps_builder *b;
    const struct ps_output_spec *outlet;
    struct ps_formula_step steps[PS_FORMULA_STEPS_MAX];
    size_t count;
    bool is_in_sum;
};

static const struct word {
    const char *text;
    enum ps_formula_op op;
    size_t operand_count;
    unsigned outlet_kinds; /* 0 unless it speaks of a record */
} words[] = {
    {"sum", PS_FORMULA_SUM, 1},
    {"mean", PS_FORMULA_MEAN, 1},
    {"part", PS_FORMULA_PART, 0, ANY},
    {"label", PS_FORMULA_LABEL, 0, ANY},
    {"prediction", PS_FORMULA_PREDICTION, 0, ANY},
    {"right", PS_FORMULA_IS_CORRECT, 0, CHOICES},
    {"rank", PS_FORMULA_RANK, 0, CLASSES},
    {"log_loss", PS_FORMULA_LOG_LOSS, 0, CHOICES},
    {"loss", PS_FORMULA_LOSS, 0, ANY},
    {"output", PS_FORMULA_OUTPUT, 1, ANY},
    {"probability", PS_FORMULA_PROBABILITY, 1, CHOICES},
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

/* The higher the level, the tighter it binds. */
enum { LEVEL_COUNT = 3 };
static const struct sign {
    const char *text;
    enum ps_formula_op op;
    size_t level;
} signs[] = {
    {"==", PS_FORMULA_EQUAL, 0},   {"!=", PS_FORMULA_UNEQUAL, 0},  {"<", PS_FORMULA_LESS, 0},
    {"<=", PS_FORMULA_AT_MOST, 0}, {">", PS_FORMULA_GREATER, 0},   {">=", PS_FORMULA_AT_LEAST, 0},
    {"+", PS_FORMULA_ADD, 1},      {"-", PS_FORMULA_SUBTRACT, 1},  {"*", PS_FORMULA_MULTIPLY, 2},
    {"/", PS_FORMULA_DIVIDE, 2},   {"%", PS_FORMULA_REMAINDER, 2},
};

static int read_level(struct reader *r, size_t level);

static int emit(struct reader *r, enum ps_formula_op op, double number)
{
    if (r->count == PS_FORMULA_STEPS_MAX)
        return ps_fail(r->b->err, "a metric has up to %d values and operations",
                       PS_FORMULA_STEPS_MAX);
    r->steps[r->count++] = (struct ps_formula_step){op, number};
    return 0;
}

static int read_operands(struct reader *r, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (ps_builder_expect(r->b, i ? "," : "(") < 0 || read_level(r, 0) < 0)
            return -1;
    return count ? ps_builder_expect(r->b, ")") : 0;
}

static int read_sum(struct reader *r, const struct word *word)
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

static int read_word(struct reader *r, const struct word *word)
{
    if (word->op == PS_FORMULA_SUM || word->op == PS_FORMULA_MEAN)
        return read_sum(r, word);
    if (word->outlet_kinds && !(word->outlet_kinds >> r->outlet->kind & 1))
        return ps_fail(r->b->err, "`%s` has no meaning for an output such as `%s`", word->text,
                       r->outlet->name);
    if (word->outlet_kinds && !r->is_in_sum)
        return ps_fail(r->b->err, "`%s` is of one record, so it belongs inside a sum or a mean",
                       word->text);
    bool is_of_own_part = word->outlet_kinds && word->operand_count &&
                          r->outlet->kind != PS_OUTLET_CLASSES && !ps_token_is(r->b->token, "(");
    if ((is_of_own_part ? emit(r, PS_FORMULA_PART, 0) : read_operands(r, word->operand_count)) < 0)
        return -1;
    return emit(r, word->op, 0);
}

static int read_value(struct reader *r)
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
    const struct ps_expr *bound = ps_builder_lookup(b, b->token->text);
    if (!bound || bound->kind != PS_EXPR_NUMBER)
        return ps_fail(b->err, "`%s` is no number, and no word that a metric knows",
                       b->token->text);
    b->token++;
    return emit(r, PS_FORMULA_NUMBER, bound->numbers[0]);
}

static int read_signed(struct reader *r)
{
    bool is_negated = ps_builder_accept(r->b, "-");
    if (ps_builder_descend(r->b) < 0 || read_value(r) < 0)
        return -1;
    r->b->depth--;
    return is_negated ? emit(r, PS_FORMULA_NEGATE, 0) : 0;
}

static const struct sign *accept_sign(struct reader *r, size_t level)
{
    for (size_t i = 0; i < PS_COUNT_OF(signs); i++)
        if (signs[i].level == level && ps_builder_accept(r->b, signs[i].text))
            return &signs[i];
    return NULL;
}

static int read_level(struct reader *r, size_t level)
{
    if (level == LEVEL_COUNT)
        return read_signed(r);
    if (read_level(r, level + 1) < 0)
        return -1;
    for (const struct sign *sign; (sign = accept_sign(r, level));)
        if (read_level(r, level + 1) < 0 || emit(r, sign->op, 0) < 0)
            return -1;
    return 0;
}

int ps_builder_read_formula(struct ps_builder *b, const struct ps_output_spec *outlet,
                            struct ps_formula *formula)
{
    struct reader r = {b, outlet};
    if (read_level(&r, 0) < 0)
        return -1;
    formula->steps = ps_arena_copy(b->arena, r.steps, r.count * sizeof *r.steps, b->err);
    formula->step_count = r.count;
    return formula->steps ? 0 : -1;
}
