/* Ends a worker process whose computation does not return.
 *
 * A thread that is stuck in a driver or on a dead mount can be neither cancelled nor joined, so
 * only a new process helps. The watchdog has a thread of its own, and any thread may call it. Time
 * that the whole process spends suspended does not count. */
#pragma once

#include "os/thread.h"
#include "proto/transport.h"

/* Called on the watchdog's thread. It must end the process, without exit handlers. */
typedef void ps_watchdog_handler(void *context, const struct ps_outcome *ending);

/* Starts zeroed but for its first two members, and must not move. */
struct ps_watchdog {
    ps_watchdog_handler *quit;
    void *context;

    struct ps_thread thread;
    sem_t stop;
    atomic_bool has_progress; /* set for each batch; whoever reports progress clears it */
    _Atomic double now_ms;    /* the watchdog's own clock, which only its thread advances */
    _Atomic double task_timeout_ms, batch_deadline_ms, exit_deadline_ms; /* infinite if unarmed */
    struct ps_outcome ending; /* set once, before exit_deadline_ms */
};

/* Block the process's signals first. Stop the watchdog even if this fails. */
PS_MUST_CHECK int ps_watchdog_start(struct ps_watchdog *watchdog, struct ps_error *err);
void ps_watchdog_stop(struct ps_watchdog *watchdog);

/* A batch begins. The next call, or ps_watchdog_disarm, is due within task_timeout_ms. */
void ps_watchdog_arm(struct ps_watchdog *watchdog, double task_timeout_ms);
void ps_watchdog_disarm(struct ps_watchdog *watchdog);

/* The worker has ended. Unless the watchdog is stopped within seconds, it quits with that ending.
 */
void ps_watchdog_expect_exit(struct ps_watchdog *watchdog, const struct ps_outcome *ending);
