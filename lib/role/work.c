#include "role/work.h"

#include "client/client.h"
#include "job/worker.h"
#include "os/thread.h"
#include "role/station.h"

struct hand;

/* One of the job's data sets, and the engine that runs on it. */
struct bench {
    struct hand *hand;
    struct ps_dataset *data;
    uint64_t digest;
    struct ps_engine engine;
};

struct hand {
    struct ps_work_terms terms;
    struct ps_station station;
    struct ps_worker *worker;
    struct ps_errand errand;
    atomic_bool is_cancelled;

    /* The computing thread's, while there is a task. */
    const struct ps_job *job;
    struct bench benches[PS_DATA_SET_COUNT];
    struct ps_client client;
    struct ps_task task;
    struct ps_task_result result;
};

static int fetch(void *context, size_t chunk, struct ps_span *packed, struct ps_error *err)
{
    struct bench *bench = context;
    struct hand *h = bench->hand;
    return ps_client_fetch(&h->client, (enum ps_data_set)(bench - h->benches), bench->digest, chunk,
                           packed, err);
}

static int open_bench(struct hand *h, enum ps_data_set set, struct ps_error *err)
{
    const struct ps_job *job = h->job;
    const struct ps_job_options *o = &job->options;
    struct bench *bench = &h->benches[set];
    bench->hand = h;
    if (bench->engine.runner)
        return 0;
    if (!bench->data &&
        !(bench->data = ps_dataset_attach(job->data[set].catalog,
                                          (struct ps_chunk_fetcher){fetch, bench}, err)))
        return -1;
    const struct ps_catalog *catalog = ps_dataset_catalog(bench->data);
    if (ps_catalog_record_count(catalog) != job->data[set].record_count)
        return ps_fail(err, "the job's list of shards makes no sense");
    bench->digest = ps_catalog_digest(catalog);
    bool is_training = set == PS_DATA_TRAIN;
    struct ps_engine_terms terms = {
        h->terms.device,
        {job->model_name, job->model_text, o->set},
        &job->schema,
        &job->layout,
        bench->data,
        is_training ? PS_FOR_TRAINING : PS_FOR_SCORING,
        {o->seed, is_training ? o->batch : o->eval_batch, job->pace.slot_count, PS_WINDOW_SIZE},
    };
    return ps_engine_open(&bench->engine, terms, err);
}

static int prepare(void *context, const struct ps_job *job, struct ps_error *err)
{
    struct hand *h = context;
    for (struct bench *bench = h->benches; bench < h->benches + PS_DATA_SET_COUNT; bench++) {
        ps_engine_close(&bench->engine);
        ps_dataset_close(bench->data);
        bench->data = NULL;
    }
    h->job = job;
    if (!job)
        return 0;
    h->client.terms.patience_ms = ps_job_patience_ms(job);
    /* A machine that cannot run the model should leave now, not fail the job's tasks. */
    return open_bench(h, h->terms.scored ? PS_DATA_VALID : PS_DATA_TRAIN, err);
}

static int score(struct hand *h, struct ps_error *err)
{
    const struct ps_task *task = &h->task;
    uint64_t batch_size = h->job->options.eval_batch;
    for (uint64_t done = 0; done < task->count; done += batch_size) {
        if (h->is_cancelled)
            return ps_fail_passing(err, "this process is ending");
        if (ps_engine_score(&h->benches[PS_DATA_VALID].engine, task->first + done,
                            PS_MIN(batch_size, task->count - done), task->weights,
                            &h->result.metrics, err) < 0)
            return -1;
    }
    return 0;
}

static int train(struct hand *h, struct ps_error *err)
{
    uint64_t batch = h->task.batch, epoch_batches = h->job->pace.epoch_batches;
    return ps_engine_train(&h->benches[PS_DATA_TRAIN].engine, batch / epoch_batches,
                           batch % epoch_batches, h->task.weights, h->task.gradient,
                           &h->result.metrics, err);
}

static void run_task(void *context)
{
    struct hand *h = context;
    struct ps_error *err = &h->result.error;
    bool is_training = h->task.is_training;
    h->result.metrics = (struct ps_metrics){0};
    h->result.has_failed = open_bench(h, is_training ? PS_DATA_TRAIN : PS_DATA_VALID, err) < 0 ||
                           (is_training ? train : score)(h, err) < 0;
}

static void compute(void *context, const struct ps_task *task)
{
    struct hand *h = context;
    h->task = *task;
    ps_errand_begin(&h->errand);
}

static void wake(void *context)
{
    const struct hand *h = context;
    ps_loop_wake(h->station.wire.loop);
}

static void collect(struct hand *h, double now_ms)
{
    if (!ps_errand_collect(&h->errand))
        return;
    if (h->terms.scored && !h->result.has_failed)
        h->terms.scored(h->terms.context, h->task.version, &h->result.metrics);
    ps_worker_computed(h->worker, &h->result, now_ms);
}

static struct ps_ending work(struct hand *h)
{
    while (ps_worker_ending(h->worker)->kind == PS_RUNNING) {
        struct ps_input input;
        if (ps_wire_next(&h->station.wire, &input) == PS_WIRE_INPUT) {
            ps_worker_step(h->worker, &input);
            continue;
        }
        int number = ps_station_stop_signal(&h->station);
        if (number)
            ps_worker_retire(h->worker, number);
        collect(h, input.now_ms);
    }
    return *ps_worker_ending(h->worker);
}

struct ps_ending ps_work(struct ps_work_terms terms)
{
    struct ps_ending ending = {PS_ROLE_FAILED};
    struct ps_error *err = &ending.error;
    struct hand h = {.terms = terms};
    struct ps_fingerprint fingerprint;
    struct ps_tether_terms tether = {
        terms.address,  terms.scored ? PS_ROLE_EVALUATOR : PS_ROLE_WORKER,
        h.station.name, fingerprint.text,
        terms.wait_ms,  terms.log};
    if (ps_station_open(&h.station, terms.key, terms.log, NULL, err) == 0 &&
        terms.device.backend->describe(&fingerprint, err) == 0 &&
        ps_client_open(&h.client,
                       (struct ps_client_terms){terms.key, terms.address, 0, &h.is_cancelled},
                       err) == 0 &&
        (h.worker = ps_worker_new(
             (struct ps_worker_host){h.station.wire.port, &h, prepare, compute}, tether, err)) &&
        ps_station_begin(&h.station, NULL, err) == 0 &&
        ps_errand_open(&h.errand, run_task, wake, &h, err) == 0) {
        ending = work(&h);
        ps_loop_hang_up(h.station.wire.loop); /* before it waits for a running task */
    }
    h.is_cancelled = true;
    ps_errand_close(&h.errand);
    ps_worker_free(h.worker);
    ps_client_close(&h.client);
    ps_station_close(&h.station);
    return ending;
}
