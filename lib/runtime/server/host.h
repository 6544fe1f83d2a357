/* A server on a wire, with the threads that help it. */
#pragma once

#include "rpc/tcp_port.h"
#include "server/server.h"

/* Starts zeroed. */
struct ps_server_host {
    struct ps_server *server;
    struct ps_pool *pool;
};

/* Whether it fails or not, it must be closed, before the wire is. It starts threads. */
PS_MUST_CHECK int ps_server_host_open(struct ps_server_host *shop, struct ps_tcp_port *wire,
                                      size_t thread_count,
                                      struct ps_coordinator_client_config config,
                                      struct ps_error *err);
void ps_server_host_close(struct ps_server_host *shop, struct ps_tcp_port *wire);
