/* One TCP connection: a secure channel on a non-blocking socket. It is private to the event loop,
 * which owns it and may lend it to one pool thread at a time. */
#pragma once

#include "net/secure_channel.h"
#include "net/socket.h"

enum ps_connection_state {
    PS_CONNECTION_DIALLING,
    PS_CONNECTION_HANDSHAKE, /* an accepted connection stays so until its first frame */
    PS_CONNECTION_OPEN,
    PS_CONNECTION_CLOSING, /* by its owner; it sends what is left, and awaits the peer's EOF */
};

enum { PS_QUEUED_MAX = 8, PS_QUEUED_HEAD_SIZE_MAX = 64, PS_LARGE_BODY_SIZE = 16 << 10 };

/* A frame that is not sealed yet. */
struct ps_queued_frame {
    uint8_t head[PS_QUEUED_HEAD_SIZE_MAX];
    size_t head_size;
    struct ps_span body;
};

struct ps_connection {
    struct ps_connection *next; /* while it is forwarded to another loop */
    int descriptor;
    enum ps_connection_state state;
    bool is_accepted;
    bool is_unauthenticated; /* accepted, and the peer has not yet proven the key */
    uint8_t host_hash;       /* of an accepted peer */
    bool is_answered;        /* its handshake message was valid, though perhaps replayed */
    uint32_t interest;       /* what epoll watches it for */
    double deadline_ms;      /* unless it is open */
    struct ps_address address;
    struct ps_dial dial;
    struct ps_channel *channel;
    uint32_t peer;

    struct ps_queued_frame queued[PS_QUEUED_MAX];
    size_t queued_count;

    bool is_stalled;             /* back-pressure stopped the reading, so frames may be buffered */
    bool has_large_frames;       /* its last frame had a body of PS_LARGE_BODY_SIZE */
    bool has_read_ahead;         /* since the last poll, so this readiness has had its read */
    enum ps_channel_event event; /* found by ps_connection_read_ahead, or PS_CHANNEL_WANT_READ */
    struct ps_frame frame;
    struct ps_error cause;
};

PS_MUST_CHECK struct ps_connection *ps_connection_new(struct ps_channel_config config,
                                                      struct ps_error *err);
void ps_connection_free(struct ps_connection *c);

/* Dials the host's next address, and leaves the previous socket for the caller to close. On failure
 * the connection keeps that socket, and errno says why the last address failed. */
PS_MUST_CHECK int ps_connection_dial_next(struct ps_connection *c, struct ps_error *err);

/* Whether the connection is dialling, and its host has another address. */
bool ps_connection_has_next_address(const struct ps_connection *c);

/* Seals the frame behind those that are queued. */
void ps_connection_send(struct ps_connection *c, struct ps_frame frame);

/* Defers sealing to a later send or flush, which must come while the body is valid. Returns false
 * if the frame is too small to gain from that, or the queue is full. */
bool ps_connection_queue(struct ps_connection *c, struct ps_frame frame);

/* Reads until the channel has an event or the socket is empty, and keeps the event for
 * ps_connection_next. */
void ps_connection_read_ahead(struct ps_connection *c);

/* Like ps_channel_next, but it yields no new frame under back-pressure. */
enum ps_channel_event ps_connection_next(struct ps_connection *c, struct ps_frame *frame,
                                         struct ps_error *err);

/* Seals what is queued, and sends what the socket takes. A broken socket shows when it is next
 * read. */
void ps_connection_flush(struct ps_connection *c);

/* Reads once for the channel. Returns 1 if bytes came, 0 if none are there yet, or -1. */
int ps_connection_receive(struct ps_connection *c, struct ps_error *err);

/* Reads and drops what is there. Returns false once the peer has closed. */
bool ps_connection_discard(struct ps_connection *c);

bool ps_connection_has_delivered(const struct ps_connection *c);

/* We stop reading from a peer that does not read its replies, which bounds our send buffer. */
bool ps_connection_has_backpressure(const struct ps_connection *c);

/* The epoll events that the connection waits for. */
uint32_t ps_connection_interest(const struct ps_connection *c);
