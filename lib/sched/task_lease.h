/* One worker's lease on a task, and the two timeouts that end it.
 *
 * A worker that misses its heartbeats is dead or cut off. A worker that sends them but makes no
 * progress is hung. Every lease has its own attempt number, which fences off late results. */
#pragma once

#include "sched/task_queue.h"

/* Starts zeroed. */
struct ps_task_lease {
    uint64_t attempt;            /* 0 while the worker holds no task */
    struct ps_task_queue *queue; /* NULL for a task that no queue holds */
    uint64_t task;
    double leased_at_ms, progressed_at_ms;
    double heard_at_ms; /* the owner sets this at each of the worker's messages */
};

/* The task must be open or leased, if it has a queue. */
void ps_task_lease_grant(struct ps_task_lease *lease, struct ps_task_queue *queue, uint64_t task,
                         uint64_t attempt, double now_ms);

/* The worker has sent a result or progress, which restarts the task timeout. Returns false if the
 * attempt is not the current one. */
bool ps_task_lease_renew(struct ps_task_lease *lease, uint64_t attempt, double now_ms);

/* The leased task, or NULL if there is none or another worker has done it. */
struct ps_task_queue_entry *ps_task_lease_entry(const struct ps_task_lease *lease);

/* Adds the time since leased_at_ms to the queue's durations. */
void ps_task_lease_note_duration(const struct ps_task_lease *lease, double now_ms);

/* Marks the task as done, and notes its duration. Returns false if another result came first. */
bool ps_task_lease_finish(struct ps_task_lease *lease, double now_ms);

/* Ends the lease. Returns the task if it is still to be done. */
struct ps_task_queue_entry *ps_task_lease_release(struct ps_task_lease *lease);

/* Returns whether a timeout has passed, and then says which in `departure` and `reason`. */
bool ps_task_lease_has_expired(const struct ps_task_lease *lease, double heartbeat_timeout_ms,
                               double task_timeout_ms, double now_ms, enum ps_departure *departure,
                               struct ps_error *reason);
