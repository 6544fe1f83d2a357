#include "runtime/worker/watchdog.h"

#include "os/clock.h"

#include <math.h>

enum {
    TICK_MS = 250,
    /* The scheduler must notice the timeout first, or it would take the exit for a crash. */
    GRACE_MS = 2000,
    EXIT_MS = 5000,
};

static void quit_if_overdue(const struct ps_watchdog *w)
{
    if (w->now_ms < w->batch_deadline_ms && w->now_ms < w->exit_deadline_ms)
        return;
    struct ps_outcome hung = {PS_ROLE_FAULTED};
    ps_error_set(&hung.error, PS_ERROR_TIMEOUT, PS_HUNG_FORMAT, w->task_timeout_ms / 1e3);
    w->quit(w->context, isinf(w->exit_deadline_ms) ? &hung : &w->ending);
}

/* Counts ticks and reads no elapsed time, so that a suspension counts as one tick. */
static void run(void *context)
{
    struct ps_watchdog *w = context;
    for (;;) {
        struct timespec deadline = ps_clock_deadline_after(TICK_MS);
        if (sem_clockwait(&w->stop, CLOCK_MONOTONIC, &deadline) == 0)
            return;
        w->now_ms = w->now_ms + TICK_MS;
        quit_if_overdue(w);
    }
}

int ps_watchdog_start(struct ps_watchdog *w, struct ps_error *err)
{
    w->batch_deadline_ms = w->exit_deadline_ms = INFINITY;
    sem_init(&w->stop, 0, 0);
    return ps_thread_start(&w->thread, run, w, err);
}

void ps_watchdog_stop(struct ps_watchdog *w)
{
    sem_post(&w->stop);
    ps_thread_join(&w->thread);
    sem_destroy(&w->stop);
}

void ps_watchdog_arm(struct ps_watchdog *w, double task_timeout_ms)
{
    w->task_timeout_ms = task_timeout_ms;
    w->batch_deadline_ms = w->now_ms + task_timeout_ms + GRACE_MS;
    w->has_progress = true;
}

void ps_watchdog_disarm(struct ps_watchdog *w)
{
    w->batch_deadline_ms = INFINITY;
}

void ps_watchdog_expect_exit(struct ps_watchdog *w, const struct ps_outcome *ending)
{
    w->ending = *ending;
    w->exit_deadline_ms = w->now_ms + EXIT_MS;
}
