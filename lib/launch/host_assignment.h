/* Which of a few named machines runs which role. */
#pragma once

#include "launch/deployment.h"
#include "launch/supervisor.h"

struct ps_host {
    const char *name; /* as for ssh, perhaps with a user */
    size_t server_count, worker_count;
};

struct ps_seat {
    size_t host;
    size_t rank; /* among that host's workers */
};

/* Starts zeroed. */
struct ps_host_assignment {
    struct ps_host *hosts; /* each has a role, and the first has server 0 */
    size_t host_count;
    struct ps_child *children;
    struct ps_seat *seats; /* by child */
    size_t child_count;
};

/* The deployment has been planned. Unless its job says how many workers it has, it gets one for
 * each host. A NULL list is this machine alone. */
PS_MUST_CHECK int ps_host_assignment_make(struct ps_host_assignment *plan,
                                          struct ps_deployment *deployment, const char *list,
                                          struct ps_error *err);

/* Adds all of a child's options but the key, the addresses and the job. core_count is that of its
 * host, or 0 if that is not known. */
void ps_host_assignment_add_options(struct ps_command *command,
                                    const struct ps_host_assignment *plan, size_t child,
                                    const struct ps_local_config *config, size_t core_count);

/* Where another server listens, given where server 0 is told to. Its host is another machine's, so
 * only loopback is kept; and a port that is fixed is counted up from. */
PS_MUST_CHECK int ps_host_assignment_listen(struct ps_address *address, const char *first_listen,
                                            size_t server, struct ps_error *err);
