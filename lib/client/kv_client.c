#include "client/kv_client.h"

#include "base/text.h"
#include "client/server_connection.h"

#include <math.h>
#include <stdlib.h>

#define EVERYTHING ((struct ps_slice){0, SIZE_MAX})

int ps_kv_client_open(struct ps_kv_client *kv, const struct ps_port *port,
                      const struct ps_cluster *cluster, const char *first_address,
                      size_t float_count, double timeout_ms, struct ps_error *err)
{
    *kv = (struct ps_kv_client){port, cluster->generation, .timeout_ms = timeout_ms,
                                .heard_at_ms = NAN};
    if (!(kv->bf16_buffer =
              ps_allocate(PS_MIN(float_count, PS_PIECE_FLOATS), sizeof(uint16_t), err)))
        return -1;
    if (!(kv->servers = ps_allocate(cluster->server_count, sizeof *kv->servers, err))) {
        free(kv->bf16_buffer);
        kv->bf16_buffer = NULL;
        return -1;
    }
    kv->server_count = cluster->server_count;
    for (size_t i = 0; i < kv->server_count; i++) {
        struct ps_kv_server *server = &kv->servers[i];
        server->address = ps_address_complete(cluster->addresses[i].text, first_address);
        server->slice = ps_slice_of_server(float_count, i, kv->server_count);
        if (port->dial(port->context, server->address.text, PS_SERVICE_STORE, &server->peer, err) <
            0) {
            ps_error_prefix(err, "server %zu at %s", i, server->address.text);
            ps_kv_client_close(kv);
            return -1;
        }
        server->is_dialed = true;
    }
    return 0;
}

void ps_kv_client_close(struct ps_kv_client *kv)
{
    for (size_t i = 0; i < kv->server_count; i++)
        if (kv->servers[i].is_dialed)
            ps_port_close(kv->port, kv->servers[i].peer);
    free(kv->servers);
    free(kv->bf16_buffer);
    kv->servers = NULL;
    kv->bf16_buffer = NULL;
    kv->server_count = 0;
}

static size_t piece_count(size_t first, size_t end)
{
    return PS_MIN(end - first, PS_PIECE_FLOATS);
}

static bool is_in_flight(const struct ps_kv_server *server)
{
    return !server->is_open || ps_server_connection_awaited_count(server) > 0;
}

static bool is_pushing(const struct ps_kv_server *server)
{
    return server->owes_end || server->unsent.first < server->unsent.end || server->ack_count > 0;
}

static bool may_pull(const struct ps_kv_client *kv, const struct ps_kv_server *server)
{
    return !server->owes_end && !kv->pull.is_refused &&
           server->unrequested.first < server->unrequested.end &&
           ps_server_connection_awaited_count(server) < PS_IN_FLIGHT_MAX;
}

static size_t take_pull_piece(struct ps_kv_server *server)
{
    size_t count = piece_count(server->unrequested.first, server->unrequested.end);
    server->unrequested.first += count;
    server->values_count += count > 0;
    return count;
}

static bool push_piece(struct ps_kv_client *kv, struct ps_kv_server *server)
{
    size_t count = piece_count(server->unsent.first, server->unsent.end),
           first = server->unsent.end - count;
    bool is_end = server->owes_end && first == server->unsent.first;
    if (server->ack_count >= PS_IN_FLIGHT_MAX ||
        (is_end ? server >= kv->servers + kv->ending_count : count == 0 || first < kv->offered))
        return false;
    struct ps_message message = kv->push.piece;
    server->unsent.end = first;
    server->ack_count++;
    const float *values = kv->push.from + (count ? first - kv->push.first : 0);
    if (message.type == PS_MSG_LOAD) {
        message.load.offset = first;
        message.body = ps_floats_pack(values, count, PS_FP32, NULL);
    } else {
        message.push.offset = first;
        message.body = ps_floats_pack(values, count, message.push.precision, kv->bf16_buffer);
    }
    if (is_end) {
        struct ps_msg_push_end end = {.push = message.push,
                                      .pulled_version = kv->push.pulled_version,
                                      .push_rows_count = server->push_rows_count,
                                      .staleness = kv->staleness,
                                      .pull_count = take_pull_piece(server),
                                      .look_ahead = kv->pull.request.look_ahead};
        server->owes_end = false;
        message.type = PS_MSG_PUSH_END;
        message.push_end = end;
    }
    ps_port_send(kv->port, server->peer, message);
    return true;
}

static void send_requests(struct ps_kv_client *kv, struct ps_kv_server *server)
{
    ps_server_connection_push_rows(server,
                                   kv); /* if any are left, there is no room for the end either */
    while (push_piece(kv, server))
        continue;
    while (may_pull(kv, server)) {
        struct ps_message message = {PS_MSG_PULL, kv->generation, .pull = kv->pull.request};
        message.pull.offset = server->unrequested.first;
        message.pull.count = take_pull_piece(server);
        message.has_more = may_pull(kv, server);
        ps_port_send(kv->port, server->peer, message);
    }
    ps_server_connection_ask_rows(server, kv);
}

