#include "runtime/server/service_threads.h"

#include <math.h>

static void run_store(void *context)
{
    struct ps_service_threads *l = context;
    const struct ps_ending *ending = ps_server_ending(l->shop.server);
    for (struct ps_input input; !l->is_closing && ending->kind == PS_RUNNING;)
        if (ps_tcp_port_next(&l->store_wire, &input) == PS_WIRE_INPUT)
            ps_server_step(l->shop.server, &input);
    l->has_store_failed = ending->kind == PS_ROLE_FAILED;
    ps_loop_wake(l->station->wire.loop);
    ps_loop_hang_up(l->store_wire.loop);
}

static void answer_fetch(struct ps_service_threads *l, const struct ps_input *input)
{
    const struct ps_port *port = &l->depot_wire.port;
    const struct ps_message *m = &input->message;
    if (m->type == PS_MSG_DECLARE) {
        ps_port_send(
            port, input->peer,
            (struct ps_message){PS_MSG_DECLARE_ACK, .declare_ack.status = PS_DECLARE_DONE});
        return;
    }
    struct ps_dataset *data = m->type == PS_MSG_FETCH_CHUNK ? l->data[m->fetch_chunk.set] : NULL;
    const struct ps_catalog *catalog = data ? ps_dataset_catalog(data) : NULL;
    struct ps_span packed;
    struct ps_error err;
    ps_checkpoint_service_forget(&l->checkpoint_service, input->peer);
    if (!catalog || m->fetch_chunk.catalog_digest != ps_catalog_digest(catalog) ||
        m->fetch_chunk.chunk >= catalog->chunk_count)
        ps_port_close(port, input->peer); /* it has another job's catalog, and will join again */
    else if (ps_dataset_read(data, m->fetch_chunk.chunk, &packed, &err) < 0)
        ps_port_refuse_fetch(port, input->peer, &err);
    else
        ps_port_send(port, input->peer, (struct ps_message){PS_MSG_DATA, .body = packed});
}

void ps_service_threads_step_depot(struct ps_service_threads *l, const struct ps_input *input)
{
    if (input->kind == PS_INPUT_CLOSED)
        ps_checkpoint_service_forget(&l->checkpoint_service, input->peer);
    if (input->kind != PS_INPUT_MESSAGE)
        return;
    if (input->message.type == PS_MSG_FETCH_CHECKPOINT)
        ps_checkpoint_service_answer(&l->checkpoint_service, &l->depot_wire.port, input,
                                     l->station->wire.loop);
    else
        answer_fetch(l, input);
}

static void run_depot(void *context)
{
    struct ps_service_threads *l = context;
    for (struct ps_input input; !l->is_closing;)
        if (ps_tcp_port_next(&l->depot_wire, &input) == PS_WIRE_INPUT)
            ps_service_threads_step_depot(l, &input);
    ps_checkpoint_service_free(&l->checkpoint_service);
}

int ps_service_threads_start(struct ps_service_threads *l, struct ps_role_process *station,
                             const struct ps_key *key, struct ps_dataset *const *data,
                             size_t thread_count, struct ps_error *err)
{
    l->station = station;
    l->data = data;
    l->address = ps_role_process_local_address(station->bound.text);
    /* The coordinator tells the user whatever the store could. */
    struct ps_coordinator_client_config config = {
        l->address.text, PS_ROLE_FIRST_SERVER, station->name, "", INFINITY, &ps_log_silence};
    if (ps_tcp_port_open(&l->store_wire, key, err) < 0 ||
        ps_tcp_port_open(&l->depot_wire, key, err) < 0 ||
        ps_server_host_open(&l->shop, &l->store_wire, thread_count, config, err) < 0)
        return -1;
    /* Not the depot, which may wait long for a ps:// source. */
    ps_notifier_watch(station->notifier, &l->store_wire.tick_count);
    ps_loop_forward(station->wire.loop, PS_SERVICE_STORE, l->store_wire.loop);
    ps_loop_forward(station->wire.loop, PS_SERVICE_DATA, l->depot_wire.loop);
    return ps_thread_start(&l->store_thread, run_store, l, err) < 0
               ? -1
               : ps_thread_start(&l->depot_thread, run_depot, l, err);
}

const struct ps_error *ps_service_threads_failure(const struct ps_service_threads *l)
{
    return l->has_store_failed ? &ps_server_ending(l->shop.server)->error : NULL;
}

void ps_service_threads_stop(struct ps_service_threads *l)
{
    l->is_closing = true;
    if (l->store_wire.loop)
        ps_loop_wake(l->store_wire.loop);
    if (l->depot_wire.loop)
        ps_loop_wake(l->depot_wire.loop);
    ps_thread_join(&l->store_thread);
    ps_thread_join(&l->depot_thread);
}

void ps_service_threads_free(struct ps_service_threads *l)
{
    ps_server_host_close(&l->shop, &l->store_wire);
    ps_tcp_port_close(&l->store_wire);
    ps_tcp_port_close(&l->depot_wire);
}
