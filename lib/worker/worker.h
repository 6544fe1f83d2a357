/* A worker as a state machine with no I/O: it joins a job, and then for each task pulls, computes,
 * pushes and reports. The sidecar evaluator and ps-eval's workers run the same machine; the latter
 * pull nothing, because their weights come from checkpoints.
 *
 * A worker is a pipeline of several batches in flight. While one computes, the next has its
 * embedding rows fetched and the one after that is loaded; in async mode the last is still being
 * pushed. Batches beyond the worker's lease are guesses, and are dropped if another task comes.
 *
 * The owner loads and computes, through callbacks and beside the machine, so heartbeats go on
 * however long a batch takes. After any failure the worker leaves and joins again, which frees its
 * task. A worker belongs to one thread. */
#pragma once

#include "base/parallel_for.h"
#include "client/coordinator_client.h"
#include "metrics/metrics.h"
#include "tensor/table_spec.h"

/* The most batches in flight. Each has an input buffer of the owner's, by number. */
enum { PS_PIPELINE_DEPTH_MAX = 4 };

/* One computation: a training batch, or a range of records to evaluate. */
struct ps_worker_task {
    bool is_training;
    uint64_t version;
    uint64_t batch;        /* to train on */
    size_t input;          /* the buffer that it was loaded into, if the owner loads */
    uint64_t first, count; /* the records to evaluate */
    /* A job's evaluation comes batch by batch. Each adds to the metrics of the one before, and only
     * the last result counts. */
    bool is_continued, has_more;
    const float *weights;
    uint64_t weights_id; /* tasks with the same id have the same weights; 0 is no id */
    float *gradient;
    bool is_final_pull; /* only reads the final weights */
    bool is_check;      /* computes the training batch, of `count` records, and pushes nothing */
    /* From ps-eval, in place of weights: the bodies of its welcome and its last SET_CANDIDATE. */
    struct ps_span eval_welcome, candidate;
    /* How long the worker has waited since its last computation, for records and for the servers.
     */
    double input_ms, wire_ms;
};

#define PS_DIVERGED_TEXT                                                                           \
    "the loss or the gradient is not finite: training has diverged "                               \
    "(lower --lr, or set --clip), or the data holds a NaN"

/* The metrics and the report are borrowed from the owner during the call. */
struct ps_worker_result {
    bool has_failed; /* by the task's fault, unless ps_error_is_worker_fault */
    struct ps_error error;
    struct ps_metrics metrics;
    double wire_ms;             /* spent waiting for weights or rows */
    struct ps_span eval_report; /* for ps-eval, in place of the metrics */
    bool is_partial;            /* the task has more batches */
};

struct ps_worker_callbacks {
    struct ps_transport transport;
    struct ps_parallel_for threads; /* to check and sum large gradients */
    void *context;
    /* Gives a training job, which stays valid until the next call. With NULL, the owner releases
     * the last job, or ps-eval's last welcome. No task is being computed or loaded. */
    int (*prepare)(void *context, const struct ps_job *job, struct ps_error *err);
    /* Starts a task, whose weights may not have arrived. The owner calls ps_worker_computed. */
    void (*compute)(void *context, const struct ps_worker_task *task);
    /* The weights below offset `end` have arrived; SIZE_MAX means all. */
    void (*supply_weights)(void *context, size_t end);
    /* Cancels the task: no more weights will come, and the result will be dropped. */
    void (*cancel)(void *context);
    /* The rows of ps_worker_want_rows have arrived. */
    void (*supply_rows)(void *context);
    /* Starts to load a task's records into its input buffer; the owner calls ps_worker_loaded. One
     * load runs at a time, beside a computation. If this is NULL, the worker takes one batch at a
     * time, and each computation asks for its own rows. */
    void (*load)(void *context, const struct ps_worker_task *task);
    bool accepts_ps_eval; /* the owner can compute ps-eval's tasks */
};

struct ps_worker;

PS_MUST_CHECK struct ps_worker *ps_worker_new(struct ps_worker_callbacks callbacks,
                                              struct ps_coordinator_client_config config,
                                              struct ps_error *err);

/* No task may be being computed. */
void ps_worker_free(struct ps_worker *worker);

void ps_worker_step(struct ps_worker *worker, const struct ps_input *input);
/* Ends a load. `sets` has the batch's keys for each table, and is borrowed until the buffer's next
 * load; the worker points it at the rows before it has the batch computed. `failure` may be NULL.
 */
void ps_worker_loaded(struct ps_worker *worker, struct ps_batch_rows *sets,
                      const struct ps_error *failure, double now_ms);
/* The running task, which was not loaded and is not cancelled, waits for these embedding rows, a
 * set for each table. The worker points the sets at their values and gradients, and borrows them
 * until it supplies the rows or cancels. Without wants_values it only allocates the room. The last
 * sets given are the ones pushed. */
void ps_worker_want_rows(struct ps_worker *worker, struct ps_batch_rows *sets, bool wants_values,
                         double now_ms);
/* The running task's dense gradient is final from offset `first` on; with has_rows, so is the
 * sparse gradient. The push can then overlap the rest of the backward pass. */
void ps_worker_offer(struct ps_worker *worker, size_t first, bool has_rows, double now_ms);
/* The owner has begun another batch of an evaluation task, which renews the task's timeout. */
void ps_worker_note_progress(const struct ps_worker *worker);
void ps_worker_computed(struct ps_worker *worker, const struct ps_worker_result *result,
                        double now_ms);
/* As ps_coordinator_client_retire. */
void ps_worker_retire(struct ps_worker *worker, int signal_number);
const struct ps_outcome *ps_worker_outcome(const struct ps_worker *worker);

/* Whether the worker has computed a gradient, and waits for the servers to take it. */
bool ps_worker_is_pushing(const struct ps_worker *worker);

/* A ps_body_target whose context is the worker. */
void *ps_worker_body_target(void *worker, ps_peer peer, const struct ps_message *message);
