/* Network addresses as text: `host:port` or `[v6]:port`, where the host may be empty. These are
 * plain values, and no function here looks a name up. */
#pragma once

#include "base/error.h"

struct ps_address {
    char text[272];
};

struct ps_address_parts {
    char host[256];
    unsigned port;
};

PS_MUST_CHECK int ps_address_split(struct ps_address_parts *parts, const char *address,
                                   struct ps_error *err);
struct ps_address ps_address_join(const char *host, unsigned port);

/* Whether a host, as a socket reports it, means every interface. */
bool ps_host_is_wildcard(const char *host);

/* Whether the host is `localhost` or a numeric loopback address. */
bool ps_host_is_loopback(const char *host);

/* Fills in the missing parts of an address from `base`: the host of ":2222", and all of "". */
struct ps_address ps_address_complete(const char *address, const char *base);
