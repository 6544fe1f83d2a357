/* A channel on a socket. Private to the loop. */
#pragma once

#include "net/channel.h"
#include "net/socket.h"

enum ps_link_state {
    PS_LINK_DIALLING,
    PS_LINK_GREETING, /* for one that we accepted, until its first frame */
    PS_LINK_OPEN,
    PS_LINK_PARTING, /* its owner has let go; it delivers what it holds, and waits for the peer's
                        end */
};

struct ps_link {
    struct ps_link *next; /* on its way to another loop */
    int descriptor;
    enum ps_link_state state;
    bool is_accepted;
    uint32_t interest;  /* what epoll watches it for */
    double deadline_ms; /* unless it is open */
    struct ps_address address;
    struct ps_dial dial;
    struct ps_channel *channel;
};

PS_MUST_CHECK struct ps_link *ps_link_new(struct ps_channel_terms terms, struct ps_error *err);
void ps_link_free(struct ps_link *link);

/* Sends what the socket takes. A broken socket shows when it is next read. */
void ps_link_flush(struct ps_link *link);

/* Reads once for the channel. Returns 1 if bytes came, 0 if none are there yet, or -1. */
int ps_link_receive(struct ps_link *link, struct ps_error *err);

/* Reads and drops what is there. Returns false once the peer has closed. */
bool ps_link_discard(struct ps_link *link);

bool ps_link_has_delivered(const struct ps_link *link);

/* A peer that does not read its replies is not read either, which bounds what we hold for it. */
bool ps_link_is_clogged(const struct ps_link *link);

uint32_t ps_link_interest(const struct ps_link *link);
