/* Asking a job how it is going, and steering it.
 *
 * Each PS_MSG_CONTROL gets a PS_MSG_VALUES with the status as JSON, or a PS_MSG_REFUSE, and can be
 * repeated to no further effect. When the job ends, whoever has asked and is still connected gets a
 * last one.
 */
#pragma once

#include "base/log.h"
#include "rpc/blocking_client.h"

/* It must not move. */
struct ps_control_client {
    struct ps_blocking_client client;
    const struct ps_log *log;
    double wait_ms;
};

/* Whether it fails or not, the client must be closed. All is borrowed. */
PS_MUST_CHECK int ps_control_client_open(struct ps_control_client *client,
                                         const struct ps_shared_key *key, const char *address,
                                         double wait_ms, const struct ps_log *log,
                                         struct ps_error *err);

/* Asks after a pause, unless the last status comes meanwhile. It tries again, for up to wait_ms,
 * while server 0 is not there. The status holds until the next call. */
PS_MUST_CHECK int ps_control_client_ask(struct ps_control_client *client, double pause_ms,
                                        enum ps_control control, uint64_t version,
                                        struct ps_span *status, struct ps_error *err);
