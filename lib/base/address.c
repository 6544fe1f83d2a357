#include "base/address.h"

#include "base/text.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <strings.h>

int ps_address_split(struct ps_address_parts *parts, const char *address, struct ps_error *err)
{
    const char *colon = strrchr(address, ':'), *host = address;
    size_t size = colon ? (size_t)(colon - address) : 0;
    bool has_brackets = size >= 2 && host[0] == '[' && host[size - 1] == ']';
    if (has_brackets) {
        host++;
        size -= 2;
    }
    uint64_t port;
    if (!colon || !ps_text_to_u64(colon + 1, &port) || port > 65535 || size >= sizeof parts->host ||
        strcspn(host, has_brackets ? "[] /" : "[] /:") < size)
        return ps_fail_usage(err, "`%s` is not a valid address: expected host:port or [v6]:port",
                             address);
    snprintf(parts->host, sizeof parts->host, "%.*s", (int)size, host);
    parts->port = (unsigned)port;
    return 0;
}

struct ps_address ps_address_join(const char *host, unsigned port)
{
    struct ps_address address;
    snprintf(address.text, sizeof address.text, strchr(host, ':') ? "[%.255s]:%u" : "%.255s:%u",
             host, port);
    return address;
}

bool ps_host_is_wildcard(const char *host)
{
    return !*host || strcmp(host, "::") == 0 || strcmp(host, "0.0.0.0") == 0;
}

bool ps_host_is_loopback(const char *host)
{
    struct in_addr v4;
    struct in6_addr v6;
    if (inet_aton(host, &v4)) /* it takes short forms such as 127.1, as the resolver does */
        return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
    if (inet_pton(AF_INET6, host, &v6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&v6) ||
               (IN6_IS_ADDR_V4MAPPED(&v6) && v6.s6_addr[12] == IN_LOOPBACKNET);
    return strcasecmp(host, "localhost") == 0;
}

struct ps_address ps_address_complete(const char *address, const char *base)
{
    struct ps_address_parts parts, defaults;
    struct ps_error ignored;
    if (*address == ':' && ps_address_split(&parts, address, &ignored) == 0 &&
        ps_address_split(&defaults, base, &ignored) == 0)
        return ps_address_join(defaults.host, parts.port);
    struct ps_address result;
    snprintf(result.text, sizeof result.text, "%s", *address ? address : base);
    return result;
}
