#include "runtime/worker/task_channel.h"

#include "os/clock.h"

#include <math.h>

void ps_task_channel_open(struct ps_task_channel *h, struct ps_task_channel_config config)
{
    *h = (struct ps_task_channel){config, SIZE_MAX};
    pthread_mutex_init(&h->lock, NULL);
    pthread_cond_init(&h->changed, NULL);
}

void ps_task_channel_close(struct ps_task_channel *h)
{
    pthread_cond_destroy(&h->changed);
    pthread_mutex_destroy(&h->lock);
}

static void raise_flag(struct ps_task_channel *h, bool *flag)
{
    pthread_mutex_lock(&h->lock);
    *flag = true;
    pthread_mutex_unlock(&h->lock);
    pthread_cond_broadcast(&h->changed);
}

static int prepare(void *context, const struct ps_job *job, struct ps_error *err)
{
    const struct ps_task_channel *h = context;
    return h->config.prepare(h->config.context, job, err);
}

static void compute(void *context, const struct ps_task *task)
{
    struct ps_task_channel *h = context;
    pthread_mutex_lock(&h->lock);
    h->task = *task;
    h->is_abandoned = h->is_sending = false;
    h->supplied = 0;
    h->given_at_ms = ps_clock_ms();
    h->input_ms = h->wire_ms = 0;
    h->offered = SIZE_MAX;
    h->offers_rows = false;
    pthread_mutex_unlock(&h->lock);
    raise_flag(h, &h->has_task);
}

static void supply(void *context, size_t end)
{
    struct ps_task_channel *h = context;
    pthread_mutex_lock(&h->lock);
    bool is_awaited = h->supplied < h->awaited && h->awaited <= end;
    h->supplied = end;
    pthread_mutex_unlock(&h->lock);
    if (is_awaited)
        pthread_cond_broadcast(&h->changed);
}

/* A task that has not been taken ends here, as its taker may be long in coming. */
static void abandon(void *context)
{
    struct ps_task_channel *h = context;
    pthread_mutex_lock(&h->lock);
    bool was_waiting = h->has_task;
    h->has_task = false;
    pthread_mutex_unlock(&h->lock);
    raise_flag(h, &h->is_abandoned);
    if (was_waiting)
        ps_task_channel_finish(
            h, &(struct ps_task_result){true, {PS_ERROR_PASSING, "the task was given up"}});
}

static void supply_rows(void *context)
{
    struct ps_task_channel *h = context;
    raise_flag(h, &h->has_rows);
}

struct ps_worker_host ps_task_channel_host(struct ps_task_channel *h, struct ps_port port)
{
    return (struct ps_worker_host){port, h, prepare, compute, supply, abandon, supply_rows};
}

bool ps_task_channel_collect(struct ps_task_channel *h, struct ps_worker *worker, double now_ms,
                             struct ps_task_result *result, uint64_t *version)
{
    pthread_mutex_lock(&h->lock);
    bool has_result = h->has_result, wants_values = h->wants_values;
    if (has_result)
        *result = h->result;
    struct ps_row_set *wanted_rows = h->is_abandoned ? NULL : h->wanted_rows;
    h->has_result = false;
    h->wanted_rows = NULL;
    pthread_mutex_unlock(&h->lock);
    *version = h->task.version;
    if (has_result)
        ps_worker_computed(worker, result, now_ms);
    else if (wanted_rows)
        ps_worker_want_rows(worker, wanted_rows, wants_values, now_ms);
    else
        ps_worker_offer(worker, h->offered, h->offers_rows, now_ms);
    return has_result;
}

void ps_task_channel_note_sent(struct ps_task_channel *h, const struct ps_worker *worker)
{
    pthread_mutex_lock(&h->lock);
    bool is_sent = h->is_sending && !h->has_result && !ps_worker_is_pushing(worker);
    h->is_sending &= !is_sent;
    pthread_mutex_unlock(&h->lock);
    if (is_sent)
        pthread_cond_broadcast(&h->changed);
}

