/* How a job ends: done, stopped with a last checkpoint, failed, or timed out for want of servers or
 * workers. Every member is told, so that none waits for a job that is over. */
#pragma once

#include "coordinator/coordinator.h"

struct ps_shutdown {
    bool is_stopping;       /* `outcome` takes effect once a checkpoint is saved */
    bool is_stop_requested; /* by ps-ctl stop */
    double stopped_at_ms;
    double waiting_since_ms; /* for servers or workers; NaN if none is missing */
    size_t told_worker_count;
    struct ps_outcome outcome;
    struct ps_outcome ending; /* the outcome, once the members have been told */
};

/* These end the job at once. */
void ps_shutdown_end(struct ps_coordinator *c, struct ps_outcome outcome);
void ps_shutdown_fail(struct ps_coordinator *c, const struct ps_error *failure);

/* Ends the job once a checkpoint is saved, which ps_shutdown_advance sees to. */
void ps_shutdown_begin(struct ps_coordinator *c, struct ps_outcome outcome);
void ps_shutdown_advance(struct ps_coordinator *c);

/* The last step is saved and validated. */
void ps_shutdown_finish(struct ps_coordinator *c);

/* Stops the job if servers or workers have been missing for all of --wait. */
void ps_shutdown_tick(struct ps_coordinator *c);

/* Once the job has ended: sends END to the members, and dismisses them. */
void ps_shutdown_tell_members(struct ps_coordinator *c);
