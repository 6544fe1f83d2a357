/* The caller's side of a session's task: taking a lease, pulling, pushing and reporting. */
#include "api/session.h"

#include <math.h>
#include <stdio.h>

#define CACHE_SIZE ((size_t)2 << 30) /* enough for shuffled reading */

void ps_session_drop_data(struct ps_session *s)
{
    for (size_t i = 0; i < PS_DATA_SET_COUNT; i++)
        ps_records_clear(&s->data[i]);
    ps_sampler_free(s->sampler);
    s->sampler = NULL;
    ps_dataset_client_empty(&s->dataset_client);
}

static int list_batch(struct ps_session *s, struct ps_error *err)
{
    const struct ps_job *job = s->job;
    uint64_t batch = s->task.batch % job->step_plan.epoch_batches;
    s->epoch = s->task.batch / job->step_plan.epoch_batches;
    if (job->options.records) {
        ps_job_list_records(job, s->task.batch, s->records);
        return 0;
    }
    const struct ps_dataset *data =
        ps_dataset_client_get(&s->dataset_client, job, PS_DATA_TRAIN, err);
    struct ps_sampler_config config = {job->options.seed, job->step_plan.batch_size,
                                       job->step_plan.lane_count, PS_WINDOW_SIZE};
    if (data && !s->sampler)
        s->sampler = ps_sampler_new(ps_dataset_catalog(data), config, err);
    if (!data || !s->sampler)
        return -1;
    ps_sampler_batch(s->sampler, s->epoch, batch, s->records, s->records + s->record_count);
    return 0;
}

static int begin(struct ps_session *s, struct ps_error *err)
{
    const struct ps_worker_task *task = &s->task;
    if (s->seen_job_count != s->job_count)
        ps_session_drop_data(s);
    s->seen_job_count = s->job_count;
    if (task->is_training)
        s->lease = PS_LEASE_TO_TRAIN;
    else
        s->lease = task->is_final_pull ? PS_LEASE_TO_KEEP : PS_LEASE_TO_SCORE;
    s->record_count = task->is_training
                          ? ps_step_plan_batch_records(&s->job->step_plan, task->batch)
                          : task->count;
    memset(s->is_pushed, 0, s->layout.tensor_count * sizeof *s->is_pushed);
    for (size_t t = 0; t < s->layout.table_count; t++)
        ps_sparse_gradient_sum_clear(&s->tables[t].gradient);
    if (ps_grow(&s->records, &s->record_capacity, 2 * s->record_count, sizeof *s->records, err) < 0)
        return -1;
    for (size_t i = 0; !task->is_training && i < s->record_count; i++)
        s->records[i] = task->first + i;
    return task->is_training ? list_batch(s, err) : 0;
}

static void finish(struct ps_session *s, const struct ps_worker_result *result)
{
    s->lease = PS_LEASE_OVER;
    s->record_count = 0;
    ps_task_channel_finish(&s->task_channel, result);
}

/* As ps_task_channel_take. A task that only checks the weights is passed at once, as the caller
 * would take it for a batch to learn from. */
static int take_task(struct ps_session *s, double timeout_ms)
{
    int got = ps_task_channel_take(&s->task_channel, &s->task, timeout_ms);
    for (; got > 0 && s->task.is_check;
         got = ps_task_channel_take(&s->task_channel, &s->task, timeout_ms))
        finish(s, &(struct ps_worker_result){.metrics.record_count = s->task.count});
    return got;
}

