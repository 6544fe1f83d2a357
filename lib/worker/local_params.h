/* A worker's own copy of the weights, and its gradient. It does no I/O. */
#pragma once

#include "client/sparse_batch.h"
#include "dense/store.h"

/* Starts zeroed. */
struct ps_local_params {
    const struct ps_job *job;
    float *weights, *gradient;
    struct ps_sparse_batch sparse_batch;

    /* With updates between pulls, the weights are this store's. */
    struct ps_store *local;
    uint64_t local_step_count;
};

/* Whether it fails or not, it must be closed. The job is borrowed. */
PS_MUST_CHECK int ps_local_params_open(struct ps_local_params *replica, const struct ps_job *job,
                                       struct ps_error *err);
void ps_local_params_close(struct ps_local_params *replica);

/* Scales the gradient down to the job's --clip. */
void ps_local_params_clip(const struct ps_local_params *replica);

/* Applies the gradient to a local store's weights, at that version's rate. Its optimizer's slots
 * are its own, which no pull replaces. */
PS_MUST_CHECK int ps_local_params_step(struct ps_local_params *replica, uint64_t version,
                                       struct ps_error *err);
