/* The file RUN/first-start, which stores a job's definition before its first step: options, model
 * text, shards and --init. A restart before the first checkpoint then trains the same job, and a
 * later one can check what checkpoints do not record. pskit-checkpoint(5) gives the format. */
#pragma once

#include "base/settings.h"
#include "os/dirfd_path.h"
#include "proto/message.h"

/* Points into an arena. Format 1 has only one setting, and leaves everything else zero. */
struct ps_stored_job {
    struct ps_settings settings; /* those that a checkpoint keeps, and those of --init */
    const char *model_name, *model_text;
    uint64_t train_digest;
    struct ps_texts shards[PS_DATA_SET_COUNT]; /* with each folder replaced by its files */
    const char *init_path, *init_hash;         /* of the checkpoint that --init opened, or "" */
};

/* Whether the file defines the job, which format 1 does not. */
static inline bool ps_stored_job_is_complete(const struct ps_stored_job *job)
{
    return job->model_text != NULL;
}

/* Gives all zeros if the run has no such file. */
PS_MUST_CHECK int ps_stored_job_read(struct ps_stored_job *job, struct ps_arena *arena,
                                     struct ps_dirfd_path run, struct ps_error *err);

/* The caller holds the run folder's lock. An incomplete job is written in format 1. */
PS_MUST_CHECK int ps_stored_job_write(const struct ps_stored_job *job, struct ps_dirfd_path run,
                                      struct ps_error *err);
