#include "eval/runner_pool.h"

#include "os/thread_pool.h"

#include <pthread.h>
#include <stdlib.h>

/* A task is a range of whole batches. Both neighbours decode a chunk that their boundary cuts, so
 * it spans many chunks, unless its prediction rows would take too much memory. */
enum { TASK_RECORDS_MAX = 32768, TASK_OUTPUTS_MAX = 1 << 18, TASKS_PER_RUNNER = 2 };

/* Fewer records do not repay a runner's start. */
enum { RUNNER_RECORDS_MIN = 4096 };

/* A back end may keep its own arrangement of the dense weights, and this bounds all those. */
enum { DENSE_FLOATS_MAX = 64 << 20 };

struct thread_state {
    struct ps_runner_pool *all;
    struct ps_dataset *data; /* NULL if it is the only runner */
    struct ps_buffer chunk;
    struct ps_model_runner runner;
    struct ps_eval_result result;
};

struct task {
    uint64_t first, end;
    struct ps_buffer rows;
    bool has_failed;
    struct ps_error error;
};

struct ps_runner_pool {
    struct ps_dataset *data;
    pthread_mutex_t data_lock;
    uint64_t record_count, batch_size, task_records;
    struct ps_thread_pool *thread_pool; /* NULL for one runner */
    struct task *tasks;                 /* of one round */
    size_t task_capacity, count;
    struct thread_state threads[];
};

static size_t choose_count(struct ps_device_config device, uint64_t record_count,
                           uint64_t batch_size, struct ps_eval_candidate candidate)
{
    size_t table_count = 0, dense_count = 1;
    for (size_t i = 0; i < candidate.count; i++) {
        const struct ps_manifest *m = ps_checkpoint_manifest(candidate.members[i].checkpoint);
        table_count += m->layout.table_count;
        dense_count += m->layout.count;
    }
    if (table_count == 0 || strcmp(device.name, "cpu") != 0)
        return 1;
    size_t count = PS_MIN(device.thread_count, DENSE_FLOATS_MAX / dense_count);
    count = PS_MIN(count, record_count / PS_MAX(batch_size, RUNNER_RECORDS_MIN));
    return PS_MAX(count, 1);
}

static uint64_t choose_task_records(const struct ps_runner_pool *r)
{
    const struct ps_model *model = r->threads[0].runner.model;
    size_t output_count = 1;
    for (size_t i = 0; i < model->output_count; i++)
        output_count += model->outputs[i].count;
    uint64_t count = PS_MIN(TASK_RECORDS_MAX, ps_divide_up(TASK_OUTPUTS_MAX, output_count));
    count = PS_MIN(count, ps_divide_up(r->record_count, r->task_capacity));
    return r->count == 1 ? r->batch_size : ps_round_up(count, r->batch_size);
}

static int fetch_chunk(void *context, size_t chunk, struct ps_span *packed, struct ps_error *err)
{
    struct thread_state *own = context;
    own->chunk.size = 0;
    pthread_mutex_lock(&own->all->data_lock);
    int result = ps_dataset_read(own->all->data, chunk, packed, err);
    if (result == 0)
        ps_put_bytes(&own->chunk, packed->data, packed->size);
    pthread_mutex_unlock(&own->all->data_lock);
    *packed = ps_buffer_span(&own->chunk);
    return result < 0 ? -1 : ps_buffer_check(&own->chunk, err);
}

static int attach_data(struct thread_state *own, struct ps_error *err)
{
    own->data = ps_dataset_proxy(ps_dataset_catalog(own->all->data),
                                 (struct ps_chunk_fetcher){fetch_chunk, own}, err);
    return own->data ? 0 : -1;
}

static int open_runners(struct ps_runner_pool *r, struct ps_device_config device,
                        const struct ps_eval_request *request, struct ps_eval_candidate candidate,
                        struct ps_error *err)
{
    device.thread_count /= r->count;
    for (size_t i = 0; i < r->count; i++) {
        struct thread_state *own = &r->threads[i];
        own->all = r;
        if ((r->count > 1 && attach_data(own, err) < 0) ||
            ps_model_runner_open(&own->runner, device, own->data ? own->data : r->data, request,
                                 candidate, i > 0 ? &r->threads[0].runner : NULL, err) < 0 ||
            ps_eval_result_open(&own->result, request, candidate.count, err) < 0)
            return -1;
        device.profile = NULL; /* only one thread may fill it */
    }
    r->task_capacity = r->count > 1 ? TASKS_PER_RUNNER * r->count : 1;
    r->task_records = choose_task_records(r);
    r->tasks = ps_allocate(r->task_capacity, sizeof *r->tasks, err);
    if (!r->tasks || r->count == 1)
        return r->tasks ? 0 : -1;
    r->thread_pool = ps_thread_pool_new(r->count, err);
    return r->thread_pool ? 0 : -1;
}

