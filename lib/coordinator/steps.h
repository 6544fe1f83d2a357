/* Turns finished batches into global steps.
 *
 * In sync mode a step is committed once all of its micro-batches are done. In async mode the
 * servers have applied each batch already, and the coordinator only counts it. */
#pragma once

#include "coordinator/coordinator.h"

struct ps_steps {
    uint64_t limit;            /* the version at which training next pauses */
    uint64_t supplied_version; /* the last that a stream has records for */
    bool has_trained_batch;
    uint64_t trained_batch; /* the latest that gave a gradient */
    struct ps_metrics epoch_metrics;

    /* Of the step under way. A checkpoint that is taken meanwhile leaves all this out. */
    uint64_t *attempts; /* by micro-batch */
    struct ps_metrics metrics;
    uint64_t skipped_batch_count, skipped_record_count;
    bool is_measuring; /* the servers add up the gradient's squares, for --clip */
    struct ps_exact_sum squares;
};

/* Goes on from the position that was restored. */
void ps_steps_start(struct ps_coordinator *c);

/* `done` has the batches' metrics. In async mode there is one batch, and `done` also has its worker
 * and staleness. */
void ps_steps_take(struct ps_coordinator *c, struct ps_slice batches, uint64_t attempt,
                   struct ps_job_event done);
void ps_steps_skip(struct ps_coordinator *c, uint64_t batch);

/* Commits a sync step if it is complete. */
void ps_steps_advance(struct ps_coordinator *c);

/* Brings the limit as near as can be, for a snapshot. */
void ps_steps_pause(struct ps_coordinator *c);

/* Lets training go on from the limit. */
void ps_steps_resume(struct ps_coordinator *c);

/* Whether no step has been made for too long, counting from no earlier than since_ms. */
bool ps_steps_have_stalled(const struct ps_coordinator *c, double since_ms);
