/* Entrants over a data set: in this process, or spread over workers. Both give the same results, in
 * the same order. */
#pragma once

#include "eval/evaluator.h"
#include "launch/local_workers.h"

enum ps_entrant_event {
    PS_ENTRANT_FAILED = -1,
    PS_ENTRANT_GIVEN,
    PS_ENTRANT_NOT_YET,
    PS_ENTRANT_NO_MORE
};

/* All is borrowed. */
struct ps_evaluation {
    struct ps_dataset *data;
    struct ps_brief brief;
    uint64_t record_count; /* to score, from the first */
    size_t entrant_count;  /* for the progress; 0 if it is not known */
    const struct ps_log *log;

    void *context;
    /* It does not wait. The entrant must hold until it is scored, or the contest is over. */
    enum ps_entrant_event (*next)(void *context, struct ps_entrant *entrant, struct ps_error *err);
    /* It may block, and may be called on another thread, but never beside `scored`. */
    int (*write_rows)(void *context, struct ps_span rows, struct ps_error *err);
    /* The metrics are as ps_yield has them. */
    int (*scored)(void *context, struct ps_entrant entrant, const struct ps_metrics *metrics,
                  struct ps_error *err);
};

PS_MUST_CHECK int ps_evaluation_run_here(const struct ps_evaluation *contest,
                                         struct ps_device device, struct ps_error *err);

struct ps_host_config {
    struct ps_local_workers_config staff;
    const char *listen;       /* NULL if only the staff works */
    const char *address_file; /* or NULL */
    double wait_ms, lease_ms, task_timeout_ms;
};

/* host.c. Call it from the main thread. */
PS_MUST_CHECK int ps_evaluation_host(const struct ps_evaluation *contest,
                                     struct ps_host_config config, struct ps_error *err);

/* For those two: passes a whole entrant's yield on, and closes it. */
PS_MUST_CHECK int ps_evaluation_deliver(const struct ps_evaluation *contest,
                                        struct ps_entrant entrant, struct ps_yield *yield,
                                        struct ps_error *err);
void ps_evaluation_note_progress(const struct ps_evaluation *contest, uint64_t done_count,
                                 double start_ms);
