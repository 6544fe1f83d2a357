/* The two kinds of ps-serve process: the chief, which is server 0, and a plain parameter server.
 * Each runs on the calling thread until the job ends, a signal stops it, or it fails. */
#pragma once

#include "base/log.h"
#include "coordinator/coordinator.h"
#include "net/shared_key.h"
#include "runtime/server/hooks.h"

/* The most threads that a server takes by default. */
enum { PS_SERVER_THREADS_DEFAULT = 8 };

/* Everything is borrowed. */
struct ps_server_process_config {
    const struct ps_shared_key *key;
    const struct ps_log *log;
    const char *listen;
    const char *address_file; /* or NULL */
    double wait_ms;
    size_t thread_count;    /* of the parameter server */
    struct ps_hooks *hooks; /* for server 0 */
};

/* Server 0: the coordinator, a parameter server, the checkpointer and the data service, each on a
 * thread of its own. *run gets the run folder's path, for free(), or NULL. */
struct ps_outcome ps_chief_process_run(struct ps_server_process_config config,
                                       const struct ps_settings *flags,
                                       struct ps_job_summary *summary, char **run);

/* Any other server. advertise may be NULL. */
struct ps_outcome ps_server_process_run(struct ps_server_process_config config,
                                        const char *chief_address, const char *advertise);
