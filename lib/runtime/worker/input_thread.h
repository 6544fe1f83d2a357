/* The thread of a worker that loads training batches: it reads and decodes the records, and hashes
 * their keys, while the compute thread works on an earlier batch. The network thread asks for one
 * batch at a time, and collects it. */
#pragma once

#include "executor/executor.h"
#include "net/event_loop.h"
#include "runtime/worker/watchdog.h"
#include "worker/worker.h"

/* Starts zeroed but for its first two members, and must not move. */
struct ps_input_thread {
    struct ps_loop *loop; /* is woken when a load has ended */
    struct ps_watchdog watchdog;

    struct ps_thread thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    enum { PS_LOAD_NONE, PS_LOAD_RUNNING, PS_LOAD_ENDED } state;
    bool is_ending;

    /* The thread's own while a load is running. */
    struct ps_input_request {
        struct ps_executor *executor;
        const struct ps_job *job;
        size_t input;
        uint64_t batch;
    } request;
    struct ps_batch_rows *sets; /* NULL after a failure */
    struct ps_error error;
};

/* Stop and close the thread even if this fails. */
PS_MUST_CHECK int ps_input_thread_start(struct ps_input_thread *thread, struct ps_error *err);
/* Waits for a running load, and joins the thread. */
void ps_input_thread_stop(struct ps_input_thread *thread);
void ps_input_thread_close(struct ps_input_thread *thread);

/* The last load must have been collected. */
void ps_input_thread_load(struct ps_input_thread *thread, struct ps_input_request request);
/* Passes a load that has ended to the worker. */
void ps_input_thread_collect(struct ps_input_thread *thread, struct ps_worker *worker,
                             double now_ms);
/* Waits until the thread no longer uses the executor. */
void ps_input_thread_await_idle(struct ps_input_thread *thread);
