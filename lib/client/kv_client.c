#include "client/kv_client.h"

#include "base/text.h"
#include "client/server_connection.h"

#include <math.h>
#include <stdlib.h>

#define EVERYTHING ((struct ps_slice){0, SIZE_MAX})

int ps_kv_client_open(struct ps_kv_client *t, const struct ps_port *port,
                      const struct ps_cluster *cluster, const char *first_address,
                      size_t float_count, double timeout_ms, struct ps_error *err)
{
    *t = (struct ps_kv_client){port, cluster->generation, .timeout_ms = timeout_ms,
                               .heard_at_ms = NAN};
    if (!(t->narrowed = ps_allocate(PS_MIN(float_count, PS_PIECE_FLOATS), sizeof(uint16_t), err)))
        return -1;
    if (!(t->servers = ps_allocate(cluster->server_count, sizeof *t->servers, err))) {
        free(t->narrowed);
        t->narrowed = NULL;
        return -1;
    }
    t->server_count = cluster->server_count;
    for (size_t i = 0; i < t->server_count; i++) {
        struct ps_server_connection *leg = &t->servers[i];
        leg->address = ps_address_complete(cluster->addresses[i].text, first_address);
        leg->share = ps_slice_of_server(float_count, i, t->server_count);
        if (port->dial(port->context, leg->address.text, PS_SERVICE_STORE, &leg->peer, err) < 0) {
            ps_error_prefix(err, "server %zu at %s", i, leg->address.text);
            ps_kv_client_close(t);
            return -1;
        }
        leg->is_dialled = true;
    }
    return 0;
}

void ps_kv_client_close(struct ps_kv_client *t)
{
    for (size_t i = 0; i < t->server_count; i++)
        if (t->servers[i].is_dialled)
            ps_port_close(t->port, t->servers[i].peer);
    free(t->servers);
    free(t->narrowed);
    t->servers = NULL;
    t->narrowed = NULL;
    t->server_count = 0;
}

static size_t piece_count(size_t first, size_t end)
{
    return PS_MIN(end - first, PS_PIECE_FLOATS);
}

static bool is_in_flight(const struct ps_server_connection *leg)
{
    return !leg->is_open || ps_server_connection_awaited_count(leg) > 0;
}

static bool is_pushing(const struct ps_server_connection *leg)
{
    return leg->owes_end || leg->unsent.first < leg->unsent.end || leg->ack_count > 0;
}

static bool may_pull(const struct ps_kv_client *t, const struct ps_server_connection *leg)
{
    return !leg->owes_end && !t->pull.is_refused && leg->unasked.first < leg->unasked.end &&
           ps_server_connection_awaited_count(leg) < PS_IN_FLIGHT_MAX;
}

static size_t take_unasked(struct ps_server_connection *leg)
{
    size_t count = piece_count(leg->unasked.first, leg->unasked.end);
    leg->unasked.first += count;
    leg->values_count += count > 0;
    return count;
}

static bool push_piece(struct ps_kv_client *t, struct ps_server_connection *leg)
{
    size_t count = piece_count(leg->unsent.first, leg->unsent.end), first = leg->unsent.end - count;
    bool is_end = leg->owes_end && first == leg->unsent.first;
    if (leg->ack_count >= PS_IN_FLIGHT_MAX ||
        (is_end ? leg >= t->servers + t->ending_count : count == 0 || first < t->offered))
        return false;
    struct ps_message message = t->push.piece;
    leg->unsent.end = first;
    leg->ack_count++;
    const float *values = t->push.from + (count ? first - t->push.first : 0);
    if (message.type == PS_MSG_LOAD) {
        message.load.offset = first;
        message.body = ps_floats_pack(values, count, PS_FP32, NULL);
    } else {
        message.push.offset = first;
        message.body = ps_floats_pack(values, count, message.push.precision, t->narrowed);
    }
    if (is_end) {
        struct ps_msg_push_end end = {.push = message.push,
                                      .pulled_version = t->push.pulled_version,
                                      .push_rows_count = leg->pushed_parcel_count,
                                      .staleness = t->staleness,
                                      .pull_count = take_unasked(leg),
                                      .look_ahead = t->pull.request.look_ahead};
        leg->owes_end = false;
        message.type = PS_MSG_PUSH_END;
        message.push_end = end;
    }
    ps_port_send(t->port, leg->peer, message);
    return true;
}

static void ask(struct ps_kv_client *t, struct ps_server_connection *leg)
{
    ps_server_connection_push_rows(leg,
                                   t); /* if any are left, there is no room for the end either */
    while (push_piece(t, leg))
        continue;
    while (may_pull(t, leg)) {
        struct ps_message message = {PS_MSG_PULL, t->generation, .pull = t->pull.request};
        message.pull.offset = leg->unasked.first;
        message.pull.count = take_unasked(leg);
        message.has_more = may_pull(t, leg);
        ps_port_send(t->port, leg->peer, message);
    }
    ps_server_connection_ask_rows(leg, t);
}

