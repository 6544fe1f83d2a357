#include "role/computer.h"

#include "client/remote.h"
#include "os/clock.h"
#include "os/thread.h"

#include <math.h>
#include <stdlib.h>

/* One of the job's data sets, and the engine that runs on it. */
struct bench {
    struct ps_computer *computer;
    struct ps_dataset *data;
    uint64_t digest;
    struct ps_engine engine;
};

struct ps_computer {
    struct ps_computer_terms terms;
    struct ps_thread thread;
    atomic_bool is_cancelled; /* a fetch gives up */
    atomic_size_t offered;
    _Atomic double pushed_at_ms;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool has_task, has_result, is_busy, is_abandoned, is_ending;
    size_t supplied, awaited;
    struct ps_row_set *wanted_rows; /* until the worker has been told */
    bool has_rows;
    struct ps_task next_task;
    struct ps_task_result result;

    /* The thread's, while it is busy. */
    const struct ps_job *job;
    struct bench benches[PS_DATA_SET_COUNT];
    struct ps_client client;
    struct ps_remote remote; /* what it cannot reach, server 0 fetches */
    struct ps_flow flow;
    struct ps_task task;
    struct ps_metrics metrics; /* the last result borrows them */
    size_t announced;
    uint64_t last_batch;
};

static int fetch(void *context, size_t chunk, struct ps_span *packed, struct ps_error *err)
{
    struct bench *bench = context;
    struct ps_computer *c = bench->computer;
    return ps_client_fetch(&c->client, (enum ps_data_set)(bench - c->benches), bench->digest, chunk,
                           packed, err);
}

static int fetch_rows(void *context, struct ps_row_set *sets, struct ps_error *err)
{
    struct ps_computer *c = context;
    pthread_mutex_lock(&c->lock);
    c->wanted_rows = sets;
    c->has_rows = false;
    pthread_mutex_unlock(&c->lock);
    c->terms.wake(c->terms.context);
    pthread_mutex_lock(&c->lock);
    while (!c->has_rows && !c->is_abandoned)
        pthread_cond_wait(&c->changed, &c->lock);
    bool has_rows = c->has_rows;
    c->wanted_rows = NULL;
    pthread_mutex_unlock(&c->lock);
    return has_rows ? 0 : ps_fail_passing(err, "the task was given up");
}

static int open_bench(struct ps_computer *c, enum ps_data_set set, struct ps_error *err)
{
    const struct ps_job *job = c->job;
    const struct ps_job_options *o = &job->options;
    struct bench *bench = &c->benches[set];
    bench->computer = c;
    if (bench->engine.runner)
        return 0;
    if (!bench->data && !(bench->data = ps_dataset_attach(job->data[set].catalog,
                                                          (struct ps_chunk_fetcher){fetch, bench},
                                                          ps_remote_supplier(&c->remote), err)))
        return -1;
    const struct ps_catalog *catalog = ps_dataset_catalog(bench->data);
    if (ps_catalog_record_count(catalog) != job->data[set].record_count)
        return ps_fail(err, "the job's list of shards makes no sense");
    bench->digest = ps_catalog_digest(catalog);
    bool is_training = set == PS_DATA_TRAIN;
    struct ps_engine_terms terms = {
        c->terms.device,
        {job->model_name, job->model_text, o->set},
        &job->schema,
        &job->layout,
        bench->data,
        is_training ? PS_FOR_TRAINING : PS_FOR_SCORING,
        {o->seed, is_training ? o->batch : o->eval_batch, job->pace.slot_count, PS_WINDOW_SIZE},
        is_training && c->terms.has_bf16 ? (enum ps_precision)o->precision : PS_FP32,
        &c->flow,
        {c, fetch_rows},
    };
    return ps_engine_open(&bench->engine, terms, err);
}

static bool await_weights(void *context, size_t end)
{
    struct ps_computer *c = context;
    pthread_mutex_lock(&c->lock);
    c->awaited = end;
    while (c->supplied < end && !c->is_abandoned)
        pthread_cond_wait(&c->changed, &c->lock);
    bool goes_on = !c->is_abandoned;
    pthread_mutex_unlock(&c->lock);
    return goes_on;
}

