/* The process of a worker or of the sidecar evaluator. The calling thread becomes the network
 * thread, a second thread computes, and a third is the watchdog. */
#pragma once

#include "executor/executor.h"
#include "runtime/role_process.h"
#include "runtime/worker/watchdog.h"

struct ps_compute_thread;

/* Computes ps-eval's tasks. eval/worker.h provides these, as that layer is above this one. */
struct ps_eval_callbacks {
    /* Runs the thread's task, and arms its watchdog for each batch. The first call sets the
     * thread's eval_state. The report is valid until the next call. */
    int (*run)(struct ps_compute_thread *compute, struct ps_span *report, struct ps_error *err);
    void (*close)(void *eval_state);
};

/* Everything is borrowed. */
struct ps_worker_process_config {
    const struct ps_shared_key *key;
    const struct ps_log *log;
    const char *address; /* of server 0, or of ps-eval */
    double wait_ms;
    struct ps_device_config device;

    /* Given this, the process is the sidecar evaluator, and passes on each result. */
    void (*evaluated)(void *context, uint64_t version, const struct ps_metrics *metrics);
    ps_watchdog_handler *quit; /* for when the computation hangs */
    void *context;

    struct ps_eval_callbacks eval; /* all NULL if only training jobs are joined */
};

/* Returns when the job ends, a signal stops the worker, or the worker fails. */
struct ps_outcome ps_worker_process_run(struct ps_worker_process_config config);
