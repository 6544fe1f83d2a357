/* One candidate's evaluation tasks, and their results so far: the merged metrics, and prediction
 * rows that wait to be written in order. It belongs to one thread and does no I/O. */
#pragma once

#include "eval/request.h"
#include "sched/task_lease.h"

/* Starts zeroed, and must not move. */
struct ps_task_results {
    const struct ps_eval_request *request; /* borrowed */
    size_t checkpoint_count;
    uint64_t record_count, task_records;
    uint64_t task_count, done_count;
    struct ps_arena arena;
    struct ps_task_queue queue;

    struct ps_eval_result sums;
    struct ps_buffer *rows; /* a ring, like the queue; NULL unless predictions are asked for */
    uint64_t taken_count;   /* of tasks whose rows have been handed over */
};

/* Whether it fails or not, the tasks must be closed. */
PS_MUST_CHECK int ps_task_results_open(struct ps_task_results *tasks,
                                       const struct ps_eval_request *request,
                                       size_t checkpoint_count, uint64_t record_count,
                                       uint64_t task_records, struct ps_error *err);
void ps_task_results_close(struct ps_task_results *tasks);

/* The last task may have fewer records than the others. */
uint64_t ps_task_results_records_of(const struct ps_task_results *tasks, uint64_t task);

/* Opens further tasks. For predictions it opens only a few for each worker, so that a slow reader
 * of the rows bounds the memory. */
void ps_task_results_extend(struct ps_task_results *tasks, size_t worker_count);

/* Adds a task's result, as a worker has sent it. Returns 1, 0 if the bytes are malformed, or -1. */
PS_MUST_CHECK int ps_task_results_add_result(struct ps_task_results *tasks, uint64_t task,
                                             struct ps_span bytes, struct ps_error *err);

/* Hands over the next task's rows, if that task is done. */
bool ps_task_results_take_rows(struct ps_task_results *tasks, struct ps_buffer *rows);

/* Hands over the metrics, if every task is done and all rows are taken. */
bool ps_task_results_take_sums(struct ps_task_results *tasks, struct ps_eval_result *sums);
