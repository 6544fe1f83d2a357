/* A worker's own copy of the weights, and its gradient. It does no I/O. */
#pragma once

#include "client/sparse_batch.h"
#include "dense/store.h"

/* Starts zeroed. */
struct ps_replica {
    const struct ps_job *job;
    float *weights, *gradient;
    struct ps_cargo cargo;

    /* With updates between pulls, the weights are this store's. */
    struct ps_store *local;
    uint64_t local_step_count;
};

/* Whether it fails or not, it must be closed. The job is borrowed. */
PS_MUST_CHECK int ps_replica_open(struct ps_replica *replica, const struct ps_job *job,
                                  struct ps_error *err);
void ps_replica_close(struct ps_replica *replica);

/* Scales the gradient down to the job's --clip. */
void ps_replica_clip(const struct ps_replica *replica);

/* Applies the gradient to a local store's weights, at that version's rate. Its optimizer's slots
 * are its own, which no pull replaces. */
PS_MUST_CHECK int ps_replica_step(struct ps_replica *replica, uint64_t version,
                                  struct ps_error *err);
