#include "eval/candidate_tasks.h"

#include <stdlib.h>

enum {
    OPEN_TASKS_MAX = 4096,
    ROWS_AHEAD = 4, /* tasks for each worker */
};

int ps_candidate_tasks_open(struct ps_candidate_tasks *d, const struct ps_brief *brief,
                            size_t checkpoint_count, uint64_t record_count, uint64_t task_records,
                            struct ps_error *err)
{
    *d = (struct ps_candidate_tasks){brief, checkpoint_count, record_count, task_records,
                                     ps_divide_up(record_count, task_records)};
    size_t capacity = PS_MIN(d->task_count, OPEN_TASKS_MAX);
    if (ps_task_queue_open(&d->task_queue, capacity, err) < 0 ||
        ps_yield_open(&d->sums, brief, checkpoint_count, err) < 0)
        return -1;
    return !brief->predicts || (d->rows = ps_allocate(capacity, sizeof *d->rows, err)) ? 0 : -1;
}

void ps_candidate_tasks_close(struct ps_candidate_tasks *d)
{
    for (size_t i = 0; d->rows && i < d->task_queue.capacity; i++)
        ps_buffer_free(&d->rows[i]);
    free(d->rows);
    ps_task_queue_close(&d->task_queue);
    ps_yield_close(&d->sums);
}

uint64_t ps_candidate_tasks_records_of(const struct ps_candidate_tasks *d, uint64_t task)
{
    return PS_MIN(d->task_records, d->record_count - task * d->task_records);
}

void ps_candidate_tasks_extend(struct ps_candidate_tasks *d, size_t worker_count)
{
    uint64_t ahead = PS_MIN(ROWS_AHEAD * worker_count, d->task_queue.capacity);
    ps_task_queue_extend(&d->task_queue,
                         d->rows ? PS_MIN(d->taken_count + ahead, d->task_count) : d->task_count);
}

static bool is_whole(const struct ps_yield *yield, uint64_t record_count, bool predicts)
{
    for (size_t i = 0; i < yield->count; i++)
        if (yield->metrics[i].record_count != record_count &&
            !(predicts && !yield->metrics[i].record_count))
            return false;
    return predicts == (yield->rows.size > 0);
}

static int add_yield(struct ps_candidate_tasks *d, struct ps_task_queue_entry *task,
                     struct ps_yield *yield, struct ps_error *err)
{
    for (size_t i = 0; i < yield->count; i++)
        if (ps_metrics_merge(&d->sums.metrics[i], &yield->metrics[i], err) < 0)
            return -1;
    if (d->rows) {
        d->rows[task->task % d->task_queue.capacity] = yield->rows;
        yield->rows = (struct ps_buffer){0};
    }
    ps_task_queue_finish(&d->task_queue, task);
    d->done_count++;
    return 0;
}

int ps_candidate_tasks_finish(struct ps_candidate_tasks *d, struct ps_task_queue_entry *task,
                              struct ps_span bytes, struct ps_error *err)
{
    struct ps_yield yield;
    struct ps_cursor cursor = {.rest = bytes};
    if (ps_yield_open(&yield, d->brief, d->checkpoint_count, err) < 0)
        return -1;
    ps_yield_get(&cursor, &yield);
    int result = 0;
    if (ps_cursor_finished(&cursor) &&
        is_whole(&yield, ps_candidate_tasks_records_of(d, task->task), d->brief->predicts))
        result = add_yield(d, task, &yield, err) < 0 ? -1 : 1;
    ps_yield_close(&yield);
    return result;
}

bool ps_candidate_tasks_take_rows(struct ps_candidate_tasks *d, struct ps_buffer *rows)
{
    if (!d->rows || d->taken_count == d->task_queue.first)
        return false;
    struct ps_buffer *next = &d->rows[d->taken_count++ % d->task_queue.capacity];
    *rows = *next;
    *next = (struct ps_buffer){0};
    return true;
}

bool ps_candidate_tasks_take_sums(struct ps_candidate_tasks *d, struct ps_yield *sums)
{
    if ((d->rows ? d->taken_count : d->done_count) < d->task_count)
        return false;
    *sums = d->sums;
    d->sums = (struct ps_yield){0};
    return true;
}