/* Less than a piece would wake the other thread for nothing. */
static void offer_gradient(void *context, size_t first)
{
    struct ps_computer *c = context;
    if (first == 0 || first + PS_MESSAGE_FLOATS_MAX > c->announced)
        return;
    c->offered = c->announced = first;
    c->terms.wake(c->terms.context);
}

static int score(struct ps_computer *c, struct ps_metrics *metrics, struct ps_error *err)
{
    const struct ps_task *task = &c->task;
    uint64_t batch_size = c->job->options.eval_batch;
    for (uint64_t done = 0; done < task->count; done += batch_size)
        if (ps_engine_score(&c->benches[PS_DATA_VALID].engine, task->first + done,
                            PS_MIN(batch_size, task->count - done), task->weights, metrics,
                            err) < 0)
            return -1;
    if (c->terms.is_side_car) { /* it has scored all, so its report need not grow with them */
        ps_metrics_settle(metrics);
        metrics->omitted_count = c->job->data[PS_DATA_VALID].record_count - task->count;
    }
    return 0;
}

static int run_task(struct ps_computer *c, struct ps_metrics *metrics, struct ps_error *err)
{
    const struct ps_task *task = &c->task;
    uint64_t epoch_batches = c->job->pace.epoch_batches;
    c->announced = c->job->layout.count;
    if (open_bench(c, task->is_training ? PS_DATA_TRAIN : PS_DATA_VALID, err) < 0)
        return -1;
    if (!task->is_training)
        return score(c, metrics, err);
    return ps_engine_train(&c->benches[PS_DATA_TRAIN].engine, task->batch / epoch_batches,
                           task->batch % epoch_batches, task->weights, task->gradient, metrics,
                           err);
}

/* A worker keeps to its lane, unless it is doing every batch. A failure shows again if the guess
 * was right. */
static void gather_ahead(struct ps_computer *c)
{
    const struct ps_pace *pace = &c->job->pace;
    uint64_t batch = c->task.batch;
    uint64_t next = batch == c->last_batch + 1 ? batch + 1 : ps_pace_follower(pace, batch);
    c->last_batch = batch;
    if (next < ps_pace_first_batch(pace, pace->version_count))
        ps_engine_gather(&c->benches[PS_DATA_TRAIN].engine, next / pace->epoch_batches,
                         next % pace->epoch_batches, &(struct ps_error){0});
}

static void note_idling(const struct ps_computer *c, double since_ms)
{
    struct ps_profile *profile = c->terms.device.profile;
    if (!profile || isnan(since_ms))
        return;
    double idle_ms = ps_clock_ms() - since_ms;
    double wire_ms = fmin(fmax(c->pushed_at_ms - since_ms, 0), idle_ms);
    profile->phase_ms[PS_PHASE_WIRE] += wire_ms;
    profile->phase_ms[PS_PHASE_WAITING] += idle_ms - wire_ms;
}

static bool take_task(struct ps_computer *c)
{
    pthread_mutex_lock(&c->lock);
    c->is_busy = false;
    pthread_cond_broadcast(&c->changed);
    while (!c->has_task && !c->is_ending)
        pthread_cond_wait(&c->changed, &c->lock);
    bool goes_on = c->is_busy = !c->is_ending;
    c->has_task = false;
    c->task = c->next_task;
    pthread_mutex_unlock(&c->lock);
    return goes_on;
}

static void run(void *context)
{
    struct ps_computer *c = context;
    for (double idle_since_ms = NAN; take_task(c); idle_since_ms = ps_clock_ms()) {
        note_idling(c, idle_since_ms);
        struct ps_task_result result = {0};
        ps_metrics_clear(&c->metrics);
        result.has_failed = run_task(c, &c->metrics, &result.error) < 0;
        result.metrics = c->metrics;
        pthread_mutex_lock(&c->lock);
        c->result = result;
        c->has_result = true;
        pthread_mutex_unlock(&c->lock);
        c->terms.wake(c->terms.context);
        if (c->task.is_training && !result.has_failed)
            gather_ahead(c);
    }
}

