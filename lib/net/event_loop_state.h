/* The event loop's private state, which its two files share:
 *
 *     event_loop.c           connections, from dialling to closing
 *     event_loop_dispatch.c  incoming connections, socket readiness and deadlines, as events */
#pragma once

#include "net/connection.h"
#include "net/event_loop.h"
#include "os/thread_spin.h"

#include <pthread.h>
#include <sys/epoll.h>

enum {
    PS_LOOP_HANDSHAKE_MS = 10000,
    PS_LOOP_CONNECT_MS = 2000, /* for one of several addresses; allows one lost SYN */
    PS_LOOP_SWEEP_MS = 100,
    PS_READY_MAX = 64,
};

/* epoll tags that are not peers. */
#define PS_LOOP_NO_PEER UINT32_MAX
#define PS_LOOP_LISTENER (UINT32_MAX - 1)
#define PS_LOOP_WAKER (UINT32_MAX - 2)
#define PS_LOOP_WATCHED (UINT32_MAX - 3)

struct ps_loop {
    struct ps_channel_config channel_config; /* that of an accepted connection */
    int epoll, waker, listener;
    struct ps_connection **connections; /* by peer */
    size_t connection_capacity;
    struct ps_loop *forwards[UINT8_MAX + 1];
    size_t unauthenticated_max;
    double sweep_ms; /* when to look for connections past their deadline */

    struct ps_body_placer placer;
    struct ps_thread_pool *pool; /* as one thread cannot encrypt for many workers */
    struct ps_connection *unflushed[PS_READY_MAX]; /* each at most once */
    size_t unflushed_count;

    struct ps_spin_policy spin;
    /* Waits that skip spinning: after the next fruitless spin, and those left of this back-off. */
    unsigned backoff_count, skip_count;
    struct epoll_event ready[PS_READY_MAX];
    int ready_count, ready_position;
    uint32_t current; /* the peer whose frames are being handed out */
    bool may_receive; /* one read for each readiness, so that no peer starves the others */
    struct ps_address address;
    struct ps_error cause;

    pthread_mutex_t lock;
    struct ps_connection *forwarded; /* from another loop; guarded by `lock` */
};

/* As epoll_ctl. */
int ps_loop_epoll_ctl(struct ps_loop *loop, int operation, int descriptor, uint32_t interest,
                      uint32_t tag);
/* Takes ownership of the connection, even on failure. */
int ps_loop_add(struct ps_loop *loop, struct ps_connection *c, uint32_t *peer,
                struct ps_error *err);
/* Starts the timeout of the connection's state: to connect to its current address, to finish the
 * handshake, or to linger. */
void ps_loop_start_timeout(struct ps_loop *loop, struct ps_connection *c);
struct ps_connection *ps_loop_detach(struct ps_loop *loop, uint32_t peer);
/* NULL if there is no such peer, or its owner has closed it. */
struct ps_connection *ps_loop_find_peer(const struct ps_loop *loop, uint32_t peer);
void ps_loop_flush_peer(struct ps_loop *loop, uint32_t peer);
