/* One metric's sums. A meter says all that its value needs, so that a process without the model can
 * merge and report it. */
#pragma once

#include "metrics/auc.h"
#include "metrics/metric_spec.h"

enum { PS_ACCUMULATOR_NAME_SIZE = 256 };

struct ps_accumulator {
    char name[PS_ACCUMULATOR_NAME_SIZE];
    enum ps_metric_kind kind;
    enum ps_sense sense;
    enum ps_average average;
    bool is_minor;
    bool omits_unseen; /* a class that was neither labelled nor predicted is not averaged */
    size_t width;      /* a formula's steps, or the classes that are judged */

    struct ps_formula_step *steps;
    struct ps_exact_sum *sums;
    uint64_t part_count;

    /* A confusion matrix is [label, prediction]; the others have [width] of hits, predictions and
     * labels. */
    uint64_t *counts;

    struct ps_auc *ranks; /* [width], or NULL once it is settled */
    double settled_area;
};

/* Whether it fails or not, the meter must be closed. `prefix` and a dot go before the gauge's name,
 * unless it is NULL. */
PS_MUST_CHECK int ps_accumulator_open(struct ps_accumulator *meter,
                                      const struct ps_metric_spec *gauge,
                                      const struct ps_output_spec *outlet, const char *prefix,
                                      struct ps_error *err);

/* Likewise, an empty one of the same make. */
PS_MUST_CHECK int ps_accumulator_open_like(struct ps_accumulator *meter,
                                           const struct ps_accumulator *other,
                                           struct ps_error *err);
void ps_accumulator_close(struct ps_accumulator *meter);

/* The guess is normalised. A lack of memory shows in ps_accumulator_check. */
void ps_accumulator_add(struct ps_accumulator *meter, const struct ps_metric_spec *gauge,
                        const struct ps_guess *guess);
PS_MUST_CHECK int ps_accumulator_check(const struct ps_accumulator *meter, struct ps_error *err);

/* Fails unless they are of one make, and not settled. */
PS_MUST_CHECK int ps_accumulator_merge(struct ps_accumulator *meter,
                                       const struct ps_accumulator *other, struct ps_error *err);

/* Lets go of what grows with the records, and keeps the value. */
void ps_accumulator_finalize(struct ps_accumulator *meter);

/* NaN if it is undefined, and for a confusion matrix. */
double ps_accumulator_value(const struct ps_accumulator *meter);

void ps_accumulator_put(struct ps_buffer *buffer, const struct ps_accumulator *meter);

/* Whether the cursor fails or not, the meter must be closed. */
void ps_accumulator_get(struct ps_cursor *cursor, struct ps_accumulator *meter);
