#include "runtime/worker/input_thread.h"

_Static_assert((int)PS_PIPELINE_DEPTH_MAX <= PS_EXECUTOR_INPUT_COUNT, "each batch has an input");

static void load(struct ps_input_thread *t)
{
    const struct ps_input_request *r = &t->request;
    uint64_t epoch_batches = r->job->step_plan.epoch_batches;
    ps_watchdog_arm(&t->watchdog, r->job->options.task_timeout_ms);
    t->sets = ps_executor_load(r->executor, r->input, r->batch / epoch_batches,
                               r->batch % epoch_batches, &t->error);
    ps_watchdog_disarm(&t->watchdog);
}

static void run(void *context)
{
    struct ps_input_thread *t = context;
    pthread_mutex_lock(&t->lock);
    while (t->state == PS_LOAD_RUNNING || !t->is_ending) {
        if (t->state != PS_LOAD_RUNNING) {
            pthread_cond_wait(&t->changed, &t->lock);
            continue;
        }
        pthread_mutex_unlock(&t->lock);
        load(t);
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

void ps_input_thread_load(struct ps_input_thread *t, struct ps_input_request request)
{
    pthread_mutex_lock(&t->lock);
    t->request = request;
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
