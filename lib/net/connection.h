/* A channel on a socket. Private to the loop. */
#pragma once

#include "net/channel.h"
#include "net/socket.h"

enum ps_connection_state {
    PS_CONNECTION_DIALLING,
    PS_CONNECTION_HANDSHAKE, /* for one that we accepted, until its first frame */
    PS_CONNECTION_OPEN,
    PS_CONNECTION_CLOSING, /* its owner has let go; it delivers what it holds, and waits for the
                        peer's end */
};

enum { PS_QUEUED_MAX = 8, PS_QUEUED_HEAD_SIZE_MAX = 64, PS_LARGE_BODY_SIZE = 16 << 10 };

/* A frame that is not sealed yet. */
struct ps_queued_frame {
    uint8_t head[PS_QUEUED_HEAD_SIZE_MAX];
    size_t head_size;
    struct ps_span body;
};

struct ps_connection {
    struct ps_connection *next; /* on its way to another loop */
    int descriptor;
    enum ps_connection_state state;
    bool is_accepted;
    bool is_stranger;   /* it was accepted, and has not proven the key */
    uint8_t crowd;      /* of a stranger: a hash of its host */
    bool is_answered;   /* a stranger whose greeting was sound, though perhaps replayed */
    uint32_t interest;  /* what epoll watches it for */
    double deadline_ms; /* unless it is open */
    struct ps_address address;
    struct ps_dial dial;
    struct ps_channel *channel;
    uint32_t peer;

    struct ps_queued_frame queued[PS_QUEUED_MAX];
    size_t queued_count;

    bool is_held_up;             /* a clog ended its last visit, so its channel may hold frames */
    bool is_bulky;               /* its last frame had a body of PS_LARGE_BODY_SIZE */
    enum ps_channel_event event; /* that ps_connection_read_ahead found; else PS_CHANNEL_HUNGRY */
    struct ps_frame frame;
    struct ps_error cause;
};

PS_MUST_CHECK struct ps_connection *ps_connection_new(struct ps_channel_config config,
                                                      struct ps_error *err);
void ps_connection_free(struct ps_connection *link);

/* Moves on to the name's next address, and leaves the former socket to the caller; or fails and
 * keeps it. errno says why the last one failed. */
PS_MUST_CHECK int ps_connection_dial_next(struct ps_connection *link, struct ps_error *err);

/* Whether it is dialling, and the name has a further address. */
bool ps_connection_has_next_address(const struct ps_connection *link);

/* Seals the frame behind those that are queued. */
void ps_connection_send(struct ps_connection *link, struct ps_frame frame);

/* Leaves the sealing to a later call, which must come while the body holds. Returns false if the
 * frame is not worth that, or there is no room. */
bool ps_connection_queue(struct ps_connection *link, struct ps_frame frame);

/* Reads until the channel has news or the socket is empty, and keeps the news for
 * ps_connection_next. */
void ps_connection_read_ahead(struct ps_connection *link);

/* As ps_channel_next, but a clogged link stays hungry. */
enum ps_channel_event ps_connection_next(struct ps_connection *link, struct ps_frame *frame,
                                         struct ps_error *err);

/* Seals what is queued, and sends what the socket takes. A broken socket shows when it is next
 * read. */
void ps_connection_flush(struct ps_connection *link);

/* Reads once for the channel. Returns 1 if bytes came, 0 if none are there yet, or -1. */
int ps_connection_receive(struct ps_connection *link, struct ps_error *err);

/* Reads and drops what is there. Returns false once the peer has closed. */
bool ps_connection_discard(struct ps_connection *link);

bool ps_connection_has_delivered(const struct ps_connection *link);

/* A peer that does not read its replies is not read either, which bounds what we hold for it. */
bool ps_connection_has_backpressure(const struct ps_connection *link);

uint32_t ps_connection_interest(const struct ps_connection *link);
