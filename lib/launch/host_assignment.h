/* Assigns a job's processes to a few named hosts, round-robin. The SSH launcher, the systemd
 * emitter and the local launcher share the assignment, so all three divide cores and GPUs alike.
 * The arrays live in the deployment's arena. */
#pragma once

#include "launch/deployment.h"

struct ps_assigned_host {
    const char *name; /* as ssh takes it: HOST or USER@HOST */
    size_t server_count, worker_count;
};

/* One process of the job. */
struct ps_child {
    enum ps_role role;
    size_t index; /* among all servers, or among the processes of its role */
    size_t host;
    size_t local_rank; /* among its host's workers */
    bool is_running;   /* the supervisor maintains this */
};

/* Starts zeroed. */
struct ps_host_assignment {
    struct ps_assigned_host *hosts; /* each runs a role, and the first runs server 0 */
    struct ps_child *children;      /* server 0 first, then the other servers */
    size_t host_count, child_count;
};

/* With --hosts, a job that does not set --workers gets one worker for each host. */
PS_MUST_CHECK int ps_host_assignment_make(struct ps_host_assignment *assignment,
                                          struct ps_deployment *deployment, struct ps_error *err);

/* Returns the options with the child's share of its host's GPUs and cores. core_count is 0 if it is
 * unknown, and the role then chooses its own thread count. */
struct ps_role_options ps_host_assignment_options(const struct ps_host_assignment *assignment,
                                                  const struct ps_child *child,
                                                  struct ps_role_options options,
                                                  size_t core_count);

/* Derives the --listen of another server from that of server 0. The host part belongs to another
 * machine, so only a loopback host is kept. A fixed port is raised by the server's index. */
PS_MUST_CHECK int ps_host_assignment_listen(struct ps_address *address, const char *first_listen,
                                            size_t server, struct ps_error *err);
