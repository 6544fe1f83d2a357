/* Averages the predictions of several models, and gives the mean in the form of the first model's
 * outputs, so that metrics and prediction rows treat an ensemble like one model.
 *
 * Probabilities are averaged, not logits. They are summed as logarithms, so none rounds to 0. An
 * ensemble belongs to one thread, and its buffers belong to the arena. */
#pragma once

#include "executor/executor.h"

/* Starts zeroed. */
struct ps_ensemble {
    const struct ps_model *model; /* of the first member */
    double *sums[PS_OUTPUTS_MAX];
    float *outputs[PS_OUTPUTS_MAX], *losses;
    size_t member_count; /* added to the sums so far */
};

PS_MUST_CHECK int ps_ensemble_open(struct ps_ensemble *ensemble, struct ps_arena *arena,
                                   const struct ps_model *first, size_t capacity,
                                   struct ps_error *err);

/* Fails unless the model has the same outputs and labels as the first member. */
PS_MUST_CHECK int ps_ensemble_check(const struct ps_ensemble *ensemble,
                                    const struct ps_model *model, struct ps_error *err);

/* Adds the outputs of the executor's last batch. */
void ps_ensemble_add(struct ps_ensemble *ensemble, const struct ps_executor *executor);

/* Computes `outputs` for count records, and resets the sums. Given the first member's batch as
 * `labels`, also computes `losses`: the sum of each output's log loss or squared error. */
void ps_ensemble_finish(struct ps_ensemble *ensemble, size_t count, const struct ps_batch *labels);
