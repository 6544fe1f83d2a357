/* A transfer's connection to one server: what transfer.c shares with transfer_rows.c.
 *
 * On one connection, the replies to a push all come before those to a pull, and those before the
 * rows. */
#pragma once

#include "client/kv_client.h"

enum { PS_IN_FLIGHT_MAX = 8 };

struct ps_kv_server {
    ps_peer peer;
    bool is_dialed, is_open;
    struct ps_address address;
    struct ps_slice slice;

    struct ps_slice unsent;
    struct ps_key_range to_push;
    uint64_t push_rows_count;
    bool owes_end; /* which carries the last piece */
    size_t ack_count;

    struct ps_slice unrequested;
    size_t received_end; /* the float up to which replies have come */
    size_t values_count;

    struct ps_key_range to_look_up, to_receive;
    size_t rows_count;

    bool is_asked; /* by ps_kv_client_ask */
};

static inline size_t ps_server_connection_awaited_count(const struct ps_kv_server *server)
{
    return server->ack_count + server->values_count + server->rows_count + server->is_asked;
}

void ps_kv_client_refuse(struct ps_kv_client *kv, bool *is_refused, struct ps_span why);

/* Each sends what the connection has room for. */
void ps_server_connection_push_rows(struct ps_kv_server *server, struct ps_kv_client *kv);
void ps_server_connection_ask_rows(struct ps_kv_server *server, const struct ps_kv_client *kv);

/* Returns whether it is the reply that a lookup or a question waits for. */
bool ps_server_connection_take_rows(struct ps_kv_server *server, struct ps_kv_client *kv,
                                    const struct ps_message *reply);

/* As ps_body_target. */
void *ps_server_connection_place_rows(const struct ps_kv_server *server,
                                      const struct ps_kv_client *kv,
                                      const struct ps_message *reply);