static void ask_all(struct ps_kv_client *t)
{
    for (struct ps_server_connection *leg = t->servers; leg < t->servers + t->server_count; leg++)
        ask(t, leg);
}

static struct ps_slice part_of(const struct ps_server_connection *leg, struct ps_slice range)
{
    size_t first = PS_MAX(range.first, leg->share.first);
    return (struct ps_slice){first, PS_MAX(first, PS_MIN(range.end, leg->share.end))};
}

static void plan_pull(struct ps_kv_client *t, struct ps_msg_pull request, struct ps_slice range,
                      float *into)
{
    t->pull.request = request;
    t->pull.into = into;
    t->pull.first = range.first;
    t->pull.is_refused = false;
    t->version = UINT64_MAX;
    for (struct ps_server_connection *leg = t->servers; leg < t->servers + t->server_count; leg++) {
        leg->unasked = part_of(leg, range);
        leg->answered = leg->unasked.first;
        leg->to_ask = (struct ps_key_range){0}; /* of a refused task */
    }
}

void ps_kv_client_pull(struct ps_kv_client *t, struct ps_msg_pull request, struct ps_slice range,
                       float *into)
{
    t->heard_at_ms = NAN;
    t->push.is_refused = false;
    plan_pull(t, request, range, into);
    ask_all(t);
}

static void begin_push(struct ps_kv_client *t, struct ps_message piece, struct ps_slice range,
                       const float *from)
{
    t->heard_at_ms = NAN;
    t->pull.is_refused = t->push.is_refused = false;
    t->push.piece = piece;
    t->push.from = from;
    t->push.first = range.first;
    t->offered = piece.type == PS_MSG_LOAD ? 0 : SIZE_MAX;
    t->ending_count = t->staleness = 0;
    for (struct ps_server_connection *leg = t->servers; leg < t->servers + t->server_count; leg++) {
        leg->unsent = part_of(leg, range);
        leg->owes_end = piece.type == PS_MSG_PUSH;
        leg->unasked.first = leg->answered = leg->unasked.end;
    }
    ask_all(t);
}

void ps_kv_client_load(struct ps_kv_client *t, size_t block, struct ps_slice range,
                       const float *from)
{
    begin_push(t, (struct ps_message){PS_MSG_LOAD, t->generation, .load.block = block}, range,
               from);
}

void ps_kv_client_push(struct ps_kv_client *t, struct ps_msg_push request, uint64_t pulled_version,
                       const float *gradient)
{
    t->push.pulled_version = pulled_version;
    begin_push(t, (struct ps_message){PS_MSG_PUSH, t->generation, .push = request}, EVERYTHING,
               gradient);
}

void ps_kv_client_offer(struct ps_kv_client *t, size_t first)
{
    t->offered = first;
    ask_all(t);
}

void ps_kv_client_end_push(struct ps_kv_client *t, bool first_rules, float *into, double look_ahead)
{
    struct ps_msg_pull latest = {.read.mode = PS_READ_LATEST,
                                 .precision = t->push.piece.push.precision,
                                 .look_ahead = look_ahead};
    if (into)
        plan_pull(t, latest, EVERYTHING, into);
    t->ending_count = first_rules ? 1 : t->server_count;
    ps_kv_client_offer(t, 0);
}

void ps_kv_client_drop_push(struct ps_kv_client *t)
{
    for (struct ps_server_connection *leg = t->servers; leg < t->servers + t->server_count; leg++) {
        leg->unsent.end = leg->unsent.first;
        leg->to_push = (struct ps_key_range){0};
        leg->owes_end = false;
    }
}

bool ps_kv_client_is_pushing(const struct ps_kv_client *t)
{
    for (size_t i = 0; i < t->server_count; i++)
        if (is_pushing(&t->servers[i]))
            return true;
    return false;
}

bool ps_kv_client_is_idle(const struct ps_kv_client *t)
{
    for (size_t i = 0; i < t->server_count; i++)
        if (is_in_flight(&t->servers[i]) || is_pushing(&t->servers[i]))
            return false;
    return true;
}

size_t ps_kv_client_pulled_end(const struct ps_kv_client *t)
{
    for (size_t i = 0; i < t->server_count; i++)
        if (t->servers[i].answered < t->servers[i].unasked.end)
            return t->servers[i].answered;
    return SIZE_MAX;
}

static struct ps_server_connection *leg_of(const struct ps_kv_client *t, ps_peer peer)
{
    for (size_t i = 0; i < t->server_count; i++)
        if (t->servers[i].peer == peer)
            return &t->servers[i];
    return NULL;
}

static bool are_next_values(const struct ps_kv_client *t, const struct ps_server_connection *leg,
                            const struct ps_message *m)
{
    return m->type == PS_MSG_VALUES && leg->ack_count == 0 && leg->values_count > 0 &&
           m->body.size == piece_count(leg->answered, leg->unasked.end) *
                               ps_precision_size(t->pull.request.precision);
}

