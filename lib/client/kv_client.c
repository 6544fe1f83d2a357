#include "client/kv_client.h"

#include "base/text.h"

#include <math.h>
#include <stdlib.h>

#define EVERYTHING ((struct ps_slice){0, SIZE_MAX})

/* The pieces in flight on one connection: this many writes, and as many reads. */
enum { IN_FLIGHT_MAX = 8, AWAITED_MAX = 32 };

enum reply_kind { ACK, VALUES, ROWS, ANSWER, REPLY_KIND_COUNT };

/* The connection to one server, which answers requests in their order. */
struct ps_kv_server {
    ps_peer peer;
    bool is_dialed, is_open;
    struct ps_address address;
    struct ps_slice slice;

    uint8_t awaited[AWAITED_MAX]; /* a ring of the kinds of replies to come */
    size_t sent_count, answered_count, awaited_counts[REPLY_KIND_COUNT];

    struct ps_slice unsent;
    struct ps_key_range to_push;
    uint64_t push_rows_count;
    bool owes_end; /* the PUSH_END, which carries the last piece */

    struct ps_slice unrequested;
    size_t received_end; /* the float up to which replies have come */

    struct ps_key_range to_look_up, to_receive;
};

static enum ps_kv_client_event
fail_connection(struct ps_kv_client *kv, const struct ps_kv_server *server, struct ps_error *err)
{
    ps_error_prefix(err, "server %zu at %s", (size_t)(server - kv->servers), server->address.text);
    ps_kv_client_close(kv);
    return PS_KV_CLIENT_BROKEN;
}

int ps_kv_client_open(struct ps_kv_client *kv, const struct ps_transport *transport,
                      const struct ps_cluster *cluster, const char *first_address,
                      size_t float_count, double timeout_ms, struct ps_error *err)
{
    *kv = (struct ps_kv_client){.transport = transport,
                                .generation = cluster->generation,
                                .timeout_ms = timeout_ms,
                                .heard_at_ms = NAN};
    kv->bf16_buffer = ps_allocate(PS_MIN(float_count, PS_PIECE_FLOATS), sizeof(uint16_t), err);
    kv->servers = ps_allocate(cluster->server_count, sizeof *kv->servers, err);
    if (!kv->bf16_buffer || !kv->servers) {
        free(kv->bf16_buffer);
        free(kv->servers);
        *kv = (struct ps_kv_client){0};
        return -1;
    }
    kv->server_count = cluster->server_count;
    for (size_t i = 0; i < kv->server_count; i++) {
        struct ps_kv_server *server = &kv->servers[i];
        server->address = ps_address_complete(cluster->addresses[i].text, first_address);
        server->slice = ps_slice_of_server(float_count, i, kv->server_count);
        const char *address = server->address.text;
        if (transport->dial(transport->context, address, PS_SERVICE_STORE, &server->peer, err) < 0)
            return fail_connection(kv, server, err);
        server->is_dialed = true;
    }
    return 0;
}

