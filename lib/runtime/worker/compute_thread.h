/* The thread of a worker that computes its tasks, while the network thread does the I/O.
 *
 * To hide the transfers, it starts a task while the weights are still arriving, and offers the
 * gradient while the backward pass still runs. Its batches come from an input thread. */
#pragma once

#include "executor/executor.h"
#include "runtime/worker/dataset_client.h"
#include "runtime/worker/input_thread.h"
#include "runtime/worker/task_channel.h"
#include "runtime/worker/worker_process.h"

/* Starts zeroed but for its first two members, and must not move. */
struct ps_compute_thread {
    const struct ps_worker_process_config *config;
    bool has_bf16;

    struct ps_watchdog watchdog;
    struct ps_thread thread;
    struct ps_task_channel channel;
    atomic_bool is_cancelled; /* makes a fetch of training or validation data fail */
    struct ps_input_thread input;

    /* These belong to the compute thread, while it is busy; the data is the input
     * thread's. */
    const struct ps_job *job;
    struct ps_dataset_client dataset_clients[PS_DATA_SET_COUNT];
    struct ps_executor executors[PS_DATA_SET_COUNT];
    void *eval_state;
    struct ps_pass_callbacks callbacks;
    struct ps_worker_task task;
    struct ps_metrics metrics; /* the last result borrows them */
    size_t offered;            /* the gradient from this offset on has been offered */
};

/* Starts the watchdog and the input thread too. The loop is woken when either thread has a result.
 * Stop and close the thread even if this fails. */
PS_MUST_CHECK int ps_compute_thread_start(struct ps_compute_thread *compute, struct ps_loop *loop,
                                          struct ps_error *err);

/* Cancels a running task, and joins the thread. Then free the worker, which releases the job, and
 * then call ps_compute_thread_close. */
void ps_compute_thread_stop(struct ps_compute_thread *compute);
void ps_compute_thread_close(struct ps_compute_thread *compute);
