/* What the coordinator does about a task that fails or loses its worker: try it again, skip its
 * batch under --skip-limit, or end the job with an error that names the records. */
#pragma once

#include "coordinator/membership.h"

/* `entry` is the worker's task, which is released already. It is NULL if the task is done. */
void ps_task_failures_note_failure(struct ps_coordinator *c, const struct ps_cluster_member *worker,
                                   struct ps_task_queue_entry *entry, const char *reason);
void ps_task_failures_note_departure(struct ps_coordinator *c,
                                     const struct ps_cluster_member *worker,
                                     struct ps_task_queue_entry *entry,
                                     enum ps_departure departure);

void ps_task_failures_end_job(struct ps_coordinator *c, const struct ps_cluster_member *worker,
                              enum ps_error_kind kind, const char *reason);
