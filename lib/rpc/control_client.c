#include "rpc/control_client.h"

#include "os/clock.h"

#include <math.h>

enum { REDIAL_MS = 200, TIMEOUT_MAX_MS = 30000 };

int ps_control_client_open(struct ps_control_client *c, const struct ps_shared_key *key,
                           const char *address, double wait_ms, const struct ps_log *log,
                           struct ps_error *err)
{
    *c = (struct ps_control_client){.log = log, .wait_ms = wait_ms};
    int result = ps_blocking_client_open(
        &c->client, (struct ps_blocking_client_config){key, address, fmin(wait_ms, TIMEOUT_MAX_MS)},
        err);
    c->client.service = PS_SERVICE_COORDINATOR;
    return result;
}

/* Returns whether a message has come. */
static bool listen_for(struct ps_blocking_client *client, double pause_ms, struct ps_input *input)
{
    for (double until_ms = ps_clock_ms() + pause_ms; ps_clock_ms() < until_ms;) {
        if (ps_tcp_port_next(&client->tcp, input) != PS_TCP_INPUT)
            continue;
        if (input->kind == PS_INPUT_MESSAGE)
            return true;
        client->is_connected &= input->kind != PS_INPUT_CLOSED;
    }
    return false;
}

static int ask(struct ps_control_client *c, double pause_ms, struct ps_message request,
               struct ps_input *reply, struct ps_error *err)
{
    double deadline_ms = ps_clock_ms() + pause_ms + c->wait_ms;
    for (bool is_first = true; !listen_for(&c->client, is_first ? pause_ms : REDIAL_MS, reply) &&
                               ps_blocking_client_ask(&c->client, request, reply, err) < 0;
         is_first = false) {
        if (err->kind != PS_ERROR_PASSING)
            return -1;
        if (ps_clock_ms() >= deadline_ms)
            return ps_fail_timeout(err, c->wait_ms, "%s", err->text);
        if (is_first)
            ps_log_printf(c->log, PS_LOG_NOTE, "%s: %s; waiting", c->client.config.address,
                          err->text);
    }
    return 0;
}

int ps_control_client_ask(struct ps_control_client *c, double pause_ms, enum ps_control control,
                          uint64_t version, struct ps_span *status, struct ps_error *err)
{
    struct ps_message request = {PS_MSG_CONTROL,
                                 .control = {.action = control, .version = version}};
    struct ps_input reply;
    return ask(c, pause_ms, request, &reply, err) < 0 || ps_reply_get_data(&reply, status, err) < 0
               ? ps_fail_prefix(err, "%s", c->client.config.address)
               : 0;
}
