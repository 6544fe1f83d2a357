#include "runtime/worker/input_thread.h"

static void run(void *context)
{
    struct ps_input_thread *t = context;
    ps_thread_mark_as_batch();
    pthread_mutex_lock(&t->lock);
    while (t->state == PS_LOAD_RUNNING || !t->is_ending) {
        if (t->state != PS_LOAD_RUNNING) {
            pthread_cond_wait(&t->changed, &t->lock);
            continue;
        }
        pthread_mutex_unlock(&t->lock);
        ps_watchdog_arm(&t->watchdog, t->timeout_ms);
        t->sets = t->load(t->context, &t->task, &t->error);
        ps_watchdog_disarm(&t->watchdog);
        pthread_mutex_lock(&t->lock);
        t->state = PS_LOAD_ENDED;
        pthread_mutex_unlock(&t->lock);
        pthread_cond_broadcast(&t->changed);
        ps_loop_wake(t->loop);
        pthread_mutex_lock(&t->lock);
    }
    pthread_mutex_unlock(&t->lock);
}

int ps_input_thread_start(struct ps_input_thread *t, struct ps_error *err)
{
    pthread_mutex_init(&t->lock, NULL);
    pthread_cond_init(&t->changed, NULL);
    if (ps_watchdog_start(&t->watchdog, err) < 0)
        return -1;
    return ps_thread_start(&t->thread, run, t, err);
}

void ps_input_thread_stop(struct ps_input_thread *t)
{
    pthread_mutex_lock(&t->lock);
    t->is_ending = true;
    pthread_mutex_unlock(&t->lock);
    pthread_cond_broadcast(&t->changed);
    ps_thread_join(&t->thread);
}

void ps_input_thread_close(struct ps_input_thread *t)
{
    ps_watchdog_stop(&t->watchdog);
    pthread_cond_destroy(&t->changed);
    pthread_mutex_destroy(&t->lock);
}

void ps_input_thread_load(struct ps_input_thread *t, const struct ps_worker_task *task,
                          double timeout_ms)
{
    pthread_mutex_lock(&t->lock);
    t->task = *task;
    t->timeout_ms = timeout_ms;
    t->state = PS_LOAD_RUNNING;
    pthread_mutex_unlock(&t->lock);
    pthread_cond_broadcast(&t->changed);
}

void ps_input_thread_collect(struct ps_input_thread *t, struct ps_worker *worker, double now_ms)
{
    pthread_mutex_lock(&t->lock);
    bool has_ended = t->state == PS_LOAD_ENDED;
    if (has_ended)
        t->state = PS_LOAD_NONE;
    pthread_mutex_unlock(&t->lock);
    if (has_ended)
        ps_worker_loaded(worker, t->sets, t->sets ? NULL : &t->error, now_ms);
}

void ps_input_thread_await_idle(struct ps_input_thread *t)
{
    pthread_mutex_lock(&t->lock);
    while (t->state == PS_LOAD_RUNNING)
        pthread_cond_wait(&t->changed, &t->lock);
    pthread_mutex_unlock(&t->lock);
}
