/* Validation by the training workers: one snapshot is evaluated as many small tasks, and the merged
 * metrics drive --keep-best, reduce-on-plateau and early stopping.
 *
 * The final check runs the same way, as one task that computes a training batch. */
#pragma once

#include "coordinator/coordinator.h"

struct ps_validation {
    bool is_running, is_check;
    uint64_t version;              /* of the snapshot */
    uint64_t first_task, task_end; /* numbers never repeat, so a late report finds its task done */
    struct ps_metrics sums;

    bool has_result;
    uint64_t result_version;
    struct ps_metrics result;
    double finished_at_ms;
};

/* After a restore: requests the snapshots that the lost generation still owed. */
void ps_validation_start(struct ps_coordinator *c);

/* The current version has been pinned. */
void ps_validation_begin(struct ps_coordinator *c, bool is_check);

struct ps_slice ps_validation_records(const struct ps_coordinator *c, uint64_t task);

/* Takes the metrics of a task that has just been marked as done. */
void ps_validation_take_result(struct ps_coordinator *c, const struct ps_metrics *metrics);

/* How many of --valid's records are not evaluated. */
static inline uint64_t ps_validation_omitted_count(const struct ps_job *job)
{
    return job->data[PS_DATA_VALID].record_count - job->eval_record_count;
}
