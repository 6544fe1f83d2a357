#include "runtime/worker/watchdog.h"

#include "base/memory.h"
#include "os/clock.h"
#include "os/thread.h"

#include <math.h>
#include <stdlib.h>

enum {
    TICK_MS = 250,
    /* The scheduler must notice the timeout first, or it would take the exit for a crash. */
    GRACE_MS = 2000,
    EXIT_MS = 5000,
};

struct ps_watchdog {
    ps_quitter *quit;
    void *context;
    struct ps_thread thread;

    pthread_mutex_t lock;
    pthread_cond_t closed;
    bool is_closing, has_progress;
    double task_timeout_ms;
    double batch_left_ms, exit_left_ms; /* infinite while no batch, or no exit, is awaited */
    struct ps_ending ending;            /* once the exit is awaited */
};

static void quit_if_overdue(const struct ps_watchdog *w)
{
    if (w->batch_left_ms > 0 && w->exit_left_ms > 0)
        return;
    struct ps_ending ending = w->ending;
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
        struct timespec deadline = ps_clock_moment_in(TICK_MS);
        if (pthread_cond_clockwait(&w->closed, &w->lock, CLOCK_MONOTONIC, &deadline) != 0) {
            w->batch_left_ms -= TICK_MS;
            w->exit_left_ms -= TICK_MS;
        }
    }
    pthread_mutex_unlock(&w->lock);
}

struct ps_watchdog *ps_watchdog_new(ps_quitter *quit, void *context, struct ps_error *err)
{
    struct ps_watchdog *w = ps_allocate(1, sizeof *w, err);
    if (!w)
        return NULL;
    w->quit = quit;
    w->context = context;
    w->batch_left_ms = w->exit_left_ms = INFINITY;
    pthread_mutex_init(&w->lock, NULL);
    pthread_cond_init(&w->closed, NULL);
    if (ps_thread_start(&w->thread, run, w, err) == 0)
        return w;
    ps_watchdog_free(w);
    return NULL;
}

void ps_watchdog_free(struct ps_watchdog *w)
{
    if (!w)
        return;
    pthread_mutex_lock(&w->lock);
    w->is_closing = true;
    pthread_cond_signal(&w->closed);
    pthread_mutex_unlock(&w->lock);
    ps_thread_join(&w->thread);
    pthread_cond_destroy(&w->closed);
    pthread_mutex_destroy(&w->lock);
    free(w);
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

bool ps_watchdog_take_progress(struct ps_watchdog *w)
{
    pthread_mutex_lock(&w->lock);
    bool has_progress = w->has_progress;
    w->has_progress = false;
    pthread_mutex_unlock(&w->lock);
    return has_progress;
}

void ps_watchdog_expect_exit(struct ps_watchdog *w, const struct ps_ending *ending)
{
    pthread_mutex_lock(&w->lock);
    w->ending = *ending;
    w->exit_left_ms = EXIT_MS;
    pthread_mutex_unlock(&w->lock);
}