int ps_session_lease(struct ps_session *s, int timeout_ms, struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (!s)
        return ps_fail_usage(err, "the session is NULL");
    if (s->lease == PS_LEASE_TO_KEEP)
        finish(s, &(struct ps_worker_result){0});
    if (s->lease != PS_LEASE_OVER)
        return ps_fail_usage(
            err, "the last lease has not been ended by ps_session_report or ps_session_fail");
    if (ps_session_start(s, err) < 0)
        return -1;
    int got = take_task(s, timeout_ms < 0 ? INFINITY : (double)timeout_ms);
    if (got == 0)
        return PS_LEASE_NOT_YET;
    if (got < 0 && s->ending.kind == PS_JOB_DONE)
        return PS_LEASE_OVER;
    if (got < 0) {
        bool is_timeout = s->ending.error.kind == PS_ERROR_TIMEOUT;
        ps_error_set(err, is_timeout ? PS_ERROR_TIMEOUT : PS_ERROR_FAILED, "%s",
                     s->ending.error.text);
        return -1;
    }
    if (begin(s, err) == 0)
        return s->lease;
    finish(s, &(struct ps_worker_result){true, *err});
    return -1;
}

const uint64_t *ps_session_records(const struct ps_session *s, size_t *count)
{
    if (count)
        *count = s ? s->record_count : 0;
    return s && s->record_count ? s->records : NULL;
}

uint64_t ps_session_version(const struct ps_session *s)
{
    return s ? s->task.version : 0;
}

uint64_t ps_session_epoch(const struct ps_session *s)
{
    return s ? s->epoch : 0;
}

static int check_lease(const struct ps_session *s, bool must_train, struct ps_error *err)
{
    if (!s || s->lease == PS_LEASE_OVER)
        return ps_fail_usage(err, "this call needs a session with a lease");
    if (must_train && !s->task.is_training)
        return ps_fail_usage(err, "this call needs a lease to train");
    return 0;
}

struct ps_records *ps_session_data(struct ps_session *s, struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (check_lease(s, false, err) < 0)
        return NULL;
    enum ps_data_set set = s->lease == PS_LEASE_TO_SCORE ? PS_DATA_VALID : PS_DATA_TRAIN;
    if (s->job->data[set].catalog.size == 0) {
        ps_error_set(err, PS_ERROR_USAGE,
                     "the job has only a count of these records, and no shards");
        return NULL;
    }
    struct ps_dataset *data = ps_dataset_client_get(&s->dataset_client, s->job, set, err);
    if (data && !s->data[set].dataset)
        s->data[set] = (struct ps_records){data, ps_dataset_catalog(data), .is_lent = true,
                                           .cache_size = CACHE_SIZE};
    return data ? &s->data[set] : NULL;
}

static int check_tensor(const struct ps_session *s, int number, const float *values, size_t count,
                        struct ps_error *err)
{
    if (ps_check_index("tensor", number, s->layout.tensor_count, err) < 0)
        return -1;
    const struct ps_tensor *tensor = &s->layout.tensors[number];
    if (!values || count != ps_shape_count(&tensor->shape))
        return ps_fail_usage(err, "%s has %zu floats, and was given %zu", tensor->name,
                             ps_shape_count(&tensor->shape), values ? count : 0);
    return 0;
}

int ps_session_pull(struct ps_session *s, int number, float *values, size_t count,
                    struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (check_lease(s, false, err) < 0 || check_tensor(s, number, values, count, err) < 0)
        return -1;
    size_t offset = s->layout.tensors[number].offset;
    if (!ps_task_channel_await_weights(&s->task_channel, offset + count))
        return 0;
    memcpy(values, s->task.weights + offset, count * sizeof *values);
    return 1;
}

int ps_session_push(struct ps_session *s, int number, const float *values, size_t count,
                    struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (check_lease(s, true, err) < 0 || check_tensor(s, number, values, count, err) < 0)
        return -1;
    memcpy(s->task.gradient + s->layout.tensors[number].offset, values, count * sizeof *values);
    s->is_pushed[number] = true;
    return 0;
}

