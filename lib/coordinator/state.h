/* The coordinator's state, which only the files of this folder see.
 *
 * Each part has its own header and file. Message handlers merely note what happened; after each,
 * ps_coordinator_advance does whatever has become possible. */
#pragma once

#include "coordinator/leases.h"
#include "coordinator/membership.h"
#include "coordinator/shutdown.h"
#include "coordinator/sidecar.h"
#include "coordinator/snapshot_pins.h"
#include "coordinator/steps.h"
#include "coordinator/validation.h"

struct ps_coordinator {
    struct ps_coordinator_callbacks callbacks;
    const struct ps_job *job;
    struct ps_arena arena;
    double wait_ms, now_ms;
    struct ps_training_state position;
    struct ps_error last_fault;

    enum {
        PS_COORDINATOR_GATHERING, /* it waits for enough servers */
        PS_COORDINATOR_ASSIGNING, /* they set up their slices */
        PS_COORDINATOR_RESTORING,
        PS_COORDINATOR_TRAINING,
        PS_COORDINATOR_ENDED,
    } phase;
    double assign_at_ms;        /* the next generation begins no sooner */
    bool is_checkpointer_busy;  /* with a restore or a save */
    unsigned failed_save_count; /* in a row */

    struct ps_membership membership;
    struct ps_leases leases;
    struct ps_steps steps;
    struct ps_pins snapshots;
    struct ps_validation validation;
    struct ps_sidecar sidecar;
    struct ps_shutdown shutdown;
    struct ps_job_stats stats;
};

void ps_coordinator_advance(struct ps_coordinator *c);
void ps_coordinator_report(struct ps_coordinator *c, struct ps_job_event event);
PS_PRINTF(2, 3) void ps_coordinator_warn(struct ps_coordinator *c, const char *format, ...);

/* Takes the outcome of a restore or a save. Returns whether to go on from there. */
bool ps_coordinator_checkpointer_done(struct ps_coordinator *c, const struct ps_error *failure);

static inline bool ps_coordinator_is_at_last_step(const struct ps_coordinator *c)
{
    return ps_training_state_is_final(&c->position, c->job);
}
