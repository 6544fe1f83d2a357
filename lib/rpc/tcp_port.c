#include "rpc/tcp_port.h"

#include "os/clock.h"

/* After SIGSTOP or a suspended machine, it is not the peers who were silent. */
enum { FROZEN_MS = 2000 };

static int dial(void *context, const char *address, enum ps_service service, ps_peer *peer,
                struct ps_error *err)
{
    const struct ps_tcp_port *wire = context;
    return ps_loop_dial(wire->loop, address, (uint8_t)service, peer, err);
}

static void send_message(void *context, ps_peer peer, const struct ps_message *message)
{
    struct ps_tcp_port *wire = context;
    wire->head.size = 0; /* it has room for any head */
    ps_message_put(&wire->head, message);
    ps_loop_send(wire->loop, peer,
                 (struct ps_frame){ps_buffer_span(&wire->head), message->body, message->has_more,
                                   message->is_body_stable});
}

static void close_peer(void *context, ps_peer peer)
{
    const struct ps_tcp_port *wire = context;
    ps_loop_close(wire->loop, peer);
}

static void settle(void *context)
{
    const struct ps_tcp_port *wire = context;
    ps_loop_flush(wire->loop);
}

static void *place(void *context, uint32_t peer, struct ps_span head, size_t body_size)
{
    const struct ps_tcp_port *wire = context;
    struct ps_message message;
    return wire->placer && ps_message_get(&message, head, (struct ps_span){NULL, body_size})
               ? wire->placer(wire->placer_context, peer, &message)
               : NULL;
}

void ps_tcp_port_place(struct ps_tcp_port *wire, ps_body_target *placer, void *context)
{
    wire->placer = placer;
    wire->placer_context = context;
    ps_loop_set_body_placer(wire->loop, (struct ps_body_placer){place, wire});
}

int ps_tcp_port_open(struct ps_tcp_port *wire, const struct ps_shared_key *key,
                     struct ps_error *err)
{
    *wire = (struct ps_tcp_port){.port = {wire, dial, send_message, close_peer, settle},
                                 .clock_ms = ps_clock_ms()};
    ps_buffer_extend(&wire->head, PS_HEAD_SIZE_MAX);
    return ps_buffer_check(&wire->head, err) < 0 || !(wire->loop = ps_loop_new(key, err)) ? -1 : 0;
}

void ps_tcp_port_close(struct ps_tcp_port *wire)
{
    ps_loop_free(wire->loop);
    ps_buffer_free(&wire->head);
    wire->loop = NULL;
}

static void read_clock(struct ps_tcp_port *wire)
{
    double clock_ms = ps_clock_ms(), passed_ms = clock_ms - wire->clock_ms;
    wire->now_ms += passed_ms < FROZEN_MS ? passed_ms : PS_TICK_MS;
    wire->clock_ms = clock_ms;
}

enum ps_tcp_port_event ps_tcp_port_next(struct ps_tcp_port *wire, struct ps_input *input)
{
    struct ps_loop_event event = {PS_LOOP_TIMEOUT};
    if (wire->now_ms < wire->tick_at_ms)
        event = ps_loop_next(wire->loop, wire->clock_ms + wire->tick_at_ms - wire->now_ms);
    read_clock(wire);
    *input = (struct ps_input){PS_INPUT_CLOSED, wire->now_ms, event.peer, event.address,
                               .cause = event.cause};
    if (event.kind == PS_LOOP_TIMEOUT) {
        input->kind = PS_INPUT_TICK;
        wire->tick_count++;
        wire->tick_at_ms = wire->now_ms + PS_TICK_MS;
    } else if (event.kind == PS_LOOP_OPENED) {
        input->kind = PS_INPUT_OPENED;
    } else if (event.kind == PS_LOOP_FRAME &&
               ps_message_get(&input->message, event.frame.head, event.frame.body)) {
        input->kind = PS_INPUT_MESSAGE;
    } else if (event.kind == PS_LOOP_FRAME) {
        ps_loop_close(wire->loop, event.peer);
        ps_error_set(&wire->cause, PS_ERROR_PASSING, "it sent a message that makes no sense");
        input->cause = &wire->cause;
    }
    return event.kind == PS_LOOP_WOKEN     ? PS_TCP_WOKEN
           : event.kind == PS_LOOP_REFUSED ? PS_TCP_REFUSED
                                           : PS_TCP_INPUT;
}