static void send_all_requests(struct ps_kv_client *kv)
{
    for (struct ps_kv_server *server = kv->servers; server < kv->servers + kv->server_count;
         server++)
        send_requests(kv, server);
}

static struct ps_slice part_of(const struct ps_kv_server *server, struct ps_slice range)
{
    size_t first = PS_MAX(range.first, server->slice.first);
    return (struct ps_slice){first, PS_MAX(first, PS_MIN(range.end, server->slice.end))};
}

static void plan_pull(struct ps_kv_client *kv, struct ps_msg_pull request, struct ps_slice range,
                      float *into)
{
    kv->pull.request = request;
    kv->pull.into = into;
    kv->pull.first = range.first;
    kv->pull.is_refused = false;
    kv->version = UINT64_MAX;
    for (struct ps_kv_server *server = kv->servers; server < kv->servers + kv->server_count;
         server++) {
        server->unrequested = part_of(server, range);
        server->received_end = server->unrequested.first;
        server->to_look_up = (struct ps_key_range){0}; /* of a refused task */
    }
}

void ps_kv_client_pull(struct ps_kv_client *kv, struct ps_msg_pull request, struct ps_slice range,
                       float *into)
{
    kv->heard_at_ms = NAN;
    kv->push.is_refused = false;
    plan_pull(kv, request, range, into);
    send_all_requests(kv);
}

static void begin_push(struct ps_kv_client *kv, struct ps_message piece, struct ps_slice range,
                       const float *from)
{
    kv->heard_at_ms = NAN;
    kv->pull.is_refused = kv->push.is_refused = false;
    kv->push.piece = piece;
    kv->push.from = from;
    kv->push.first = range.first;
    kv->offered = piece.type == PS_MSG_LOAD ? 0 : SIZE_MAX;
    kv->ending_count = kv->staleness = 0;
    for (struct ps_kv_server *server = kv->servers; server < kv->servers + kv->server_count;
         server++) {
        server->unsent = part_of(server, range);
        server->owes_end = piece.type == PS_MSG_PUSH;
        server->unrequested.first = server->received_end = server->unrequested.end;
    }
    send_all_requests(kv);
}

void ps_kv_client_load(struct ps_kv_client *kv, size_t block, struct ps_slice range,
                       const float *from)
{
    begin_push(kv, (struct ps_message){PS_MSG_LOAD, kv->generation, .load.block = block}, range,
               from);
}

void ps_kv_client_push(struct ps_kv_client *kv, struct ps_msg_push request, uint64_t pulled_version,
                       const float *gradient)
{
    kv->push.pulled_version = pulled_version;
    begin_push(kv, (struct ps_message){PS_MSG_PUSH, kv->generation, .push = request}, EVERYTHING,
               gradient);
}

void ps_kv_client_offer(struct ps_kv_client *kv, size_t first)
{
    kv->offered = first;
    send_all_requests(kv);
}

void ps_kv_client_end_push(struct ps_kv_client *kv, bool is_async, float *into, double look_ahead)
{
    struct ps_msg_pull latest = {.read.mode = PS_READ_LATEST,
                                 .precision = kv->push.piece.push.precision,
                                 .look_ahead = look_ahead};
    if (into)
        plan_pull(kv, latest, EVERYTHING, into);
    kv->ending_count = is_async ? 1 : kv->server_count;
    ps_kv_client_offer(kv, 0);
}

void ps_kv_client_drop_push(struct ps_kv_client *kv)
{
    for (struct ps_kv_server *server = kv->servers; server < kv->servers + kv->server_count;
         server++) {
        server->unsent.end = server->unsent.first;
        server->to_push = (struct ps_key_range){0};
        server->owes_end = false;
    }
}

bool ps_kv_client_is_pushing(const struct ps_kv_client *kv)
{
    for (size_t i = 0; i < kv->server_count; i++)
        if (is_pushing(&kv->servers[i]))
            return true;
    return false;
}

bool ps_kv_client_is_idle(const struct ps_kv_client *kv)
{
    for (size_t i = 0; i < kv->server_count; i++)
        if (is_in_flight(&kv->servers[i]) || is_pushing(&kv->servers[i]))
            return false;
    return true;
}

size_t ps_kv_client_pulled_end(const struct ps_kv_client *kv)
{
    for (size_t i = 0; i < kv->server_count; i++)
        if (kv->servers[i].received_end < kv->servers[i].unrequested.end)
            return kv->servers[i].received_end;
    return SIZE_MAX;
}

static struct ps_kv_server *server_of(const struct ps_kv_client *kv, ps_peer peer)
{
    for (size_t i = 0; i < kv->server_count; i++)
        if (kv->servers[i].peer == peer)
            return &kv->servers[i];
    return NULL;
}

static bool are_next_values(const struct ps_kv_client *kv, const struct ps_kv_server *server,
                            const struct ps_message *m)
{
    return m->type == PS_MSG_VALUES && server->ack_count == 0 && server->values_count > 0 &&
           m->body.size == piece_count(server->received_end, server->unrequested.end) *
                               ps_precision_size(kv->pull.request.precision);
}

