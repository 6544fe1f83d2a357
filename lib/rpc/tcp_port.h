/* A ps_port over real connections: messages into frames, and the loop's events into inputs.
 * It belongs to one thread, and must not move. */
#pragma once

#include "net/event_loop.h"
#include "proto/port.h"

#include <stdatomic.h>

/* Starts zeroed. */
struct ps_tcp_port {
    struct ps_loop *loop;
    struct ps_port port;
    struct ps_buffer head;
    double now_ms; /* it leaves out the times when this process was frozen */
    double clock_ms, tick_at_ms;
    struct ps_error cause;
    ps_body_target *body_target;
    void *target_context;
    atomic_uint tick_count; /* any thread may read it, to see that the loop turns */
};

enum ps_tcp_port_event {
    PS_TCP_INPUT,
    PS_TCP_WOKEN,
    PS_TCP_REFUSED, /* the input has the stranger's address, and the cause */
};

PS_MUST_CHECK int ps_tcp_port_open(struct ps_tcp_port *tcp, const struct ps_shared_key *key,
                                   struct ps_error *err);
void ps_tcp_port_close(struct ps_tcp_port *tcp);

/* For the connections that come afterwards. NULL ends it for all. */
void ps_tcp_port_place(struct ps_tcp_port *tcp, ps_body_target *body_target, void *context);

/* Waits no longer than to the next tick. The input holds until the next call. */
enum ps_tcp_port_event ps_tcp_port_next(struct ps_tcp_port *tcp, struct ps_input *input);
