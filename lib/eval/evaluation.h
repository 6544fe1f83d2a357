/* ps-eval's main loop: evaluates a series of candidates on a data set, either in this process
 * (evaluation.c) or on workers (distributed.c). Both give the same results in the same order. */
#pragma once

#include "eval/evaluator.h"
#include "launch/local_workers.h"

enum ps_entrant_event {
    PS_ENTRANT_FAILED = -1,
    PS_ENTRANT_GIVEN,
    PS_ENTRANT_NOT_YET, /* ask again later */
    PS_ENTRANT_NO_MORE
};

/* Everything is borrowed. */
struct ps_evaluation {
    struct ps_dataset *data;
    struct ps_brief brief;
    uint64_t record_count; /* to evaluate, from the first record on */
    size_t entrant_count;  /* for the progress display; 0 if unknown */
    const struct ps_log *log;

    void *context;
    /* Gives the next candidate without blocking. The candidate must stay valid until its results
     * are delivered, or the evaluation ends. */
    enum ps_entrant_event (*next)(void *context, struct ps_entrant *candidate,
                                  struct ps_error *err);
    /* Takes prediction rows. May block and run on another thread, but never at the same time as
     * the callback below. */
    int (*write_rows)(void *context, struct ps_span rows, struct ps_error *err);
    /* Takes the metrics of each member, and then those of their ensemble, if there is one. */
    int (*scored)(void *context, struct ps_entrant candidate, const struct ps_metrics *metrics,
                  struct ps_error *err);
};

PS_MUST_CHECK int ps_evaluation_run_here(const struct ps_evaluation *evaluation,
                                         struct ps_device device, struct ps_error *err);

struct ps_host_config {
    struct ps_local_workers_config staff;
    const char *listen;       /* NULL if there are only local workers */
    const char *address_file; /* or NULL */
    double wait_ms, lease_ms, task_timeout_ms;
};

/* Call it from the main thread, because it starts the local workers. */
PS_MUST_CHECK int ps_evaluation_host(const struct ps_evaluation *evaluation,
                                     struct ps_host_config config, struct ps_error *err);

/* Shared by the two loops. */

/* Finalises a candidate's metrics, passes them to the callback, and closes the result. */
PS_MUST_CHECK int ps_evaluation_deliver(const struct ps_evaluation *evaluation,
                                        struct ps_entrant candidate, struct ps_yield *result,
                                        struct ps_error *err);
/* done_count is in records, over all candidates. */
void ps_evaluation_log_progress(const struct ps_evaluation *evaluation, uint64_t done_count,
                                double start_ms);
