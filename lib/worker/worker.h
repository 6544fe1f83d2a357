/* A worker, or a side-car, as a state machine: join, then for each task pull, compute, push,
 * report.
 *
 * The computing is its host's, and goes on beside the machine, so leases are renewed however long
 * a step takes. On any trouble the worker leaves and joins again, which frees its task. */
#pragma once

#include "client/coordinator_client.h"
#include "metrics/metrics.h"
#include "tensor/table_spec.h"

struct ps_task {
    bool is_training;
    uint64_t version;
    uint64_t batch;        /* to train on */
    uint64_t first, count; /* validation records to score */
    const float *weights;
    float *gradient;
    bool is_last;  /* it only reads the final state */
    bool is_check; /* it computes the training batch, of `count` records, and pushes nothing */
};

#define PS_DIVERGED_TEXT                                                                           \
    "the loss or the gradient is not finite: training has diverged "                               \
    "(lower --lr, or set --clip), or the data holds a NaN"

struct ps_task_result {
    bool has_failed; /* by the task's fault, unless ps_error_is_the_workers */
    struct ps_error error;
    struct ps_metrics metrics; /* the host's, until its next task */
    double input_ms, wire_ms;  /* that it waited for records, and for weights or rows */
};

struct ps_worker_host {
    struct ps_port port;
    void *context;
    /* The job holds until the next call. With NULL, the host lets go of the last one. No task is
     * being computed. */
    int (*prepare)(void *context, const struct ps_job *job, struct ps_error *err);
    /* Starts a task, whose weights are not there yet. ps_worker_computed follows. */
    void (*compute)(void *context, const struct ps_task *task);
    /* The weights below that offset are there; SIZE_MAX means all. */
    void (*supply)(void *context, size_t end);
    /* No more weights may come, and the result will be dropped. */
    void (*abandon)(void *context);
    /* The rows that it wanted are there. */
    void (*supply_rows)(void *context);
};

struct ps_worker;

PS_MUST_CHECK struct ps_worker *ps_worker_new(struct ps_worker_host host,
                                              struct ps_coordinator_client_config config,
                                              struct ps_error *err);

/* No task may be being computed. */
void ps_worker_free(struct ps_worker *worker);

void ps_worker_step(struct ps_worker *worker, const struct ps_input *input);
/* While a task is computed and not abandoned: it needs these rows, a set for each table, and waits
 * for them. The worker gives the sets their values and gradients, and keeps no pointer to them.
 * Unless it wants values, it only gets the room. The last sets are those that are pushed. */
void ps_worker_want_rows(struct ps_worker *worker, struct ps_row_set *sets, bool wants_values,
                         double now_ms);
/* While a task is computed: its gradient is final from that offset on, and perhaps the tables'. */
void ps_worker_offer(struct ps_worker *worker, size_t first, bool has_rows, double now_ms);
/* The host has begun another batch of an evaluation task, which renews the task's deadline. */
void ps_worker_note_progress(const struct ps_worker *worker);
void ps_worker_computed(struct ps_worker *worker, const struct ps_task_result *result,
                        double now_ms);
/* As ps_coordinator_client_retire. */
void ps_worker_retire(struct ps_worker *worker, int signal_number);
const struct ps_ending *ps_worker_ending(const struct ps_worker *worker);

/* Whether it has computed a gradient, and waits for the servers to take it. */
bool ps_worker_is_pushing(const struct ps_worker *worker);

/* As ps_placer. */
void *ps_worker_place(const struct ps_worker *worker, ps_peer peer,
                      const struct ps_message *message);
