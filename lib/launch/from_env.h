/* ps-run --from-env: the process becomes the role that TF_CONFIG or Slurm's variables name, so one
 * command line serves every task of a cluster scheduler's job. */
#pragma once

#include "launch/deployment.h"

/* Replaces this process by the role's tool. `connect` is server 0's address, or NULL for the one
 * that the variables give.
 *
 * Returns 0 if the task takes several processes, which the caller then launches locally: server 0
 * and one worker if the deployment has_remote_roles, and else the whole job. */
PS_MUST_CHECK int ps_from_env_exec(struct ps_deployment *deployment, const char *connect,
                                   struct ps_error *err);
