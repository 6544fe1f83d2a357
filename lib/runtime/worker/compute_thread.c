#include "runtime/worker/compute_thread.h"

#include "os/clock.h"
#include "os/thread.h"
#include "runtime/worker/dataset_client.h"

#include <math.h>
#include <stdlib.h>

/* Building the model may take longer than a batch, so a short --task-timeout does not apply. */
enum { SETUP_TIMEOUT_MIN_MS = 60000 };

struct ps_compute_thread {
    struct ps_compute_thread_config config;
    struct ps_thread thread;
    atomic_bool is_cancelled; /* a fetch gives up */
    _Atomic double pushed_at_ms;
    struct ps_task_channel task_channel;

    /* The thread's, while it is busy. */
    const struct ps_job *job;
    struct ps_dataset_client dataset_client;
    struct ps_executor engines[PS_DATA_SET_COUNT];
    struct ps_flow flow;
    struct ps_task task;
    struct ps_metrics metrics; /* the last result borrows them */
    size_t announced;
    uint64_t last_batch;
};

static int fetch_rows(void *task_channel, struct ps_row_set *sets, struct ps_error *err)
{
    return ps_task_channel_await_rows(task_channel, sets, true)
               ? 0
               : ps_fail_passing(err, "the task was given up");
}

static int open_engine(struct ps_compute_thread *c, enum ps_data_set set, struct ps_error *err)
{
    const struct ps_job *job = c->job;
    const struct ps_job_options *o = &job->options;
    if (c->engines[set].runner)
        return 0;
    if (!*job->model_text)
        return ps_fail(err, "the job has no --model, so only workers of libps's API can serve it");
    struct ps_dataset *data = ps_dataset_client_get(&c->dataset_client, job, set, err);
    if (!data)
        return -1;
    bool is_training = set == PS_DATA_TRAIN;
    struct ps_executor_config config = {
        c->config.device,
        {job->model_name, job->model_text, o->set},
        &job->schema,
        &job->layout,
        data,
        is_training ? PS_FOR_TRAINING : PS_FOR_SCORING,
        {o->seed, is_training ? o->batch : o->eval_batch, job->pace.slot_count, PS_WINDOW_SIZE},
        is_training && c->config.has_bf16 ? (enum ps_precision)o->precision : PS_FP32,
        &c->flow,
        {&c->task_channel, fetch_rows},
    };
    return ps_executor_open(&c->engines[set], config, err);
}

static bool await_weights(void *context, size_t end)
{
    struct ps_compute_thread *c = context;
    return ps_task_channel_await_weights(&c->task_channel, end);
}

/* Less than a piece would wake the other thread for nothing. */
static void offer_gradient(void *context, size_t first)
{
    struct ps_compute_thread *c = context;
    if (c->task.is_check || first == 0 || first + PS_MESSAGE_FLOATS_MAX > c->announced)
        return;
    c->announced = first;
    ps_task_channel_offer(&c->task_channel, first);
}

static void offer_rows(void *context)
{
    struct ps_compute_thread *c = context;
    if (!c->task.is_check)
        ps_task_channel_offer_rows(&c->task_channel);
}

static void begin_batch(const struct ps_compute_thread *c)
{
    ps_watchdog_arm(c->config.watchdog, c->job->options.task_timeout_ms);
}

static int score(struct ps_compute_thread *c, struct ps_metrics *metrics, struct ps_error *err)
{
    const struct ps_task *task = &c->task;
    uint64_t batch_size = c->job->options.eval_batch;
    for (uint64_t done = 0; done < task->count; done += batch_size) {
        begin_batch(c);
        if (ps_executor_score(&c->engines[PS_DATA_VALID], task->first + done,
                              PS_MIN(batch_size, task->count - done), task->weights, metrics,
                              err) < 0)
            return -1;
    }
    if (c->config.is_side_car) { /* it has scored all, so its report need not grow with them */
        ps_metrics_settle(metrics);
        metrics->omitted_count = c->job->data[PS_DATA_VALID].record_count - task->count;
    }
    return 0;
}

static int gather(struct ps_compute_thread *c, uint64_t batch, struct ps_error *err)
{
    uint64_t epoch_batches = c->job->pace.epoch_batches;
    double since_ms = ps_clock_ms();
    int result = ps_executor_gather(&c->engines[PS_DATA_TRAIN], batch / epoch_batches,
                                    batch % epoch_batches, err);
    ps_task_channel_note_input(&c->task_channel, since_ms);
    return result;
}

static int train(struct ps_compute_thread *c, struct ps_metrics *metrics, struct ps_error *err)
{
    const struct ps_task *task = &c->task;
    uint64_t epoch_batches = c->job->pace.epoch_batches;
    if (gather(c, task->batch, err) < 0)
        return -1;
    return ps_executor_train(&c->engines[PS_DATA_TRAIN], task->batch / epoch_batches,
                             task->batch % epoch_batches, task->weights, task->gradient, metrics,
                             err);
}

