/* Builds a job from the user's options and the run folder's contents: a new job, a resume or a warm
 * start. Server 0 runs the job, and a dry run only checks it.
 *
 * The setup owns the job, its data sets and the run folder's lock. One thread opens and closes it.
 */
#pragma once

#include "base/log.h"
#include "checkpoint/run_folder.h"
#include "coordinator/coordinator.h"
#include "data/dataset.h"
#include "runtime/server/init_checkpoint.h"
#include "runtime/server/stream_ingest.h"

struct ps_setup {
    struct ps_job job;
    const char *run;                            /* the folder's name, for messages */
    struct ps_job_summary initial;              /* the job's position until the first restore */
    struct ps_run_folder dir;                   /* the run folder, and its lock */
    struct ps_dataset *data[PS_DATA_SET_COUNT]; /* NULL where the job has none */
    struct ps_buffer catalogs[PS_DATA_SET_COUNT];
    struct ps_stream_ingest *ingest; /* with --stream */
    struct ps_error warning;       /* tells of a damaged checkpoint that was skipped, or is empty */
    struct ps_texts data_warnings; /* of data/data_checks.h, for a job that is not resumed */
    struct ps_init_checkpoint init;
    struct ps_dirfd_path declaration; /* the file of declared tensors; without one, no path */
    struct ps_row_files row_files;    /* that the next incremental checkpoint builds on */
};

/* Merges the flags over the job file that they name, checks each option, and fills `options`. */
PS_MUST_CHECK int ps_setup_merge_options(struct ps_settings *given, struct ps_job_options *options,
                                         struct ps_arena *arena, const struct ps_settings *flags,
                                         struct ps_error *err);

/* A name for a run folder, for a job that was given none. */
PS_MUST_CHECK const char *ps_setup_name_run(struct ps_arena *arena, struct ps_error *err);

/* Everything is borrowed. */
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

/* A new run folder is made and locked only after every check has passed. Close the setup even if
 * this fails. */
PS_MUST_CHECK int ps_setup_open(struct ps_setup *setup, struct ps_setup_config config,
                                struct ps_error *err);

/* Call it after a failure that a restart would repeat. A job without a checkpoint loses its stored
 * definition, so that the user can correct its model, data or options. */
void ps_setup_forget_job(struct ps_setup *setup);

/* The version at which this start ends, or 0 while that is not known. */
static inline uint64_t ps_setup_step_count(const struct ps_setup *setup)
{
    const struct ps_job *job = &setup->job;
    return job->step_plan.record_count == PS_STREAM_RECORDS && !job->options.steps
               ? 0
               : job->step_plan.version_count;
}

/* The digest of a data set's catalog, or 0 without shards. */
uint64_t ps_setup_digest(const struct ps_setup *setup, enum ps_data_set set);

/* The numbers of a training batch's records, for free(); or NULL. Any thread may call it. */
uint64_t *ps_setup_list_records(const struct ps_setup *setup, uint64_t batch, size_t *count);

void ps_setup_close(struct ps_setup *setup);
