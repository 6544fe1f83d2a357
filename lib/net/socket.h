/* Non-blocking TCP sockets: listening, accepting and connecting, over IPv4 and IPv6. Only the name
 * lookup blocks. The caller owns each descriptor that is returned. */
#pragma once

#include "base/address.h"

struct addrinfo;

/* Returns a listening socket, and its bound address. An empty host means every interface. */
PS_MUST_CHECK int ps_socket_listen(const char *address, struct ps_address *bound,
                                   struct ps_error *err);

/* Returns the next connection, or -1 with errno set. */
int ps_socket_accept(int listener, struct ps_address *remote);

/* An attempt to connect, which tries each address of a host name. Starts zeroed. */
struct ps_dial {
    struct addrinfo *all, *next;
};

/* Resolves the name afresh. A failed lookup is transient (PS_ERROR_PASSING). */
PS_MUST_CHECK int ps_dial_start(struct ps_dial *dial, const char *address, struct ps_error *err);

/* Returns a socket that becomes writable once it has connected or failed. When no address is left
 * it returns -1, with errno set if one was tried. */
int ps_dial_next(struct ps_dial *dial);

/* 0 if a socket from ps_dial_next has connected, or else an errno. */
int ps_dial_error(int descriptor);

void ps_dial_free(struct ps_dial *dial);