void ps_kv_client_close(struct ps_kv_client *kv)
{
    for (size_t i = 0; i < kv->server_count; i++)
        if (kv->servers[i].is_dialed)
            ps_transport_close(kv->transport, kv->servers[i].peer);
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

static void await_reply(struct ps_kv_server *server, enum reply_kind kind)
{
    server->awaited[server->sent_count++ % AWAITED_MAX] = (uint8_t)kind;
    server->awaited_counts[kind]++;
}

static bool is_next(const struct ps_kv_server *server, enum reply_kind kind)
{
    return server->answered_count < server->sent_count &&
           server->awaited[server->answered_count % AWAITED_MAX] == kind;
}

static bool is_in_flight(const struct ps_kv_server *server)
{
    return !server->is_open || server->answered_count < server->sent_count;
}

static bool is_pushing(const struct ps_kv_server *server)
{
    return server->owes_end || server->unsent.first < server->unsent.end ||
           server->awaited_counts[ACK] > 0;
}

static bool may_write(const struct ps_kv_server *server)
{
    return server->awaited_counts[ACK] < IN_FLIGHT_MAX;
}

static bool may_read(const struct ps_kv_server *server)
{
    return server->awaited_counts[VALUES] + server->awaited_counts[ROWS] < IN_FLIGHT_MAX;
}

static bool owes_pull(const struct ps_kv_client *kv, const struct ps_kv_server *server)
{
    return !kv->pull.is_refused && server->unrequested.first < server->unrequested.end;
}

static bool may_pull(const struct ps_kv_client *kv, const struct ps_kv_server *server)
{
    return owes_pull(kv, server) && !server->owes_end && may_read(server);
}

static size_t take_pull_piece(struct ps_kv_server *server)
{
    size_t count = piece_count(server->unrequested.first, server->unrequested.end);
    server->unrequested.first += count;
    if (count > 0)
        await_reply(server, VALUES);
    return count;
}

/* Returns whether it has sent a piece. */
static bool push_piece(struct ps_kv_client *kv, struct ps_kv_server *server)
{
    size_t count = piece_count(server->unsent.first, server->unsent.end);
    size_t first = server->unsent.end - count;
    bool is_end = server->owes_end && first == server->unsent.first;
    bool is_ready =
        is_end ? server < kv->servers + kv->ending_count : count > 0 && first >= kv->offered;
    if (!is_ready || !may_write(server))
        return false;
    struct ps_message message = kv->push.piece;
    server->unsent.end = first;
    await_reply(server, ACK);
    const float *values = kv->push.from + (count ? first - kv->push.first : 0);
    if (message.type == PS_MSG_LOAD) {
        message.load.offset = first;
        message.body = ps_floats_pack(values, count, PS_FP32, NULL);
    } else {
        message.push.offset = first;
        message.body = ps_floats_pack(values, count, message.push.precision, kv->bf16_buffer);
        message.is_body_stable = message.push.precision == PS_FP32;
    }
    if (is_end) {
        struct ps_msg_push_end end = {.push = message.push,
                                      .pulled_version = kv->push.pulled_version,
                                      .push_rows_count = server->push_rows_count,
                                      .staleness = kv->staleness,
                                      .pull_count = take_pull_piece(server),
                                      .look_ahead = kv->pull.request.look_ahead,
                                      .is_deferred = kv->push.is_deferred};
        server->owes_end = false;
        message.type = PS_MSG_PUSH_END;
        message.push_end = end;
    }
    ps_transport_send(kv->transport, server->peer, message);
    return true;
}

static void push_rows(struct ps_kv_client *kv, struct ps_kv_server *server)
{
    const struct ps_msg_push *push = &kv->push.piece.push;
    struct ps_msg_push_rows head = {.attempt = push->attempt,
                                    .batch = push->batch,
                                    .table = server->to_push.table,
                                    .followers = server->to_push.followers,
                                    .sequence = server->push_rows_count++,
                                    .precision = push->precision};
    struct ps_message message = {PS_MSG_PUSH_ROWS, kv->generation, .push_rows = head};
    message.body = ps_sparse_batch_pack(kv->push.rows, server->to_push, push->precision);
    message.has_more = message.body.size < PS_PIECE_FLOATS;
    ps_transport_send(kv->transport, server->peer, message);
    server->to_push = ps_sparse_batch_after(kv->push.rows, server->to_push);
    await_reply(server, ACK);
}

static bool owes_lookup(const struct ps_kv_client *kv, const struct ps_kv_server *server)
{
    return !kv->lookup.is_refused && ps_key_range_count(server->to_look_up) > 0;
}

/* Behind the end of a push, the rows include that gradient. */
static bool may_look_up(const struct ps_kv_client *kv, const struct ps_kv_server *server)
{
    bool is_ending_push = server->owes_end && kv->ending_count > 0;
    return owes_lookup(kv, server) && !is_ending_push && !owes_pull(kv, server) && may_read(server);
}

/* Sends as much as the connection has room for. */
static void send_requests(struct ps_kv_client *kv, struct ps_kv_server *server)
{
    /* If any rows are left over, there is no room for the PUSH_END either. */
    while (ps_key_range_count(server->to_push) > 0 && may_write(server))
        push_rows(kv, server);
    while (push_piece(kv, server))
        continue;
    while (may_pull(kv, server)) {
        struct ps_message message = {PS_MSG_PULL, kv->generation, .pull = kv->pull.request};
        message.pull.offset = server->unrequested.first;
        message.pull.count = take_pull_piece(server);
        message.has_more = may_pull(kv, server);
        ps_transport_send(kv->transport, server->peer, message);
    }
    while (may_look_up(kv, server)) {
        struct ps_message message = {PS_MSG_LOOKUP, kv->generation, .lookup = kv->lookup.request};
        message.lookup.table = server->to_look_up.table;
        message.lookup.followers = server->to_look_up.followers;
        message.body = ps_sparse_batch_keys(kv->lookup.rows, server->to_look_up);
        server->to_look_up = ps_sparse_batch_after(kv->lookup.rows, server->to_look_up);
        await_reply(server, ROWS);
        message.has_more = may_look_up(kv, server);
        ps_transport_send(kv->transport, server->peer, message);
    }
}

static void send_all_requests(struct ps_kv_client *kv)
{
    for (size_t i = 0; i < kv->server_count; i++)
        send_requests(kv, &kv->servers[i]);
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
    for (size_t i = 0; i < kv->server_count; i++) {
        struct ps_kv_server *server = &kv->servers[i];
        server->unrequested = part_of(server, range);
        server->received_end = server->unrequested.first;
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
    kv->push.is_deferred = false;
    kv->push.piece = piece;
    kv->push.from = from;
    kv->push.first = range.first;
    kv->offered = piece.type == PS_MSG_LOAD ? 0 : SIZE_MAX;
    kv->ending_count = kv->staleness = 0;
    for (size_t i = 0; i < kv->server_count; i++) {
        struct ps_kv_server *server = &kv->servers[i];
        server->unsent = part_of(server, range);
        server->owes_end = piece.type == PS_MSG_PUSH;
        server->unrequested.first = server->received_end = server->unrequested.end;
    }
    send_all_requests(kv);
}

void ps_kv_client_load(struct ps_kv_client *kv, size_t vector, struct ps_slice range,
                       const float *from)
{
    begin_push(kv, (struct ps_message){PS_MSG_LOAD, kv->generation, .load.vector = vector}, range,
               from);
}

void ps_kv_client_push(struct ps_kv_client *kv, struct ps_msg_push request, uint64_t pulled_version,
                       const float *gradient)
{
    kv->push.pulled_version = pulled_version;
    begin_push(kv, (struct ps_message){PS_MSG_PUSH, kv->generation, .push = request}, EVERYTHING,
               gradient);
}

void ps_kv_client_defer_dense(struct ps_kv_client *kv)
{
    kv->push.is_deferred = true;
    for (size_t i = 0; i < kv->server_count; i++)
        kv->servers[i].unsent.first = kv->servers[i].unsent.end;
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
    if (kv->server_count > 0)
        ps_transport_flush(kv->transport); /* the caller may now overwrite the gradient */
    for (size_t i = 0; i < kv->server_count; i++) {
        struct ps_kv_server *server = &kv->servers[i];
        server->unsent.end = server->unsent.first;
        server->to_push = (struct ps_key_range){0};
        server->owes_end = false;
    }
}

void ps_kv_client_add_rows(struct ps_kv_client *kv, struct ps_sparse_batch *sparse_batch)
{
    kv->push.rows = sparse_batch;
    for (size_t i = 0; i < kv->server_count; i++) {
        kv->servers[i].to_push = ps_sparse_batch_first(sparse_batch, i, true);
        kv->servers[i].push_rows_count = 0;
    }
}

void ps_kv_client_look_up(struct ps_kv_client *kv, struct ps_msg_lookup request,
                          struct ps_sparse_batch *sparse_batch)
{
    kv->lookup.request = request;
    kv->lookup.is_refused = false;
    kv->lookup.rows = sparse_batch;
    kv->lookup.oldest_version = kv->lookup.first_server_version = UINT64_MAX;
    kv->lookup.newest_version = 0;
    for (size_t i = 0; i < kv->server_count; i++) {
        struct ps_kv_server *server = &kv->servers[i];
        server->to_look_up = server->to_receive = ps_sparse_batch_first(sparse_batch, i, false);
        send_requests(kv, server);
    }
}

void ps_kv_client_ask(struct ps_kv_client *kv, size_t server, struct ps_message request)
{
    request.generation = kv->generation;
    kv->heard_at_ms = NAN;
    kv->pull.is_refused = kv->push.is_refused = false;
    await_reply(&kv->servers[server], ANSWER);
    ps_transport_send(kv->transport, kv->servers[server].peer, request);
}

bool ps_kv_client_is_looking_up(const struct ps_kv_client *kv)
{
    for (size_t i = 0; i < kv->server_count; i++)
        if (kv->servers[i].awaited_counts[ROWS] > 0 || owes_lookup(kv, &kv->servers[i]))
            return true;
    return false;
}

bool ps_kv_client_is_pulling(const struct ps_kv_client *kv)
{
    for (size_t i = 0; i < kv->server_count; i++)
        if (kv->servers[i].awaited_counts[VALUES] > 0 || owes_pull(kv, &kv->servers[i]))
            return true;
    return false;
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

static bool is_next_piece(const struct ps_kv_client *kv, const struct ps_kv_server *server,
                          const struct ps_message *m)
{
    return m->body.size == piece_count(server->received_end, server->unrequested.end) *
                               ps_precision_size(kv->pull.request.precision);
}

void *ps_kv_client_body_target(const struct ps_kv_client *kv, ps_peer peer,
                               const struct ps_message *m)
{
    const struct ps_kv_server *server = server_of(kv, peer);
    if (!server || m->type != PS_MSG_VALUES)
        return NULL;
    if (is_next(server, VALUES) && is_next_piece(kv, server, m) && !kv->pull.is_refused &&
        kv->pull.request.precision == PS_FP32)
        return kv->pull.into + (server->received_end - kv->pull.first);
    if (is_next(server, ROWS) && !kv->lookup.is_refused)
        return ps_sparse_batch_body_target(kv->lookup.rows, server->to_receive, &kv->lookup.request,
                                           m->body.size);
    return NULL;
}

/* Sets *is_refused if the reply is a refusal. */
static void note_refusal(struct ps_kv_client *kv, bool *is_refused, const struct ps_message *reply)
{
    if (reply->type != PS_MSG_REFUSE)
        return;
    *is_refused = true;
    kv->refusal.kind = PS_ERROR_PASSING;
    ps_text_sanitize(kv->refusal.text, sizeof kv->refusal.text, reply->refuse.reason);
}

static void take_ack(struct ps_kv_client *kv, struct ps_kv_server *server,
                     const struct ps_message *reply)
{
    note_refusal(kv, &kv->push.is_refused, reply);
    if (reply->type == PS_MSG_REFUSE)
        ps_kv_client_drop_push(kv);
    if (server == kv->servers && !is_pushing(server)) {
        kv->staleness = reply->type == PS_MSG_ACK ? reply->ack.staleness : 0;
        kv->ending_count = kv->ending_count ? kv->server_count : 0;
        send_all_requests(kv);
    }
}

static bool take_values(struct ps_kv_client *kv, struct ps_kv_server *server,
                        const struct ps_message *reply)
{
    note_refusal(kv, &kv->pull.is_refused, reply);
    if (kv->pull.is_refused)
        return true;
    if (!is_next_piece(kv, server, reply))
        return false;
    float *into = kv->pull.into + (server->received_end - kv->pull.first);
    server->received_end += ps_floats_unpack(into, reply->body, kv->pull.request.precision);
    if (server == kv->servers)
        kv->version = PS_MIN(kv->version, reply->values.version);
    return true;
}

static bool take_rows(struct ps_kv_client *kv, struct ps_kv_server *server,
                      const struct ps_message *reply)
{
    note_refusal(kv, &kv->lookup.is_refused, reply);
    if (kv->lookup.is_refused)
        return true;
    if (!ps_sparse_batch_unpack(kv->lookup.rows, server->to_receive, &kv->lookup.request,
                                reply->body))
        return false;
    server->to_receive = ps_sparse_batch_after(kv->lookup.rows, server->to_receive);
    uint64_t version = reply->values.version;
    kv->lookup.oldest_version = PS_MIN(kv->lookup.oldest_version, version);
    kv->lookup.newest_version = PS_MAX(kv->lookup.newest_version, version);
    if (server == kv->servers)
        kv->lookup.first_server_version = PS_MIN(kv->lookup.first_server_version, version);
    return true;
}

/* Returns false if the reply is unexpected. */
static bool take_reply(struct ps_kv_client *kv, struct ps_kv_server *server,
                       const struct ps_message *reply)
{
    if (server->answered_count == server->sent_count)
        return false;
    enum reply_kind kind = server->awaited[server->answered_count++ % AWAITED_MAX];
    server->awaited_counts[kind]--;
    if (kind == ANSWER) {
        kv->answer = *reply;
        note_refusal(kv, &kv->pull.is_refused, reply);
        return true;
    }
    if (reply->type != PS_MSG_REFUSE && reply->type != (kind == ACK ? PS_MSG_ACK : PS_MSG_VALUES))
        return false;
    if (kind == VALUES)
        return take_values(kv, server, reply);
    if (kind == ROWS)
        return take_rows(kv, server, reply);
    take_ack(kv, server, reply);
    return true;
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
    ps_error_set(err, PS_ERROR_PASSING, "timeout: it has been silent for %.0f s",
                 kv->timeout_ms / 1e3);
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
    if (input->kind == PS_INPUT_MESSAGE) {
        if (!take_reply(kv, server, &input->message)) {
            ps_error_set(err, PS_ERROR_PASSING, "it sent an unexpected %s",
                         ps_message_name(input->message.type));
            return fail_connection(kv, server, err);
        }
        send_requests(kv, server);
    }
    server->is_open = true;
    kv->heard_at_ms = input->now_ms;
    if (is_in_flight(server) || !ps_kv_client_is_idle(kv))
        return PS_KV_CLIENT_PENDING;
    if (!kv->pull.is_refused && !kv->push.is_refused)
        return PS_KV_CLIENT_DONE;
    *err = kv->refusal;
    return PS_KV_CLIENT_REFUSED;
}
