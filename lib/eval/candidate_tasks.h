/* One entrant's tasks, and what they have given so far. It does no I/O. */
#pragma once

#include "eval/request.h"
#include "sched/task_queue.h"

/* Starts zeroed, and must not move. */
struct ps_candidate_tasks {
    const struct ps_brief *brief; /* borrowed */
    size_t checkpoint_count;
    uint64_t record_count, task_records;
    uint64_t task_count, done_count;
    struct ps_task_queue task_queue;

    struct ps_yield sums;
    struct ps_buffer *rows; /* a ring, like the ledger; NULL unless the brief predicts */
    uint64_t taken_count;   /* of tasks whose rows are gone */
};

/* Whether it fails or not, the docket must be closed. */
PS_MUST_CHECK int ps_candidate_tasks_open(struct ps_candidate_tasks *candidate_tasks,
                                          const struct ps_brief *brief, size_t checkpoint_count,
                                          uint64_t record_count, uint64_t task_records,
                                          struct ps_error *err);
void ps_candidate_tasks_close(struct ps_candidate_tasks *candidate_tasks);

/* The last task may have fewer than the others. */
uint64_t ps_candidate_tasks_records_of(const struct ps_candidate_tasks *candidate_tasks,
                                       uint64_t task);

/* Opens further tasks; of predictions only a few for each worker, until their rows are taken. */
void ps_candidate_tasks_extend(struct ps_candidate_tasks *candidate_tasks, size_t worker_count);

/* Adds a task's yield, as a worker has sent it. Returns 1, 0 if the bytes make no sense, or -1. */
PS_MUST_CHECK int ps_candidate_tasks_finish(struct ps_candidate_tasks *candidate_tasks,
                                            struct ps_task_queue_entry *task, struct ps_span bytes,
                                            struct ps_error *err);

/* Hands over the next task's rows, if they are there. */
bool ps_candidate_tasks_take_rows(struct ps_candidate_tasks *candidate_tasks,
                                  struct ps_buffer *rows);

/* Hands over the sums, if every task is done and all rows are taken. */
bool ps_candidate_tasks_take_sums(struct ps_candidate_tasks *candidate_tasks,
                                  struct ps_yield *sums);
