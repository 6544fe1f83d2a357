/* The thread of a worker that loads batches: it reads and decodes the records, and hashes
 * their keys, while the compute thread works on an earlier batch. The network thread asks for one
 * batch at a time, and collects it. */
#pragma once

#include "net/event_loop.h"
#include "runtime/worker/watchdog.h"
#include "worker/worker.h"

/* Starts zeroed but for its first four members, and must not move. */
struct ps_input_thread {
    struct ps_loop *loop; /* is woken when a load has ended */
    struct ps_watchdog watchdog;
    /* Runs on the thread. Returns the batch's keys, or NULL. */
    struct ps_batch_rows *(*load)(void *context, const struct ps_worker_task *task,
                                  struct ps_error *err);
    void *context;

    struct ps_thread thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    enum { PS_LOAD_NONE, PS_LOAD_RUNNING, PS_LOAD_ENDED } state;
    bool is_ending;

    /* The thread's own while a load is running. */
    struct ps_worker_task task;
    double timeout_ms;
    struct ps_batch_rows *sets; /* NULL after a failure */
    struct ps_error error;
};

/* Stop and close the thread even if this fails. */
PS_MUST_CHECK int ps_input_thread_start(struct ps_input_thread *thread, struct ps_error *err);
/* Waits for a running load, and joins the thread. */
void ps_input_thread_stop(struct ps_input_thread *thread);
void ps_input_thread_close(struct ps_input_thread *thread);

/* The last load must have been collected. */
void ps_input_thread_load(struct ps_input_thread *thread, const struct ps_worker_task *task,
                          double timeout_ms);
/* Passes a load that has ended to the worker. */
void ps_input_thread_collect(struct ps_input_thread *thread, struct ps_worker *worker,
                             double now_ms);
/* Waits until the thread has ended a running load. */
void ps_input_thread_await_idle(struct ps_input_thread *thread);