int ps_session_pull_rows(struct ps_session *s, int table, const uint64_t *keys, size_t key_count,
                         float *values, size_t count, struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (check_lease(s, false, err) < 0 ||
        ps_session_check_rows(s, table, keys, key_count, values, count, err) < 0)
        return -1;
    ps_sparse_gradient_sum_clear(&s->distinct);
    if (ps_sparse_gradient_sum_add(&s->distinct,
                                   (struct ps_batch_rows){key_count, keys, .gradient = values}, 0,
                                   1, err) < 0)
        return -1;
    memset(s->sets, 0, s->layout.table_count * sizeof *s->sets);
    s->sets[table] = ps_sparse_gradient_set(&s->distinct.total);
    bool has_rows = ps_task_channel_await_rows(&s->task_channel, s->sets, true);
    size_t width = s->layout.tables[table].width;
    for (size_t i = 0; i < key_count; i++, values += width) {
        if (has_rows)
            memcpy(values, s->sets[table].values + s->distinct.positions[i] * width,
                   width * sizeof *values);
        else
            memset(values, 0, width * sizeof *values);
    }
    return has_rows;
}

int ps_session_push_rows(struct ps_session *s, int table, const uint64_t *keys, size_t key_count,
                         const float *values, size_t count, struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (check_lease(s, true, err) < 0 ||
        ps_session_check_rows(s, table, keys, key_count, values, count, err) < 0)
        return -1;
    return ps_sparse_gradient_sum_add(
        &s->tables[table].gradient,
        (struct ps_batch_rows){key_count, keys, .gradient = (float *)values},
        s->layout.tables[table].width, 1, err);
}

/* What was not pushed stays as it is, but for momentum and decay. */
static bool complete_gradient(struct ps_session *s)
{
    for (size_t i = 0; i < s->layout.tensor_count; i++) {
        const struct ps_tensor *tensor = &s->job->layout.tensors[i];
        size_t size = s->is_pushed[i] ? 0 : ps_shape_count(&tensor->shape) * sizeof(float);
        if (tensor->kind == PS_TENSOR_STATISTIC)
            memcpy(s->task.gradient + tensor->offset, s->task.weights + tensor->offset, size);
        else
            memset(s->task.gradient + tensor->offset, 0, size);
    }
    for (size_t t = 0; t < s->layout.table_count; t++)
        s->sets[t] = ps_sparse_gradient_set(&s->tables[t].gradient.total);
    if (s->layout.table_count > 0 && !ps_task_channel_await_rows(&s->task_channel, s->sets, false))
        return false;
    for (size_t t = 0; t < s->layout.table_count; t++) {
        const struct ps_buffer *gradient = &s->tables[t].gradient.total.gradient;
        if (gradient->size > 0)
            memcpy(s->sets[t].gradient, gradient->data, gradient->size);
    }
    return true;
}

int ps_session_report(struct ps_session *s, double loss, int64_t right_count, struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (check_lease(s, false, err) < 0)
        return -1;
    if (right_count > (int64_t)s->record_count)
        return ps_fail_usage(err, "%jd of %zu records cannot be right", (intmax_t)right_count,
                             s->record_count);
    struct ps_worker_result result = {
        .error = {PS_ERROR_PASSING, "the task was given up"},
        .metrics = {s->record_count, (uint64_t)PS_MAX(right_count, 0), right_count < 0}};
    ps_exact_sum_add(&result.metrics.loss, loss * (double)s->record_count);
    if (s->task.is_continued)
        ps_metrics_merge_totals(&result.metrics, &s->reported);
    s->reported = result.metrics;
    result.has_failed = !ps_task_channel_await_weights(&s->task_channel, SIZE_MAX) ||
                        (s->task.is_training && !complete_gradient(s));
    finish(s, &result);
    return !result.has_failed;
}

int ps_session_fail(struct ps_session *s, const char *why, struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (check_lease(s, false, err) < 0)
        return -1;
    struct ps_worker_result result = {true};
    snprintf(result.error.text, sizeof result.error.text, "%s",
             why ? why : "the worker gave no reason");
    finish(s, &result);
    return 0;
}

int ps_session_wait(struct ps_session *s, struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (!s)
        return ps_fail_usage(err, "the session is NULL");
    ps_task_channel_await_sent(&s->task_channel);
    return 0;
}
