/* Between a worker's two threads: one talks, and runs worker/worker.c, and the other computes. The
 * second is ps-work's own, or that of a program on the public API. */
#pragma once

#include "worker/worker.h"

#include <pthread.h>
#include <stdatomic.h>

struct ps_handoff_terms {
    /* As ps_worker_host's. It is called on the talking thread. */
    int (*prepare)(void *context, const struct ps_job *job, struct ps_error *err);
    void *context;
    /* Called on the computing thread, when ps_handoff_collect has something to do. */
    void (*wake)(void *waker);
    void *waker;
};

/* It must not move. */
struct ps_handoff {
    struct ps_handoff_terms terms;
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

void ps_handoff_open(struct ps_handoff *handoff, struct ps_handoff_terms terms);
void ps_handoff_close(struct ps_handoff *handoff);

/* For the talking thread. */

struct ps_worker_host ps_handoff_host(struct ps_handoff *handoff, struct ps_port port);

/* Tells the worker what there is to tell. Returns whether a task has just ended, and then gives
 * its result and its version. */
bool ps_handoff_collect(struct ps_handoff *handoff, struct ps_worker *worker, double now_ms,
                        struct ps_task_result *result, uint64_t *version);

/* For ps_handoff_await_sent: call it after the worker has had its turn. */
void ps_handoff_note_sent(struct ps_handoff *handoff, const struct ps_worker *worker);

/* Until the other thread is back for its next task. */
void ps_handoff_await_rest(struct ps_handoff *handoff);

/* Gives up a running task, and hands out no more. */
void ps_handoff_end(struct ps_handoff *handoff);

/* For the computing thread. */

/* Returns 1 with a task, 0 if none has come in time, or -1 at the end. */
int ps_handoff_take(struct ps_handoff *handoff, struct ps_task *task, double timeout_ms);

/* Both return false if the task has been given up. As ps_worker_host's supply, and as
 * ps_worker_want_rows. */
bool ps_handoff_await_weights(struct ps_handoff *handoff, size_t end);
bool ps_handoff_await_rows(struct ps_handoff *handoff, struct ps_row_set *sets, bool wants_values);

/* It has gathered records since that moment of ps_clock_ms, perhaps ahead of their task. */
void ps_handoff_note_input(struct ps_handoff *handoff, double since_ms);

/* As ps_worker_offer. */
void ps_handoff_offer(struct ps_handoff *handoff, size_t first);
void ps_handoff_offer_rows(struct ps_handoff *handoff);

/* Every task that was taken ends with this. */
void ps_handoff_finish(struct ps_handoff *handoff, const struct ps_task_result *result);
void ps_handoff_await_sent(struct ps_handoff *handoff);
