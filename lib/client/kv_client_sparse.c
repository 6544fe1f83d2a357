#include "client/server_connection.h"

#include <math.h>

void ps_server_connection_push_rows(struct ps_server_connection *leg, struct ps_kv_client *t)
{
    for (; ps_parcel_count(leg->to_push) > 0 && leg->ack_count < PS_IN_FLIGHT_MAX;
         leg->ack_count++) {
        struct ps_message message = t->push.request;
        message.type = PS_PUSH_ROWS;
        message.plane = leg->to_push.table;
        message.offset = leg->pushed_parcel_count++;
        message.body = ps_sparse_batch_pack(t->sparse_batch, leg->to_push, message.precision);
        message.is_followed = message.body.size < PS_PIECE_FLOATS;
        ps_port_send(t->port, leg->peer, message);
        leg->to_push = ps_sparse_batch_after(t->sparse_batch, leg->to_push);
    }
}

void ps_kv_client_add_rows(struct ps_kv_client *t, struct ps_sparse_batch *sparse_batch)
{
    t->sparse_batch = sparse_batch;
    for (size_t i = 0; i < t->leg_count; i++) {
        t->legs[i].to_push = ps_sparse_batch_first(sparse_batch, i, true);
        t->legs[i].pushed_parcel_count = 0;
    }
}

static bool may_ask_rows(const struct ps_server_connection *leg, const struct ps_kv_client *t)
{
    return ps_parcel_count(leg->to_ask) > 0 && leg->unasked.first >= leg->unasked.end &&
           !t->pull.is_refused && !t->lookup.is_refused &&
           ps_server_connection_awaited_count(leg) < PS_IN_FLIGHT_MAX;
}

void ps_server_connection_ask_rows(struct ps_server_connection *leg, const struct ps_kv_client *t)
{
    while (may_ask_rows(leg, t)) {
        struct ps_message message = t->lookup.request;
        message.plane = leg->to_ask.table;
        message.body = ps_sparse_batch_keys(t->sparse_batch, leg->to_ask);
        leg->to_ask = ps_sparse_batch_after(t->sparse_batch, leg->to_ask);
        leg->rows_count++;
        message.is_followed = may_ask_rows(leg, t);
        ps_port_send(t->port, leg->peer, message);
    }
}

void ps_kv_client_look_up(struct ps_kv_client *t, struct ps_message request,
                          struct ps_sparse_batch *sparse_batch)
{
    request.generation = t->generation;
    t->lookup = (struct ps_direction){request};
    t->sparse_batch = sparse_batch;
    for (size_t i = 0; i < t->leg_count; i++) {
        t->legs[i].to_ask = t->legs[i].to_take = ps_sparse_batch_first(sparse_batch, i, false);
        ps_server_connection_ask_rows(&t->legs[i], t);
    }
}

bool ps_kv_client_has_rows(const struct ps_kv_client *t)
{
    for (size_t i = 0; i < t->leg_count; i++)
        if (ps_parcel_count(t->legs[i].to_take) > 0)
            return false;
    return true;
}

void ps_kv_client_ask(struct ps_kv_client *t, size_t server, struct ps_message request)
{
    request.generation = t->generation;
    t->heard_at_ms = NAN;
    t->pull.is_refused = t->push.is_refused = false;
    t->legs[server].is_asked = true;
    ps_port_send(t->port, t->legs[server].peer, request);
}

static bool are_rows_next(const struct ps_server_connection *leg)
{
    return leg->rows_count > 0 && leg->ack_count + leg->values_count == 0;
}

void *ps_server_connection_place_rows(const struct ps_server_connection *leg,
                                      const struct ps_kv_client *t, const struct ps_message *reply)
{
    return reply->type == PS_VALUES && are_rows_next(leg) && !t->lookup.is_refused &&
                   t->lookup.request.count > 0 && t->lookup.request.precision == PS_FP32
               ? ps_sparse_batch_place(t->sparse_batch, leg->to_take, reply->body.size)
               : NULL;
}

bool ps_server_connection_take_rows(struct ps_server_connection *leg, struct ps_kv_client *t,
                                    const struct ps_message *reply)
{
    bool is_refusal = reply->type == PS_REFUSE;
    if (leg->is_asked) {
        leg->is_asked = false;
        t->answer = *reply;
        if (is_refusal)
            ps_kv_client_refuse(t, &t->pull.is_refused, reply->text);
        return is_refusal || reply->type == PS_VALUES || reply->type == PS_ACK;
    }
    if (!are_rows_next(leg) || (!is_refusal && reply->type != PS_VALUES))
        return false;
    leg->rows_count--;
    if (is_refusal)
        ps_kv_client_refuse(t, &t->lookup.is_refused, reply->text);
    if (t->lookup.is_refused)
        return true;
    const struct ps_message *request = &t->lookup.request;
    bool fits =
        request->count > 0
            ? ps_sparse_batch_unpack(t->sparse_batch, leg->to_take, reply->body, request->precision)
            : ps_sparse_batch_unpack_for_evaluation(t->sparse_batch, leg->to_take, reply->body);
    if (!fits)
        return false;
    leg->to_take = ps_sparse_batch_after(t->sparse_batch, leg->to_take);
    return true;
}
