/* Deals the tasks of some entrants out to workers, as a state machine with no I/O.
 *
 * A task is a run of whole batches, so no result depends on who computes it. Loading an entrant
 * costs a worker time, so it keeps to its own while that has tasks, then takes one that nobody has
 * begun, and only then helps another. pskit-protocol(7) has the messages. */
#pragma once

#include "base/log.h"
#include "eval/request.h"
#include "proto/port.h"

/* All is borrowed. */
struct ps_eval_scheduler_config {
    struct ps_port port;
    const struct ps_log *log;
    const struct ps_brief *brief;
    struct ps_span welcome;
    uint64_t record_count; /* to score */
    double lease_ms, task_timeout_ms;
};

struct ps_eval_scheduler_view {
    size_t entrant_count; /* that were added and not yet taken */
    size_t worker_count;
    uint64_t done_count;            /* of records, over all entrants */
    const struct ps_error *failure; /* or NULL */
};

struct ps_eval_scheduler;

PS_MUST_CHECK struct ps_eval_scheduler *
ps_eval_scheduler_new(struct ps_eval_scheduler_config config, struct ps_error *err);
void ps_eval_scheduler_free(struct ps_eval_scheduler *scheduler);

/* The assignment is what a worker is sent before its first task of the entrant, and is copied. */
PS_MUST_CHECK int ps_eval_scheduler_add(struct ps_eval_scheduler *scheduler,
                                        struct ps_span assignment, size_t checkpoint_count,
                                        uint64_t task_records, struct ps_error *err);

void ps_eval_scheduler_step(struct ps_eval_scheduler *scheduler, const struct ps_input *input);

/* Each hands over the next, in order, if that is there. An entrant's rows come before its metrics.
 */
bool ps_eval_scheduler_take_rows(struct ps_eval_scheduler *scheduler, struct ps_buffer *rows);
bool ps_eval_scheduler_take_metrics(struct ps_eval_scheduler *scheduler, struct ps_yield *yield);

/* Lets the workers go, and any who come later. failure is NULL if all is done. */
void ps_eval_scheduler_end(struct ps_eval_scheduler *scheduler, const struct ps_error *failure);

struct ps_eval_scheduler_view ps_eval_scheduler_view(const struct ps_eval_scheduler *scheduler);
