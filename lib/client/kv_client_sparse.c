#include "client/server_connection.h"

#include <math.h>

void ps_server_connection_push_rows(struct ps_kv_server *server, struct ps_kv_client *kv)
{
    for (; ps_key_range_count(server->to_push) > 0 && server->ack_count < PS_IN_FLIGHT_MAX;
         server->ack_count++) {
        const struct ps_msg_push *push = &kv->push.piece.push;
        struct ps_message message = {PS_MSG_PUSH_ROWS, kv->generation,
                                     .push_rows = {.attempt = push->attempt,
                                                   .batch = push->batch,
                                                   .table = server->to_push.table,
                                                   .sequence = server->push_rows_count++,
                                                   .precision = push->precision}};
        message.body = ps_sparse_batch_pack(kv->sparse_batch, server->to_push, push->precision);
        message.has_more = message.body.size < PS_PIECE_FLOATS;
        ps_port_send(kv->port, server->peer, message);
        server->to_push = ps_sparse_batch_after(kv->sparse_batch, server->to_push);
    }
}

void ps_kv_client_add_rows(struct ps_kv_client *kv, struct ps_sparse_batch *sparse_batch)
{
    kv->sparse_batch = sparse_batch;
    for (size_t i = 0; i < kv->server_count; i++) {
        kv->servers[i].to_push = ps_sparse_batch_first(sparse_batch, i, true);
        kv->servers[i].push_rows_count = 0;
    }
}

static bool may_ask_rows(const struct ps_kv_server *server, const struct ps_kv_client *kv)
{
    return ps_key_range_count(server->to_look_up) > 0 &&
           server->unrequested.first >= server->unrequested.end && !kv->pull.is_refused &&
           !kv->lookup.is_refused && ps_server_connection_awaited_count(server) < PS_IN_FLIGHT_MAX;
}

void ps_server_connection_ask_rows(struct ps_kv_server *server, const struct ps_kv_client *kv)
{
    while (may_ask_rows(server, kv)) {
        struct ps_message message = {PS_MSG_LOOKUP, kv->generation, .lookup = kv->lookup.request};
        message.lookup.table = server->to_look_up.table;
        message.body = ps_sparse_batch_keys(kv->sparse_batch, server->to_look_up);
        server->to_look_up = ps_sparse_batch_after(kv->sparse_batch, server->to_look_up);
        server->rows_count++;
        message.has_more = may_ask_rows(server, kv);
        ps_port_send(kv->port, server->peer, message);
    }
}

void ps_kv_client_look_up(struct ps_kv_client *kv, struct ps_msg_lookup request,
                          struct ps_sparse_batch *sparse_batch)
{
    kv->lookup.request = request;
    kv->lookup.is_refused = false;
    kv->sparse_batch = sparse_batch;
    for (size_t i = 0; i < kv->server_count; i++) {
        kv->servers[i].to_look_up = kv->servers[i].to_receive =
            ps_sparse_batch_first(sparse_batch, i, false);
        ps_server_connection_ask_rows(&kv->servers[i], kv);
    }
}

bool ps_kv_client_has_rows(const struct ps_kv_client *kv)
{
    for (size_t i = 0; i < kv->server_count; i++)
        if (ps_key_range_count(kv->servers[i].to_receive) > 0)
            return false;
    return true;
}

void ps_kv_client_ask(struct ps_kv_client *kv, size_t server, struct ps_message request)
{
    request.generation = kv->generation;
    kv->heard_at_ms = NAN;
    kv->pull.is_refused = kv->push.is_refused = false;
    kv->servers[server].is_asked = true;
    ps_port_send(kv->port, kv->servers[server].peer, request);
}

static bool are_rows_next(const struct ps_kv_server *server)
{
    return server->rows_count > 0 && server->ack_count + server->values_count == 0;
}

void *ps_server_connection_place_rows(const struct ps_kv_server *server,
                                      const struct ps_kv_client *kv, const struct ps_message *reply)
{
    return reply->type == PS_MSG_VALUES && are_rows_next(server) && !kv->lookup.is_refused &&
                   kv->lookup.request.is_training && kv->lookup.request.precision == PS_FP32
               ? ps_sparse_batch_place(kv->sparse_batch, server->to_receive, reply->body.size)
               : NULL;
}

bool ps_server_connection_take_rows(struct ps_kv_server *server, struct ps_kv_client *kv,
                                    const struct ps_message *reply)
{
    bool is_refusal = reply->type == PS_MSG_REFUSE;
    if (server->is_asked) {
        server->is_asked = false;
        kv->answer = *reply;
        if (is_refusal)
            ps_kv_client_refuse(kv, &kv->pull.is_refused, reply->refuse.reason);
        return true;
    }
    if (!are_rows_next(server) || (!is_refusal && reply->type != PS_MSG_VALUES))
        return false;
    server->rows_count--;
    if (is_refusal)
        ps_kv_client_refuse(kv, &kv->lookup.is_refused, reply->refuse.reason);
    if (kv->lookup.is_refused)
        return true;
    const struct ps_msg_lookup *request = &kv->lookup.request;
    bool fits = request->is_training ? ps_sparse_batch_unpack(kv->sparse_batch, server->to_receive,
                                                              reply->body, request->precision)
                                     : ps_sparse_batch_unpack_for_evaluation(
                                           kv->sparse_batch, server->to_receive, reply->body);
    if (!fits)
        return false;
    server->to_receive = ps_sparse_batch_after(kv->sparse_batch, server->to_receive);
    return true;
}
