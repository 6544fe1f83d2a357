/* Private to this folder: a worker's state.
 *
 *     lifecycle.c  joins and leaves jobs, and accounts for the time
 *     worker.c     takes tasks, pulls their weights, has them computed, and reports
 *     prefetch.c   guesses the next batches, has them loaded, and fetches their rows
 *     push.c       sends a batch's gradient, or the sum of a block's */
#pragma once

#include "client/kv_client.h"
#include "worker/block_sum.h"
#include "worker/local_params.h"
#include "worker/worker.h"

enum ps_worker_phase { PS_WORKER_JOINING, PS_WORKER_CONNECTING, PS_WORKER_READY };

/* Batches go through these in turn, and never overtake each other. */
enum ps_batch_stage {
    PS_BATCH_QUEUED,
    PS_BATCH_LOADING,
    PS_BATCH_LOADED, /* waits for its lease, its rows or its turn */
    PS_BATCH_COMPUTING,
    PS_BATCH_COMPUTED, /* or has failed; waits for the transfers before its push */
    PS_BATCH_PUSHING,
};

enum ps_rows_state {
    PS_ROWS_ABSENT,
    PS_ROWS_AHEAD, /* read before the batch's step began, so they may need a patch */
    PS_ROWS_READY,
    PS_ROWS_REFUSED,
};

#define PS_NO_VERSION UINT64_MAX

/* All that belongs to one batch in flight. */
struct ps_worker_batch {
    struct ps_worker_task task;
    enum ps_batch_stage stage;
    bool is_preloaded;      /* by the owner's `load`; else the computation reads its own records */
    bool was_guess;         /* when its load began */
    bool has_weights;       /* or they have been asked for */
    bool is_cancelled;      /* its computation is to be done again */
    uint64_t refusal_count; /* how often the gradient was too stale */

    struct ps_batch_rows *sets; /* the keys, once they are known */
    enum ps_rows_state rows_state;
    uint64_t oldest_version, newest_version; /* of rows that were fetched ahead */
    uint64_t pulled_version; /* async: server 0's oldest, of the rows and of unstreamed weights */

    size_t offered; /* the gradient is final from this offset on */
    size_t checked; /* and from this one on it is also finite, and being pushed or summed */
    bool has_begun_push, offers_rows, has_added_rows;
    bool has_failed, has_finite_loss;
    struct ps_error error;

    /* These are reused by the next batch. */
    struct ps_sparse_batch rows;
    struct ps_buffer report;
};

struct ps_worker {
    struct ps_worker_callbacks callbacks;
    struct ps_coordinator_client coordinator;
    struct ps_kv_client kv;
    enum ps_worker_phase phase;

    bool has_job, is_for_ps_eval;
    struct ps_job job; /* for ps-eval, only the lease */
    struct ps_buffer job_bytes, candidate;
    struct ps_local_params params;
    bool is_pulling;    /* into the weights, which a computation may read as they come */
    bool is_refreshing; /* into the spare weights */
    uint64_t pull_count;
    uint64_t held_version, held_precision; /* of the weights, if they are exactly one version */

    /* Async mode. */
    uint64_t base_version; /* that was pulled, and one more for each local step since */
    uint64_t batches_until_pull;
    double mean_staleness;

    /* A ring. The lease may reach beyond it, and the batches beyond the lease are guesses. */
    struct ps_worker_batch batches[PS_PIPELINE_DEPTH_MAX];
    size_t first_batch, batch_count;
    /* The batch that each is for; NULL if there is none, or it has been dropped. */
    struct ps_worker_batch *loading, *fetching, *computing;
    bool is_loading, has_stray_computation;

    /* The lease. */
    uint64_t attempt, version, leased_count;
    struct ps_block_sum block;
    struct ps_slice unqueued;    /* the records of an evaluation that are not in the ring yet */
    uint64_t final_pull_version; /* of a PS_MSG_FINAL_PULL that waits for its turn, or 0 */

    /* What guesses go by. */
    uint64_t last_batch;    /* that was put into the ring */
    uint64_t last_reported; /* training batch */
    bool takes_every_batch; /* and not just its own lane's */
    bool may_guess, has_guessed_wrong;

