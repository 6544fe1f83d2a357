#include "rpc/blocking_client.h"

#include "base/text.h"

static void *place(void *context, ps_peer peer, const struct ps_message *message)
{
    return ps_transfer_place(context, peer, message);
}

int ps_client_open(struct ps_client *client, struct ps_client_terms terms, struct ps_error *err)
{
    static const atomic_bool never;
    terms.is_cancelled = terms.is_cancelled ? terms.is_cancelled : &never;
    *client = (struct ps_client){.terms = terms, .service = PS_SERVICE_DATA};
    if (ps_wire_open(&client->wire, terms.key, err) < 0)
        return -1;
    ps_wire_place(&client->wire, place, &client->transfer);
    return 0;
}

void ps_client_close(struct ps_client *client)
{
    ps_transfer_close(&client->transfer);
    ps_wire_close(&client->wire);
}

static int next_input(struct ps_client *client, struct ps_input *input, struct ps_error *err)
{
    while (!*client->terms.is_cancelled)
        if (ps_wire_next(&client->wire, input) == PS_WIRE_INPUT)
            return 0;
    return ps_fail_passing(err, "this process is ending");
}

static int await_transfer(struct ps_client *client, struct ps_error *err)
{
    enum ps_transfer_news news = PS_TRANSFER_PENDING;
    for (struct ps_input input;
         news == PS_TRANSFER_PENDING && next_input(client, &input, err) == 0;)
        news = ps_transfer_step(&client->transfer, &input, err);
    return news == PS_TRANSFER_DONE ? 0 : -1;
}

int ps_client_attach(struct ps_client *client, const struct ps_cluster *cluster, size_t float_count,
                     struct ps_error *err)
{
    if (ps_transfer_open(&client->transfer, &client->wire.port, cluster, client->terms.address,
                         float_count, client->terms.patience_ms, err) < 0)
        return -1;
    return await_transfer(client, err);
}

int ps_client_pull_pinned(struct ps_client *client, uint64_t version, size_t plane,
                          struct ps_slice range, float *into, struct ps_error *err)
{
    struct ps_message request = {PS_PULL, .version = version, .code = PS_READ_AT_LEISURE,
                                 .plane = plane};
    ps_transfer_pull(&client->transfer, request, range, into);
    return await_transfer(client, err);
}

int ps_client_load(struct ps_client *client, size_t plane, struct ps_slice range, const float *from,
                   struct ps_error *err)
{
    ps_transfer_push(&client->transfer, (struct ps_message){PS_LOAD, .plane = plane}, range, from);
    return await_transfer(client, err);
}

int ps_client_ask_server(struct ps_client *client, size_t server, struct ps_message request,
                         struct ps_error *err)
{
    ps_transfer_ask(&client->transfer, server, request);
    return await_transfer(client, err);
}

/* On failure the connection is gone. */
static int await_depot(struct ps_client *client, struct ps_input *input, struct ps_error *err)
{
    /* The wire's time is that of its last input, so the count starts with the next. */
    int result = next_input(client, input, err);
    double deadline_ms = client->wire.now_ms + client->terms.patience_ms;
    while (result == 0 && input->kind == PS_INPUT_TICK && input->now_ms < deadline_ms)
        result = next_input(client, input, err);
    if (result == 0 && input->kind == PS_INPUT_TICK)
        result =
            ps_fail_passing(err, "it has been silent for %g s", client->terms.patience_ms / 1e3);
    if (result == 0 && input->kind == PS_INPUT_CLOSED) {
        *err = *input->cause;
        result = -1;
    }
    if (result < 0) {
        ps_port_close(&client->wire.port, client->depot);
        client->has_depot = false;
    }
    return result;
}

int ps_client_ask(struct ps_client *client, struct ps_message request, struct ps_input *reply,
                  struct ps_error *err)
{
    if (!client->has_depot) {
        if (ps_loop_dial(client->wire.loop, client->terms.address, (uint8_t)client->service,
                         &client->depot, err) < 0 ||
            await_depot(client, reply, err) < 0)
            return -1;
        client->has_depot = true;
    }
    ps_port_send(&client->wire.port, client->depot, request);
    return await_depot(client, reply, err);
}

int ps_client_fetch(struct ps_client *client, enum ps_data_set set, uint64_t digest, size_t chunk,
                    struct ps_span *packed, struct ps_error *err)
{
    struct ps_message request = {PS_FETCH, .attempt = digest, .code = set, .offset = chunk};
    struct ps_input reply;
    if (ps_client_ask(client, request, &reply, err) < 0)
        return ps_fail_within(err, "fetching data from server 0 at %s", client->terms.address);
    return ps_client_take_values(&reply, packed, err);
}

int ps_client_take_values(const struct ps_input *reply, struct ps_span *bytes, struct ps_error *err)
{
    *bytes = reply->message.body;
    if (reply->message.type == PS_VALUES)
        return 0;
    err->kind = PS_ERROR_FAILED;
    ps_text_scrub(err->text, sizeof err->text, reply->message.text);
    return -1;
}
