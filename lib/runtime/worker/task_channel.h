/* Between a worker's two threads: one talks, and runs worker/worker.c, and the other computes. The
 * second is ps-work's own, or that of a program on the public API. */
#pragma once

#include "worker/worker.h"

#include <pthread.h>
#include <stdatomic.h>

struct ps_task_channel_config {
    /* As ps_worker_host's. It is called on the talking thread. */
    int (*prepare)(void *context, const struct ps_job *job, struct ps_error *err);
    void *context;
    /* Called on the computing thread, when ps_task_channel_collect has something to do. */
    void (*wake)(void *waker);
    void *waker;
};

/* It must not move. */
struct ps_task_channel {
    struct ps_task_channel_config config;
    atomic_size_t offered;
    atomic_bool offers_rows;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool has_task, has_result, is_busy, is_abandoned, is_ending;
    size_t supplied, awaited;
    struct ps_row_set *wanted_rows; /* until the worker has been told */
    bool wants_values, has_rows;
    bool is_sending; /* from a result until the servers have taken it, or it is dropped */
    double given_at_ms, input_ms, wire_ms; /* of the task */
    struct ps_task task;
    struct ps_task_result result;
};

void ps_task_channel_open(struct ps_task_channel *task_channel,
                          struct ps_task_channel_config config);
void ps_task_channel_close(struct ps_task_channel *task_channel);

/* For the talking thread. */

struct ps_worker_host ps_task_channel_host(struct ps_task_channel *task_channel,
                                           struct ps_port port);

/* Tells the worker what there is to tell. Returns whether a task has just ended, and then gives
 * its result and its version. */
bool ps_task_channel_collect(struct ps_task_channel *task_channel, struct ps_worker *worker,
                             double now_ms, struct ps_task_result *result, uint64_t *version);

/* For ps_task_channel_await_sent: call it after the worker has had its turn. */
void ps_task_channel_note_sent(struct ps_task_channel *task_channel,
                               const struct ps_worker *worker);

/* Until the other thread is back for its next task. */
void ps_task_channel_await_rest(struct ps_task_channel *task_channel);

/* Gives up a running task, and hands out no more. */
void ps_task_channel_end(struct ps_task_channel *task_channel);

/* For the computing thread. */

/* Returns 1 with a task, 0 if none has come in time, or -1 at the end. */
int ps_task_channel_take(struct ps_task_channel *task_channel, struct ps_task *task,
                         double timeout_ms);

/* Both return false if the task has been given up. As ps_worker_host's supply, and as
 * ps_worker_want_rows. */
bool ps_task_channel_await_weights(struct ps_task_channel *task_channel, size_t end);
bool ps_task_channel_await_rows(struct ps_task_channel *task_channel, struct ps_row_set *sets,
                                bool wants_values);

/* It has gathered records since that moment of ps_clock_ms, perhaps ahead of their task. */
void ps_task_channel_note_input(struct ps_task_channel *task_channel, double since_ms);

/* As ps_worker_offer. */
void ps_task_channel_offer(struct ps_task_channel *task_channel, size_t first);
void ps_task_channel_offer_rows(struct ps_task_channel *task_channel);

/* Every task that was taken ends with this. */
void ps_task_channel_finish(struct ps_task_channel *task_channel,
                            const struct ps_task_result *result);
void ps_task_channel_await_sent(struct ps_task_channel *task_channel);
