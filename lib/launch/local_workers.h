/* A pool of ps-work processes on this machine, for distributed evaluation. ps-eval schedules the
 * tasks itself, so the pool only starts and restarts workers. No worker outlives the caller. The
 * pool belongs to the main thread. */
#pragma once

#include "launch/role_spawner.h"

/* All is borrowed. */
struct ps_local_workers_config {
    const struct ps_shared_key *key;
    const struct ps_log *log;
    size_t count;
    size_t restart_count; /* the limit */
    struct ps_role_options options;
};

/* Starts zeroed. */
struct ps_local_workers {
    struct ps_local_workers_config config;
    struct ps_arena arena;
    struct ps_spawner spawner; /* open once there are pids */
    const char *address;
    pid_t *pids; /* 0 for a worker that is not running */
    size_t running_count, restart_count;
};

/* The workers connect to the address. Close the pool even after a failure. */
PS_MUST_CHECK int ps_local_workers_start(struct ps_local_workers *pool,
                                         struct ps_local_workers_config config, const char *address,
                                         struct ps_error *err);

/* Restarts the workers that were killed or have hung. Fails if a worker has failed, if no worker is
 * left, or after too many restarts. */
PS_MUST_CHECK int ps_local_workers_supervise(struct ps_local_workers *pool, struct ps_error *err);

/* For the shutdown: reaps the workers without restarts, and returns whether all have exited. */
bool ps_local_workers_have_exited(struct ps_local_workers *pool);

/* Kills the remaining workers. */
void ps_local_workers_close(struct ps_local_workers *pool);
