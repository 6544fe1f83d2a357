#include "rpc/blocking_client.h"

#include "base/text.h"

static void *place(void *context, ps_peer peer, const struct ps_message *message)
{
    return ps_kv_client_place(context, peer, message);
}

int ps_blocking_client_open(struct ps_blocking_client *client,
                            struct ps_blocking_client_config config, struct ps_error *err)
{
    static const atomic_bool never;
    config.is_cancelled = config.is_cancelled ? config.is_cancelled : &never;
    *client = (struct ps_blocking_client){.config = config, .service = PS_SERVICE_DATA};
    if (ps_tcp_port_open(&client->tcp, config.key, err) < 0)
        return -1;
    ps_tcp_port_place(&client->tcp, place, &client->kv);
    return 0;
}

void ps_blocking_client_close(struct ps_blocking_client *client)
{
    ps_kv_client_close(&client->kv);
    ps_tcp_port_close(&client->tcp);
}

static int next_input(struct ps_blocking_client *client, struct ps_input *input,
                      struct ps_error *err)
{
    while (!*client->config.is_cancelled)
        if (ps_tcp_port_next(&client->tcp, input) == PS_TCP_INPUT)
            return 0;
    return ps_fail_transient(err, "this process is ending");
}

static int await_servers(struct ps_blocking_client *client, struct ps_error *err)
{
    enum ps_kv_client_event event = PS_KV_CLIENT_PENDING;
    for (struct ps_input input;
         event == PS_KV_CLIENT_PENDING && next_input(client, &input, err) == 0;)
        event = ps_kv_client_step(&client->kv, &input, err);
    return event == PS_KV_CLIENT_DONE ? 0 : -1;
}

int ps_blocking_client_attach(struct ps_blocking_client *client, const struct ps_cluster *cluster,
                              size_t float_count, struct ps_error *err)
{
    if (ps_kv_client_open(&client->kv, &client->tcp.port, cluster, client->config.address,
                          float_count, client->config.timeout_ms, err) < 0)
        return -1;
    return await_servers(client, err);
}

int ps_blocking_client_pull_snapshot(struct ps_blocking_client *client, uint64_t version,
                                     size_t block, struct ps_slice range, float *into,
                                     struct ps_error *err)
{
    struct ps_msg_pull request = {.read = {PS_READ_BACKGROUND, version}, .block = block};
    ps_kv_client_pull(&client->kv, request, range, into);
    return await_servers(client, err);
}

int ps_blocking_client_load(struct ps_blocking_client *client, size_t block, struct ps_slice range,
                            const float *from, struct ps_error *err)
{
    ps_kv_client_load(&client->kv, block, range, from);
    return await_servers(client, err);
}

int ps_blocking_client_ask_server(struct ps_blocking_client *client, size_t server,
                                  struct ps_message request, struct ps_error *err)
{
    ps_kv_client_ask(&client->kv, server, request);
    return await_servers(client, err);
}

/* On failure the connection is gone. */
static int await_input(struct ps_blocking_client *client, struct ps_input *input,
                       struct ps_error *err)
{
    /* The wire's time is that of its last input, so the count starts with the next. */
    int result = next_input(client, input, err);
    double deadline_ms = client->tcp.now_ms + client->config.timeout_ms;
    while (result == 0 && input->kind == PS_INPUT_TICK && input->now_ms < deadline_ms)
        result = next_input(client, input, err);
    if (result == 0 && input->kind == PS_INPUT_TICK)
        result =
            ps_fail_transient(err, "it has been silent for %g s", client->config.timeout_ms / 1e3);
    if (result == 0 && input->kind == PS_INPUT_CLOSED) {
        *err = *input->cause;
        result = -1;
    }
    if (result < 0) {
        ps_port_close(&client->tcp.port, client->peer);
        client->is_connected = false;
    }
    return result;
}

int ps_blocking_client_ask(struct ps_blocking_client *client, struct ps_message request,
                           struct ps_input *reply, struct ps_error *err)
{
    if (!client->is_connected) {
        if (ps_loop_dial(client->tcp.loop, client->config.address, (uint8_t)client->service,
                         &client->peer, err) < 0 ||
            await_input(client, reply, err) < 0)
            return -1;
        client->is_connected = true;
    }
    ps_port_send(&client->tcp.port, client->peer, request);
    return await_input(client, reply, err);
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
