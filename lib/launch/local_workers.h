/* Workers on this machine for a process that deals out tasks. None outlives the caller. It belongs
 * to the main thread. */
#pragma once

#include "base/option.h"
#include "net/key.h"

#include <sys/types.h>

/* All is borrowed. */
struct ps_local_workers_config {
    const struct ps_key *key;
    const struct ps_log *log;
    size_t count;
    size_t thread_count;        /* of each; 0 divides the cores among them */
    size_t restart_count;       /* how many killed workers are started again */
    struct ps_settings options; /* further ones for ps-work */
};

/* Starts zeroed. */
struct ps_local_workers {
    struct ps_local_workers_config config;
    struct ps_arena arena;
    const char *address;
    pid_t *pids; /* 0 for one that is not running */
    size_t restart_count;
    int key; /* a descriptor, once there are pids */
};

/* Whether it fails or not, the staff must be closed. */
PS_MUST_CHECK int ps_local_workers_start(struct ps_local_workers *staff,
                                         struct ps_local_workers_config config, const char *address,
                                         struct ps_error *err);

/* Starts those again that were killed or have hung. Fails if one has failed, if none is left, or
 * after too many restarts. */
PS_MUST_CHECK int ps_local_workers_look_after(struct ps_local_workers *staff, struct ps_error *err);

/* For the end, when none is started again. */
bool ps_local_workers_is_gone(struct ps_local_workers *staff);

/* Kills those that are left. */
void ps_local_workers_close(struct ps_local_workers *staff);
