/* The server's process. */
#pragma once

#include "base/log.h"
#include "coordinator/coordinator.h"
#include "net/key.h"
#include "runtime/server/hooks.h"

/* The most that a server takes unless it is told to. */
enum { PS_SERVER_THREADS_USUAL = 8 };

struct ps_serve_config {
    const struct ps_key *key;
    const struct ps_log *log;
    const char *listen;
    const char *address_file; /* or NULL */
    double wait_ms;
    size_t thread_count;    /* of the store */
    struct ps_hooks *hooks; /* for server 0 */
};

/* Server 0: the coordinator, a store, the keeper of checkpoints, and the depot of data, each on a
 * thread of its own. *run is the run folder, for free(), once there is one. */
struct ps_ending ps_serve_first(struct ps_serve_config config, const struct ps_settings *flags,
                                struct ps_summary *summary, char **run);

/* Any other server. advertise may be NULL. */
struct ps_ending ps_serve_other(struct ps_serve_config config, const char *first_address,
                                const char *advertise);
