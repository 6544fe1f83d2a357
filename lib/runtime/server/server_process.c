/* The process of a parameter server other than server 0. */
#include "runtime/server/server_process.h"

#include "base/text.h"
#include "runtime/role_process.h"
#include "runtime/server/tcp_server.h"

#include <stdio.h>
#include <string.h>

/* A host alone, or one with port 0, gets the port that we listen on. */
static int choose_address(struct ps_address *address, const char *advertise, const char *bound,
                          struct ps_error *err)
{
    struct ps_address_parts own, advertised;
    *address = ps_address_complete(bound, "");
    if (!advertise)
        return 0;
    if (ps_address_split(&own, bound, err) < 0)
        return -1;
    bool lacks_port = !strchr(advertise, ':') || ps_text_ends_with(advertise, "]");
    struct ps_address with_port;
    snprintf(with_port.text, sizeof with_port.text, "%s:0", advertise);
    if (ps_address_split(&advertised, lacks_port ? with_port.text : advertise, err) < 0)
        return ps_fail_prefix(err, "--advertise");
    *address = ps_address_join(advertised.host, advertised.port ? advertised.port : own.port);
    return 0;
}

static struct ps_outcome serve(struct ps_role_process *process, struct ps_tcp_server *tcp_server)
{
    struct ps_server *server = tcp_server->server;
    for (struct ps_input input; ps_server_outcome(server)->kind == PS_RUNNING;) {
        enum ps_tcp_transport_event event = ps_tcp_server_next(tcp_server, &process->tcp, &input);
        bool has_input = ps_role_process_take(process, event, &input);
        if (process->stop_signal) {
            /* Server 0 keeps this server for as long as a last checkpoint takes. */
            ps_notifier_send_stopping(process->notifier, &(pthread_t){pthread_self()});
            ps_server_retire(server, process->stop_signal);
        }
        if (!has_input)
            continue;
        if (input.kind == PS_INPUT_MESSAGE && input.message.type == PS_MSG_ASSIGN)
            ps_notifier_set_status(process->notifier, "server %ju of %ju, listening on %s",
                                   (uintmax_t)input.message.assign.server,
                                   (uintmax_t)input.message.assign.server_count,
                                   process->bound.text);
        ps_server_step(server, &input);
    }
    return *ps_server_outcome(server);
}

struct ps_outcome ps_server_process_run(struct ps_server_process_config config,
                                        const char *chief_address, const char *advertise)
{
    struct ps_outcome ending = {PS_ROLE_FAILED};
    struct ps_error *err = &ending.error;
    struct ps_role_process process;
    struct ps_address address;
    struct ps_tcp_server server = {0};
    if (ps_role_process_open(&process, config.key, config.log, config.listen, err) == 0 &&
        choose_address(&address, advertise, process.bound.text, err) == 0 &&
        ps_role_process_begin(&process, config.address_file, err) == 0) {
        struct ps_coordinator_client_config client = {.address = chief_address,
                                                      .role = PS_ROLE_SERVER,
                                                      .name = process.name,
                                                      .detail = address.text,
                                                      .wait_ms = config.wait_ms,
                                                      .log = process.log};
        ps_notifier_set_status(process.notifier, "joining server 0 at %s", chief_address);
        if (ps_tcp_server_open(&server, &process.tcp, config.thread_count, client, err) == 0)
            ending = serve(&process, &server);
    }
    ps_tcp_server_close(&server, &process.tcp);
    ps_role_process_close(&process);
    return ending;
}
