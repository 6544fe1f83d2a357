/* Numbered tasks, each open, leased or done. Every call takes constant time.
 *
 * It holds the tasks from the first that is not done up to `end`; all below are done. */
#pragma once

#include "base/error.h"

#include <sys/queue.h>

/* What has gone wrong with a task. Starts zeroed. */
struct ps_retry {
    double first_at_ms;
    unsigned failure_count, death_count, cut_off_count, hang_count;
    unsigned failer_count;
    uint64_t failers[3]; /* the numbers of the members that failed at it */
};

struct ps_task_queue_entry {
    TAILQ_ENTRY(ps_task_queue_entry) link;
    uint64_t task;
    bool is_done, was_leased;
    unsigned holder_count;
    double leased_at_ms;
    struct ps_retry retry;
};

TAILQ_HEAD(ps_task_queue_list, ps_task_queue_entry);

/* It must not move. */
struct ps_task_queue {
    struct ps_task_queue_entry *entries; /* a ring */
    size_t capacity;
    uint64_t first, end;
    struct ps_task_queue_list open, leased; /* the longest there first */
};

PS_MUST_CHECK int ps_task_queue_open(struct ps_task_queue *task_queue, size_t capacity,
                                     struct ps_error *err);
void ps_task_queue_close(struct ps_task_queue *task_queue);

/* Forgets all, and goes on from that task. */
void ps_task_queue_reset(struct ps_task_queue *task_queue, uint64_t first);

/* Opens the tasks below end, as far as there is room. */
void ps_task_queue_extend(struct ps_task_queue *task_queue, uint64_t end);

/* Takes back the tasks at the end that nobody ever held. */
void ps_task_queue_trim(struct ps_task_queue *task_queue);

/* NULL if the task is done or not yet opened. */
struct ps_task_queue_entry *ps_task_queue_find(const struct ps_task_queue *task_queue,
                                               uint64_t task);

/* Adds a holder to a task that is open, or is taken over from a straggler. */
void ps_task_queue_lease(struct ps_task_queue *task_queue, struct ps_task_queue_entry *entry,
                         double now_ms);

/* A holder lets go. With the last, the task is open again, ahead of the others. */
void ps_task_queue_release(struct ps_task_queue *task_queue, struct ps_task_queue_entry *entry);

void ps_task_queue_finish(struct ps_task_queue *task_queue, struct ps_task_queue_entry *entry);
