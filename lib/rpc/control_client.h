/* ps-ctl's client: asks the coordinator for a job's status, for a checkpoint, or to stop.
 *
 * Each CONTROL gets a DATA with the status as JSON, or a REFUSE, and is idempotent. When the job
 * ends, every client that has asked and is still connected gets a last status. A client belongs to
 * one thread, and must not move. */
#pragma once

#include "rpc/blocking_client.h"

struct ps_control_client {
    struct ps_blocking_client client;
    struct ps_request_retry retry;
};

/* Whether it fails or not, the client must be closed. Everything is borrowed. */
PS_MUST_CHECK int ps_control_client_open(struct ps_control_client *client,
                                         const struct ps_shared_key *key, const char *address,
                                         double wait_ms, const struct ps_log *log,
                                         struct ps_error *err);

/* Asks after a pause, unless the last status comes meanwhile. Tries again for up to wait_ms while
 * server 0 is unreachable. The status is valid until the next call. */
PS_MUST_CHECK int ps_control_client_ask(struct ps_control_client *client, double pause_ms,
                                        enum ps_control control, uint64_t version,
                                        struct ps_span *status, struct ps_error *err);
