#include "rpc/tcp_transport.h"

#include "os/clock.h"

/* After SIGSTOP or a suspended machine, it is not the peers who were silent. */
enum { SUSPENDED_MS = 2000 };

static int dial(void *context, const char *address, enum ps_service service, ps_peer *peer,
                struct ps_error *err)
{
    const struct ps_tcp_transport *tcp = context;
    return ps_loop_dial(tcp->loop, address, (uint8_t)service, peer, err);
}

static void send_message(void *context, ps_peer peer, const struct ps_message *message)
{
    struct ps_tcp_transport *tcp = context;
    tcp->head.size = 0; /* the buffer has room for any head */
    ps_message_put(&tcp->head, message);
    ps_loop_send(tcp->loop, peer,
                 (struct ps_frame){ps_buffer_span(&tcp->head), message->body, message->has_more,
                                   message->is_body_stable});
}

static void close_peer(void *context, ps_peer peer)
{
    const struct ps_tcp_transport *tcp = context;
    ps_loop_close(tcp->loop, peer);
}

static void flush(void *context)
{
    const struct ps_tcp_transport *tcp = context;
    ps_loop_flush(tcp->loop);
}

static void *place(void *context, uint32_t peer, struct ps_span head, size_t body_size)
{
    const struct ps_tcp_transport *tcp = context;
    struct ps_message message;
    if (!tcp->body_target || !ps_message_get(&message, head, (struct ps_span){NULL, body_size}))
        return NULL;
    return tcp->body_target(tcp->target_context, peer, &message);
}

void ps_tcp_transport_set_body_target(struct ps_tcp_transport *tcp, ps_body_target *body_target,
                                      void *context)
{
    tcp->body_target = body_target;
    tcp->target_context = context;
    ps_loop_set_body_placer(tcp->loop, (struct ps_body_placer){place, tcp});
}

int ps_tcp_transport_open(struct ps_tcp_transport *tcp, const struct ps_shared_key *key,
                          struct ps_error *err)
{
    struct ps_transport transport = {
        .context = tcp, .dial = dial, .send = send_message, .close = close_peer, .flush = flush};
    *tcp = (struct ps_tcp_transport){.transport = transport, .clock_ms = ps_clock_ms()};
    ps_buffer_extend(&tcp->head, PS_HEAD_SIZE_MAX);
    tcp->loop = ps_buffer_check(&tcp->head, err) == 0 ? ps_loop_new(key, err) : NULL;
    return tcp->loop ? 0 : -1;
}

void ps_tcp_transport_close(struct ps_tcp_transport *tcp)
{
    ps_loop_free(tcp->loop);
    ps_buffer_free(&tcp->head);
    tcp->loop = NULL;
}

static enum ps_tcp_transport_event take_event(struct ps_tcp_transport *tcp, struct ps_input *input,
                                              bool may_wait)
{
    struct ps_loop_event event = {PS_LOOP_TIMEOUT};
    if (tcp->now_ms < tcp->tick_at_ms)
        event =
            ps_loop_next(tcp->loop, may_wait ? tcp->clock_ms + tcp->tick_at_ms - tcp->now_ms : 0);
    double clock_ms = ps_clock_ms(), passed_ms = clock_ms - tcp->clock_ms;
    tcp->now_ms += passed_ms < SUSPENDED_MS ? passed_ms : PS_TICK_MS;
    tcp->clock_ms = clock_ms;
    *input = (struct ps_input){PS_INPUT_CLOSED, tcp->now_ms, event.peer, .address = event.address,
                               .cause = event.cause};
    if (event.kind == PS_LOOP_TIMEOUT && !may_wait && tcp->now_ms < tcp->tick_at_ms)
        return PS_TCP_IDLE;
    if (event.kind == PS_LOOP_TIMEOUT) {
        input->kind = PS_INPUT_TICK;
        tcp->tick_count++;
        tcp->tick_at_ms = tcp->now_ms + PS_TICK_MS;
    } else if (event.kind == PS_LOOP_OPENED) {
        input->kind = PS_INPUT_OPENED;
    } else if (event.kind == PS_LOOP_FRAME &&
               ps_message_get(&input->message, event.frame.head, event.frame.body)) {
        input->kind = PS_INPUT_MESSAGE;
    } else if (event.kind == PS_LOOP_FRAME) {
        ps_loop_close(tcp->loop, event.peer);
        ps_error_set(&tcp->cause, PS_ERROR_PASSING, "it sent a malformed message");
        input->cause = &tcp->cause;
    }
    if (event.kind == PS_LOOP_WOKEN)
        return PS_TCP_WOKEN;
    return event.kind == PS_LOOP_REFUSED ? PS_TCP_REFUSED : PS_TCP_INPUT;
}

enum ps_tcp_transport_event ps_tcp_transport_next(struct ps_tcp_transport *tcp,
                                                  struct ps_input *input)
{
    return take_event(tcp, input, true);
}

enum ps_tcp_transport_event ps_tcp_transport_poll(struct ps_tcp_transport *tcp,
                                                  struct ps_input *input)
{
    return take_event(tcp, input, false);
}
