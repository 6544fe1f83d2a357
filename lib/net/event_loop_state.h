/* What the loop's files share:
 *
 *     loop.c         its links, from dialling to parting
 *     loop_door.c    those who dial us, until they have proven the key
 *     loop_events.c  what the sockets bring, into events */
#pragma once

#include "net/busy_poll.h"
#include "net/connection_batch.h"
#include "net/loop.h"

#include <pthread.h>

enum {
    PS_LOOP_HANDSHAKE_MS = 10000,
    PS_LOOP_CONNECT_MS =
        2000, /* for an address to connect while another waits; one SYN may be lost */
    PS_LOOP_SWEEP_MS = 100,
};

/* What epoll reports, besides peers. */
#define PS_LOOP_NO_PEER UINT32_MAX
#define PS_LOOP_LISTENER (UINT32_MAX - 1)
#define PS_LOOP_WAKER (UINT32_MAX - 2)
#define PS_LOOP_WATCHED (UINT32_MAX - 3)

struct ps_loop {
    const struct ps_key *key;
    unsigned ciphers;
    int epoll, waker, listener;
    struct ps_connection **links; /* by peer */
    size_t link_capacity;
    struct ps_loop *forwards[UINT8_MAX + 1];
    size_t strangers_max;
    double sweep_ms; /* when to look for links past their deadline */

    struct ps_body_placer placer;
    struct ps_pool *pool;
    struct ps_connection_batch unsettled;

    struct ps_busy_poll waiter;
    struct epoll_event ready[PS_READY_MAX];
    int ready_count, ready_position;
    uint32_t visited; /* the peer whose frames are being handed out */
    bool may_receive; /* once a visit, so that no peer starves the others */
    struct ps_address address;
    struct ps_error cause;

    pthread_mutex_t lock;
    struct ps_connection *arrivals; /* from another loop */
};

/* loop.c */

/* As epoll_ctl. */
int ps_loop_epoll_ctl(struct ps_loop *loop, int operation, int descriptor, uint32_t interest,
                      uint32_t tag);
PS_MUST_CHECK struct ps_connection *ps_loop_new_connection(const struct ps_loop *loop,
                                                           bool is_initiator, uint8_t service,
                                                           struct ps_error *err);
/* Takes over the link, even if it fails. */
int ps_loop_add(struct ps_loop *loop, struct ps_connection *link, uint32_t *peer,
                struct ps_error *err);
/* Starts the time that a link has to open, or for its present address to connect. */
void ps_loop_start_timeout(struct ps_loop *loop, struct ps_connection *link);
struct ps_connection *ps_loop_detach(struct ps_loop *loop, uint32_t peer);
/* NULL if there is no such peer, or its owner has closed it. */
struct ps_connection *ps_loop_find_peer(const struct ps_loop *loop, uint32_t peer);
void ps_loop_flush_peer(struct ps_loop *loop, uint32_t peer);

/* loop_door.c */

void ps_loop_accept(struct ps_loop *loop);
/* The stranger has proven the key. It may now leave for another loop. */
void ps_loop_admit(struct ps_loop *loop, uint32_t peer);
void ps_loop_adopt_forwarded(struct ps_loop *loop);
