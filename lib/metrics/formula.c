#include "metrics/formula.h"

#include <math.h>

static double (*const functions[PS_FORMULA_OP_COUNT])(double) = {[PS_FORMULA_ABS] = fabs,
                                                                 [PS_FORMULA_SQRT] = sqrt,
                                                                 [PS_FORMULA_EXP] = exp,
                                                                 [PS_FORMULA_LOG] = log,
                                                                 [PS_FORMULA_ROUND] = rint};

static bool is_sum(const struct ps_formula_step *step)
{
    return step->op == PS_FORMULA_SUM || step->op == PS_FORMULA_MEAN;
}

static struct ps_formula term_of(const struct ps_formula_step *sum)
{
    return (struct ps_formula){sum + 1, (size_t)sum->number};
}

static size_t operand_count(enum ps_formula_op op)
{
    if (op < PS_FORMULA_ADD)
        return op < PS_FORMULA_OUTPUT ? 0 : 1;
    return op == PS_FORMULA_IF ? 3 : 2;
}

static bool is_valid(struct ps_formula f, bool is_term)
{
    size_t depth = 0;
    for (size_t i = 0; i < f.step_count; i++) {
        const struct ps_formula_step *step = &f.steps[i];
        bool needs_record = step->op >= PS_FORMULA_PART && step->op <= PS_FORMULA_PROBABILITY;
        if (step->op >= PS_FORMULA_OP_COUNT || depth < operand_count(step->op) ||
            (needs_record && !is_term))
            return false;
        depth = depth - operand_count(step->op) + 1;
        if (!is_sum(step))
            continue;
        if (is_term || !(step->number >= 1 && step->number < (double)(f.step_count - i)) ||
            !is_valid(term_of(step), true))
            return false;
        i += term_of(step).step_count;
    }
    return depth == 1;
}

bool ps_formula_is_valid(struct ps_formula f)
{
    return f.step_count <= PS_FORMULA_STEPS_MAX && is_valid(f, false);
}

size_t ps_formula_sum_count(struct ps_formula f)
{
    size_t count = 0;
    for (size_t i = 0; i < f.step_count; i++)
        count += is_sum(&f.steps[i]);
    return count;
}

/* `position` is the operand, for the ops that take one. */
static double read_record(enum ps_formula_op op, const struct ps_prediction *p, size_t part,
                          double position)
{
    if (op >= PS_FORMULA_OUTPUT && !(position >= 0 && position < (double)p->count))
        return NAN;
    switch (op) {
    case PS_FORMULA_OUTPUT:
        return p->outputs[(size_t)position];
    case PS_FORMULA_PROBABILITY:
        return ps_prediction_probability(p, (size_t)position);
    case PS_FORMULA_PART:
        return (double)part;
    case PS_FORMULA_LABEL:
        return ps_prediction_label(p, part);
    case PS_FORMULA_PREDICTION:
        return ps_prediction_value(p, part);
    case PS_FORMULA_IS_CORRECT:
        return ps_prediction_is_correct(p);
    case PS_FORMULA_RANK:
        return ps_prediction_rank(p);
    case PS_FORMULA_LOG_LOSS:
        return ps_prediction_log_loss(p, part);
    default:
        return p->loss;
    }
}

double ps_formula_binary_op(enum ps_formula_op op, double x, double y)
{
    if (isnan(x) || isnan(y))
        return NAN;
    switch (op) {
    case PS_FORMULA_ADD:
        return x + y;
    case PS_FORMULA_SUBTRACT:
        return x - y;
    case PS_FORMULA_MULTIPLY:
        return x * y;
    case PS_FORMULA_DIVIDE:
        return x / y;
    case PS_FORMULA_REMAINDER:
        return fmod(x, y);
    case PS_FORMULA_POWER:
        return y == 2 ? x * x : pow(x, y);
    case PS_FORMULA_MIN:
        return fmin(x, y);
    case PS_FORMULA_MAX:
        return fmax(x, y);
    case PS_FORMULA_LESS:
        return x < y;
    case PS_FORMULA_AT_MOST:
        return x <= y;
    case PS_FORMULA_GREATER:
        return x > y;
    case PS_FORMULA_AT_LEAST:
        return x >= y;
    case PS_FORMULA_EQUAL:
        return x == y;
    default:
        return x != y;
    }
}

/* For a step that needs neither a record nor a sum. */
static double apply(const struct ps_formula_step *step, const double *operands)
{
    if (step->op == PS_FORMULA_NUMBER)
        return step->number;
    if (step->op == PS_FORMULA_IF && isnan(operands[0]))
        return NAN;
    if (step->op == PS_FORMULA_IF)
        return operands[0] != 0 ? operands[1] : operands[2];
    if (step->op >= PS_FORMULA_ADD)
        return ps_formula_binary_op(step->op, operands[0], operands[1]);
    return step->op == PS_FORMULA_NEGATE ? -operands[0] : functions[step->op](operands[0]);
}

static double run_term(struct ps_formula term, const struct ps_prediction *p, size_t part,
                       double *stack)
{
    double *top = stack;
    for (const struct ps_formula_step *s = term.steps; s < term.steps + term.step_count; s++) {
        top -= operand_count(s->op);
        if (s->op >= PS_FORMULA_PART && s->op <= PS_FORMULA_PROBABILITY)
            *top = read_record(s->op, p, part, *top);
        else
            *top = apply(s, top);
        top++;
    }
    return *stack;
}

void ps_formula_add(struct ps_formula f, struct ps_exact_sum *sums,
                    const struct ps_prediction *predictions, size_t count)
{
    double stack[PS_FORMULA_STEPS_MAX]; /* a slice may call this for every record */
    memset(stack, 0, f.step_count * sizeof *stack);
    for (size_t i = 0; i < f.step_count; i++) {
        if (!is_sum(&f.steps[i]))
            continue;
        struct ps_formula term = term_of(&f.steps[i]);
        for (const struct ps_prediction *p = predictions; p < predictions + count; p++)
            for (size_t part = 0; part < ps_prediction_part_count(p); part++)
                ps_exact_sum_add(sums, run_term(term, p, part, stack));
        sums++;
    }
}

double ps_formula_value(struct ps_formula f, const struct ps_exact_sum *sums, uint64_t part_count)
{
    double stack[PS_FORMULA_STEPS_MAX] = {0}, *top = stack;
    for (const struct ps_formula_step *s = f.steps; s < f.steps + f.step_count; s++, top++) {
        if (is_sum(s)) {
            *top = ps_exact_sum_value(sums++) / (s->op == PS_FORMULA_MEAN ? (double)part_count : 1);
            s += term_of(s).step_count;
        } else {
            top -= operand_count(s->op);
            *top = apply(s, top);
        }
    }
    return *stack;
}
