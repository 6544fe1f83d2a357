/* A ps_transport over encrypted TCP connections. It encodes messages into the event loop's frames,
 * and turns the loop's events into inputs and ticks. It belongs to one thread, and must not move.
 */
#pragma once

#include "net/event_loop.h"
#include "proto/transport.h"

#include <stdatomic.h>

/* Starts zeroed. */
struct ps_tcp_transport {
    struct ps_loop *loop;
    struct ps_transport transport;
    struct ps_buffer head;
    double now_ms; /* leaves out the times when this process was suspended */
    double clock_ms, tick_at_ms;
    struct ps_error cause;
    ps_body_target *body_target;
    void *target_context;
    atomic_uint tick_count; /* any thread may read it, to see that the loop is not stuck */
};

enum ps_tcp_transport_event {
    PS_TCP_INPUT,
    PS_TCP_WOKEN,
    PS_TCP_REFUSED, /* a peer failed the handshake; the input has its address, and the cause */
    PS_TCP_IDLE,    /* only from ps_tcp_transport_poll: nothing is ready */
};

PS_MUST_CHECK int ps_tcp_transport_open(struct ps_tcp_transport *tcp,
                                        const struct ps_shared_key *key, struct ps_error *err);
void ps_tcp_transport_close(struct ps_tcp_transport *tcp);

/* Takes effect for the connections that open afterwards. NULL turns it off for all. */
void ps_tcp_transport_set_body_target(struct ps_tcp_transport *tcp, ps_body_target *body_target,
                                      void *context);

/* Waits no longer than to the next tick. The input is valid until the next call. */
enum ps_tcp_transport_event ps_tcp_transport_next(struct ps_tcp_transport *tcp,
                                                  struct ps_input *input);

/* Like ps_tcp_transport_next, but it never waits. Ticks still come when they are due. */
enum ps_tcp_transport_event ps_tcp_transport_poll(struct ps_tcp_transport *tcp,
                                                  struct ps_input *input);
