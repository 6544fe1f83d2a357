#include "rpc/blocking_client.h"

#include "base/text.h"
#include "os/clock.h"

#include <math.h>
#include <poll.h>

enum { RETRY_MS = 200 };

static void *place(void *context, ps_peer peer, const struct ps_message *message)
{
    return ps_kv_client_body_target(context, peer, message);
}

int ps_blocking_client_open(struct ps_blocking_client *client,
                            struct ps_blocking_client_config config, struct ps_error *err)
{
    static const atomic_bool never;
    config.is_cancelled = config.is_cancelled ? config.is_cancelled : &never;
    *client = (struct ps_blocking_client){.config = config, .service = PS_SERVICE_DATA};
    if (ps_tcp_transport_open(&client->tcp, config.key, err) < 0)
        return -1;
    ps_tcp_transport_set_body_target(&client->tcp, place, &client->kv);
    return 0;
}

void ps_blocking_client_close(struct ps_blocking_client *client)
{
    ps_kv_client_close(&client->kv);
    ps_tcp_transport_close(&client->tcp);
}

static int next_input(struct ps_blocking_client *client, struct ps_input *input,
                      struct ps_error *err)
{
    while (!*client->config.is_cancelled)
        if (ps_tcp_transport_next(&client->tcp, input) == PS_TCP_INPUT)
            return 0;
    return ps_fail_transient(err, "this process is ending");
}

int ps_blocking_client_await(struct ps_blocking_client *client, struct ps_error *err)
{
    for (struct ps_input input; next_input(client, &input, err) == 0;) {
        enum ps_kv_client_event event = ps_kv_client_step(&client->kv, &input, err);
        if (event != PS_KV_CLIENT_PENDING)
            return event == PS_KV_CLIENT_DONE ? 0 : -1;
    }
    return -1;
}

int ps_blocking_client_attach(struct ps_blocking_client *client, const struct ps_cluster *cluster,
                              size_t float_count, struct ps_error *err)
{
    if (ps_kv_client_open(&client->kv, &client->tcp.transport, cluster, client->config.address,
                          float_count, client->config.timeout_ms, err) < 0)
        return -1;
    return ps_blocking_client_await(client, err);
}

int ps_blocking_client_pull_snapshot(struct ps_blocking_client *client, uint64_t version,
                                     size_t vector, struct ps_slice range, float *into,
                                     struct ps_error *err)
{
    struct ps_msg_pull request = {.read = {PS_READ_BACKGROUND, version}, .vector = vector};
    ps_kv_client_pull(&client->kv, request, range, into);
    return ps_blocking_client_await(client, err);
}

int ps_blocking_client_load(struct ps_blocking_client *client, size_t vector, struct ps_slice range,
                            const float *from, struct ps_error *err)
{
    ps_kv_client_load(&client->kv, vector, range, from);
    return ps_blocking_client_await(client, err);
}

/* Waits for the connection to open, or for a message. */
static int await_input(struct ps_blocking_client *client, struct ps_input *input,
                       struct ps_error *err)
{
    /* The transport's time is that of its last input, so the timeout counts from the next. */
    double timeout_ms = client->config.timeout_ms, deadline_ms = INFINITY;
    do {
        if (next_input(client, input, err) < 0)
            return -1;
        deadline_ms = fmin(deadline_ms, input->now_ms + timeout_ms);
    } while (input->kind == PS_INPUT_TICK && input->now_ms < deadline_ms);
    if (input->kind == PS_INPUT_TICK)
        return ps_fail_transient(err, "timeout: it has been silent for %g s", timeout_ms / 1e3);
    if (input->kind != PS_INPUT_CLOSED)
        return 0;
    *err = *input->cause;
    return -1;
}

int ps_blocking_client_ask(struct ps_blocking_client *client, struct ps_message request,
                           struct ps_input *reply, struct ps_error *err)
{
    const struct ps_transport *transport = &client->tcp.transport;
    if (!client->is_connected) {
        if (transport->dial(transport->context, client->config.address, client->service,
                            &client->peer, err) < 0)
            return -1;
        client->is_connected = await_input(client, reply, err) == 0;
    }
    if (client->is_connected) {
        ps_transport_send(transport, client->peer, request);
        client->is_connected = await_input(client, reply, err) == 0;
    }
    if (!client->is_connected)
        ps_transport_close(transport, client->peer);
    return client->is_connected ? 0 : -1;
}

int ps_blocking_client_ask_retrying(struct ps_blocking_client *client, struct ps_message request,
                                    struct ps_request_retry retry, struct ps_input *reply,
                                    struct ps_error *err)
{
    while (ps_blocking_client_ask(client, request, reply, err) < 0) {
        if (err->kind != PS_ERROR_PASSING || *client->config.is_cancelled)
            return -1;
        if (ps_clock_ms() >= retry.deadline_ms)
            return ps_fail_timeout(err, retry.wait_ms, "%s", err->text);
        if (retry.log)
            ps_log_printf(retry.log, PS_LOG_NOTE, "%s: %s; trying again", retry.name, err->text);
        retry.log = NULL;
        poll(NULL, 0, RETRY_MS);
    }
    return 0;
}

int ps_blocking_client_fetch(struct ps_blocking_client *client, enum ps_data_set set,
                             uint64_t digest, size_t chunk, struct ps_span *packed,
                             struct ps_error *err)
{
    struct ps_message request = {
        PS_MSG_FETCH_CHUNK, .fetch_chunk = {.set = set, .catalog_digest = digest, .chunk = chunk}};
    struct ps_input reply;
    if (ps_blocking_client_ask(client, request, &reply, err) < 0)
        return ps_fail_prefix(err, "fetching data from server 0 at %s", client->config.address);
    return ps_reply_get_data(&reply, packed, err);
}

int ps_reply_get_data(const struct ps_input *reply, struct ps_span *bytes, struct ps_error *err)
{
    *bytes = reply->message.body;
    if (reply->message.type == PS_MSG_DATA)
        return 0;
    if (reply->message.type != PS_MSG_REFUSE)
        return ps_fail(err, "it sent an unexpected %s", ps_message_name(reply->message.type));
    err->kind = PS_ERROR_FAILED;
    ps_text_sanitize(err->text, sizeof err->text, reply->message.refuse.reason);
    return -1;
}
