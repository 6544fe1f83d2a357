/* A run folder's checkpoints, as they appear. */
#pragma once

#include "base/log.h"
#include "format/checkpoint.h"

/* Starts zeroed but for the first three. */
struct ps_follower {
    const char *run;
    double wait_ms; /* for each next checkpoint */
    const struct ps_log *log;
    uint64_t next_version;
    bool has_ended;
};

/* Opens the oldest checkpoint that is new, or gives NULL after the job's final one. */
PS_MUST_CHECK int ps_follower_next(struct ps_follower *follower, struct ps_checkpoint **checkpoint,
                                   struct ps_error *err);
