#include "runtime/worker/compute_thread.h"

#include "os/clock.h"

#include <math.h>

/* Building the model may take longer than a batch, so a short --task-timeout does not apply. */
enum { SETUP_TIMEOUT_MIN_MS = 60000 };

static int fetch_rows(void *channel, struct ps_batch_rows *sets, struct ps_error *err)
{
    bool has_rows = ps_task_channel_await_rows(channel, sets, true);
    return has_rows ? 0 : ps_fail_transient(err, "the task was cancelled");
}

static int open_executor(struct ps_compute_thread *c, enum ps_data_set set, struct ps_error *err)
{
    const struct ps_job *job = c->job;
    const struct ps_job_options *o = &job->options;
    if (c->executors[set].runner)
        return 0;
    if (!*job->model_text)
        return ps_fail(err, "the job has no --model, so only workers of libps's API can serve it");
    struct ps_dataset *data = ps_dataset_client_get(&c->dataset_clients[set], job, set, err);
    if (!data)
        return -1;
    bool is_training = set == PS_DATA_TRAIN;
    struct ps_executor_config config = {
        .device = c->config->device,
        .source = {job->model_name, job->model_text, o->set},
        .schema = &job->schema,
        .layout = &job->layout,
        .data = data,
        .purpose = is_training ? PS_MODEL_TRAIN : PS_MODEL_EVAL,
        .rules = {.seed = o->seed,
                  .batch_size = is_training ? o->batch : o->eval_batch,
                  .lane_count = job->step_plan.lane_count,
                  .window_size = PS_WINDOW_SIZE},
        .precision = is_training && c->has_bf16 ? (enum ps_precision)o->precision : PS_FP32,
        .callbacks = &c->callbacks,
        .rows = {&c->channel, fetch_rows},
    };
    return ps_executor_open(&c->executors[set], config, err);
}

/* The executor counts the whole run as computing, so the profile moves the wait out of that. */
static bool await_weights(void *context, size_t end)
{
    struct ps_compute_thread *c = context;
    struct ps_profile *profile = c->config->device.profile;
    double start_ms = ps_clock_ms();
    bool has_weights = ps_task_channel_await_weights(&c->channel, end);
    if (profile && !c->task.is_check) {
        double waited_ms = ps_clock_ms() - start_ms;
        profile->phase_ms[PS_PHASE_WIRE] += waited_ms;
        profile->phase_ms[PS_PHASE_COMPUTE] -= waited_ms;
    }
    return has_weights;
}

/* Less than one message's worth would wake the network thread for nothing. */
static void offer_gradient(void *context, size_t first)
{
    struct ps_compute_thread *c = context;
    if (c->task.is_check || first == 0 || first + PS_MESSAGE_FLOATS_MAX > c->offered)
        return;
    c->offered = first;
    ps_task_channel_offer(&c->channel, first, false);
}

static void offer_rows(void *context)
{
    struct ps_compute_thread *c = context;
    if (!c->task.is_check)
        ps_task_channel_offer(&c->channel, c->offered, true);
}

static void begin_batch(struct ps_compute_thread *c)
{
    ps_watchdog_arm(&c->watchdog, c->job->options.task_timeout_ms);
}

static int evaluate(struct ps_compute_thread *c, struct ps_error *err)
{
    const struct ps_worker_task *task = &c->task;
    for (uint64_t done = 0, count; done < task->count; done += count) {
        count = PS_MIN(c->job->options.eval_batch, task->count - done);
        begin_batch(c);
        if (ps_executor_evaluate(&c->executors[PS_DATA_VALID], task->first + done, count,
                                 task->weights, &c->metrics, err) < 0)
            return -1;
    }
    if (c->config->evaluated) { /* the sidecar has seen every record, so its metrics are final */
        ps_metrics_finalize(&c->metrics);
        c->metrics.omitted_count = c->job->data[PS_DATA_VALID].record_count - task->count;
    }
    return 0;
}

static int train(struct ps_compute_thread *c, struct ps_error *err)
{
    const struct ps_worker_task *task = &c->task;
    return ps_executor_train(&c->executors[PS_DATA_TRAIN], task->input, task->weights,
                             task->gradient, &c->metrics, err);
}

/* The profile leaves a check out, so that it counts only records trained on or evaluated. */
static int check(struct ps_compute_thread *c, struct ps_error *err)
{
    struct ps_executor *executor = &c->executors[PS_DATA_TRAIN];
    executor->config.device.profile = NULL;
    int result = train(c, err);
    executor->config.device.profile = c->config->device.profile;
    if (result < 0)
        return -1;
    bool is_finite = isfinite(ps_metrics_loss(&c->metrics)) &&
                     ps_floats_are_finite(c->task.gradient, c->job->layout.count);
    return is_finite ? 0 : ps_fail(err, PS_DIVERGED_TEXT);
}

