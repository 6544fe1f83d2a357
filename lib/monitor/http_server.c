#include "monitor/http_server.h"

#include "net/socket.h"
#include "os/clock.h"
#include "os/thread.h"

#include <errno.h>
#include <math.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum { ACCEPT_PAUSE_MS = 100 };

/* libmicrohttpd's own limits would turn new connections away, and its timeout starts again with
 * each byte. So we accept the connections, and keep their deadlines. */
struct ps_http_server {
    struct ps_http_callbacks callbacks;
    int listener;
    struct MHD_Daemon *daemon;
    struct ps_thread thread;
    atomic_bool is_stopping;
    double accept_at_ms;
    struct slot {
        int descriptor;
        double deadline_ms; /* 0 if the slot is free */
    } slots[PS_HTTP_CONNECTIONS_MAX];
};

/* The daemon owns the socket, and closes it on seeing the shutdown. */
static void evict(struct slot *slot)
{
    if (slot->deadline_ms > 0)
        shutdown(slot->descriptor, SHUT_RDWR);
    slot->deadline_ms = 0;
}

/* The daemon calls this function before it closes a socket, so no slot has a stale descriptor. */
static void track_connection(void *context, struct MHD_Connection *connection, void **unused,
                             enum MHD_ConnectionNotificationCode change)
{
    struct ps_http_server *server = context;
    int descriptor =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    struct slot *oldest = server->slots;
    for (struct slot *slot = oldest; slot < server->slots + PS_HTTP_CONNECTIONS_MAX; slot++) {
        if (slot->descriptor == descriptor)
            slot->deadline_ms = 0;
        if (slot->deadline_ms < oldest->deadline_ms)
            oldest = slot;
    }
    if (change == MHD_CONNECTION_NOTIFY_STARTED) {
        evict(oldest);
        *oldest = (struct slot){descriptor, ps_clock_ms() + PS_HTTP_CONNECTION_MS};
    }
}

static enum MHD_Result respond(void *context, struct MHD_Connection *connection, const char *path,
                               const char *method, const char *version, const char *upload,
                               size_t *upload_size, void **unused)
{
    const struct ps_http_server *server = context;
    struct ps_http_response answer = {MHD_HTTP_METHOD_NOT_ALLOWED, "text/plain"};
    if (strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0)
        answer = server->callbacks.get(server->callbacks.context, path);
    struct MHD_Response *response = MHD_create_response_from_buffer(
        answer.body.size, (void *)answer.body.data, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, "Content-Type", answer.content_type);
    MHD_add_response_header(response, "Allow", "GET, HEAD");
    MHD_add_response_header(response, "Connection", "close");
    enum MHD_Result result = MHD_queue_response(connection, answer.status, response);
    MHD_destroy_response(response);
    return result;
}

static void accept_connection(struct ps_http_server *server)
{
    const struct sockaddr_in anyone = {.sin_family = AF_INET}; /* no handler asks who it is */
    int descriptor = ps_socket_accept(server->listener, &(struct ps_address){""});
    if (descriptor >= 0)
        MHD_add_connection(server->daemon, descriptor, (const void *)&anyone, sizeof anyone);
    else if (errno != EAGAIN && errno != ECONNABORTED) /* such as a lack of descriptors */
        server->accept_at_ms = ps_clock_ms() + ACCEPT_PAUSE_MS;
}

/* Evicts the connections that are past their deadline. Returns when to look again. */
static double expire_connections(struct ps_http_server *server, double now_ms)
{
    MHD_UNSIGNED_LONG_LONG wait_ms;
    double next_ms = server->accept_at_ms > now_ms ? server->accept_at_ms : INFINITY;
    if (MHD_get_timeout(server->daemon, &wait_ms) == MHD_YES)
        next_ms = fmin(next_ms, now_ms + (double)wait_ms);
    for (struct slot *slot = server->slots; slot < server->slots + PS_HTTP_CONNECTIONS_MAX;
         slot++) {
        if (slot->deadline_ms > now_ms)
            next_ms = fmin(next_ms, slot->deadline_ms);
        else
            evict(slot);
    }
    return next_ms;
}

static void serve(void *context)
{
    struct ps_http_server *server = context;
    int events = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    ps_thread_lower_priority();
    while (!server->is_stopping) {
        double now_ms = ps_clock_ms();
        int listener = now_ms >= server->accept_at_ms ? server->listener : -1;
        struct pollfd watched[] = {{listener, POLLIN}, {events, POLLIN}};
        poll(watched, PS_COUNT_OF(watched), ps_clock_timeout(expire_connections(server, now_ms)));
        if (watched[0].revents)
            accept_connection(server);
        MHD_run(server->daemon);
    }
}

static void stop(struct ps_http_server *server)
{
    server->is_stopping = true;
    shutdown(server->listener, SHUT_RDWR); /* wakes the thread */
    ps_thread_join(&server->thread);
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    close(server->listener);
    free(server);
}

static struct ps_http_server *start(const char *address, struct ps_address *bound,
                                    struct ps_http_callbacks callbacks, struct ps_error *err)
{
    struct ps_http_server *server = ps_allocate(1, sizeof *server, err);
    int listener = server ? ps_socket_listen(address, bound, err) : -1;
    if (listener < 0) {
        free(server);
        return NULL;
    }
    server->listener = listener;
    server->callbacks = callbacks;
    server->daemon = MHD_start_daemon(MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL,
                                      respond, server, MHD_OPTION_NOTIFY_CONNECTION,
                                      track_connection, server, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
                                      (size_t)PS_HTTP_CONNECTION_SIZE, MHD_OPTION_END);
    if (!server->daemon)
        ps_error_set_errno(err, "cannot start the HTTP server");
    else if (ps_thread_start(&server->thread, serve, server, err) == 0)
        return server;
    stop(server);
    return NULL;
}

const struct ps_http_module ps_http_module = {start, stop};
