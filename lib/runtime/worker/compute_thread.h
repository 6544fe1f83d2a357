/* The thread of a worker that computes its tasks, while the network thread does the I/O.
 *
 * To hide the transfers, it starts a task while the weights are still arriving, offers the gradient
 * while the backward pass still runs, and loads the likely next batch while the gradient leaves. */
#pragma once

#include "executor/executor.h"
#include "os/thread.h"
#include "runtime/worker/dataset_client.h"
#include "runtime/worker/task_channel.h"
#include "runtime/worker/watchdog.h"

struct ps_compute_thread_config;

/* Computes ps-eval's tasks. eval/worker.h provides these, as that layer is above this one. */
struct ps_eval_callbacks {
    /* Opens the data of ps-eval's welcome, and returns the state. The arguments are borrowed until
     * `close`. The cancel flag of the config's client is raised when a task is cancelled. */
    void *(*open)(const struct ps_compute_thread_config *config, struct ps_span welcome,
                  struct ps_error *err);
    /* Arms the watchdog for each batch. The report is valid until the next call. */
    int (*run)(void *state, const struct ps_worker_task *task, struct ps_span *report,
               struct ps_error *err);
    void (*close)(void *state);
};

/* Everything is borrowed. */
struct ps_compute_thread_config {
    struct ps_device_config device;
    struct ps_blocking_client_config client; /* its key and address, for data not seen here */
    bool is_sidecar, has_bf16;
    struct ps_eval_callbacks eval;
    struct ps_watchdog *watchdog;
    struct ps_loop *loop; /* woken when ps_task_channel_collect has work */
};

/* Starts zeroed, and must not move. */
struct ps_compute_thread {
    struct ps_compute_thread_config config;
    struct ps_thread thread;
    struct ps_task_channel channel;
    atomic_bool is_cancelled;    /* makes a fetch of training or validation data fail */
    _Atomic double pushed_at_ms; /* set by the network thread, for the profile */

    /* These belong to the compute thread, while it is busy. */
    const struct ps_job *job;
    struct ps_dataset_client dataset_client;
    struct ps_executor executors[PS_DATA_SET_COUNT];
    void *eval_state;
    struct ps_pass_callbacks flow;
    struct ps_worker_task task;
    struct ps_metrics metrics; /* the last result borrows them */
    size_t offered;            /* the gradient from this offset on has been offered */
    uint64_t last_batch;
};

/* Stop and close the thread even if this fails. */
PS_MUST_CHECK int ps_compute_thread_start(struct ps_compute_thread *compute,
                                          struct ps_compute_thread_config config,
                                          struct ps_error *err);

/* Cancels a running task, and joins the thread. Then free the worker, which releases the job, and
 * then call ps_compute_thread_close. */
void ps_compute_thread_stop(struct ps_compute_thread *compute);
void ps_compute_thread_close(struct ps_compute_thread *compute);
