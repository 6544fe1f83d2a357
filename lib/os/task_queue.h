/* A work queue for a pipeline: one thread, the owner, submits tasks and later waits for each.
 *
 * Unlike os/thread_pool.h it has no barrier, so the owner reads on while the tasks run. Threads
 * start only as there is work for them, and sleep when there is none. */
#pragma once

#include "base/error.h"

struct ps_task_queue;

/* Starts zeroed but for `run`. From its submission until the wait for it, a task and its data
 * belong to the queue. */
struct ps_task {
    /* `thread` is below the queue's thread count, and no two running tasks share it. */
    void (*run)(struct ps_task *task, size_t thread);
    struct ps_task *next;
    bool is_pending;
};

/* The count includes the owner. */
PS_MUST_CHECK struct ps_task_queue *ps_task_queue_new(size_t thread_count, struct ps_error *err);

/* No task may be pending. */
void ps_task_queue_free(struct ps_task_queue *queue);

/* The task will run whether or not the owner waits. Without another thread, it runs at once. */
void ps_task_queue_submit(struct ps_task_queue *queue, struct ps_task *task);

/* Runs queued tasks, as thread 0, until this task is not pending. */
void ps_task_queue_wait(struct ps_task_queue *queue, const struct ps_task *task);

/* Takes the task back if it has not started, and else waits for it. For a task that only helps with
 * work that is done by now. */
void ps_task_queue_withdraw(struct ps_task_queue *queue, struct ps_task *task);
