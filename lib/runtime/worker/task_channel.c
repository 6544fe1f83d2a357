#include "runtime/worker/task_channel.h"

#include "os/clock.h"

#include <math.h>

void ps_task_channel_open(struct ps_task_channel *c, struct ps_task_channel_config config)
{
    *c = (struct ps_task_channel){config, SIZE_MAX};
    pthread_mutex_init(&c->lock, NULL);
    pthread_cond_init(&c->changed, NULL);
}

void ps_task_channel_close(struct ps_task_channel *c)
{
    pthread_cond_destroy(&c->changed);
    pthread_mutex_destroy(&c->lock);
}

static void raise_flag(struct ps_task_channel *c, bool *flag)
{
    pthread_mutex_lock(&c->lock);
    *flag = true;
    pthread_mutex_unlock(&c->lock);
    pthread_cond_broadcast(&c->changed);
}

static int prepare(void *context, const struct ps_job *job, struct ps_error *err)
{
    const struct ps_task_channel *c = context;
    return c->config.prepare(c->config.context, job, err);
}

static void load(void *context, const struct ps_worker_task *task)
{
    const struct ps_task_channel *c = context;
    c->config.load(c->config.context, task);
}

static void compute(void *context, const struct ps_worker_task *task)
{
    struct ps_task_channel *c = context;
    pthread_mutex_lock(&c->lock);
    c->task = *task;
    c->is_cancelled = false;
    c->is_sending = false;
    c->supplied = 0;
    c->wire_ms = 0;
    c->offered = SIZE_MAX;
    c->offers_rows = false;
    pthread_mutex_unlock(&c->lock);
    raise_flag(c, &c->has_task);
}

static void supply(void *context, size_t end)
{
    struct ps_task_channel *c = context;
    pthread_mutex_lock(&c->lock);
    bool is_awaited = c->supplied < c->awaited && c->awaited <= end;
    c->supplied = end;
    pthread_mutex_unlock(&c->lock);
    if (is_awaited)
        pthread_cond_broadcast(&c->changed);
}

/* A task that has not been taken ends here, as a program on the C API may not ask for long. */
static void cancel(void *context)
{
    struct ps_task_channel *c = context;
    pthread_mutex_lock(&c->lock);
    bool was_waiting = c->has_task;
    c->has_task = false;
    c->is_cancelled = true;
    pthread_mutex_unlock(&c->lock);
    pthread_cond_broadcast(&c->changed);
    if (was_waiting)
        ps_task_channel_finish(
            c, &(struct ps_worker_result){true, {PS_ERROR_PASSING, "the task was cancelled"}});
}

static void supply_rows(void *context)
{
    struct ps_task_channel *c = context;
    raise_flag(c, &c->has_rows);
}

struct ps_worker_callbacks ps_task_channel_callbacks(struct ps_task_channel *c,
                                                     struct ps_transport transport)
{
    return (struct ps_worker_callbacks){.transport = transport,
                                        .context = c,
                                        .prepare = prepare,
                                        .compute = compute,
                                        .supply_weights = supply,
                                        .cancel = cancel,
                                        .supply_rows = supply_rows,
                                        .load = c->config.load ? load : NULL};
}

bool ps_task_channel_collect(struct ps_task_channel *c, struct ps_worker *worker, double now_ms,
                             struct ps_worker_result *result, uint64_t *version)
{
    pthread_mutex_lock(&c->lock);
    bool has_result = c->has_result, wants_values = c->wants_values;
    if (has_result)
        *result = c->result;
    struct ps_batch_rows *wanted_rows = c->is_cancelled ? NULL : c->wanted_rows;
    c->has_result = false;
    c->wanted_rows = NULL;
    pthread_mutex_unlock(&c->lock);
    *version = c->task.version;
    if (has_result)
        ps_worker_computed(worker, result, now_ms);
    else if (wanted_rows)
        ps_worker_want_rows(worker, wanted_rows, wants_values, now_ms);
    else
        ps_worker_offer(worker, c->offered, c->offers_rows, now_ms);
    return has_result;
}

