#include "launch/dry_run.h"

#include "executor/executor.h"
#include "launch/roles.h"
#include "os/pool.h"

#include <unistd.h>

/* Code, libraries and buffers, as seen on x86-64. Server 0 also compresses checkpoints. */
#define SERVER_SIZE ((uint64_t)4 << 20)
#define FIRST_SERVER_SIZE ((uint64_t)12 << 20)
#define WORKER_SIZE ((uint64_t)10 << 20)

/* The engine is only to read, so it gets a back end that takes no memory. */
static void *open_nothing(const struct ps_graph *graph, struct ps_run_config config,
                          struct ps_error *err)
{
    static char nothing;
    return &nothing;
}

static void close_nothing(void *runner)
{
}

static int fetch_nothing(void *context, struct ps_row_set *sets, struct ps_error *err)
{
    return ps_fail(err, "a dry run has no rows");
}

static int read_first_batch(struct ps_executor *engine, const struct ps_setup *setup,
                            enum ps_data_set set, struct ps_error *err)
{
    static const struct ps_backend idler = {.open = open_nothing, .close = close_nothing};
    const struct ps_job *job = &setup->job;
    const struct ps_job_options *o = &job->options;
    bool is_training = set == PS_DATA_TRAIN;
    struct ps_executor_config config = {
        {&idler, 1},
        {job->model_name, job->model_text, o->set},
        &job->schema,
        &job->layout,
        setup->data[set],
        is_training ? PS_FOR_TRAINING : PS_FOR_SCORING,
        {o->seed, is_training ? o->batch : o->eval_batch, job->pace.slot_count, PS_WINDOW_SIZE},
        .rows = {NULL, fetch_nothing}};
    if (ps_executor_open(engine, config, err) < 0)
        return -1;
    if (is_training)
        return o->stream ? 0 : ps_executor_gather(engine, 0, 0, err);
    return ps_executor_gather_range(engine, 0, PS_MIN(o->eval_batch, job->scored_count), err);
}

/* A worker keeps a window of each lane that it serves, and one chunk of what it scores. */
static uint64_t data_size_of(const struct ps_job *job, const struct ps_executor *engine,
                             size_t capacity)
{
    const struct ps_catalog *catalog = ps_dataset_catalog(engine->config.data);
    uint64_t size = capacity * ps_schema_record_size(&engine->model.schema);
    if (catalog->is_stream)
        return 2 * size;
    size += 2 * (catalog->raw_size / catalog->chunk_count);
    if (engine->config.purpose != PS_FOR_TRAINING)
        return size;
    uint64_t lane_count = ps_divide_up(job->pace.slot_count, job->options.workers);
    return size + PS_MIN(catalog->raw_size, lane_count * ps_sampler_working_size(engine->order));
}

static int add_engine(struct ps_memory_estimate *needs, const struct ps_job *job,
                      const struct ps_executor *engine, struct ps_error *err)
{
    if (!engine->runner)
        return 0;
    size_t capacity = PS_MIN(engine->config.rules.batch_size,
                             ps_catalog_record_count(ps_dataset_catalog(engine->config.data)));
    const struct ps_backend *backend = ps_backend_find("cpu", err);
    size_t size;
    if (!backend ||
        backend->measure(&engine->model.graph,
                         (struct ps_run_config){capacity, needs->thread_count}, &size, err) < 0)
        return -1;
    needs->work_size += size;
    needs->data_size += data_size_of(job, engine, capacity);
    return 0;
}

static int weigh_workers(struct ps_dry_run *run, size_t thread_count, struct ps_error *err)
{
    const struct ps_job *job = &run->setup.job;
    const struct ps_job_options *o = &job->options;
    size_t block_count = 2 + (o->pull_every > 1 ? ps_optimizer_slot_count(&o->optimizer) : 0);
    struct ps_memory_estimate *worker = &run->needs[PS_ROLE_WORKER],
                              *side = &run->needs[PS_ROLE_EVALUATOR];
    *worker = *side = (struct ps_memory_estimate){
        thread_count, block_count * job->layout.count * sizeof(float), .program_size = WORKER_SIZE};
    return add_engine(worker, job, &run->engines[PS_DATA_TRAIN], err) < 0 ||
                   add_engine(worker, job, &run->engines[PS_DATA_VALID], err) < 0
               ? -1
               : add_engine(side, job, &run->engines[PS_DATA_VALID], err);
}

