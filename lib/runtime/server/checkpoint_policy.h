/* Tells the checkpoints that a job's options or its user ask for from the interim ones of
 * checkpoint/retention.h. It does no I/O. */
#pragma once

#include "coordinator/coordinator.h"

struct ps_save_plan {
    double regular_at_ms;       /* of the last regular checkpoint, or of the start */
    uint64_t requested_version; /* the first checkpoint from here on is regular; 0 for none */
};

/* Whether a checkpoint of that version is the one that was requested, which ends the request. */
bool ps_save_plan_meets_request(struct ps_save_plan *plan, uint64_t version);

/* Notes a save that begins now. Returns whether its checkpoint is a regular one. */
bool ps_save_plan_take(struct ps_save_plan *plan, const struct ps_job *job,
                       const struct ps_position *position, double now_ms);
