/* A whole cluster on a few machines, over OpenSSH. Each has one connection, to a deputy that ends
 * its roles when that connection does. */
#pragma once

#include "launch/deployment.h"

struct ps_ssh_launcher_config {
    const struct ps_key *key;
    const char *list;
    const char *client;  /* a shell's words, such as "ssh -p 2200"; or NULL */
    const char *program; /* ps-run on the hosts, or NULL for the path that it has here */
    double wait_ms;
};

/* The deployment has been planned. Returns the exit status for the job, or -1. A role that fails
 * reports that itself. */
PS_MUST_CHECK int ps_ssh_launcher_run(struct ps_deployment *deployment,
                                      struct ps_ssh_launcher_config config, struct ps_error *err);