/* A server has its planes twice, for a pinned version, and a draft of each gradient under way. */
static void weigh_servers(struct ps_dry_run *run, size_t thread_count)
{
    const struct ps_job *job = &run->setup.job;
    const struct ps_job_options *o = &job->options;
    size_t block_count = 2 * (1 + ps_optimizer_slot_count(&o->optimizer)) +
                         (o->mode == PS_SYNC ? job->pace.step_batches : o->workers);
    struct ps_memory_estimate needs = {
        thread_count, block_count * ps_divide_up(job->layout.count, o->servers) * sizeof(float),
        .program_size = SERVER_SIZE};
    for (size_t t = 0; t < job->layout.table_count; t++)
        needs.table_size += job->row_rules[t].memory_size / o->servers;
    run->needs[PS_ROLE_SERVER] = needs;
    needs.program_size = FIRST_SERVER_SIZE;
    run->needs[PS_ROLE_FIRST_SERVER] = needs;
}

/* The folder would be made, with its parents. */
static int check_run_folder(struct ps_setup *setup, struct ps_error *err)
{
    char *path =
        ps_arena_print(&setup->job.arena, err, "%s%s", *setup->run == '/' ? "/" : "./", setup->run);
    if (!path)
        return -1;
    for (char *slash; !ps_path_exists(path) && (slash = strrchr(path + 1, '/'));)
        *slash = '\0';
    if (!ps_path_is_folder(path))
        return ps_fail(err, "cannot write in %s: a file is in the way", setup->run);
    return access(path, W_OK | X_OK) < 0 ? ps_fail_errno(err, "cannot write in %s", setup->run) : 0;
}

static void describe(struct ps_dry_run *run)
{
    const struct ps_job *job = &run->setup.job;
    const struct ps_model *model = &run->engines[PS_DATA_TRAIN].model;
    ps_roles_count(run->counts, &job->options);
    run->inputs = model->schema;
    run->outlets = model->outlets;
    run->outlet_count = model->outlet_count;
    for (size_t i = 0; i < job->layout.tensor_count; i++)
        if (job->layout.tensors[i].kind == PS_TENSOR_DENSE)
            run->parameter_count += ps_shape_count(&job->layout.tensors[i].shape);
}

int ps_dry_run_open(struct ps_dry_run *run, const struct ps_local_config *config,
                    const struct ps_shard_supplier *supplier, struct ps_error *err)
{
    *run = (struct ps_dry_run){0};
    struct ps_setup *setup = &run->setup;
    struct ps_job *job = &setup->job;
    if (ps_local_config_check(config, err) < 0 ||
        ps_setup_open(
            setup, (struct ps_setup_config){config->flags, supplier, config->log, .is_dry = true},
            err) < 0 ||
        check_run_folder(setup, err) < 0 ||
        !(run->engines =
              ps_arena_allocate(&job->arena, PS_DATA_SET_COUNT, sizeof *run->engines, err)))
        return -1;
    if (!*job->model_text)
        return ps_fail_usage(err, "ps-run needs a job with a --model");
    for (enum ps_data_set set = 0; set < PS_DATA_SET_COUNT; set++)
        if (setup->data[set] && read_first_batch(&run->engines[set], setup, set, err) < 0)
            return -1;
    describe(run);
    struct ps_threads threads =
        ps_threads_divide(config, ps_core_count(), job->options.servers, job->options.workers);
    weigh_servers(run, threads.of_server);
    return weigh_workers(run, threads.of_worker, err);
}

void ps_dry_run_close(struct ps_dry_run *run)
{
    for (size_t set = 0; run->engines && set < PS_DATA_SET_COUNT; set++)
        ps_executor_close(&run->engines[set]);
    ps_setup_close(&run->setup);
}

uint64_t ps_memory_estimate_total(const struct ps_memory_estimate *n)
{
    return n->state_size + n->work_size + n->data_size + n->table_size + n->program_size;
}