void ps_task_channel_await_rest(struct ps_task_channel *h)
{
    pthread_mutex_lock(&h->lock);
    while (h->is_busy)
        pthread_cond_wait(&h->changed, &h->lock);
    pthread_mutex_unlock(&h->lock);
}

void ps_task_channel_end(struct ps_task_channel *h)
{
    raise_flag(h, &h->is_abandoned);
    raise_flag(h, &h->is_ending);
}

int ps_task_channel_take(struct ps_task_channel *h, struct ps_task *task, double timeout_ms)
{
    struct timespec deadline = ps_clock_moment_in(timeout_ms);
    pthread_mutex_lock(&h->lock);
    h->is_busy = false;
    pthread_cond_broadcast(&h->changed);
    for (int late = 0; !h->has_task && !h->is_ending && !late;)
        late = isinf(timeout_ms)
                   ? pthread_cond_wait(&h->changed, &h->lock)
                   : pthread_cond_clockwait(&h->changed, &h->lock, CLOCK_MONOTONIC, &deadline);
    int outcome = h->is_ending ? -1 : h->has_task;
    h->is_busy = outcome > 0;
    h->has_task = false;
    *task = h->task;
    pthread_mutex_unlock(&h->lock);
    return outcome;
}

static void await_wire(struct ps_task_channel *h)
{
    double since_ms = ps_clock_ms();
    pthread_cond_wait(&h->changed, &h->lock);
    h->wire_ms += ps_clock_ms() - since_ms;
}

bool ps_task_channel_await_weights(struct ps_task_channel *h, size_t end)
{
    pthread_mutex_lock(&h->lock);
    h->awaited = end;
    while (h->supplied < end && !h->is_abandoned)
        await_wire(h);
    bool goes_on = !h->is_abandoned;
    pthread_mutex_unlock(&h->lock);
    return goes_on;
}

bool ps_task_channel_await_rows(struct ps_task_channel *h, struct ps_row_set *sets,
                                bool wants_values)
{
    pthread_mutex_lock(&h->lock);
    h->wanted_rows = sets;
    h->wants_values = wants_values;
    h->has_rows = false;
    pthread_mutex_unlock(&h->lock);
    h->config.wake(h->config.waker);
    pthread_mutex_lock(&h->lock);
    while (!h->has_rows && !h->is_abandoned)
        await_wire(h);
    bool has_rows = h->has_rows;
    h->wanted_rows = NULL;
    pthread_mutex_unlock(&h->lock);
    return has_rows;
}

void ps_task_channel_note_input(struct ps_task_channel *h, double since_ms)
{
    pthread_mutex_lock(&h->lock);
    h->input_ms += ps_clock_ms() - fmax(since_ms, h->given_at_ms);
    pthread_mutex_unlock(&h->lock);
}

void ps_task_channel_offer(struct ps_task_channel *h, size_t first)
{
    h->offered = first;
    h->config.wake(h->config.waker);
}

void ps_task_channel_offer_rows(struct ps_task_channel *h)
{
    h->offers_rows = true;
    h->config.wake(h->config.waker);
}

void ps_task_channel_finish(struct ps_task_channel *h, const struct ps_task_result *result)
{
    pthread_mutex_lock(&h->lock);
    h->result = *result;
    h->result.input_ms = h->input_ms;
    h->result.wire_ms = h->wire_ms;
    h->has_result = h->is_sending = true;
    pthread_mutex_unlock(&h->lock);
    h->config.wake(h->config.waker);
}

void ps_task_channel_await_sent(struct ps_task_channel *h)
{
    pthread_mutex_lock(&h->lock);
    while (h->is_sending && !h->is_ending)
        pthread_cond_wait(&h->changed, &h->lock);
    pthread_mutex_unlock(&h->lock);
}
