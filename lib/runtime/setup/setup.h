/* From what a user typed, and what the run folder holds, to a job. */
#pragma once

#include "base/log.h"
#include "checkpoint/run_folder.h"
#include "coordinator/coordinator.h"
#include "data/dataset.h"
#include "runtime/server/stream_ingest.h"
#include "runtime/server/warm_start.h"

struct ps_setup {
    struct ps_job job;
    const char *run;           /* the folder's name, for messages */
    struct ps_summary opening; /* what holds until the first restore */
    struct ps_run held;
    struct ps_dataset *data[PS_DATA_SET_COUNT]; /* NULL where the job has none */
    struct ps_buffer catalogs[PS_DATA_SET_COUNT];
    struct ps_ingest *ingest; /* with --stream */
    struct ps_error finding;  /* of a damaged checkpoint, or empty */
    struct ps_origin origin;
    struct ps_location declaration; /* the file that the origin is from; or it has no path */
    struct ps_row_files row_files;  /* of the checkpoint that the servers' state has grown from */
};

/* The flags over the job file that they name, checked one by one and read into options. */
PS_MUST_CHECK int ps_setup_gather(struct ps_settings *given, struct ps_job_options *options,
                                  struct ps_arena *arena, const struct ps_settings *flags,
                                  struct ps_error *err);

/* A name for a run folder, for a job that was given none. */
PS_MUST_CHECK const char *ps_setup_name_run(struct ps_arena *arena, struct ps_error *err);

/* All is borrowed. */
struct ps_setup_config {
    const struct ps_settings *flags;
    const struct ps_shard_supplier *supplier;
    const struct ps_log *log;
    /* For a new job without a model: returns once a worker has declared its tensors into the run
     * folder. */
    int (*await_declaration)(void *context, struct ps_error *err);
    void *context;
    bool is_dry;    /* nothing is written or locked, and the job cannot be run */
    double wait_ms; /* for a stream's pipe */
};

/* The run folder is made, and locked, only once all else is sound. Whether it fails or not, the
 * setup must be closed. */
PS_MUST_CHECK int ps_setup_open(struct ps_setup *setup, struct ps_setup_config config,
                                struct ps_error *err);

/* For a start that has failed for good. If the job has no checkpoint it is no longer fixed, so that
 * its model, data or options can be mended. */
void ps_setup_withdraw(struct ps_setup *setup);

/* The version at which this start ends, or 0 while that is not known. */
static inline uint64_t ps_setup_length(const struct ps_setup *setup)
{
    const struct ps_job *job = &setup->job;
    return job->pace.record_count == PS_STREAM_RECORDS && !job->options.steps
               ? 0
               : job->pace.version_count;
}

/* 0 without shards. */
uint64_t ps_setup_digest(const struct ps_setup *setup, enum ps_data_set set);

/* The numbers of a training batch's records, for free(); or NULL. Any thread may call it. */
uint64_t *ps_setup_list_records(const struct ps_setup *setup, uint64_t batch, size_t *count);

void ps_setup_close(struct ps_setup *setup);
