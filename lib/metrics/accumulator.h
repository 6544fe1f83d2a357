/* The running sums of one metric, like the state of a Keras or TorchMetrics metric. The sums are
 * exact, so accumulators from any number of workers merge to the same value.
 *
 * An accumulator describes itself, so that a process without the model can merge and report it. It
 * owns its arrays, and belongs to one thread. */
#pragma once

#include "metrics/auc.h"
#include "metrics/metric_spec.h"

enum { PS_ACCUMULATOR_NAME_SIZE = 256 };

struct ps_accumulator {
    char name[PS_ACCUMULATOR_NAME_SIZE];
    enum ps_metric_kind kind;
    enum ps_metric_direction direction;
    enum ps_average average;
    bool is_minor;
    bool omits_unseen; /* a class that was neither labelled nor predicted is not averaged */
    size_t width;      /* the formula's steps, or the classes that are evaluated */

    struct ps_formula_step *steps;
    struct ps_exact_sum *sums; /* of a formula, normalized entropy or calibration */
    uint64_t part_count;

    /* A confusion matrix is [label, prediction]. Precision, recall and F1 have [width] each of true
     * positives, predicted positives and labelled positives. For a calibration curve, see
     * metrics/calibration_curve.h. */
    uint64_t *counts;

    struct ps_auc *aucs; /* [width], of an area; NULL once it is finalised */
    double final_auc;
};

/* The accumulator must be closed even after a failure. Its name is the spec's, behind `prefix` and
 * a dot unless `prefix` is NULL. */
PS_MUST_CHECK int ps_accumulator_open(struct ps_accumulator *accumulator,
                                      const struct ps_metric_spec *spec,
                                      const struct ps_output_spec *output, const char *prefix,
                                      struct ps_error *err);

/* The same, for an empty accumulator of the same metric as `other`. */
PS_MUST_CHECK int ps_accumulator_open_like(struct ps_accumulator *accumulator,
                                           const struct ps_accumulator *other,
                                           struct ps_error *err);
void ps_accumulator_close(struct ps_accumulator *accumulator);

/* The bytes that it takes before it has any record. */
size_t ps_accumulator_size(const struct ps_accumulator *accumulator);

/* The predictions must be normalised. ps_accumulator_check reports a failed allocation. */
void ps_accumulator_add(struct ps_accumulator *accumulator, const struct ps_metric_spec *spec,
                        const struct ps_prediction *predictions, size_t count);
PS_MUST_CHECK int ps_accumulator_check(const struct ps_accumulator *accumulator,
                                       struct ps_error *err);

/* Fails unless both accumulate the same metric, and neither is finalised. */
PS_MUST_CHECK int ps_accumulator_merge(struct ps_accumulator *accumulator,
                                       const struct ps_accumulator *other, struct ps_error *err);

/* Computes the value, and frees the state that grows with the number of records. */
void ps_accumulator_finalize(struct ps_accumulator *accumulator);

/* NaN if the metric is undefined, or is not a scalar. */
double ps_accumulator_value(const struct ps_accumulator *accumulator);

void ps_accumulator_put(struct ps_buffer *buffer, const struct ps_accumulator *accumulator);

/* The accumulator must be closed even if the cursor fails. */
void ps_accumulator_get(struct ps_cursor *cursor, struct ps_accumulator *accumulator);