static int run_task(struct ps_compute_thread *c, struct ps_worker_result *result)
{
    const struct ps_worker_task *task = &c->task;
    struct ps_error *err = &result->error;
    if (task->candidate.size > 0)
        return c->config->eval.run(c, &result->eval_report, err);
    begin_batch(c);
    c->offered = c->job->layout.count;
    if (task->is_check)
        return check(c, err);
    if (task->is_training)
        return train(c, err);
    return open_executor(c, PS_DATA_VALID, err) < 0 ? -1 : evaluate(c, err);
}

/* Only the network thread knows what this thread has waited for. */
static void profile_idle_time(const struct ps_compute_thread *c, double since_ms)
{
    struct ps_profile *profile = c->config->device.profile;
    if (!profile)
        return;
    double busy_ms = c->task.input_ms + c->task.wire_ms;
    profile->phase_ms[PS_PHASE_INPUT] += c->task.input_ms;
    profile->phase_ms[PS_PHASE_WIRE] += c->task.wire_ms;
    if (!isnan(since_ms))
        profile->phase_ms[PS_PHASE_WAITING] += fmax(ps_clock_ms() - since_ms - busy_ms, 0);
}

static void run(void *context)
{
    struct ps_compute_thread *c = context;
    for (double idle_since_ms = NAN; ps_task_channel_take(&c->channel, &c->task, INFINITY) > 0;
         idle_since_ms = ps_clock_ms()) {
        profile_idle_time(c, idle_since_ms);
        struct ps_worker_result result = {0};
        ps_metrics_clear(&c->metrics);
        result.has_failed = run_task(c, &result) < 0;
        result.metrics = c->metrics;
        ps_task_channel_finish(&c->channel, &result);
        ps_watchdog_disarm(&c->watchdog);
    }
}

static int prepare(void *context, const struct ps_job *job, struct ps_error *err)
{
    struct ps_compute_thread *c = context;
    c->is_cancelled = true; /* a batch may still be loading */
    ps_input_thread_await_idle(&c->input);
    ps_task_channel_await_idle(&c->channel);
    c->is_cancelled = false;
    for (size_t i = 0; i < PS_DATA_SET_COUNT; i++) {
        ps_executor_close(&c->executors[i]);
        ps_dataset_client_empty(&c->dataset_clients[i]);
    }
    if (c->eval_state)
        c->config->eval.close(c->eval_state);
    c->eval_state = NULL;
    c->job = job;
    if (!job)
        return 0;
    /* A machine that cannot run the model should leave now, not fail the job's tasks. */
    ps_watchdog_arm(&c->watchdog, fmax(job->options.task_timeout_ms, SETUP_TIMEOUT_MIN_MS));
    int result = open_executor(c, c->config->evaluated ? PS_DATA_VALID : PS_DATA_TRAIN, err);
    ps_watchdog_disarm(&c->watchdog);
    return result;
}

static void load(void *context, size_t input, uint64_t batch)
{
    struct ps_compute_thread *c = context;
    struct ps_input_request request = {
        .executor = &c->executors[PS_DATA_TRAIN], .job = c->job, .input = input, .batch = batch};
    ps_input_thread_load(&c->input, request);
}

static void wake(void *loop)
{
    ps_loop_wake(loop);
}

int ps_compute_thread_start(struct ps_compute_thread *c, struct ps_loop *loop, struct ps_error *err)
{
    const struct ps_worker_process_config *config = c->config;
    struct ps_blocking_client_config client = {config->key, config->address,
                                               .is_cancelled = &c->is_cancelled};
    c->watchdog = (struct ps_watchdog){config->quit, config->context};
    c->callbacks = (struct ps_pass_callbacks){c, await_weights, offer_gradient, offer_rows};
    c->input = (struct ps_input_thread){.loop = loop, .watchdog = c->watchdog};
    struct ps_task_channel_config channel = {
        .prepare = prepare, .load = load, .context = c, .wake = wake, .waker = loop};
    ps_task_channel_open(&c->channel, channel);
    int input_result = ps_input_thread_start(&c->input, err);
    if (ps_watchdog_start(&c->watchdog, err) < 0 || input_result < 0)
        return -1;
    for (size_t i = 0; i < PS_DATA_SET_COUNT; i++)
        if (ps_dataset_client_open(&c->dataset_clients[i], client, err) < 0)
            return -1;
    return ps_thread_start(&c->thread, run, c, err);
}

void ps_compute_thread_stop(struct ps_compute_thread *c)
{
    c->is_cancelled = true;
    ps_task_channel_end(&c->channel);
    ps_thread_join(&c->thread);
    ps_input_thread_stop(&c->input);
}

void ps_compute_thread_close(struct ps_compute_thread *c)
{
    for (size_t i = 0; i < PS_DATA_SET_COUNT; i++)
        ps_dataset_client_close(&c->dataset_clients[i]);
    ps_input_thread_close(&c->input);
    ps_metrics_clear(&c->metrics);
    ps_task_channel_close(&c->channel);
    ps_watchdog_stop(&c->watchdog);
}
