/* Runs a whole job on this machine, with one child process for each server and worker. No child
 * outlives the call or the caller. Call it from the main thread. */
#pragma once

#include "launch/deployment.h"

/* The deployment has been read, and has a key and a `listen`. Returns the job's exit status, or -1.
 * A role that fails prints its own error. */
PS_MUST_CHECK int ps_local_launcher_run(struct ps_deployment *deployment, struct ps_error *err);
