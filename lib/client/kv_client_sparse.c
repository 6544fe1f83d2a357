#include "client/server_connection.h"

#include <math.h>

void ps_server_connection_push_rows(struct ps_server_connection *leg, struct ps_kv_client *t)
{
    for (; ps_key_range_count(leg->to_push) > 0 && leg->ack_count < PS_IN_FLIGHT_MAX;
         leg->ack_count++) {
        const struct ps_msg_push *push = &t->push.piece.push;
        struct ps_message message = {PS_MSG_PUSH_ROWS, t->generation,
                                     .push_rows = {.attempt = push->attempt,
                                                   .batch = push->batch,
                                                   .table = leg->to_push.table,
                                                   .sequence = leg->pushed_parcel_count++,
                                                   .precision = push->precision}};
        message.body = ps_sparse_batch_pack(t->sparse_batch, leg->to_push, push->precision);
        message.has_more = message.body.size < PS_PIECE_FLOATS;
        ps_port_send(t->port, leg->peer, message);
        leg->to_push = ps_sparse_batch_after(t->sparse_batch, leg->to_push);
    }
}

void ps_kv_client_add_rows(struct ps_kv_client *t, struct ps_sparse_batch *sparse_batch)
{
    t->sparse_batch = sparse_batch;
    for (size_t i = 0; i < t->server_count; i++) {
        t->servers[i].to_push = ps_sparse_batch_first(sparse_batch, i, true);
        t->servers[i].pushed_parcel_count = 0;
    }
}

static bool may_ask_rows(const struct ps_server_connection *leg, const struct ps_kv_client *t)
{
    return ps_key_range_count(leg->to_ask) > 0 && leg->unasked.first >= leg->unasked.end &&
           !t->pull.is_refused && !t->lookup.is_refused &&
           ps_server_connection_awaited_count(leg) < PS_IN_FLIGHT_MAX;
}

void ps_server_connection_ask_rows(struct ps_server_connection *leg, const struct ps_kv_client *t)
{
    while (may_ask_rows(leg, t)) {
        struct ps_message message = {PS_MSG_LOOKUP, t->generation, .lookup = t->lookup.request};
        message.lookup.table = leg->to_ask.table;
        message.body = ps_sparse_batch_keys(t->sparse_batch, leg->to_ask);
        leg->to_ask = ps_sparse_batch_after(t->sparse_batch, leg->to_ask);
        leg->rows_count++;
        message.has_more = may_ask_rows(leg, t);
        ps_port_send(t->port, leg->peer, message);
    }
}

void ps_kv_client_look_up(struct ps_kv_client *t, struct ps_msg_lookup request,
                          struct ps_sparse_batch *sparse_batch)
{
    t->lookup.request = request;
    t->lookup.is_refused = false;
    t->sparse_batch = sparse_batch;
    for (size_t i = 0; i < t->server_count; i++) {
        t->servers[i].to_ask = t->servers[i].to_take =
            ps_sparse_batch_first(sparse_batch, i, false);
        ps_server_connection_ask_rows(&t->servers[i], t);
    }
}

bool ps_kv_client_has_rows(const struct ps_kv_client *t)
{
    for (size_t i = 0; i < t->server_count; i++)
        if (ps_key_range_count(t->servers[i].to_take) > 0)
            return false;
    return true;
}

void ps_kv_client_ask(struct ps_kv_client *t, size_t server, struct ps_message request)
{
    request.generation = t->generation;
    t->heard_at_ms = NAN;
    t->pull.is_refused = t->push.is_refused = false;
    t->servers[server].is_asked = true;
    ps_port_send(t->port, t->servers[server].peer, request);
}

static bool are_rows_next(const struct ps_server_connection *leg)
{
    return leg->rows_count > 0 && leg->ack_count + leg->values_count == 0;
}

void *ps_server_connection_place_rows(const struct ps_server_connection *leg,
                                      const struct ps_kv_client *t, const struct ps_message *reply)
{
    return reply->type == PS_MSG_VALUES && are_rows_next(leg) && !t->lookup.is_refused &&
                   t->lookup.request.is_training && t->lookup.request.precision == PS_FP32
               ? ps_sparse_batch_place(t->sparse_batch, leg->to_take, reply->body.size)
               : NULL;
}

bool ps_server_connection_take_rows(struct ps_server_connection *leg, struct ps_kv_client *t,
                                    const struct ps_message *reply)
{
    bool is_refusal = reply->type == PS_MSG_REFUSE;
    if (leg->is_asked) {
        leg->is_asked = false;
        t->answer = *reply;
        if (is_refusal)
            ps_kv_client_refuse(t, &t->pull.is_refused, reply->refuse.reason);
        return true;
    }
    if (!are_rows_next(leg) || (!is_refusal && reply->type != PS_MSG_VALUES))
        return false;
    leg->rows_count--;
    if (is_refusal)
        ps_kv_client_refuse(t, &t->lookup.is_refused, reply->refuse.reason);
    if (t->lookup.is_refused)
        return true;
    const struct ps_msg_lookup *request = &t->lookup.request;
    bool fits =
        request->is_training
            ? ps_sparse_batch_unpack(t->sparse_batch, leg->to_take, reply->body, request->precision)
            : ps_sparse_batch_unpack_for_evaluation(t->sparse_batch, leg->to_take, reply->body);
    if (!fits)
        return false;
    leg->to_take = ps_sparse_batch_after(t->sparse_batch, leg->to_take);
    return true;
}
