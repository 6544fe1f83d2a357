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
    if (w->batch_left_ms > 0 && w->exit_left_ms > 0)
        return;
    struct ps_outcome ending = w->ending;
    if (ending.kind == PS_RUNNING) {
        ending.kind = PS_ROLE_FAULTED;
        ps_error_set(&ending.error, PS_ERROR_TIMEOUT, PS_HUNG_FORMAT, w->task_timeout_ms / 1e3);
    }
    w->quit(w->context, &ending);
}

/* Counts ticks and reads no elapsed time, so that a suspension counts as one tick. */
static void run(void *context)
{
    struct ps_watchdog *w = context;
    pthread_mutex_lock(&w->lock);
    while (!w->is_closing) {
        quit_if_overdue(w);
        struct timespec deadline = ps_clock_deadline_after(TICK_MS);
        if (pthread_cond_clockwait(&w->closed, &w->lock, CLOCK_MONOTONIC, &deadline) != 0) {
            w->batch_left_ms -= TICK_MS;
            w->exit_left_ms -= TICK_MS;
        }
    }
    pthread_mutex_unlock(&w->lock);
}

int ps_watchdog_start(struct ps_watchdog *w, struct ps_error *err)
{
    w->batch_left_ms = w->exit_left_ms = INFINITY;
    pthread_mutex_init(&w->lock, NULL);
    pthread_cond_init(&w->closed, NULL);
    return ps_thread_start(&w->thread, run, w, err);
}

void ps_watchdog_stop(struct ps_watchdog *w)
{
    pthread_mutex_lock(&w->lock);
    w->is_closing = true;
    pthread_cond_signal(&w->closed);
    pthread_mutex_unlock(&w->lock);
    ps_thread_join(&w->thread);
    pthread_cond_destroy(&w->closed);
    pthread_mutex_destroy(&w->lock);
}

void ps_watchdog_arm(struct ps_watchdog *w, double task_timeout_ms)
{
    pthread_mutex_lock(&w->lock);
    w->task_timeout_ms = task_timeout_ms;
    w->batch_left_ms = task_timeout_ms + GRACE_MS;
    w->has_progress = true;
    pthread_mutex_unlock(&w->lock);
}

void ps_watchdog_disarm(struct ps_watchdog *w)
{
    pthread_mutex_lock(&w->lock);
    w->batch_left_ms = INFINITY;
    pthread_mutex_unlock(&w->lock);
}

void ps_watchdog_expect_exit(struct ps_watchdog *w, const struct ps_outcome *ending)
{
    pthread_mutex_lock(&w->lock);
    w->ending = *ending;
    w->exit_left_ms = EXIT_MS;
    pthread_mutex_unlock(&w->lock);
}