    double spent_ms[PS_ACTIVITY_COUNT], spent_until_ms;
    double unsettled_ms[PS_ACTIVITY_COUNT]; /* since the last result */
};

/* Position 0 is the oldest batch. */
static inline struct ps_worker_batch *ps_worker_batch_at(struct ps_worker *w, size_t position)
{
    return &w->batches[(w->first_batch + position) % PS_PIPELINE_DEPTH_MAX];
}

static inline bool ps_worker_is_async(const struct ps_worker *w, const struct ps_worker_batch *b)
{
    return b->task.is_training && w->job.options.mode == PS_ASYNC;
}

/* The first steps of Adagrad and Adam are large, and overshoot if each is taken without knowing the
 * last. So an async job is pipelined only after these. The simulator's jobs are shorter. */
#ifndef PS_PIPELINE_WARM_UP_STEPS
#define PS_PIPELINE_WARM_UP_STEPS 64
#endif

static inline bool ps_worker_is_warming_up(const struct ps_worker *w)
{
    return w->job.options.mode == PS_ASYNC && w->base_version < PS_PIPELINE_WARM_UP_STEPS;
}

static inline enum ps_precision ps_worker_precision(const struct ps_worker *w,
                                                    const struct ps_worker_batch *b)
{
    return b->task.is_training ? w->job.options.wire : PS_FP32;
}

/* lifecycle.c */

/* Takes a training job's welcome, or ps-eval's. */
PS_MUST_CHECK int ps_worker_take_welcome(struct ps_worker *w, const struct ps_message *welcome,
                                         struct ps_error *err);
/* Cancels the task and drops the servers, because the coordinator's connection is gone. */
void ps_worker_reset(struct ps_worker *w);
/* A worker joins again only once its owner has let go of the buffers, and can take a task. */
void ps_worker_update_hold(struct ps_worker *w);
void ps_worker_leave(struct ps_worker *w, double now_ms, const struct ps_error *cause);

/* Charges the time since the last call to what the worker has waited for. */
void ps_worker_account_time(struct ps_worker *w, double now_ms);
/* Splits a computation's time, by its result. */
void ps_worker_account_result(struct ps_worker *w, const struct ps_worker_result *result);

/* worker.c */

/* How a leased batch reads its weights and rows. */
struct ps_read ps_worker_read_of(const struct ps_worker *w, const struct ps_worker_batch *b);
double ps_worker_look_ahead(const struct ps_worker *w, const struct ps_worker_batch *b);
void ps_worker_expect_weights(struct ps_worker *w, const struct ps_worker_batch *b);
/* The leased batch whose turn it is, and which has not been started; or NULL. */
struct ps_worker_batch *ps_worker_next_to_compute(struct ps_worker *w);
/* Reports the oldest batch and removes it. Any outcome but done ends the lease. */
void ps_worker_report(struct ps_worker *w, enum ps_task_outcome outcome, const char *reason);

/* prefetch.c */

/* Adds a batch to the ring, which must have room. */
void ps_worker_add_batch(struct ps_worker *w, struct ps_worker_task task);
/* Drops the batches from that position on. */
void ps_worker_drop_batches(struct ps_worker *w, size_t position);
/* Keeps the guesses that a new training lease confirms. */
void ps_worker_take_lease(struct ps_worker *w, const struct ps_msg_train *lease);
/* Whether the owner loads the batches of training, checks and evaluations. */
bool ps_worker_preloads(const struct ps_worker *w);
/* Has a batch's rows fetched again, as they have grown stale. */
void ps_worker_forget_rows(struct ps_worker *w, struct ps_worker_batch *b);
void ps_worker_take_input(struct ps_worker *w, struct ps_batch_rows *sets,
                          const struct ps_error *failure);
/* These start whatever load or lookup is due. */
void ps_worker_load_ahead(struct ps_worker *w);
PS_MUST_CHECK int ps_worker_fetch_rows(struct ps_worker *w, struct ps_error *err);

/* push.c */

/* Pushes as much of the running batch's gradient as is final. */
void ps_worker_stream_gradient(struct ps_worker *w, struct ps_worker_batch *b);
/* These two are for the oldest batch. */
void ps_worker_end_push(struct ps_worker *w);
PS_MUST_CHECK int ps_worker_take_push_reply(struct ps_worker *w, struct ps_error *err);
