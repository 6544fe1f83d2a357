/* RUN/first-start: what fixes a job before it has a checkpoint, and what no checkpoint tells.
 * pskit-checkpoint(5) gives the bytes. */
#pragma once

#include "base/settings.h"
#include "os/location.h"
#include "proto/message.h"

/* It points into an arena. In format 1 it has only a setting, and all else is zero. */
struct ps_first_start {
    struct ps_settings settings; /* those that a checkpoint keeps, and those of --init */
    const char *model_name, *model_text;
    uint64_t train_digest;
    struct ps_texts shards[PS_DATA_SET_COUNT]; /* with each folder replaced by its files */
    const char *init_path, *init_hash;         /* of the checkpoint that --init led to, or "" */
};

static inline bool ps_first_start_fixes_job(const struct ps_first_start *first)
{
    return first->model_text != NULL;
}

/* Gives all zeros if the run has no such file. */
PS_MUST_CHECK int ps_first_start_read(struct ps_first_start *first, struct ps_arena *arena,
                                      struct ps_location run, struct ps_error *err);

/* The caller has claimed the run. One that fixes no job is written in format 1. */
PS_MUST_CHECK int ps_first_start_write(const struct ps_first_start *first, struct ps_location run,
                                       struct ps_error *err);
