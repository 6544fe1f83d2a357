/* The mean of several models' predictions, as outputs in the form of the first.
 *
 * Probabilities are averaged, not logits. They are added as logarithms, so none rounds to 0. */
#pragma once

#include "executor/executor.h"

/* Starts zeroed. */
struct ps_ensemble {
    const struct ps_model *model; /* the first */
    double *sums[PS_OUTLETS_MAX];
    float *outputs[PS_OUTLETS_MAX], *losses;
    size_t member_count; /* in the sums */
};

PS_MUST_CHECK int ps_ensemble_open(struct ps_ensemble *ensemble, struct ps_arena *arena,
                                   const struct ps_model *first, size_t capacity,
                                   struct ps_error *err);

/* Fails unless that model predicts the same things as the first. */
PS_MUST_CHECK int ps_ensemble_check(const struct ps_ensemble *ensemble,
                                    const struct ps_model *model, struct ps_error *err);

/* Adds the outputs of an engine's last batch. */
void ps_ensemble_add(struct ps_ensemble *ensemble, const struct ps_executor *engine);

/* Makes the outputs, and empties the sums. Given the first model's batch with its labels, it makes
 * the losses too: the log loss or squared error of each output, added up. */
void ps_ensemble_finish(struct ps_ensemble *ensemble, size_t count,
                        const struct ps_batch *labelled);
