/* Requests to the servers that wait for their answer. A client belongs to one thread, and must not
 * move. A failure that is PS_ERROR_PASSING means that a server went away. */
#pragma once

#include "client/kv_client.h"
#include "rpc/tcp_port.h"

#include <stdatomic.h>

/* All is borrowed. */
struct ps_blocking_client_config {
    const struct ps_shared_key *key;
    const char *address;             /* of server 0 */
    double timeout_ms;               /* with a silent server */
    const atomic_bool *is_cancelled; /* or NULL */
};

struct ps_blocking_client {
    struct ps_blocking_client_config config;
    struct ps_tcp_port tcp;
    struct ps_kv_client kv;
    enum ps_service service; /* that ps_blocking_client_ask dials; at first the data */
    ps_peer peer;
    bool is_connected;
};

/* Whether it fails or not, the client must be closed. Nothing is dialled yet. */
PS_MUST_CHECK int ps_blocking_client_open(struct ps_blocking_client *client,
                                          struct ps_blocking_client_config config,
                                          struct ps_error *err);
void ps_blocking_client_close(struct ps_blocking_client *client);

/* Connects to the stores, which hold float_count floats a plane between them. */
PS_MUST_CHECK int ps_blocking_client_attach(struct ps_blocking_client *client,
                                            const struct ps_cluster *cluster, size_t float_count,
                                            struct ps_error *err);

/* It gives way to the workers. */
PS_MUST_CHECK int ps_blocking_client_pull_snapshot(struct ps_blocking_client *client,
                                                   uint64_t version, size_t block,
                                                   struct ps_slice range, float *into,
                                                   struct ps_error *err);

/* Sets values, before the generation starts. */
PS_MUST_CHECK int ps_blocking_client_load(struct ps_blocking_client *client, size_t block,
                                          struct ps_slice range, const float *from,
                                          struct ps_error *err);

/* The reply is transfer.answer, until the next call. */
PS_MUST_CHECK int ps_blocking_client_ask_server(struct ps_blocking_client *client, size_t server,
                                                struct ps_message request, struct ps_error *err);

/* Gets a chunk's zstd frame from server 0. It holds until the next call. */
PS_MUST_CHECK int ps_blocking_client_fetch(struct ps_blocking_client *client, enum ps_data_set set,
                                           uint64_t digest, size_t chunk, struct ps_span *packed,
                                           struct ps_error *err);

/* The two halves of that, for any data service: a request, and its reply's bytes or refusal. */
PS_MUST_CHECK int ps_blocking_client_ask(struct ps_blocking_client *client,
                                         struct ps_message request, struct ps_input *reply,
                                         struct ps_error *err);
PS_MUST_CHECK int ps_reply_get_data(const struct ps_input *reply, struct ps_span *bytes,
                                    struct ps_error *err);
