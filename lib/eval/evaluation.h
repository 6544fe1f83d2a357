/* ps-eval's main loop: evaluates a series of candidates on a data set, either in this process
 * (evaluation.c) or on workers (distributed.c). Both give the same results in the same order. */
#pragma once

#include "eval/model_runner.h"
#include "launch/local_workers.h"

enum ps_eval_candidate_event {
    PS_EVAL_CANDIDATE_FAILED = -1,
    PS_EVAL_CANDIDATE_GIVEN,
    PS_EVAL_CANDIDATE_NOT_YET, /* ask again later */
    PS_EVAL_CANDIDATE_NO_MORE
};

/* Everything is borrowed. */
struct ps_evaluation {
    struct ps_dataset *data;
    struct ps_eval_request request;
    uint64_t record_count;  /* to evaluate, from the first record on */
    size_t candidate_count; /* for the progress display; 0 if unknown */
    const struct ps_log *log;

    void *context;
    /* Gives the next candidate without blocking. The candidate must stay valid until its results
     * are delivered, or the evaluation ends. */
    enum ps_eval_candidate_event (*next)(void *context, struct ps_eval_candidate *candidate,
                                         struct ps_error *err);
    /* Takes prediction rows. May block and run on another thread, but never at the same time as
     * the callback below. */
    int (*write_rows)(void *context, struct ps_span rows, struct ps_error *err);
    /* Takes the metrics of each member, and then those of their ensemble, if there is one. */
    int (*evaluated)(void *context, struct ps_eval_candidate candidate,
                     const struct ps_metrics *metrics, struct ps_error *err);
};

PS_MUST_CHECK int ps_evaluation_run_local(const struct ps_evaluation *evaluation,
                                          struct ps_device_config device, struct ps_error *err);

struct ps_distributed_config {
    struct ps_local_workers_config workers;
    const char *listen;       /* NULL if there are only local workers */
    const char *address_file; /* or NULL */
    double wait_ms, lease_ms, task_timeout_ms;
};

/* Call it from the main thread, because it starts the local workers. */
PS_MUST_CHECK int ps_evaluation_run_distributed(const struct ps_evaluation *evaluation,
                                                struct ps_distributed_config config,
                                                struct ps_error *err);

/* Shared by the two loops. */

/* Finalises a candidate's metrics, passes them to the callback, and closes the result. */
PS_MUST_CHECK int ps_evaluation_deliver(const struct ps_evaluation *evaluation,
                                        struct ps_eval_candidate candidate,
                                        struct ps_eval_result *result, struct ps_error *err);
/* done_count is in records, over all candidates. */
void ps_evaluation_log_progress(const struct ps_evaluation *evaluation, uint64_t done_count,
                                double start_ms);