struct ps_computer *ps_computer_new(struct ps_computer_terms terms, struct ps_error *err)
{
    struct ps_computer *c = ps_allocate(1, sizeof *c, err);
    if (!c)
        return NULL;
    c->terms = terms;
    c->flow = (struct ps_flow){c, await_weights, offer_gradient};
    c->offered = SIZE_MAX;
    pthread_mutex_init(&c->lock, NULL);
    pthread_cond_init(&c->changed, NULL);
    if (ps_client_open(&c->client,
                       (struct ps_client_terms){terms.key, terms.address, 0, &c->is_cancelled},
                       err) == 0 &&
        ps_thread_start(&c->thread, run, c, err) == 0)
        return c;
    ps_computer_free(c);
    return NULL;
}

static void raise_flag(struct ps_computer *c, bool *flag)
{
    pthread_mutex_lock(&c->lock);
    *flag = true;
    pthread_cond_broadcast(&c->changed);
    pthread_mutex_unlock(&c->lock);
}

static void abandon(void *context)
{
    struct ps_computer *c = context;
    raise_flag(c, &c->is_abandoned);
}

void ps_computer_stop(struct ps_computer *c)
{
    if (!c)
        return;
    c->is_cancelled = true;
    abandon(c);
    raise_flag(c, &c->is_ending);
    ps_thread_join(&c->thread);
}

void ps_computer_free(struct ps_computer *c)
{
    if (!c)
        return;
    ps_client_close(&c->client);
    ps_remote_close(&c->remote);
    ps_metrics_clear(&c->metrics);
    pthread_cond_destroy(&c->changed);
    pthread_mutex_destroy(&c->lock);
    free(c);
}

static int prepare(void *context, const struct ps_job *job, struct ps_error *err)
{
    struct ps_computer *c = context;
    c->is_cancelled = true; /* it may still be gathering ahead */
    pthread_mutex_lock(&c->lock);
    while (c->is_busy)
        pthread_cond_wait(&c->changed, &c->lock);
    pthread_mutex_unlock(&c->lock);
    c->is_cancelled = false;
    for (struct bench *bench = c->benches; bench < c->benches + PS_DATA_SET_COUNT; bench++) {
        ps_engine_close(&bench->engine);
        ps_dataset_close(bench->data);
        bench->data = NULL;
    }
    c->job = job;
    if (!job)
        return 0;
    c->client.terms.patience_ms = ps_job_patience_ms(job);
    c->remote.terms = c->client.terms;
    /* A machine that cannot run the model should leave now, not fail the job's tasks. */
    return open_bench(c, c->terms.is_side_car ? PS_DATA_VALID : PS_DATA_TRAIN, err);
}

static void compute(void *context, const struct ps_task *task)
{
    struct ps_computer *c = context;
    pthread_mutex_lock(&c->lock);
    c->next_task = *task;
    c->is_abandoned = false;
    c->supplied = 0;
    c->offered = SIZE_MAX;
    pthread_mutex_unlock(&c->lock);
    raise_flag(c, &c->has_task);
}

static void supply(void *context, size_t end)
{
    struct ps_computer *c = context;
    pthread_mutex_lock(&c->lock);
    bool is_awaited = c->supplied < c->awaited && c->awaited <= end;
    c->supplied = end;
    pthread_mutex_unlock(&c->lock);
    if (is_awaited)
        pthread_cond_broadcast(&c->changed);
}

static void supply_rows(void *context)
{
    struct ps_computer *c = context;
    raise_flag(c, &c->has_rows);
}

struct ps_worker_host ps_computer_host(struct ps_computer *c, struct ps_port port)
{
    return (struct ps_worker_host){port, c, prepare, compute, supply, abandon, supply_rows};
}

bool ps_computer_collect(struct ps_computer *c, struct ps_worker *worker, double now_ms,
                         struct ps_task_result *result, uint64_t *version)
{
    pthread_mutex_lock(&c->lock);
    bool has_result = c->has_result;
    if (has_result)
        *result = c->result;
    c->has_result = false;
    struct ps_row_set *wanted_rows = c->is_abandoned ? NULL : c->wanted_rows;
    c->wanted_rows = NULL;
    pthread_mutex_unlock(&c->lock);
    *version = c->next_task.version;
    if (has_result)
        ps_worker_computed(worker, result, now_ms);
    else if (wanted_rows)
        ps_worker_want_rows(worker, wanted_rows, now_ms);
    else
        ps_worker_offer(worker, c->offered, now_ms);
    return has_result;
}

void ps_computer_note_pushed(struct ps_computer *c)
{
    c->pushed_at_ms = ps_clock_ms();
}
