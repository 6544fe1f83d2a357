#include "sched/task_lease.h"

#include "proto/transport.h"

#include <math.h>

#define DURATION_WEIGHT 0.2 /* of each task, in the moving average */

void ps_task_lease_grant(struct ps_task_lease *lease, struct ps_task_queue *queue, uint64_t task,
                         uint64_t attempt, double now_ms)
{
    *lease = (struct ps_task_lease){.attempt = attempt,
                                    .queue = queue,
                                    .task = task,
                                    .leased_at_ms = now_ms,
                                    .heard_at_ms = lease->heard_at_ms};
    if (queue)
        ps_task_queue_lease(queue, ps_task_queue_find(queue, task), now_ms);
}

bool ps_task_lease_renew(struct ps_task_lease *lease, uint64_t attempt, double now_ms)
{
    if (!lease->attempt || lease->attempt != attempt)
        return false;
    lease->progressed_at_ms = now_ms;
    return true;
}

struct ps_task_queue_entry *ps_task_lease_entry(const struct ps_task_lease *lease)
{
    return lease->attempt && lease->queue ? ps_task_queue_find(lease->queue, lease->task) : NULL;
}

void ps_task_lease_note_duration(const struct ps_task_lease *lease, double now_ms)
{
    struct ps_task_queue *queue = lease->queue;
    double taken_ms = fmax(now_ms - lease->leased_at_ms, 1e-3);
    double weight = queue->typical_ms > 0 ? DURATION_WEIGHT : 1;
    queue->typical_ms += weight * (taken_ms - queue->typical_ms);
    queue->longest_ms = fmax(queue->longest_ms, taken_ms);
}

bool ps_task_lease_finish(struct ps_task_lease *lease, double now_ms)
{
    struct ps_task_queue_entry *entry = ps_task_lease_entry(lease);
    if (!entry)
        return false;
    ps_task_lease_note_duration(lease, now_ms);
    ps_task_queue_finish(lease->queue, entry);
    return true;
}

struct ps_task_queue_entry *ps_task_lease_release(struct ps_task_lease *lease)
{
    struct ps_task_queue_entry *entry = ps_task_lease_entry(lease);
    if (entry)
        ps_task_queue_release(lease->queue, entry);
    lease->attempt = 0;
    return entry;
}

bool ps_task_lease_has_expired(const struct ps_task_lease *lease, double heartbeat_timeout_ms,
                               double task_timeout_ms, double now_ms, enum ps_departure *departure,
                               struct ps_error *reason)
{
    if (now_ms - fmax(lease->heard_at_ms, lease->leased_at_ms) > heartbeat_timeout_ms) {
        *departure = PS_DEPARTURE_CUT_OFF;
        ps_error_set(reason, PS_ERROR_PASSING, "heartbeat timeout: it has been silent for %g s",
                     heartbeat_timeout_ms / 1e3);
        return true;
    }
    if (!lease->attempt ||
        now_ms - fmax(lease->progressed_at_ms, lease->leased_at_ms) <= task_timeout_ms)
        return false;
    *departure = PS_DEPARTURE_HUNG;
    ps_error_set(reason, PS_ERROR_TIMEOUT, PS_HUNG_FORMAT, task_timeout_ms / 1e3);
    return true;
}
