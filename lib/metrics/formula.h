/* A metric as a formula: a postfix program over sums and means of per-record terms. Only the sums
 * depend on the data, so any formula merges exactly across workers. */
#pragma once

#include "metrics/prediction.h"
#include "tensor/exact_sum.h"

enum { PS_FORMULA_STEPS_MAX = 256 };

/* The numbers go over the wire. */
enum ps_formula_op {
    PS_FORMULA_NUMBER,

    /* The next `number` steps are the term, which is evaluated for each part of each record. */
    PS_FORMULA_SUM,
    PS_FORMULA_MEAN,

    /* Only in a term. */
    PS_FORMULA_PART,
    PS_FORMULA_LABEL,
    PS_FORMULA_PREDICTION,
    PS_FORMULA_IS_CORRECT,
    PS_FORMULA_RANK,
    PS_FORMULA_LOG_LOSS,
    PS_FORMULA_LOSS,

    /* These take one operand. The first two are only in a term, and take a position. */
    PS_FORMULA_OUTPUT,
    PS_FORMULA_PROBABILITY,
    PS_FORMULA_NEGATE,
    PS_FORMULA_ABS,
    PS_FORMULA_SQRT,
    PS_FORMULA_EXP,
    PS_FORMULA_LOG,
    PS_FORMULA_ROUND,

    /* These take two. */
    PS_FORMULA_ADD,
    PS_FORMULA_SUBTRACT,
    PS_FORMULA_MULTIPLY,
    PS_FORMULA_DIVIDE,
    PS_FORMULA_REMAINDER,
    PS_FORMULA_POWER,
    PS_FORMULA_MIN,
    PS_FORMULA_MAX,
    PS_FORMULA_LESS,
    PS_FORMULA_AT_MOST,
    PS_FORMULA_GREATER,
    PS_FORMULA_AT_LEAST,
    PS_FORMULA_EQUAL,
    PS_FORMULA_UNEQUAL,

    PS_FORMULA_IF, /* a condition, then, otherwise */
    PS_FORMULA_OP_COUNT,
};

struct ps_formula_step {
    enum ps_formula_op op;
    double number;
};

/* It owns nothing. */
struct ps_formula {
    const struct ps_formula_step *steps;
    size_t step_count;
};

/* Whether every step has its operands and a valid place, and one value is left. The functions below
 * take only valid formulas. */
bool ps_formula_is_valid(struct ps_formula formula);

/* Applies an op that takes two operands. A comparison gives 0 or 1. */
double ps_formula_binary_op(enum ps_formula_op op, double x, double y);

size_t ps_formula_sum_count(struct ps_formula formula);

/* Adds the records' terms to the sums. */
void ps_formula_add(struct ps_formula formula, struct ps_exact_sum *sums,
                    const struct ps_prediction *predictions, size_t count);

double ps_formula_value(struct ps_formula formula, const struct ps_exact_sum *sums,
                        uint64_t part_count);