void *ps_kv_client_place(const struct ps_kv_client *t, ps_peer peer, const struct ps_message *m)
{
    const struct ps_server_connection *leg = leg_of(t, peer);
    if (leg && leg->values_count == 0)
        return ps_server_connection_place_rows(leg, t, m);
    return leg && !t->pull.is_refused && are_next_values(t, leg, m) &&
                   t->pull.request.precision == PS_FP32
               ? t->pull.into + (leg->answered - t->pull.first)
               : NULL;
}

void ps_kv_client_refuse(struct ps_kv_client *t, bool *is_refused, struct ps_span why)
{
    *is_refused = true;
    t->refusal.kind = PS_ERROR_PASSING;
    ps_text_sanitize(t->refusal.text, sizeof t->refusal.text, why);
}

static void take_ack(struct ps_kv_client *t, struct ps_server_connection *leg,
                     const struct ps_message *reply)
{
    leg->ack_count--;
    if (reply->type == PS_MSG_REFUSE) {
        ps_kv_client_refuse(t, &t->push.is_refused, reply->refuse.reason);
        ps_kv_client_drop_push(t);
    }
    if (leg == t->servers && !is_pushing(leg)) {
        t->staleness = reply->type == PS_MSG_ACK ? reply->ack.staleness : 0;
        t->ending_count = t->ending_count ? t->server_count : 0;
        ask_all(t);
    }
}

static int take_reply(struct ps_kv_client *t, struct ps_server_connection *leg,
                      const struct ps_message *reply, struct ps_error *err)
{
    if (leg->ack_count > 0 && (reply->type == PS_MSG_ACK || reply->type == PS_MSG_REFUSE)) {
        take_ack(t, leg, reply);
    } else if (leg->values_count > 0 && (reply->type == PS_MSG_REFUSE ||
                                         (reply->type == PS_MSG_VALUES && t->pull.is_refused))) {
        leg->values_count--;
        if (reply->type == PS_MSG_REFUSE)
            ps_kv_client_refuse(t, &t->pull.is_refused, reply->refuse.reason);
    } else if (are_next_values(t, leg, reply)) {
        leg->values_count--;
        leg->answered += ps_floats_unpack(t->pull.into + (leg->answered - t->pull.first),
                                          reply->body, t->pull.request.precision);
        if (leg == t->servers)
            t->version = PS_MIN(t->version, reply->values.version);
    } else if (!ps_server_connection_take_rows(leg, t, reply)) {
        return ps_fail_transient(err, "it sent an unexpected %s", ps_message_name(reply->type));
    }
    ask(t, leg);
    return 0;
}

static enum ps_kv_client_event
break_off(struct ps_kv_client *t, const struct ps_server_connection *leg, struct ps_error *err)
{
    ps_error_prefix(err, "server %zu at %s", (size_t)(leg - t->servers), leg->address.text);
    ps_kv_client_close(t);
    return PS_KV_CLIENT_BROKEN;
}

static enum ps_kv_client_event tick(struct ps_kv_client *t, double now_ms, struct ps_error *err)
{
    size_t i = 0;
    while (i < t->server_count && !is_in_flight(&t->servers[i]))
        i++;
    if (isnan(t->heard_at_ms) || i == t->server_count)
        t->heard_at_ms = now_ms;
    if (now_ms - t->heard_at_ms <= t->timeout_ms)
        return PS_KV_CLIENT_PENDING;
    ps_error_set(err, PS_ERROR_PASSING, "it has been silent for %.0f s", t->timeout_ms / 1e3);
    return break_off(t, &t->servers[i], err);
}

enum ps_kv_client_event ps_kv_client_step(struct ps_kv_client *t, const struct ps_input *input,
                                          struct ps_error *err)
{
    if (input->kind == PS_INPUT_TICK)
        return t->server_count ? tick(t, input->now_ms, err) : PS_KV_CLIENT_PENDING;
    struct ps_server_connection *leg = leg_of(t, input->peer);
    if (!leg)
        return PS_KV_CLIENT_PENDING;
    if (input->kind == PS_INPUT_CLOSED) {
        leg->is_dialled = false;
        *err = *input->cause;
        return break_off(t, leg, err);
    }
    if (input->kind == PS_INPUT_MESSAGE && take_reply(t, leg, &input->message, err) < 0)
        return break_off(t, leg, err);
    leg->is_open = true;
    t->heard_at_ms = input->now_ms;
    if (is_in_flight(leg) || !ps_kv_client_is_idle(t))
        return PS_KV_CLIENT_PENDING;
    if (!t->pull.is_refused && !t->push.is_refused)
        return PS_KV_CLIENT_DONE;
    *err = t->refusal;
    return PS_KV_CLIENT_REFUSED;
}
