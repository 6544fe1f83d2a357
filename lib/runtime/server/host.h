/* A server on a wire, with the threads that help it. */
#pragma once

#include "rpc/tcp_port.h"
#include "server/server.h"

/* Starts zeroed. */
struct ps_shop {
    struct ps_server *server;
    struct ps_pool *pool;
};

/* Whether it fails or not, it must be closed, before the wire is. It starts threads. */
PS_MUST_CHECK int ps_shop_open(struct ps_shop *shop, struct ps_wire *wire, size_t thread_count,
                               struct ps_tether_terms terms, struct ps_error *err);
void ps_shop_close(struct ps_shop *shop, struct ps_wire *wire);
