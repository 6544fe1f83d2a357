#include "runtime/server/serve.h"

#include "base/text.h"
#include "runtime/role_process.h"
#include "runtime/server/host.h"

#include <stdio.h>
#include <string.h>

/* A host alone, or one with port 0, gets the port that we listen on. */
static int choose_address(struct ps_address *address, const char *advertise, const char *bound,
                          struct ps_error *err)
{
    struct ps_address_parts own, told;
    *address = ps_address_complete(bound, "");
    if (!advertise)
        return 0;
    if (ps_address_split(&own, bound, err) < 0)
        return -1;
    bool lacks_port = !strchr(advertise, ':') || ps_text_ends_with(advertise, "]");
    struct ps_address whole;
    snprintf(whole.text, sizeof whole.text, "%s:0", advertise);
    if (ps_address_split(&told, lacks_port ? whole.text : advertise, err) < 0)
        return ps_fail_within(err, "--advertise");
    *address = ps_address_join(told.host, told.port ? told.port : own.port);
    return 0;
}

static void note_status(const struct ps_role_process *station, const struct ps_input *input)
{
    if (input->kind == PS_INPUT_MESSAGE && input->message.type == PS_MSG_ASSIGN)
        ps_notifier_set_status(station->notifier, "server %ju of %ju, listening on %s",
                               (uintmax_t)input->message.assign.server,
                               (uintmax_t)input->message.assign.server_count, station->bound.text);
}

static struct ps_ending serve(struct ps_role_process *station, struct ps_server *server)
{
    for (int number; ps_server_ending(server)->kind == PS_RUNNING;) {
        struct ps_input input;
        enum ps_tcp_port_event event = ps_tcp_port_next(&station->wire, &input);
        if (event == PS_WIRE_INPUT && input.kind == PS_INPUT_OPENED)
            ps_role_process_note_seal(station, &input);
        if (event == PS_WIRE_INPUT) {
            note_status(station, &input);
            ps_server_step(server, &input);
        } else if (event == PS_WIRE_REFUSED) {
            ps_role_process_log_refusal(station, &input);
        } else if ((number = ps_role_process_stop_signal(station)) != 0) {
            /* Server 0 keeps it for as long as a last checkpoint takes. */
            ps_notifier_say_stopping(station->notifier, &(pthread_t){pthread_self()});
            ps_server_retire(server, number);
        }
    }
    return *ps_server_ending(server);
}

struct ps_ending ps_serve_other(struct ps_serve_config config, const char *first_address,
                                const char *advertise)
{
    struct ps_ending ending = {PS_ROLE_FAILED};
    struct ps_error *err = &ending.error;
    struct ps_role_process station;
    struct ps_address address;
    struct ps_server_host shop = {0};
    if (ps_role_process_open(&station, config.key, config.log, config.listen, err) == 0 &&
        choose_address(&address, advertise, station.bound.text, err) == 0 &&
        ps_role_process_begin(&station, config.address_file, err) == 0) {
        struct ps_coordinator_client_config tether = {first_address, PS_ROLE_SERVER, station.name,
                                                      address.text,  config.wait_ms, station.log};
        ps_notifier_set_status(station.notifier, "joining server 0 at %s", first_address);
        if (ps_server_host_open(&shop, &station.wire, config.thread_count, tether, err) == 0)
            ending = serve(&station, shop.server);
    }
    ps_server_host_close(&shop, &station.wire);
    ps_role_process_close(&station);
    return ending;
}
