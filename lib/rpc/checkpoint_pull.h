/* Downloads the state of a running job from server 0, as a checkpoint. It blocks the caller. */
#pragma once

#include "os/file.h"
#include "rpc/blocking_client.h"

/* Has the job save its current version, and writes that checkpoint to `out`. wait_ms is the
 * timeout of each wait without progress. The log may be NULL. */
PS_MUST_CHECK int ps_checkpoint_pull(const struct ps_file *out,
                                     struct ps_blocking_client_config config, double wait_ms,
                                     const struct ps_log *log, struct ps_error *err);
