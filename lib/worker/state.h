/* Private to this folder: the state that worker.c, which runs tasks, shares with lifecycle.c, which
 * joins and leaves jobs and accounts for the time. */
#pragma once

#include "client/kv_client.h"
#include "worker/local_params.h"
#include "worker/worker.h"

enum ps_worker_phase {
    PS_WORKER_JOINING,
    PS_WORKER_CONNECTING,
    PS_WORKER_IDLE,
    PS_WORKER_STARTING, /* has a batch, and waits for the last one's transfers */
    PS_WORKER_COMPUTING,
    PS_WORKER_COMPUTED, /* waits for the end of the pull */
    PS_WORKER_PUSHING,
};

#define PS_NO_VERSION UINT64_MAX

/* All that belongs to one batch in flight, from its task's arrival to its report. */
struct ps_worker_batch {
    struct ps_worker_task task;
    struct ps_worker_result result;
    uint64_t attempt;
    uint64_t refusal_count; /* how often the gradient was too stale */
    bool is_looking_up;
    size_t offered; /* the gradient is final from this offset on */
    size_t checked; /* and from this one on it is also finite, and being pushed */
    bool has_begun_push, offers_rows, has_added_rows;
    double computing_ms; /* split between input, wire and compute once the result is there */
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
    bool is_pulling;
    uint64_t held_version, held_precision; /* of the weights, if they are exactly one version */

    /* Async mode. */
    uint64_t base_version; /* that was pulled, and one more for each own gradient since */
    uint64_t batches_until_pull;
    double mean_staleness;

    struct ps_worker_batch batch;
    uint64_t batches_left;       /* of the lease, with the present one */
    uint64_t final_pull_version; /* of a PS_MSG_FINAL_PULL that waits for its turn, or 0 */
    struct ps_buffer report;

    double spent_ms[PS_ACTIVITY_COUNT], spent_until_ms;
};

/* Takes a training job's welcome, or ps-eval's. */
PS_MUST_CHECK int ps_worker_take_welcome(struct ps_worker *w, const struct ps_message *welcome,
                                         struct ps_error *err);
/* Cancels the task and drops the servers, because the coordinator's connection is gone. */
void ps_worker_reset(struct ps_worker *w);
void ps_worker_leave(struct ps_worker *w, double now_ms, const struct ps_error *cause);

/* Charges the time since the last call to the present phase. */
void ps_worker_account_time(struct ps_worker *w, double now_ms);
/* Splits the batch's computing time, by its result. */
void ps_worker_account_batch(struct ps_worker *w, struct ps_worker_batch *b);
