/* A process that becomes the role which TF_CONFIG or Slurm's variables name. */
#pragma once

#include "launch/deployment.h"

/* What it leaves to the caller, as that takes more than one process. */
enum ps_left_over {
    PS_WHOLE_JOB,        /* there is no other task */
    PS_FIRST_AND_WORKER, /* with the terms' job and address to listen on */
};

/* Runs the role's tool in this process's place. If it returns, it is with -1 or a ps_left_over, for
 * which it has changed the terms. Of the deployment, only what the caller sets is used. `first` is
 * server 0's address, or NULL for the one that the variables give. */
PS_MUST_CHECK int ps_from_env_become(struct ps_local_config *config,
                                     struct ps_deployment *deployment, const char *first,
                                     struct ps_error *err);
