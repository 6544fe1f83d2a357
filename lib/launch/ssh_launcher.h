/* ps-run --hosts: runs a job on a few machines over OpenSSH, without a cluster scheduler. Each host
 * has one connection, to an agent that kills the host's roles when the connection ends. A lost host
 * is reconnected. Call the launcher from the main thread. */
#pragma once

#include "launch/deployment.h"

struct ps_ssh_launcher_config {
    const char *client;  /* a shell command, such as "ssh -p 2200" */
    const char *program; /* ps-run on the hosts, or NULL for the path that it has here */
    double wait_ms;
};

/* The deployment has been planned. Returns the job's exit status, or -1. A role that fails prints
 * its own error. */
PS_MUST_CHECK int ps_ssh_launcher_run(struct ps_deployment *deployment,
                                      struct ps_ssh_launcher_config config, struct ps_error *err);
