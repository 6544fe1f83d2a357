/* A training job: the model, options, data and learning-rate schedule that all roles must agree on.
 *
 * Server 0 makes the job and sends it to the others as bytes. Whatever follows from those bytes is
 * derived again by each role, with the same code, so they cannot disagree. A job owns its arena. */
#pragma once

#include "embedding/table_config.h"
#include "job/options.h"
#include "proto/message.h"
#include "schema/schema.h"
#include "tensor/param_layout.h"

/* How records make batches, and batches global steps (versions). Batches are numbered through all
 * epochs. */
struct ps_step_plan {
    uint64_t record_count, batch_size;
    uint64_t epoch_batches, epoch_versions;
    uint64_t step_batches;  /* in a full step; 1 in async mode */
    uint64_t lane_count;    /* of interleaved sequences of batches: --grads-to-wait or --lanes */
    uint64_t task_batches;  /* the most in an async lease; 1 in sync mode */
    uint64_t version_count; /* the global step at which this start ends */
    uint64_t planned_count; /* the job's last step, which is later with --pause-at */
};

/* A worker sums up to 2^PS_PARTIAL_SUMS_MAX micro-batches, and holds that many gradients for it. */
enum { PS_PARTIAL_SUMS_MAX = 4, PS_BLOCK_BATCHES_MAX = 1 << PS_PARTIAL_SUMS_MAX };

/* How a worker of this job hides or saves its transfers. */
struct ps_pipeline_plan {
    bool fetches_ahead; /* the next batch's embedding rows; in sync mode they are then patched */
    bool overlaps_push; /* async: the next batch is computed while this one is pushed */
    uint64_t block_batches; /* the most micro-batches that it sums before a push; a power of 2 */
};

struct ps_job_data {
    uint64_t record_count; /* 0 if the job has no such set */
    struct ps_span catalog;
};

/* Starts zeroed. It points into its own arena. */
struct ps_job {
    struct ps_arena arena;
    struct ps_settings settings;
    const char *model_name, *model_text;
    struct ps_schema schema;
    struct ps_layout layout;
    struct ps_job_data data[PS_DATA_SET_COUNT];

    /* These follow from the rest, by ps_job_derive. */
    struct ps_job_options options;
    struct ps_step_plan step_plan;
    struct ps_pipeline_plan pipeline;
    const struct ps_table_config *table_configs; /* by table */
    uint64_t eval_record_count;                  /* of validation records */

    /* How far plateaus have reduced the learning rate, as a server or a worker was last told. */
    double rate_scale;
};

PS_MUST_CHECK int ps_job_derive(struct ps_job *job, struct ps_error *err);

/* Updates the step plan, once a stream's length is known. */
PS_MUST_CHECK int ps_job_end_stream(struct ps_job *job, uint64_t record_count,
                                    struct ps_error *err);

void ps_job_put(struct ps_buffer *buffer, const struct ps_job *job);

/* Whether it fails or not, the job's arena must be freed. */
PS_MUST_CHECK int ps_job_get(struct ps_job *job, struct ps_span bytes, struct ps_error *err);

/* The learning rate of the step from `version` to the next, under warmup and the schedule. The
 * second takes another peak than --lr, such as an embedding table's. */
double ps_job_learning_rate(const struct ps_job *job, uint64_t version);
double ps_job_scheduled_rate(const struct ps_job *job, double peak_rate, uint64_t version);

struct ps_row_layout ps_job_row_form(const struct ps_job *job, size_t table);

/* With --records: lists the numbers of a batch's records. */
void ps_job_list_records(const struct ps_job *job, uint64_t batch, uint64_t *records);

/* The batch that follows in a lease of several: in a sync block the next, and else the lane's next.
 */
uint64_t ps_job_next_in_lease(const struct ps_job *job, uint64_t batch);

/* How long a peer that holds no task may be silent before it counts as lost. */
double ps_job_peer_timeout_ms(const struct ps_job *job);

static inline bool ps_step_plan_pauses_at(const struct ps_step_plan *plan, uint64_t version)
{
    return version == plan->version_count && version < plan->planned_count;
}

/* The step from `version` takes the batches from this one up to that of the next version. */
uint64_t ps_step_plan_first_batch(const struct ps_step_plan *plan, uint64_t version);
uint64_t ps_step_plan_batch_records(const struct ps_step_plan *plan, uint64_t batch);

/* A micro-batch's share of its step's records, those of skipped batches included. */
float ps_step_plan_share(const struct ps_step_plan *plan, uint64_t batch);

/* The next batch of the same lane, which a worker can prefetch. */
uint64_t ps_step_plan_next_in_lane(const struct ps_step_plan *plan, uint64_t batch);
