/* Synchronous requests to the servers and to data services, for the threads that may block: the
 * checkpointer, the data loader and the command-line tools.
 *
 * A client belongs to one thread, and must not move. PS_ERROR_PASSING means that a server went
 * away. */
#pragma once

#include "base/log.h"
#include "client/kv_client.h"
#include "rpc/tcp_transport.h"

#include <stdatomic.h>

/* Everything is borrowed. */
struct ps_blocking_client_config {
    const struct ps_shared_key *key;
    const char *address;             /* of server 0 */
    double timeout_ms;               /* for a silent server */
    const atomic_bool *is_cancelled; /* or NULL */
};

struct ps_blocking_client {
    struct ps_blocking_client_config config;
    struct ps_tcp_transport tcp;
    struct ps_kv_client kv;
    enum ps_service service; /* that ps_blocking_client_ask dials; PS_SERVICE_DATA by default */
    ps_peer peer;
    bool is_connected;
};

/* Whether it fails or not, the client must be closed. Nothing is dialed yet. */
PS_MUST_CHECK int ps_blocking_client_open(struct ps_blocking_client *client,
                                          struct ps_blocking_client_config config,
                                          struct ps_error *err);
void ps_blocking_client_close(struct ps_blocking_client *client);

/* Connects to the servers' stores, which share blocks of float_count floats. */
PS_MUST_CHECK int ps_blocking_client_attach(struct ps_blocking_client *client,
                                            const struct ps_cluster *cluster, size_t float_count,
                                            struct ps_error *err);

/* Reads a pinned version, at a lower priority than training. */
PS_MUST_CHECK int ps_blocking_client_pull_snapshot(struct ps_blocking_client *client,
                                                   uint64_t version, size_t vector,
                                                   struct ps_slice range, float *into,
                                                   struct ps_error *err);

/* Sets values, before the generation starts. */
PS_MUST_CHECK int ps_blocking_client_load(struct ps_blocking_client *client, size_t vector,
                                          struct ps_slice range, const float *from,
                                          struct ps_error *err);

/* Waits for the reply to a ps_kv_client_ask on client->kv, so the caller can work in between. The
 * reply is client->kv.answer, whose body is valid until the next wait. */
PS_MUST_CHECK int ps_blocking_client_await(struct ps_blocking_client *client, struct ps_error *err);

/* Gets a chunk's zstd frame from server 0. The frame is valid until the next call. */
PS_MUST_CHECK int ps_blocking_client_fetch(struct ps_blocking_client *client, enum ps_data_set set,
                                           uint64_t digest, size_t chunk, struct ps_span *packed,
                                           struct ps_error *err);

/* Sends a request to client->service, which is dialed if need be, and waits for the reply. */
PS_MUST_CHECK int ps_blocking_client_ask(struct ps_blocking_client *client,
                                         struct ps_message request, struct ps_input *reply,
                                         struct ps_error *err);

/* How long to keep trying one request. */
struct ps_request_retry {
    double wait_ms, deadline_ms; /* the deadline is by ps_clock_ms */
    const struct ps_log *log;    /* or NULL; it is told of the first failure only */
    const char *name;            /* of the peer, for the log */
};

/* Like ps_blocking_client_ask, but tries again while the peer is unreachable. */
PS_MUST_CHECK int ps_blocking_client_ask_retrying(struct ps_blocking_client *client,
                                                  struct ps_message request,
                                                  struct ps_request_retry retry,
                                                  struct ps_input *reply, struct ps_error *err);

/* Gives the body of a DATA. A REFUSE, or any other reply, is an error. */
PS_MUST_CHECK int ps_reply_get_data(const struct ps_input *reply, struct ps_span *bytes,
                                    struct ps_error *err);
