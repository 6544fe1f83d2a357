/* A transfer's connection to one server: what transfer.c shares with transfer_rows.c.
 *
 * On one connection, the replies to a push all come before those to a pull, and those before the
 * rows. */
#pragma once

#include "client/kv_client.h"

enum { PS_IN_FLIGHT_MAX = 8 };

struct ps_server_connection {
    ps_peer peer;
    bool is_dialled, is_open;
    struct ps_address address;
    struct ps_slice share;

    struct ps_slice unsent;
    struct ps_key_range to_push;
    uint64_t pushed_parcel_count;
    bool owes_end; /* which carries the last piece */
    size_t ack_count;

    struct ps_slice unasked;
    size_t answered; /* the float up to which replies have come */
    size_t values_count;

    struct ps_key_range to_ask, to_take;
    size_t rows_count;

    bool is_asked; /* by ps_kv_client_ask */
};

static inline size_t ps_server_connection_awaited_count(const struct ps_server_connection *leg)
{
    return leg->ack_count + leg->values_count + leg->rows_count + leg->is_asked;
}

void ps_kv_client_refuse(struct ps_kv_client *transfer, bool *is_refused, struct ps_span why);

/* Each sends what the connection has room for. */
void ps_server_connection_push_rows(struct ps_server_connection *leg,
                                    struct ps_kv_client *transfer);
void ps_server_connection_ask_rows(struct ps_server_connection *leg,
                                   const struct ps_kv_client *transfer);

/* Returns whether it is the reply that a lookup or a question waits for. */
bool ps_server_connection_take_rows(struct ps_server_connection *leg, struct ps_kv_client *transfer,
                                    const struct ps_message *reply);

/* As ps_body_target. */
void *ps_server_connection_place_rows(const struct ps_server_connection *leg,
                                      const struct ps_kv_client *transfer,
                                      const struct ps_message *reply);