void ps_task_channel_note_sent(struct ps_task_channel *c, const struct ps_worker *worker)
{
    pthread_mutex_lock(&c->lock);
    bool is_sent = c->is_sending && !c->has_result && !ps_worker_is_pushing(worker);
    c->is_sending &= !is_sent;
    pthread_mutex_unlock(&c->lock);
    if (is_sent)
        pthread_cond_broadcast(&c->changed);
}

void ps_task_channel_await_idle(struct ps_task_channel *c)
{
    pthread_mutex_lock(&c->lock);
    while (c->is_busy)
        pthread_cond_wait(&c->changed, &c->lock);
    pthread_mutex_unlock(&c->lock);
}

void ps_task_channel_end(struct ps_task_channel *c)
{
    c->is_cancelled = true;
    raise_flag(c, &c->is_ending);
}

int ps_task_channel_take(struct ps_task_channel *c, struct ps_worker_task *task, double timeout_ms)
{
    struct timespec deadline = ps_clock_deadline_after(timeout_ms);
    pthread_mutex_lock(&c->lock);
    c->is_busy = false;
    pthread_cond_broadcast(&c->changed);
    for (int late = 0; !c->has_task && !c->is_ending && !late;)
        late = isinf(timeout_ms)
                   ? pthread_cond_wait(&c->changed, &c->lock)
                   : pthread_cond_clockwait(&c->changed, &c->lock, CLOCK_MONOTONIC, &deadline);
    int outcome = c->is_ending ? -1 : c->has_task;
    c->is_busy = outcome > 0;
    c->has_task = false;
    *task = c->task;
    pthread_mutex_unlock(&c->lock);
    return outcome;
}

static void await_network(struct ps_task_channel *c)
{
    double since_ms = ps_clock_ms();
    pthread_cond_wait(&c->changed, &c->lock);
    c->wire_ms += ps_clock_ms() - since_ms;
}

bool ps_task_channel_await_weights(struct ps_task_channel *c, size_t end)
{
    pthread_mutex_lock(&c->lock);
    c->awaited = end;
    while (c->supplied < end && !c->is_cancelled)
        await_network(c);
    bool has_weights = !c->is_cancelled;
    pthread_mutex_unlock(&c->lock);
    return has_weights;
}

bool ps_task_channel_await_rows(struct ps_task_channel *c, struct ps_batch_rows *sets,
                                bool wants_values)
{
    pthread_mutex_lock(&c->lock);
    c->wanted_rows = sets;
    c->wants_values = wants_values;
    c->has_rows = false;
    pthread_mutex_unlock(&c->lock);
    c->config.wake(c->config.waker);
    pthread_mutex_lock(&c->lock);
    while (!c->has_rows && !c->is_cancelled)
        await_network(c);
    bool has_rows = c->has_rows;
    c->wanted_rows = NULL;
    pthread_mutex_unlock(&c->lock);
    return has_rows;
}

void ps_task_channel_offer(struct ps_task_channel *c, size_t first, bool has_rows)
{
    c->offered = first;
    if (has_rows)
        c->offers_rows = true;
    c->config.wake(c->config.waker);
}

void ps_task_channel_finish(struct ps_task_channel *c, const struct ps_worker_result *result)
{
    pthread_mutex_lock(&c->lock);
    c->result = *result;
    c->result.wire_ms = c->wire_ms;
    c->has_result = c->is_sending = true;
    pthread_mutex_unlock(&c->lock);
    c->config.wake(c->config.waker);
}

void ps_task_channel_await_sent(struct ps_task_channel *c)
{
    pthread_mutex_lock(&c->lock);
    while (c->is_sending && !c->is_ending)
        pthread_cond_wait(&c->changed, &c->lock);
    pthread_mutex_unlock(&c->lock);
}
