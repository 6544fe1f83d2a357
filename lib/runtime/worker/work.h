/* The process of a worker or a side-car: one thread talks, and another computes. */
#pragma once

#include "client/coordinator_client.h"
#include "executor/executor.h"
#include "runtime/role_process.h"
#include "runtime/worker/watchdog.h"

struct ps_work_config {
    const struct ps_key *key;
    const struct ps_log *log;
    const char *address; /* of server 0 */
    double wait_ms;
    struct ps_device device;

    /* Given this, it is a side-car. */
    void (*scored)(void *context, uint64_t version, const struct ps_metrics *metrics);
    ps_quitter *quit; /* for when the computation hangs */
    void *context;

    /* It takes the connection over, if the welcome names no servers. It may be NULL. */
    struct ps_ending (*work_for_ps_eval)(const struct ps_work_config *config,
                                         struct ps_role_process *station,
                                         struct ps_watchdog *watchdog,
                                         struct ps_coordinator_client_config tether,
                                         const struct ps_input *welcome);
};

struct ps_ending ps_work(struct ps_work_config config);

/* For a worker that has ended, before it waits for a running batch: hangs up, and limits that wait.
 * Returns the ending, in which the failure of a device that has done a task has become a fault. */
struct ps_ending ps_work_conclude(const struct ps_role_process *station,
                                  struct ps_watchdog *watchdog, struct ps_ending ending,
                                  bool has_done_task);
