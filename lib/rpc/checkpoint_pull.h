/* The state of a live job, as a checkpoint stream from server 0.
 *
 * Each request is a PS_FETCH with PS_FETCH_STATE, and the count of bytes taken so far as its
 * offset. PS_VALUES has the next bytes, or none at the end; PS_ACK means that none are ready yet.
 */
#pragma once

#include "base/log.h"
#include "os/file.h"
#include "rpc/blocking_client.h"

/* The count of a PS_ACK. */
enum ps_pull_delay { PS_PULL_UNTRAINED, PS_PULL_SAVING, PS_PULL_READING };

/* Has the job save its present version, and writes that. wait_ms bounds each time without
 * progress. The log may be NULL. */
PS_MUST_CHECK int ps_checkpoint_pull(const struct ps_file *out,
                                     struct ps_blocking_client_config config, double wait_ms,
                                     const struct ps_log *log, struct ps_error *err);
