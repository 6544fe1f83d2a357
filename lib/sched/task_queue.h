/* A queue of numbered tasks, each open, leased or done. Training, validation and ps-eval all
 * schedule their workers from one.
 *
 * The queue holds a window of tasks: from the first that is not done up to `end`. So its memory
 * does not grow with the job, and every call takes constant time for each task. It belongs to one
 * thread and does no I/O. */
#pragma once

#include "base/memory.h"
#include "sched/retry.h"

#include <sys/queue.h>

struct ps_task_queue_entry {
    TAILQ_ENTRY(ps_task_queue_entry) link;
    uint64_t task;
    bool is_done, was_leased;
    unsigned holder_count; /* more than 1 when backup workers relieve a straggler */
    double leased_at_ms;   /* to the latest holder */
    struct ps_retry retry;
};

TAILQ_HEAD(ps_task_queue_list, ps_task_queue_entry);

/* Starts zeroed, and must not move once it is open. */
struct ps_task_queue {
    struct ps_task_queue_entry *entries; /* a ring */
    size_t capacity;
    uint64_t first, end;
    struct ps_task_queue_list open, leased; /* each starts with the task that is next in turn */
    double typical_ms, longest_ms;          /* of the finished tasks; 0 before the first */
};

PS_MUST_CHECK int ps_task_queue_open(struct ps_task_queue *queue, size_t capacity,
                                     struct ps_arena *arena, struct ps_error *err);

/* Forgets every task, and goes on from `first`. */
void ps_task_queue_reset(struct ps_task_queue *queue, uint64_t first);

/* Opens the tasks below `end`, as far as the capacity allows. */
void ps_task_queue_extend(struct ps_task_queue *queue, uint64_t end);

/* Takes back the tasks at the end that were never leased. */
void ps_task_queue_trim(struct ps_task_queue *queue);

/* NULL if the task is done or not yet opened. */
struct ps_task_queue_entry *ps_task_queue_find(const struct ps_task_queue *queue, uint64_t task);

/* A task that has run so much longer than usual_ms that an idle worker should start it too, or
 * NULL. The first result counts. */
struct ps_task_queue_entry *ps_task_queue_straggler(const struct ps_task_queue *queue,
                                                    double usual_ms, double now_ms);

/* Adds a holder to a task. */
void ps_task_queue_lease(struct ps_task_queue *queue, struct ps_task_queue_entry *entry,
                         double now_ms);

/* Removes a holder. Without any, the task is open again, ahead of the others. */
void ps_task_queue_release(struct ps_task_queue *queue, struct ps_task_queue_entry *entry);

void ps_task_queue_finish(struct ps_task_queue *queue, struct ps_task_queue_entry *entry);
