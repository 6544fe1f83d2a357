#include "runtime/worker/compute_thread.h"

#include "os/clock.h"

#include <math.h>

/* Building the model may take longer than a batch, so a short --task-timeout does not apply. */
enum { SETUP_TIMEOUT_MIN_MS = 60000 };

_Static_assert((int)PS_PIPELINE_DEPTH_MAX <= PS_EXECUTOR_INPUT_COUNT, "each batch has an input");

/* Evaluation is as exact as the job's training, or more so. */
static enum ps_precision precision_of(const struct ps_compute_thread *c, bool is_training)
{
    enum ps_precision asked = (enum ps_precision)c->job->options.precision;
    if (!c->has_bf16 || asked == PS_FP32)
        return PS_FP32;
    return is_training ? asked : PS_AUTO_PRECISION;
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
        .precision = precision_of(c, is_training),
        .metrics = {o->metric, o->slice},
        .callbacks = &c->callbacks,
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

static int compute(struct ps_compute_thread *c, enum ps_data_set set, struct ps_error *err)
{
    const struct ps_worker_task *task = &c->task;
    return ps_executor_compute(&c->executors[set], task->input, task->weights, task->weights_id,
                               task->gradient, &c->metrics, err);
}

static int evaluate(struct ps_compute_thread *c, struct ps_error *err)
{
    if (compute(c, PS_DATA_VALID, err) < 0)
        return -1;
    if (c->config->evaluated && !c->task.has_more) { /* the sidecar has seen every record */
        ps_metrics_finalize(&c->metrics);
        c->metrics.omitted_count =
            c->job->data[PS_DATA_VALID].record_count - c->metrics.record_count;
    }
    return 0;
}

/* The profile leaves a check out, so that it counts only records trained on or evaluated. */
static int check(struct ps_compute_thread *c, struct ps_error *err)
{
    struct ps_executor *executor = &c->executors[PS_DATA_TRAIN];
    executor->config.device.profile = NULL;
    int result = compute(c, PS_DATA_TRAIN, err);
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
    ps_watchdog_arm(&c->watchdog, c->job->options.task_timeout_ms);
    c->offered = c->job->layout.count;
    if (task->is_check)
        return check(c, err);
    result->is_partial = task->has_more;
    return task->is_training ? compute(c, PS_DATA_TRAIN, err) : evaluate(c, err);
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
    ps_thread_mark_as_batch();
    for (double idle_since_ms = NAN; ps_task_channel_take(&c->channel, &c->task, INFINITY) > 0;
         idle_since_ms = ps_clock_ms()) {
        profile_idle_time(c, idle_since_ms);
        struct ps_worker_result result = {0};
        if (!c->task.is_continued)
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

/* On the input thread. */
static struct ps_batch_rows *load_batch(void *context, const struct ps_worker_task *task,
                                        struct ps_error *err)
{
    struct ps_compute_thread *c = context;
    uint64_t epoch_batches = c->job->step_plan.epoch_batches;
    if (task->is_training || task->is_check)
        return ps_executor_load(&c->executors[PS_DATA_TRAIN], task->input,
                                task->batch / epoch_batches, task->batch % epoch_batches, err);
    if (open_executor(c, PS_DATA_VALID, err) < 0)
        return NULL;
    return ps_executor_load_range(&c->executors[PS_DATA_VALID], task->input, task->first,
                                  task->count, err);
}

static void start_load(void *context, const struct ps_worker_task *task)
{
    struct ps_compute_thread *c = context;
    ps_input_thread_load(&c->input, task, c->job->options.task_timeout_ms);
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
    c->input = (struct ps_input_thread){
        .loop = loop, .watchdog = c->watchdog, .load = load_batch, .context = c};
    struct ps_task_channel_config channel = {
        .prepare = prepare, .load = start_load, .context = c, .wake = wake, .waker = loop};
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
