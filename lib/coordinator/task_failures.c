#include "coordinator/task_failures.h"

#include "coordinator/state.h"

enum {
    FAILURES_MAX = 3,
    NEWCOMERS_MS = 3000, /* for the workers that are expected to join and try the task too */
};

void ps_task_failures_end_job(struct ps_coordinator *c, const struct ps_cluster_member *worker,
                              enum ps_error_kind kind, const char *reason)
{
    struct ps_error err;
    uint64_t task = worker->work.lease.task;
    ps_error_set(&err, kind, "%s (%s, at global step %ju, on ", reason, worker->name,
                 (uintmax_t)c->position.version);
    if (worker->work.kind == PS_WORK_TRAIN) {
        c->callbacks.name_records(c->callbacks.context, task, &err);
    } else if (c->validation.is_check) {
        c->callbacks.name_records(c->callbacks.context, c->steps.trained_batch, &err);
    } else {
        struct ps_slice records = ps_validation_records(c, task);
        ps_error_append(&err, "validation records %zu to %zu", records.first, records.end - 1);
    }
    ps_error_append(&err, ")");
    /* After a timeout the state is sound, so it is saved for the next start. */
    if (kind == PS_ERROR_TIMEOUT)
        ps_shutdown_begin(c, (struct ps_outcome){PS_ROLE_FAILED, .error = err});
    else
        ps_shutdown_fail(c, &err);
}

static void report(struct ps_coordinator *c, enum ps_job_event_kind kind,
                   const struct ps_cluster_member *worker, const char *reason)
{
    const uint64_t *batch = worker->work.kind == PS_WORK_TRAIN ? &worker->work.lease.task : NULL;
    ps_coordinator_report(
        c, (struct ps_job_event){kind, .who = worker->name, .text = reason, .batch = batch});
}

static void give_up(struct ps_coordinator *c, const struct ps_cluster_member *worker,
                    struct ps_task_queue_entry *entry, enum ps_error_kind kind, const char *reason)
{
    uint64_t skipped_count = c->position.skipped_batch_count + c->steps.skipped_batch_count;
    if (worker->work.kind != PS_WORK_TRAIN || skipped_count >= c->job->options.skip_limit) {
        ps_task_failures_end_job(c, worker, kind, reason);
        return;
    }
    report(c, PS_EVENT_SKIP, worker, reason);
    ps_task_queue_finish(&c->leases.training, entry);
    ps_steps_skip(c, worker->work.lease.task);
}

void ps_task_failures_note_failure(struct ps_coordinator *c, const struct ps_cluster_member *worker,
                                   struct ps_task_queue_entry *entry, const char *reason)
{
    report(c, PS_EVENT_RETRY, worker, reason);
    if (!entry)
        return;
    struct ps_retry *retry = &entry->retry;
    ps_retry_note_failure(retry, worker->id, c->now_ms);
    double failing_ms = c->now_ms - retry->first_at_ms;
    size_t ready_count = c->membership.ready_worker_count;
    bool expects_newcomers = ready_count < c->job->options.workers && failing_ms <= NEWCOMERS_MS;
    bool have_enough_tried = retry->failed_worker_count == PS_RETRY_WORKERS_MAX ||
                             (retry->failed_worker_count >= ready_count && !expects_newcomers);
    if (retry->failure_count >= FAILURES_MAX && (have_enough_tried || failing_ms > c->wait_ms))
        give_up(c, worker, entry, PS_ERROR_FAILED, reason);
}

void ps_task_failures_note_departure(struct ps_coordinator *c,
                                     const struct ps_cluster_member *worker,
                                     struct ps_task_queue_entry *entry, enum ps_departure departure)
{
    struct ps_error err;
    if (ps_retry_note_departure(&entry->retry, departure, c->last_fault.text, c->now_ms, c->wait_ms,
                                &err) == 0)
        return;
    /* A broken network is no fault of the batch, so skipping the batch would not help. */
    if (departure == PS_DEPARTURE_CUT_OFF)
        ps_task_failures_end_job(c, worker, err.kind, err.text);
    else
        give_up(c, worker, entry, err.kind, err.text);
}
