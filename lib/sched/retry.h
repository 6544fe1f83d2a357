/* The retry policy: how often a task may fail, or lose its worker, before it is given up.
 *
 * One broken machine says nothing about a task, so failures count by distinct workers, and a task
 * may outlive several workers. */
#pragma once

#include "base/error.h"

enum { PS_RETRY_WORKERS_MAX = 3, PS_HANGS_MAX = 3 };

/* How a worker or a server leaves. */
enum ps_departure {
    PS_DEPARTURE_DISMISSED, /* by the scheduler or by a stop signal */
    PS_DEPARTURE_CUT_OFF,   /* it missed its heartbeats, or could not reach a server */
    PS_DEPARTURE_DIED,      /* perhaps because of its task */
    PS_DEPARTURE_HUNG,      /* it is alive, and does not finish its batch */
};

/* What has gone wrong with one task. Starts zeroed. */
struct ps_retry {
    double first_at_ms;
    unsigned failure_count, death_count, cut_off_count, hang_count;
    unsigned failed_worker_count;
    uint64_t failed_workers[PS_RETRY_WORKERS_MAX]; /* their ids */
};

bool ps_retry_is_clean(const struct ps_retry *retry);

/* A worker has reported that the task failed. */
void ps_retry_note_failure(struct ps_retry *retry, uint64_t worker_id, double now_ms);
bool ps_retry_has_failed_on(const struct ps_retry *retry, uint64_t worker_id);

/* The task's worker has left, for that reason. Fails once the task should not be tried again: with
 * PS_ERROR_TIMEOUT if a restart may help. A network gets at least wait_ms to come back. */
PS_MUST_CHECK int ps_retry_note_departure(struct ps_retry *retry, enum ps_departure departure,
                                          const char *reason, double now_ms, double wait_ms,
                                          struct ps_error *err);
