/* Which worker gets which task, and what becomes of its report. The queues, timeouts and retry
 * policy are those of sched/. */
#pragma once

#include "coordinator/coordinator.h"
#include "sched/task_lease.h"

struct ps_cluster_member;

/* What one member is working on. */
struct ps_member_work {
    enum ps_work_kind { PS_WORK_NONE, PS_WORK_TRAIN, PS_WORK_VALIDATE, PS_WORK_SIDECAR } kind;
    struct ps_task_lease lease;
    uint64_t queued_count; /* further batches of the lease, after lease.task */
    /* Sync: the batches before lease.task count only once their sum is pushed, with the last. */
    uint64_t deferred_count;
    struct ps_metrics deferred_metrics; /* only the totals */
    double granted_at_ms;
    double batch_ms; /* sync: a moving average of its time for a batch; 0 before the first */
    bool has_trained;
    uint64_t last_batch; /* that it was leased */

    bool is_idle;
    TAILQ_ENTRY(ps_cluster_member) idle_link;
    unsigned failure_count;  /* in a row */
    double backoff_until_ms; /* NaN unless it has just failed */
    bool is_starving;        /* its gradients keep being refused as too stale */
    double starves_until_ms;
};

struct ps_leases {
    struct ps_task_queue training, validation;
    TAILQ_HEAD(, ps_cluster_member) idle;
    uint64_t last_attempt;
    size_t starving_count;
    struct ps_staleness staleness;
};

void ps_leases_add_idle(struct ps_coordinator *c, struct ps_cluster_member *worker);

/* Gives the idle workers, and the sidecar evaluator, whatever tasks there are. */
void ps_leases_dispatch(struct ps_coordinator *c);

/* Ends a worker's back-off, and its claim to hold the others back, when their time is up. */
void ps_leases_tick(struct ps_coordinator *c, struct ps_cluster_member *member);

/* Takes a REPORT, a PROGRESS or a STARVING. Returns false if the message is unexpected. */
bool ps_leases_take_message(struct ps_coordinator *c, struct ps_cluster_member *member,
                            const struct ps_message *message);

/* The member is leaving, so its tasks are open again. */
void ps_leases_withdraw(struct ps_coordinator *c, struct ps_cluster_member *member,
                        enum ps_departure departure);
