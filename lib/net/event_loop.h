/* The event loop: one thread's encrypted connections, on epoll, as a queue of events. It knows no
 * message type. It is ours, and not a library's, because it decrypts bodies straight into their
 * destination. Only ps_loop_wake may be called from another thread.
 *
 * Peers are small numbers. A number is reused only after the caller has closed the peer or been
 * told that it closed. An incoming peer first appears, with a frame or by closing, once it has
 * proven the key. */
#pragma once

#include "base/address.h"
#include "net/secure_channel.h"
#include "os/thread_pool.h"

enum ps_loop_event_kind {
    PS_LOOP_TIMEOUT,
    PS_LOOP_WOKEN,  /* by ps_loop_wake, or by a watched descriptor */
    PS_LOOP_OPENED, /* a peer that we dialled is ready for frames */
    PS_LOOP_FRAME,
    PS_LOOP_CLOSED,
    PS_LOOP_REFUSED, /* an incoming connection failed the handshake */
};

/* Its pointers are valid until the next ps_loop_next, even if the peer is closed. */
struct ps_loop_event {
    enum ps_loop_event_kind kind;
    uint32_t peer;
    const char *address;
    struct ps_frame frame;
    const struct ps_error *cause; /* why it closed or was refused */
};

struct ps_loop;

/* The key is borrowed. */
PS_MUST_CHECK struct ps_loop *ps_loop_new(const struct ps_shared_key *key, struct ps_error *err);
void ps_loop_free(struct ps_loop *loop);

/* Accepts connections from a listening socket, and takes ownership of the socket. */
PS_MUST_CHECK int ps_loop_listen(struct ps_loop *loop, int listener, struct ps_error *err);

/* Hands authenticated connections that ask for the service to another thread's loop, which must
 * outlive this loop. */
void ps_loop_forward(struct ps_loop *loop, uint8_t service, struct ps_loop *other);

/* The loop reports PS_LOOP_WOKEN while the descriptor is readable. */
PS_MUST_CHECK int ps_loop_watch(struct ps_loop *loop, int descriptor, struct ps_error *err);

/* Both apply to later connections. The placer's `peer` is ignored. The pool is borrowed; its
 * threads encrypt and decrypt the frames of different peers in parallel. */
void ps_loop_set_body_placer(struct ps_loop *loop, struct ps_body_placer placer);
void ps_loop_set_thread_pool(struct ps_loop *loop, struct ps_thread_pool *pool);

/* Any thread may call this. */
void ps_loop_wake(struct ps_loop *loop);

/* PS_LOOP_OPENED or PS_LOOP_CLOSED follows. */
PS_MUST_CHECK int ps_loop_dial(struct ps_loop *loop, const char *address, uint8_t service,
                               uint32_t *peer, struct ps_error *err);

/* Never blocks. If the frame cannot be sent, the connection closes. */
void ps_loop_send(struct ps_loop *loop, uint32_t peer, struct ps_frame frame);

/* Sends the frames that their hints have deferred. ps_loop_next does so too, before it waits. */
void ps_loop_flush(struct ps_loop *loop);

/* Whether an open peer's bodies are encrypted, or only authenticated. */
enum ps_seal ps_loop_seal(const struct ps_loop *loop, uint32_t peer);

/* What was sent is still delivered. The peer gives no more events. */
void ps_loop_close(struct ps_loop *loop, uint32_t peer);

/* Waits for the next event, until a ps_clock_ms deadline. With a deadline in the past it polls
 * once, and neither spins nor sleeps. */
struct ps_loop_event ps_loop_next(struct ps_loop *loop, double deadline_ms);

/* Closes every peer. */
void ps_loop_close_all(struct ps_loop *loop);

/* Closes every peer, and waits up to a second until the peers have received what was sent. */
void ps_loop_shutdown(struct ps_loop *loop);
