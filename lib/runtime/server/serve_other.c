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

static void note_status(const struct ps_station *station, const struct ps_input *input)
{
    if (input->kind == PS_INPUT_MESSAGE && input->message.type == PS_ASSIGN)
        ps_notifier_set_status(station->notifier, "server %ju of %ju, listening on %s",
                               (uintmax_t)input->message.offset, (uintmax_t)input->message.count,
                               station->bound.text);
}

static struct ps_ending serve(struct ps_station *station, struct ps_server *server)
{
    for (int number; ps_server_ending(server)->kind == PS_RUNNING;) {
        struct ps_input input;
        enum ps_wire_news news = ps_wire_next(&station->wire, &input);
        if (news == PS_WIRE_INPUT && input.kind == PS_INPUT_OPENED)
            ps_station_note_seal(station, &input);
        if (news == PS_WIRE_INPUT) {
            note_status(station, &input);
            ps_server_step(server, &input);
        } else if (news == PS_WIRE_REFUSED) {
            ps_station_log_refusal(station, &input);
        } else if ((number = ps_station_stop_signal(station)) != 0) {
            /* Server 0 keeps it for as long as a last checkpoint takes. */
            ps_notifier_say_stopping(station->notifier, &(pthread_t){pthread_self()});
            ps_server_retire(server, number);
        }
    }
    return *ps_server_ending(server);
}

struct ps_ending ps_serve_other(struct ps_serve_terms terms, const char *first_address,
                                const char *advertise)
{
    struct ps_ending ending = {PS_ROLE_FAILED};
    struct ps_error *err = &ending.error;
    struct ps_station station;
    struct ps_address address;
    struct ps_shop shop = {0};
    if (ps_station_open(&station, terms.key, terms.log, terms.listen, err) == 0 &&
        choose_address(&address, advertise, station.bound.text, err) == 0 &&
        ps_station_begin(&station, terms.address_file, err) == 0) {
        struct ps_tether_terms tether = {first_address, PS_ROLE_SERVER, station.name,
                                         address.text,  terms.wait_ms,  station.log};
        ps_notifier_set_status(station.notifier, "joining server 0 at %s", first_address);
        if (ps_shop_open(&shop, &station.wire, terms.thread_count, tether, err) == 0)
            ending = serve(&station, shop.server);
    }
    ps_shop_close(&shop, &station.wire);
    ps_station_close(&station);
    return ending;
}
