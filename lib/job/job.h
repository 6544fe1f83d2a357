/* All that the roles must agree on. Server 0 makes it, and the others get it as bytes. */
#pragma once

#include "embedding/table_config.h"
#include "job/options.h"
#include "proto/message.h"
#include "schema/schema.h"
#include "tensor/layout.h"

/* How records make batches, and batches versions. Batches are numbered through all epochs. */
struct ps_step_plan {
    uint64_t record_count, batch_size;
    uint64_t epoch_batches, epoch_versions;
    uint64_t step_batches;  /* in a full step; 1 in async mode */
    uint64_t slot_count;    /* of the data order */
    uint64_t task_batches;  /* the most in a lease; 1 in sync mode */
    uint64_t version_count; /* at which this start ends */
    uint64_t planned_count; /* of versions, which is more if it pauses */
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
    struct ps_step_plan pace;
    const struct ps_row_rules *row_rules; /* by table */
    uint64_t scored_count;                /* of validation records */

    /* How far plateaus have lowered the rate, as a server or a worker was last told. */
    double rate_scale;
};

PS_MUST_CHECK int ps_job_derive(struct ps_job *job, struct ps_error *err);

/* Changes only the pace, now that a stream's length is known. */
PS_MUST_CHECK int ps_job_end_stream(struct ps_job *job, uint64_t record_count,
                                    struct ps_error *err);

void ps_job_put(struct ps_buffer *buffer, const struct ps_job *job);

/* Whether it fails or not, the job's arena must be freed. */
PS_MUST_CHECK int ps_job_get(struct ps_job *job, struct ps_span bytes, struct ps_error *err);

/* The learning rate of the step that takes a version to the next. */
double ps_job_rate(const struct ps_job *job, uint64_t version);
double ps_job_rate_of(const struct ps_job *job, double peak_rate, uint64_t version);

struct ps_row_form ps_job_row_form(const struct ps_job *job, size_t table);

/* With --records: the numbers of a batch's records. */
void ps_job_list_counted(const struct ps_job *job, uint64_t batch, uint64_t *records);

/* How long a peer that holds no task may be silent before it counts as lost. */
double ps_job_patience_ms(const struct ps_job *job);

static inline bool ps_step_plan_pauses_at(const struct ps_step_plan *pace, uint64_t version)
{
    return version == pace->version_count && version < pace->planned_count;
}

/* The batches of that step are from this one to that of the next version. */
uint64_t ps_step_plan_first_batch(const struct ps_step_plan *pace, uint64_t version);
uint64_t ps_step_plan_batch_records(const struct ps_step_plan *pace, uint64_t batch);

/* The next batch from the same slot of the data order. */
uint64_t ps_step_plan_follower(const struct ps_step_plan *pace, uint64_t batch);
