/* ps-eval's coordinator: a state machine, with no I/O, that spreads some candidates' evaluation
 * over workers. A candidate is one checkpoint or an ensemble.
 *
 * The queues, leases, timeouts and retry policy are those of sched/, as in training. A task is a
 * run of whole batches, so no result depends on which worker computes it. */
#pragma once

#include "base/log.h"
#include "eval/request.h"
#include "proto/transport.h"

/* Everything is borrowed. */
struct ps_eval_coordinator_config {
    struct ps_transport transport;
    const struct ps_log *log;
    const struct ps_eval_request *request;
    struct ps_span welcome; /* the body of EVAL_WELCOME */
    uint64_t record_count;  /* to evaluate */
    double lease_ms, task_timeout_ms;
};

struct ps_eval_coordinator_view {
    size_t candidate_count; /* that were added and not yet taken */
    size_t worker_count;
    uint64_t done_count;            /* of records, over all candidates */
    const struct ps_error *failure; /* or NULL */
};

struct ps_eval_coordinator;

PS_MUST_CHECK struct ps_eval_coordinator *
ps_eval_coordinator_new(struct ps_eval_coordinator_config config, struct ps_error *err);
void ps_eval_coordinator_free(struct ps_eval_coordinator *coordinator);

/* Adds a candidate. The description is copied, and a worker gets it before its first task. */
PS_MUST_CHECK int ps_eval_coordinator_add(struct ps_eval_coordinator *coordinator,
                                          struct ps_span description, size_t checkpoint_count,
                                          uint64_t task_records, struct ps_error *err);

void ps_eval_coordinator_step(struct ps_eval_coordinator *coordinator,
                              const struct ps_input *input);

/* Each hands over the next result in order, if it is complete. A candidate's prediction rows come
 * before its metrics. */
bool ps_eval_coordinator_take_rows(struct ps_eval_coordinator *coordinator, struct ps_buffer *rows);
bool ps_eval_coordinator_take_metrics(struct ps_eval_coordinator *coordinator,
                                      struct ps_eval_result *result);

/* Sends END to the workers, and to any that join later. `failure` is NULL on success. */
void ps_eval_coordinator_end(struct ps_eval_coordinator *coordinator,
                             const struct ps_error *failure);

struct ps_eval_coordinator_view
ps_eval_coordinator_get_view(const struct ps_eval_coordinator *coordinator);