struct ps_runner_pool *ps_runner_pool_new(struct ps_device_config device, struct ps_dataset *data,
                                          uint64_t record_count,
                                          const struct ps_eval_request *request,
                                          struct ps_eval_candidate candidate, struct ps_error *err)
{
    size_t count = choose_count(device, record_count, request->batch_size, candidate);
    struct ps_runner_pool *r = ps_allocate(1, sizeof *r + count * sizeof *r->threads, err);
    if (!r)
        return NULL;
    r->data = data;
    pthread_mutex_init(&r->data_lock, NULL);
    r->record_count = record_count;
    r->batch_size = request->batch_size;
    r->count = count;
    if (open_runners(r, device, request, candidate, err) == 0)
        return r;
    ps_runner_pool_free(r);
    return NULL;
}

void ps_runner_pool_free(struct ps_runner_pool *r)
{
    if (!r)
        return;
    ps_thread_pool_free(r->thread_pool);
    for (size_t i = r->count; i-- > 0;) { /* the first owns the weights */
        ps_model_runner_close(&r->threads[i].runner);
        ps_eval_result_close(&r->threads[i].result);
        ps_dataset_close(r->threads[i].data);
        ps_buffer_free(&r->threads[i].chunk);
    }
    for (size_t i = 0; r->tasks && i < r->task_capacity; i++)
        ps_buffer_free(&r->tasks[i].rows);
    free(r->tasks);
    pthread_mutex_destroy(&r->data_lock);
    free(r);
}

static void run_task(void *context, size_t number, size_t thread)
{
    struct ps_runner_pool *r = context;
    struct thread_state *own = &r->threads[thread];
    struct task *task = &r->tasks[number];
    struct ps_eval_result result = own->result; /* with the same metrics */
    result.rows = task->rows;
    result.rows.size = 0;
    for (uint64_t first = task->first; !task->has_failed && first < task->end;
         first += r->batch_size) {
        size_t count = PS_MIN(r->batch_size, task->end - first);
        task->has_failed =
            ps_model_runner_run(&own->runner, first, count, &result, &task->error) < 0;
    }
    task->rows = result.rows;
}

int ps_runner_pool_run(struct ps_runner_pool *r, uint64_t *done_count, struct ps_buffer *rows,
                       struct ps_error *err)
{
    size_t count = 0;
    for (uint64_t first = *done_count; count < r->task_capacity && first < r->record_count;
         first += r->task_records) {
        r->tasks[count].first = first;
        r->tasks[count++].end = PS_MIN(first + r->task_records, r->record_count);
    }
    if (r->thread_pool)
        ps_thread_pool_run(r->thread_pool, count, run_task, r);
    else
        run_task(r, 0, 0);
    for (const struct task *task = r->tasks; task < r->tasks + count; task++) {
        if (task->rows.size > 0 && !task->rows.failed)
            ps_put_bytes(rows, task->rows.data, task->rows.size);
        if (task->has_failed) {
            *err = task->error;
            return -1;
        }
        if (ps_buffer_check(rows, err) < 0)
            return -1;
        *done_count = task->end;
    }
    return 0;
}

int ps_runner_pool_take_result(struct ps_runner_pool *r, struct ps_eval_result *result,
                               struct ps_error *err)
{
    *result = r->threads[0].result;
    r->threads[0].result = (struct ps_eval_result){0};
    for (size_t i = 1; i < r->count; i++) {
        for (size_t k = 0; k < result->count; k++)
            if (ps_metrics_merge(&result->metrics[k], &r->threads[i].result.metrics[k], err) < 0)
                return -1;
        ps_eval_result_close(&r->threads[i].result);
    }
    return 0;
}
