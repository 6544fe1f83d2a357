/* Decides whether a checkpoint is regular, because --checkpoint-every, the job's end or a user
 * asked for it, or only interim (see checkpoint/retention.h). It does no I/O. */
#pragma once

#include "coordinator/coordinator.h"

struct ps_checkpoint_policy {
    double regular_at_ms;       /* when the last regular checkpoint, or the job, began */
    uint64_t requested_version; /* the first checkpoint from here on is regular; 0 for none */
};

/* Whether a checkpoint of that version satisfies the pending request. If so, clears the request. */
bool ps_checkpoint_policy_meets_request(struct ps_checkpoint_policy *policy, uint64_t version);

/* Records a save that begins at now_ms. Returns whether its checkpoint is regular. */
bool ps_checkpoint_policy_begin_save(struct ps_checkpoint_policy *policy, const struct ps_job *job,
                                     const struct ps_training_state *position, double now_ms);
