/* Passes tasks, weights and results between two of a worker's threads. The network thread runs the
 * state machine of worker/worker.h. The compute thread is ps-work's own, or that of a program that
 * uses the C API, and it may block here; the network thread waits only in `prepare`. */
#pragma once

#include "worker/worker.h"

#include <pthread.h>
#include <stdatomic.h>

struct ps_task_channel_config {
    /* As ps_worker_callbacks's. It is called on the network thread. */
    int (*prepare)(void *context, const struct ps_job *job, struct ps_error *err);
    void (*load)(void *context, const struct ps_worker_task *task); /* likewise; or NULL */
    void *context;
    /* Called on the compute thread, when ps_task_channel_collect has something to do. */
    void (*wake)(void *waker);
    void *waker;
};

/* It must not move. */
struct ps_task_channel {
    struct ps_task_channel_config config;
    atomic_size_t offered;
    atomic_bool offers_rows;
    atomic_bool is_cancelled; /* of the task; a long computation may poll it */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool has_task, has_result, is_busy, is_ending;
    size_t supplied, awaited; /* ends of the weights that have arrived, and that are needed */
    struct ps_batch_rows *wanted_rows; /* until the worker has been told */
    bool wants_values, has_rows;
    bool is_sending; /* from a result until the servers have taken it, or it is dropped */
    double wire_ms;  /* that the task has waited */
    struct ps_worker_task task;
    struct ps_worker_result result;
};

void ps_task_channel_open(struct ps_task_channel *channel, struct ps_task_channel_config config);
void ps_task_channel_close(struct ps_task_channel *channel);

/* For the network thread. */

struct ps_worker_callbacks ps_task_channel_callbacks(struct ps_task_channel *channel,
                                                     struct ps_transport transport);

/* Passes the compute thread's result, request for rows or gradient to the worker. Returns whether a
 * task has just ended, and then gives its result and its version. */
bool ps_task_channel_collect(struct ps_task_channel *channel, struct ps_worker *worker,
                             double now_ms, struct ps_worker_result *result, uint64_t *version);

/* For ps_task_channel_await_sent: call it after the worker has had its turn. */
void ps_task_channel_note_sent(struct ps_task_channel *channel, const struct ps_worker *worker);

/* Waits until the compute thread is back for its next task. */
void ps_task_channel_await_idle(struct ps_task_channel *channel);

/* Cancels a running task, and hands out no more. */
void ps_task_channel_end(struct ps_task_channel *channel);

/* For the compute thread. */

/* Returns 1 with a task, 0 if none has come in time, or -1 at the end. */
int ps_task_channel_take(struct ps_task_channel *channel, struct ps_worker_task *task,
                         double timeout_ms);

/* These wait for the weights below offset `end`, and for rows as in ps_worker_want_rows. Both
 * return false if the task has been cancelled. */
bool ps_task_channel_await_weights(struct ps_task_channel *channel, size_t end);
bool ps_task_channel_await_rows(struct ps_task_channel *channel, struct ps_batch_rows *sets,
                                bool wants_values);

/* As ps_worker_offer. */
void ps_task_channel_offer(struct ps_task_channel *channel, size_t first, bool has_rows);

/* Every task that was taken ends with this. */
void ps_task_channel_finish(struct ps_task_channel *channel, const struct ps_worker_result *result);
/* Waits until the servers have taken the last gradient, or the gradient is dropped. */
void ps_task_channel_await_sent(struct ps_task_channel *channel);
