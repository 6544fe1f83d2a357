/* Runs the parameter server's state machine (server/server.h) on a TCP port, with a thread pool
 * for its updates and for the port's encryption. It belongs to the port's thread. */
#pragma once

#include "rpc/tcp_transport.h"
#include "server/server.h"

/* Starts zeroed. */
struct ps_tcp_server {
    struct ps_server *server;
    struct ps_thread_pool *pool;
};

/* Starts the pool's threads. Even if this fails, close the server, and then the port. */
PS_MUST_CHECK int ps_tcp_server_open(struct ps_tcp_server *server, struct ps_tcp_transport *tcp,
                                     size_t thread_count,
                                     struct ps_coordinator_client_config config,
                                     struct ps_error *err);
void ps_tcp_server_close(struct ps_tcp_server *server, struct ps_tcp_transport *tcp);

/* As ps_tcp_transport_next, but the server does its idle work before the thread sleeps. */
enum ps_tcp_transport_event ps_tcp_server_next(struct ps_tcp_server *server,
                                               struct ps_tcp_transport *tcp,
                                               struct ps_input *input);
