#include "rpc/control_client.h"

#include "os/clock.h"

#include <math.h>

enum { TIMEOUT_MAX_MS = 30000 };

int ps_control_client_open(struct ps_control_client *c, const struct ps_shared_key *key,
                           const char *address, double wait_ms, const struct ps_log *log,
                           struct ps_error *err)
{
    struct ps_blocking_client_config config = {key, address, fmin(wait_ms, TIMEOUT_MAX_MS)};
    c->retry = (struct ps_request_retry){.wait_ms = wait_ms, .log = log, .name = address};
    int result = ps_blocking_client_open(&c->client, config, err);
    c->client.service = PS_SERVICE_COORDINATOR;
    return result;
}

/* Returns whether a message has come. */
static bool listen_for(struct ps_blocking_client *client, double pause_ms, struct ps_input *input)
{
    for (double until_ms = ps_clock_ms() + pause_ms; ps_clock_ms() < until_ms;) {
        if (ps_tcp_transport_next(&client->tcp, input) != PS_TCP_INPUT)
            continue;
        if (input->kind == PS_INPUT_MESSAGE)
            return true;
        if (input->kind == PS_INPUT_CLOSED)
            client->is_connected = false;
    }
    return false;
}

int ps_control_client_ask(struct ps_control_client *c, double pause_ms, enum ps_control control,
                          uint64_t version, struct ps_span *status, struct ps_error *err)
{
    struct ps_message request = {PS_MSG_CONTROL,
                                 .control = {.action = control, .version = version}};
    struct ps_input reply;
    c->retry.deadline_ms = ps_clock_ms() + pause_ms + c->retry.wait_ms;
    bool has_reply =
        listen_for(&c->client, pause_ms, &reply) ||
        ps_blocking_client_ask_retrying(&c->client, request, c->retry, &reply, err) == 0;
    if (!has_reply || ps_reply_get_data(&reply, status, err) < 0)
        return ps_fail_prefix(err, "%s", c->retry.name);
    return 0;
}
