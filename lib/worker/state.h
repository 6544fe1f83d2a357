/* What worker.c, which works on tasks, shares with worker_life.c, which joins and leaves a job and
 * accounts for the time. */
#pragma once

#include "client/kv_client.h"
#include "worker/local_params.h"
#include "worker/worker.h"

enum ps_worker_phase {
    PS_WORKER_JOINING,
    PS_WORKER_CONNECTING,
    PS_WORKER_IDLE,
    PS_WORKER_STARTING, /* it has a batch, and waits for the transfer */
    PS_WORKER_COMPUTING,
    PS_WORKER_COMPUTED, /* it waits for the end of the pull */
    PS_WORKER_PUSHING,
};

#define PS_NO_VERSION UINT64_MAX

struct ps_worker {
    struct ps_worker_host host;
    struct ps_coordinator_client tether;
    struct ps_kv_client transfer;
    enum ps_worker_phase phase;

    struct ps_job job;
    struct ps_buffer job_bytes;
    struct ps_local_params replica;
    bool is_pulling, is_looking_up;
    uint64_t held_version, held_precision; /* of the weights, if they are exactly one version */

    /* Async. */
    uint64_t base_version; /* that was pulled, and one more for each own gradient since */
    uint64_t batches_until_pull;
    double usual_staleness;

    struct ps_task task;
    struct ps_task_result result;
    size_t offered, checked; /* the gradient from there on is final, and is finite and on its way */
    bool has_begun_push, offers_rows, has_added_rows;
    uint64_t last_version; /* of a PS_MSG_FINAL_PULL that waits for its turn, or 0 */
    uint64_t attempt, batches_left, refusal_count;
    struct ps_buffer metrics;

    /* The time of a task in the host's hands is divided once it ends. */
    double spent_ms[PS_OCCUPATION_COUNT], computing_ms, spent_until_ms;
};

PS_MUST_CHECK int ps_worker_take_welcome(struct ps_worker *w, const struct ps_message *welcome,
                                         struct ps_error *err);
/* All that the coordinator has said is void. */
void ps_worker_start_over(struct ps_worker *w);
void ps_worker_leave(struct ps_worker *w, double now_ms, const struct ps_error *cause);

/* Puts the time since the last call down to the present phase. */
void ps_worker_spend(struct ps_worker *w, double now_ms);
/* The host is done with its task. */
void ps_worker_spend_computing(struct ps_worker *w, const struct ps_task_result *result);