/* The profile leaves it out, so that its records are those that were trained on or scored. */
static int check(struct ps_compute_thread *c, struct ps_metrics *metrics, struct ps_error *err)
{
    struct ps_executor *engine = &c->engines[PS_DATA_TRAIN];
    engine->config.device.profile = NULL;
    int result = train(c, metrics, err);
    engine->config.device.profile = c->config.device.profile;
    if (result < 0)
        return -1;
    bool is_finite = isfinite(ps_metrics_loss(metrics)) &&
                     ps_floats_are_finite(c->task.gradient, c->job->layout.count);
    return is_finite ? 0 : ps_fail(err, PS_DIVERGED_TEXT);
}

static int run_task(struct ps_compute_thread *c, struct ps_metrics *metrics, struct ps_error *err)
{
    const struct ps_task *task = &c->task;
    c->announced = c->job->layout.count;
    if (open_engine(c, task->is_training || task->is_check ? PS_DATA_TRAIN : PS_DATA_VALID, err) <
        0)
        return -1;
    if (task->is_check)
        return check(c, metrics, err);
    return task->is_training ? train(c, metrics, err) : score(c, metrics, err);
}

/* A worker keeps to its lane, unless it is doing every batch. A failure shows again if the guess
 * was right. */
static void gather_ahead(struct ps_compute_thread *c)
{
    const struct ps_step_plan *pace = &c->job->pace;
    uint64_t batch = c->task.batch;
    uint64_t next = batch == c->last_batch + 1 ? batch + 1 : ps_step_plan_follower(pace, batch);
    c->last_batch = batch;
    if (next < ps_step_plan_first_batch(pace, pace->version_count))
        gather(c, next, &(struct ps_error){0});
}

static void note_idling(const struct ps_compute_thread *c, double since_ms)
{
    struct ps_profile *profile = c->config.device.profile;
    if (!profile || isnan(since_ms))
        return;
    double idle_ms = ps_clock_ms() - since_ms;
    double wire_ms = fmin(fmax(c->pushed_at_ms - since_ms, 0), idle_ms);
    profile->phase_ms[PS_PHASE_WIRE] += wire_ms;
    profile->phase_ms[PS_PHASE_WAITING] += idle_ms - wire_ms;
}

static void run(void *context)
{
    struct ps_compute_thread *c = context;
    for (double idle_since_ms = NAN; ps_task_channel_take(&c->task_channel, &c->task, INFINITY) > 0;
         idle_since_ms = ps_clock_ms()) {
        note_idling(c, idle_since_ms);
        struct ps_task_result result = {0};
        ps_metrics_clear(&c->metrics);
        begin_batch(c);
        result.has_failed = run_task(c, &c->metrics, &result.error) < 0;
        result.metrics = c->metrics;
        ps_task_channel_finish(&c->task_channel, &result);
        if (c->task.is_training && !result.has_failed) {
            begin_batch(c);
            gather_ahead(c);
        }
        ps_watchdog_disarm(c->config.watchdog);
    }
}

static int prepare(void *context, const struct ps_job *job, struct ps_error *err)
{
    struct ps_compute_thread *c = context;
    c->is_cancelled = true; /* it may still be gathering ahead */
    ps_task_channel_await_rest(&c->task_channel);
    c->is_cancelled = false;
    for (size_t i = 0; i < PS_DATA_SET_COUNT; i++)
        ps_executor_close(&c->engines[i]);
    ps_dataset_client_empty(&c->dataset_client);
    c->job = job;
    if (!job)
        return 0;
    /* A machine that cannot run the model should leave now, not fail the job's tasks. */
    ps_watchdog_arm(c->config.watchdog, fmax(job->options.task_timeout_ms, SETUP_TIMEOUT_MIN_MS));
    int result = open_engine(c, c->config.is_side_car ? PS_DATA_VALID : PS_DATA_TRAIN, err);
    ps_watchdog_disarm(c->config.watchdog);
    return result;
}

struct ps_compute_thread *ps_compute_thread_new(struct ps_compute_thread_config config,
                                                struct ps_error *err)
{
    struct ps_compute_thread *c = ps_allocate(1, sizeof *c, err);
    if (!c)
        return NULL;
    c->config = config;
    c->flow = (struct ps_flow){c, await_weights, offer_gradient, offer_rows};
    ps_task_channel_open(&c->task_channel,
                         (struct ps_task_channel_config){prepare, c, config.wake, config.context});
    if (ps_dataset_client_open(
            &c->dataset_client,
            (struct ps_blocking_client_config){config.key, config.address, 0, &c->is_cancelled},
            err) == 0 &&
        ps_thread_start(&c->thread, run, c, err) == 0)
        return c;
    ps_compute_thread_free(c);
    return NULL;
}

void ps_compute_thread_stop(struct ps_compute_thread *c)
{
    if (!c)
        return;
    c->is_cancelled = true;
    ps_task_channel_end(&c->task_channel);
    ps_thread_join(&c->thread);
}

void ps_compute_thread_free(struct ps_compute_thread *c)
{
    if (!c)
        return;
    ps_dataset_client_close(&c->dataset_client);
    ps_metrics_clear(&c->metrics);
    ps_task_channel_close(&c->task_channel);
    free(c);
}

struct ps_task_channel *ps_compute_thread_task_channel(struct ps_compute_thread *c)
{
    return &c->task_channel;
}

void ps_compute_thread_note_pushed(struct ps_compute_thread *c)
{
    c->pushed_at_ms = ps_clock_ms();
}
