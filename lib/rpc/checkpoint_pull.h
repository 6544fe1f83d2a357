/* The state of a live job, as a checkpoint stream from server 0. */
#pragma once

#include "base/log.h"
#include "os/file.h"
#include "rpc/blocking_client.h"

/* Has the job save its present version, and writes that. wait_ms bounds each time without
 * progress. The log may be NULL. */
PS_MUST_CHECK int ps_checkpoint_pull(const struct ps_file *out,
                                     struct ps_blocking_client_config config, double wait_ms,
                                     const struct ps_log *log, struct ps_error *err);
