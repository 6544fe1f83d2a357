/* Compares the results of two passes, within a tolerance or bit for bit. */
#pragma once

#include "trial.h"

struct op_comparison {
    double share;         /* a number may be off by this much of the largest beside it, */
    double slack;         /* and by this many times what rounding leaves of a 0 */
    char complaint[1024]; /* about the first that is further off, or empty */
};

struct op_comparison op_comparison_for(const struct op_case *c, double share);
void op_compare(struct op_comparison *comparison, const float *found, const float *wanted,
                size_t count, const char *what);
void op_compare_passes(struct op_comparison *comparison, const struct op_trial *trial,
                       const struct ps_pass *found, const struct ps_pass *wanted);
void op_assert_same_bits(const struct op_trial *trial, const struct ps_pass *a,
                         const struct ps_pass *b);

/* One named block of what a pass has computed. */
struct op_result {
    const char *name;
    float *values;
    size_t count;
    enum { OP_BY_RECORD, OP_OF_ROWS, OP_OF_TENSOR } kind;
};

/* Outputs, losses, and in training each table's and each tensor's gradient. False after the last.
 */
bool op_result_at(const struct op_trial *trial, const struct ps_pass *pass, size_t index,
                  struct op_result *result);
