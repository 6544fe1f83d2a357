/* A small HTTP server on libmicrohttpd. It is the module `http`, so that a process that serves
 * nothing loads neither that library nor GnuTLS.
 *
 * Anyone may connect, so everything is bounded. A connection carries one request and has a
 * deadline, and when all slots are taken a new connection closes the oldest: idle or slow clients
 * cannot lock others out. The server has one thread, of low priority. */
#pragma once

#include "base/address.h"
#include "base/bytes.h"

enum {
    PS_HTTP_CONNECTIONS_MAX = 32,
    PS_HTTP_CONNECTION_MS = 10000,
    PS_HTTP_CONNECTION_SIZE = 16 << 10, /* for the headers of the request and of the response */
};

struct ps_http_response {
    unsigned status;
    const char *content_type;
    struct ps_span body; /* the server copies it */
};

struct ps_http_callbacks {
    void *context;
    /* Answers GET and HEAD, on the server's thread. The path has no query string. */
    struct ps_http_response (*get)(void *context, const char *path);
};

struct ps_http_server;

/* The module's symbol `ps_http_module`. */
struct ps_http_module {
    /* Listens at `address`, and gives the address with its actual port in `bound`. */
    struct ps_http_server *(*start)(const char *address, struct ps_address *bound,
                                    struct ps_http_callbacks callbacks, struct ps_error *err);
    /* Closes every connection, waits for the thread, and frees the server. */
    void (*stop)(struct ps_http_server *server);
};
