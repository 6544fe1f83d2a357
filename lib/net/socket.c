#include "net/socket.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PROBE_AFTER_S = 60, PROBE_EVERY_S = 30, PROBE_COUNT = 8 };
enum { SOCKET_TYPE = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC };

static void set_option(int descriptor, int level, int name, int value)
{
    setsockopt(descriptor, level, name, &value, sizeof value);
}

static bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 ==
               IN_LOOPBACKNET;
    if (address->sa_family != AF_INET6)
        return false;
    const struct in6_addr *host = &((const struct sockaddr_in6 *)address)->sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(host) ||
           (IN6_IS_ADDR_V4MAPPED(host) && host->s6_addr[12] == IN_LOOPBACKNET);
}

static void set_tcp_options(int descriptor, const struct sockaddr *peer)
{
    set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, 1);

    /* A machine that loses power closes nothing, so only keepalive tells a server of it. */
    set_option(descriptor, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(descriptor, IPPROTO_TCP, TCP_KEEPIDLE, PROBE_AFTER_S);
    set_option(descriptor, IPPROTO_TCP, TCP_KEEPINTVL, PROBE_EVERY_S);
    set_option(descriptor, IPPROTO_TCP, TCP_KEEPCNT, PROBE_COUNT);

    /* Loopback has no queue to protect, and where the system's default is BBR, its pacing takes a
     * fifth of a transfer's time. Reno does not pace, and any process may choose it. */
    if (is_loopback(peer))
        setsockopt(descriptor, IPPROTO_TCP, TCP_CONGESTION, "reno", sizeof "reno");
}

static int resolve(struct addrinfo **found, const char *address, int flags, struct ps_error *err)
{
    struct ps_address_parts parts;
    if (ps_address_split(&parts, address, err) < 0)
        return -1;
    char port[8];
    snprintf(port, sizeof port, "%u", parts.port);
    const struct addrinfo hints = {.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    int status = getaddrinfo(*parts.host ? parts.host : NULL, port, &hints, found);
    if (status != 0)
        return ps_fail_transient(err, "cannot find the host %s: %s", parts.host,
                                 gai_strerror(status));
    return 0;
}

static struct ps_address name_of(int descriptor, int (*get)(int, __SOCKADDR_ARG, socklen_t *))
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    get(descriptor, (struct sockaddr *)&address, &size);
    char host[128] = "?", port[8] = "0";
    getnameinfo((const struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    bool is_mapped = strncmp(host, "::ffff:", 7) == 0 && strchr(host, '.');
    return ps_address_join(host + (is_mapped ? 7 : 0), (unsigned)strtoul(port, NULL, 10));
}

static int close_failed(int descriptor)
{
    int cause = errno;
    close(descriptor);
    errno = cause;
    return -1;
}

static int listen_on(const struct addrinfo *candidate)
{
    int descriptor = socket(candidate->ai_family, SOCKET_TYPE, 0);
    if (descriptor < 0)
        return -1;
    set_option(descriptor, SOL_SOCKET, SO_REUSEADDR, 1);
    if (candidate->ai_family == AF_INET6)
        set_option(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(descriptor, candidate->ai_addr, candidate->ai_addrlen) < 0 ||
        listen(descriptor, SOMAXCONN) < 0)
        return close_failed(descriptor);
    return descriptor;
}

int ps_socket_listen(const char *address, struct ps_address *bound, struct ps_error *err)
{
    struct addrinfo *all;
    if (resolve(&all, address, AI_PASSIVE, err) < 0)
        return -1;
    /* For every interface, IPv6 goes first, as that socket takes IPv4 too. A port in use ends the
     * search: under another family it would be a second server behind the same name. */
    int descriptor = -1;
    errno = 0;
    for (int pass = *address == ':' ? 0 : 1; pass < 2; pass++)
        for (const struct addrinfo *candidate = all; candidate; candidate = candidate->ai_next)
            if (descriptor < 0 && errno != EADDRINUSE &&
                (pass == 1 || candidate->ai_family == AF_INET6))
                descriptor = listen_on(candidate);
    bool is_taken = descriptor < 0 && errno == EADDRINUSE;
    if (descriptor >= 0)
        *bound = name_of(descriptor, getsockname);
    else
        ps_error_set_errno(err, "cannot listen on %s", address);
    if (is_taken)
        ps_error_append(err, "; stop what uses that port, or choose another with --listen");
    freeaddrinfo(all);
    return descriptor;
}

int ps_socket_accept(int listener, struct ps_address *remote)
{
    struct sockaddr_storage address = {0};
    int descriptor = accept4(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address},
                             SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (descriptor >= 0) {
        set_tcp_options(descriptor, (struct sockaddr *)&address);
        *remote = name_of(descriptor, getpeername);
    }
    return descriptor;
}

int ps_dial_start(struct ps_dial *dial, const char *address, struct ps_error *err)
{
    int result = resolve(&dial->all, address, 0, err);
    dial->next = dial->all;
    return result;
}

int ps_dial_next(struct ps_dial *dial)
{
    while (dial->next) {
        const struct addrinfo *candidate = dial->next;
        dial->next = candidate->ai_next;
        int descriptor = socket(candidate->ai_family, SOCKET_TYPE, 0);
        if (descriptor < 0)
            continue;
        set_tcp_options(descriptor, candidate->ai_addr);
        if (connect(descriptor, candidate->ai_addr, candidate->ai_addrlen) == 0 ||
            errno == EINPROGRESS)
            return descriptor;
        close_failed(descriptor);
    }
    return -1;
}

int ps_dial_error(int descriptor)
{
    int cause = 0;
    if (getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause}) < 0)
        return errno;
    /* Dialling a free local port can get that very port as the source, and so reach itself. */
    if (cause == 0 &&
        strcmp(name_of(descriptor, getsockname).text, name_of(descriptor, getpeername).text) == 0) {
        setsockopt(descriptor, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                   sizeof(struct linger));
        return ECONNREFUSED;
    }
    return cause;
}

void ps_dial_free(struct ps_dial *dial)
{
    if (dial->all)
        freeaddrinfo(dial->all);
    *dial = (struct ps_dial){0};
}
