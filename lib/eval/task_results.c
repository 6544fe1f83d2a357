#include "eval/task_results.h"

enum {
    OPEN_TASKS_MAX = 4096,
    ROWS_AHEAD = 4, /* tasks for each worker */
};

int ps_task_results_open(struct ps_task_results *t, const struct ps_eval_request *request,
                         size_t checkpoint_count, uint64_t record_count, uint64_t task_records,
                         struct ps_error *err)
{
    *t = (struct ps_task_results){.request = request,
                                  .checkpoint_count = checkpoint_count,
                                  .record_count = record_count,
                                  .task_records = task_records,
                                  .task_count = ps_divide_up(record_count, task_records)};
    size_t capacity = PS_MIN(t->task_count, OPEN_TASKS_MAX);
    if (ps_task_queue_open(&t->queue, capacity, &t->arena, err) < 0 ||
        ps_eval_result_open(&t->sums, request, checkpoint_count, err) < 0)
        return -1;
    if (!request->predicts)
        return 0;
    t->rows = ps_arena_allocate(&t->arena, capacity, sizeof *t->rows, err);
    return t->rows ? 0 : -1;
}

void ps_task_results_close(struct ps_task_results *t)
{
    for (size_t i = 0; t->rows && i < t->queue.capacity; i++)
        ps_buffer_free(&t->rows[i]);
    ps_arena_free(&t->arena);
    ps_eval_result_close(&t->sums);
}

uint64_t ps_task_results_records_of(const struct ps_task_results *t, uint64_t task)
{
    return PS_MIN(t->task_records, t->record_count - task * t->task_records);
}

void ps_task_results_extend(struct ps_task_results *t, size_t worker_count)
{
    uint64_t ahead = PS_MIN(ROWS_AHEAD * worker_count, t->queue.capacity);
    ps_task_queue_extend(&t->queue,
                         t->rows ? PS_MIN(t->taken_count + ahead, t->task_count) : t->task_count);
}

static bool is_complete(const struct ps_eval_result *result, uint64_t record_count, bool predicts)
{
    for (size_t i = 0; i < result->count; i++)
        if (result->metrics[i].record_count != record_count &&
            !(predicts && !result->metrics[i].record_count))
            return false;
    return predicts == (result->rows.size > 0);
}

static int merge(struct ps_task_results *t, uint64_t task, struct ps_eval_result *result,
                 struct ps_error *err)
{
    for (size_t i = 0; i < result->count; i++)
        if (ps_metrics_merge(&t->sums.metrics[i], &result->metrics[i], err) < 0)
            return -1;
    if (t->rows) {
        t->rows[task % t->queue.capacity] = result->rows;
        result->rows = (struct ps_buffer){0};
    }
    t->done_count++;
    return 1;
}

int ps_task_results_add_result(struct ps_task_results *t, uint64_t task, struct ps_span bytes,
                               struct ps_error *err)
{
    struct ps_eval_result result;
    struct ps_cursor cursor = {.rest = bytes};
    if (ps_eval_result_open(&result, t->request, t->checkpoint_count, err) < 0)
        return -1;
    ps_eval_result_get(&cursor, &result);
    int status = 0;
    if (ps_cursor_finished(&cursor) &&
        is_complete(&result, ps_task_results_records_of(t, task), t->request->predicts))
        status = merge(t, task, &result, err);
    ps_eval_result_close(&result);
    return status;
}

bool ps_task_results_take_rows(struct ps_task_results *t, struct ps_buffer *rows)
{
    if (!t->rows || t->taken_count == t->queue.first)
        return false;
    struct ps_buffer *next = &t->rows[t->taken_count++ % t->queue.capacity];
    *rows = *next;
    *next = (struct ps_buffer){0};
    return true;
}

bool ps_task_results_take_sums(struct ps_task_results *t, struct ps_eval_result *sums)
{
    if ((t->rows ? t->taken_count : t->done_count) < t->task_count)
        return false;
    *sums = t->sums;
    t->sums = (struct ps_eval_result){0};
    return true;
}