void *ps_kv_client_place(const struct ps_kv_client *kv, ps_peer peer, const struct ps_message *m)
{
    const struct ps_kv_server *server = server_of(kv, peer);
    if (server && server->values_count == 0)
        return ps_server_connection_place_rows(server, kv, m);
    return server && !kv->pull.is_refused && are_next_values(kv, server, m) &&
                   kv->pull.request.precision == PS_FP32
               ? kv->pull.into + (server->received_end - kv->pull.first)
               : NULL;
}

void ps_kv_client_refuse(struct ps_kv_client *kv, bool *is_refused, struct ps_span why)
{
    *is_refused = true;
    kv->refusal.kind = PS_ERROR_PASSING;
    ps_text_sanitize(kv->refusal.text, sizeof kv->refusal.text, why);
}

static void take_ack(struct ps_kv_client *kv, struct ps_kv_server *server,
                     const struct ps_message *reply)
{
    server->ack_count--;
    if (reply->type == PS_MSG_REFUSE) {
        ps_kv_client_refuse(kv, &kv->push.is_refused, reply->refuse.reason);
        ps_kv_client_drop_push(kv);
    }
    if (server == kv->servers && !is_pushing(server)) {
        kv->staleness = reply->type == PS_MSG_ACK ? reply->ack.staleness : 0;
        kv->ending_count = kv->ending_count ? kv->server_count : 0;
        send_all_requests(kv);
    }
}

static int take_reply(struct ps_kv_client *kv, struct ps_kv_server *server,
                      const struct ps_message *reply, struct ps_error *err)
{
    if (server->ack_count > 0 && (reply->type == PS_MSG_ACK || reply->type == PS_MSG_REFUSE)) {
        take_ack(kv, server, reply);
    } else if (server->values_count > 0 &&
               (reply->type == PS_MSG_REFUSE ||
                (reply->type == PS_MSG_VALUES && kv->pull.is_refused))) {
        server->values_count--;
        if (reply->type == PS_MSG_REFUSE)
            ps_kv_client_refuse(kv, &kv->pull.is_refused, reply->refuse.reason);
    } else if (are_next_values(kv, server, reply)) {
        server->values_count--;
        server->received_end +=
            ps_floats_unpack(kv->pull.into + (server->received_end - kv->pull.first), reply->body,
                             kv->pull.request.precision);
        if (server == kv->servers)
            kv->version = PS_MIN(kv->version, reply->values.version);
    } else if (!ps_server_connection_take_rows(server, kv, reply)) {
        return ps_fail_transient(err, "it sent an unexpected %s", ps_message_name(reply->type));
    }
    send_requests(kv, server);
    return 0;
}

static enum ps_kv_client_event
fail_connection(struct ps_kv_client *kv, const struct ps_kv_server *server, struct ps_error *err)
{
    ps_error_prefix(err, "server %zu at %s", (size_t)(server - kv->servers), server->address.text);
    ps_kv_client_close(kv);
    return PS_KV_CLIENT_BROKEN;
}

static enum ps_kv_client_event tick(struct ps_kv_client *kv, double now_ms, struct ps_error *err)
{
    size_t i = 0;
    while (i < kv->server_count && !is_in_flight(&kv->servers[i]))
        i++;
    if (isnan(kv->heard_at_ms) || i == kv->server_count)
        kv->heard_at_ms = now_ms;
    if (now_ms - kv->heard_at_ms <= kv->timeout_ms)
        return PS_KV_CLIENT_PENDING;
    ps_error_set(err, PS_ERROR_PASSING, "it has been silent for %.0f s", kv->timeout_ms / 1e3);
    return fail_connection(kv, &kv->servers[i], err);
}

enum ps_kv_client_event ps_kv_client_step(struct ps_kv_client *kv, const struct ps_input *input,
                                          struct ps_error *err)
{
    if (input->kind == PS_INPUT_TICK)
        return kv->server_count ? tick(kv, input->now_ms, err) : PS_KV_CLIENT_PENDING;
    struct ps_kv_server *server = server_of(kv, input->peer);
    if (!server)
        return PS_KV_CLIENT_PENDING;
    if (input->kind == PS_INPUT_CLOSED) {
        server->is_dialed = false;
        *err = *input->cause;
        return fail_connection(kv, server, err);
    }
    if (input->kind == PS_INPUT_MESSAGE && take_reply(kv, server, &input->message, err) < 0)
        return fail_connection(kv, server, err);
    server->is_open = true;
    kv->heard_at_ms = input->now_ms;
    if (is_in_flight(server) || !ps_kv_client_is_idle(kv))
        return PS_KV_CLIENT_PENDING;
    if (!kv->pull.is_refused && !kv->push.is_refused)
        return PS_KV_CLIENT_DONE;
    *err = kv->refusal;
    return PS_KV_CLIENT_REFUSED;
}
