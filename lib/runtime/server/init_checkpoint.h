/* Warm start: loads a new job's initial weights, optimizer state and embedding rows from the --init
 * checkpoint onto the servers.
 *
 * The state is kept until the job has a checkpoint of its own, because a recovery loads it again.
 * It belongs to one thread at a time. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "model/widening.h"
#include "rpc/blocking_client.h"

/* Starts zeroed. */
struct ps_init_checkpoint {
    float *weights; /* followed by each optimizer slot that is inherited; NULL without --init */
    size_t vector_count;
    struct ps_checkpoint *checkpoint; /* if it has tables, which stay on disk */
};

/* Takes ownership of the checkpoint, and copies its step counts into the job's layout. Close `init`
 * even if this fails. */
PS_MUST_CHECK int ps_init_checkpoint_open(struct ps_init_checkpoint *init,
                                          struct ps_checkpoint *checkpoint,
                                          const struct ps_job *job,
                                          const struct ps_widening *widening, struct ps_error *err);
void ps_init_checkpoint_close(struct ps_init_checkpoint *init);

PS_MUST_CHECK int ps_init_checkpoint_load(const struct ps_init_checkpoint *init,
                                          struct ps_blocking_client *client,
                                          const struct ps_job *job, struct ps_error *err);
