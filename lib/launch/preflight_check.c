#include "launch/preflight_check.h"

#include "os/thread_pool.h"

#include <unistd.h>

/* Code, libraries and buffers, as seen on x86-64. Server 0 also compresses checkpoints. */
#define SERVER_SIZE ((uint64_t)4 << 20)
#define FIRST_SERVER_SIZE ((uint64_t)12 << 20)
#define WORKER_SIZE ((uint64_t)10 << 20)

/* The executors only read batches, so they get a back end that allocates nothing. */
static void *open_nothing(const struct ps_graph *graph, struct ps_run_config config,
                          struct ps_error *err)
{
    static char nothing;
    return &nothing;
}

static void close_nothing(void *runner)
{
}

static int read_first_batch(struct ps_executor *executor, const struct ps_setup *setup,
                            enum ps_data_set set, struct ps_error *err)
{
    static const struct ps_backend null_backend = {.open = open_nothing, .close = close_nothing};
    const struct ps_job *job = &setup->job;
    const struct ps_job_options *o = &job->options;
    bool is_training = set == PS_DATA_TRAIN;
    struct ps_executor_config config = {.device = {&null_backend, 1},
                                        .source = {job->model_name, job->model_text, o->set},
                                        .schema = &job->schema,
                                        .layout = &job->layout,
                                        .data = setup->data[set],
                                        .purpose = is_training ? PS_MODEL_TRAIN : PS_MODEL_EVAL,
                                        .rules = {o->seed, is_training ? o->batch : o->eval_batch,
                                                  job->step_plan.lane_count, PS_WINDOW_SIZE}};
    if (ps_executor_open(executor, config, err) < 0)
        return -1;
    if (is_training)
        return o->stream || ps_executor_load(executor, 0, 0, 0, err) ? 0 : -1;
    size_t count = PS_MIN(o->eval_batch, job->eval_record_count);
    return ps_executor_load_range(executor, 0, 0, count, err) ? 0 : -1;
}

/* A worker keeps a shuffle window for each lane that it serves, and one chunk of validation data.
 */
static uint64_t data_size_of(const struct ps_job *job, const struct ps_executor *executor,
                             size_t capacity)
{
    const struct ps_catalog *catalog = ps_dataset_catalog(executor->config.data);
    uint64_t size = capacity * ps_schema_record_size(&executor->model.schema);
    if (catalog->is_stream)
        return 2 * size;
    size += 2 * (catalog->raw_size / catalog->chunk_count);
    if (executor->config.purpose != PS_MODEL_TRAIN)
        return size;
    uint64_t lane_count = ps_divide_up(job->step_plan.lane_count, job->options.workers);
    return size +
           PS_MIN(catalog->raw_size, lane_count * ps_sampler_working_size(executor->sampler));
}

static int add_executor(struct ps_memory_estimate *memory, const struct ps_job *job,
                        const struct ps_executor *executor, struct ps_error *err)
{
    if (!executor->runner)
        return 0;
    size_t capacity = PS_MIN(executor->config.rules.batch_size,
                             ps_catalog_record_count(ps_dataset_catalog(executor->config.data)));
    const struct ps_backend *backend = ps_backend_find("cpu", err);
    size_t size;
    if (!backend ||
        backend->measure(&executor->model.graph,
                         (struct ps_run_config){capacity, memory->thread_count}, &size, err) < 0)
        return -1;
    memory->work_size += size;
    memory->data_size += data_size_of(job, executor, capacity);
    return 0;
}

static int estimate_workers(struct ps_dry_run *run, size_t thread_count, struct ps_error *err)
{
    const struct ps_job *job = &run->setup.job;
    const struct ps_job_options *o = &job->options;
    size_t block_count = 2 + (o->pull_every > 1 ? ps_optimizer_state_count(&o->optimizer) : 0);
    block_count += job->pipeline.overlaps_push ? 2 : 0;
    /* A worker that sums micro-batches holds a partial sum for each doubling of their number. */
    uint64_t summed_count =
        PS_MIN(ps_divide_up(job->step_plan.step_batches, o->workers), job->pipeline.block_batches);
    for (; summed_count > 1; summed_count /= 2)
        block_count++;
    struct ps_memory_estimate memory = {.thread_count = thread_count,
                                        .state_size =
                                            block_count * job->layout.count * sizeof(float),
                                        .program_size = WORKER_SIZE};
    /* A worker evaluates as the evaluator does, and also trains. */
    if (add_executor(&memory, job, &run->executors[PS_DATA_VALID], err) < 0)
        return -1;
    run->memory[PS_ROLE_EVALUATOR] = run->memory[PS_ROLE_WORKER] = memory;
    return add_executor(&run->memory[PS_ROLE_WORKER], job, &run->executors[PS_DATA_TRAIN], err);
}

