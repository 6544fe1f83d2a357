/* A worker's copy of the dense weights, and its gradient. With --pull-every above 1 it also runs a
 * local optimizer between pulls (local SGD). It does no I/O. */
#pragma once

#include "client/sparse_batch.h"
#include "dense/param_store.h"

/* Starts zeroed. */
struct ps_local_params {
    const struct ps_job *job;
    float *weights, *gradient;

    /* While one batch is pushed and the weights are pulled again, the next computes on the others.
     * Both are NULL unless the job overlaps its pushes. */
    float *spare_weights, *spare_gradient;

    /* With local steps, this store owns the weights. */
    struct ps_param_store *local;
    uint64_t local_step_count;
};

/* Close the params even if this fails. The job is borrowed. */
PS_MUST_CHECK int ps_local_params_open(struct ps_local_params *params, const struct ps_job *job,
                                       struct ps_error *err);
void ps_local_params_close(struct ps_local_params *params);

/* Scales a batch's gradient down to the job's --clip. */
void ps_local_params_clip(const struct ps_local_params *params, float *gradient,
                          const struct ps_sparse_batch *rows);

/* Takes a local step at that version's learning rate. No pull replaces the local optimizer state.
 */
PS_MUST_CHECK int ps_local_params_step(struct ps_local_params *params, uint64_t version,
                                       struct ps_error *err);