/* A server holds its weights and optimizer state twice, for a snapshot, and a buffer for each
 * gradient in flight. */
static void estimate_servers(struct ps_dry_run *run, size_t thread_count)
{
    const struct ps_job *job = &run->setup.job;
    const struct ps_job_options *o = &job->options;
    size_t block_count = 2 * (1 + ps_optimizer_state_count(&o->optimizer)) +
                         (o->mode == PS_SYNC ? job->step_plan.step_batches : o->workers);
    struct ps_memory_estimate memory = {
        .thread_count = thread_count,
        .state_size = block_count * ps_divide_up(job->layout.count, o->servers) * sizeof(float),
        .program_size = SERVER_SIZE};
    for (size_t t = 0; t < job->layout.table_count; t++)
        memory.table_size += job->table_configs[t].memory_size / o->servers;
    run->memory[PS_ROLE_SERVER] = memory;
    memory.program_size = FIRST_SERVER_SIZE;
    run->memory[PS_ROLE_CHIEF] = memory;
}

/* A real run creates the folder and its parents, so the nearest existing ancestor must be writable.
 */
static int check_run_folder(struct ps_setup *setup, struct ps_error *err)
{
    char *path =
        ps_arena_print(&setup->job.arena, err, "%s%s", *setup->run == '/' ? "/" : "./", setup->run);
    if (!path)
        return -1;
    while (!ps_path_exists(path) && strchr(path + 1, '/'))
        *strrchr(path, '/') = '\0';
    if (!ps_path_is_folder(path))
        return ps_fail(err, "cannot write in %s: a file is in the way", setup->run);
    return access(path, W_OK | X_OK) < 0 ? ps_fail_errno(err, "cannot write in %s", setup->run) : 0;
}

int ps_dry_run_open(struct ps_dry_run *run, const struct ps_deployment *d,
                    const struct ps_shard_supplier *supplier, struct ps_error *err)
{
    *run = (struct ps_dry_run){0};
    struct ps_setup *setup = &run->setup;
    const struct ps_job *job = &setup->job;
    struct ps_setup_config config = {&d->job, supplier, d->log, .is_dry = true};
    if (ps_deployment_check_server_options(d, err) < 0 || ps_setup_open(setup, config, err) < 0 ||
        check_run_folder(setup, err) < 0)
        return -1;
    if (!*job->model_text)
        return ps_fail_usage(err, "ps-run needs a job with a --model");
    for (enum ps_data_set set = 0; set < PS_DATA_SET_COUNT; set++)
        if (setup->data[set] && read_first_batch(&run->executors[set], setup, set, err) < 0)
            return -1;
    for (size_t i = 0; i < job->layout.tensor_count; i++)
        if (job->layout.tensors[i].kind == PS_TENSOR_DENSE)
            run->parameter_count += ps_shape_count(&job->layout.tensors[i].shape);
    struct ps_role_options options = d->role_options;
    ps_role_options_divide_cores(&options, ps_core_count(), job->options.servers,
                                 job->options.workers);
    estimate_servers(run, options.server_thread_count);
    return estimate_workers(run, options.thread_count, err);
}

void ps_dry_run_close(struct ps_dry_run *run)
{
    for (size_t set = 0; set < PS_DATA_SET_COUNT; set++)
        ps_executor_close(&run->executors[set]);
    ps_setup_close(&run->setup);
}

uint64_t ps_memory_estimate_total(const struct ps_memory_estimate *n)
{
    return n->state_size + n->work_size + n->data_size + n->table_size + n->program_size;
}
