#include "runtime/server/tcp_server.h"

static void *place(void *context, ps_peer peer, const struct ps_message *message)
{
    return ps_server_body_target(context, peer, message);
}

int ps_tcp_server_open(struct ps_tcp_server *s, struct ps_tcp_transport *tcp, size_t thread_count,
                       struct ps_coordinator_client_config config, struct ps_error *err)
{
    s->pool = thread_count > 1 ? ps_thread_pool_new(thread_count, err) : NULL;
    if (thread_count > 1 && !s->pool)
        return -1;
    s->server = ps_server_new(tcp->transport, ps_thread_pool_parallel_for(s->pool), config, err);
    if (!s->server)
        return -1;
    ps_loop_set_thread_pool(tcp->loop, s->pool);
    ps_tcp_transport_set_body_target(tcp, place, s->server);
    return 0;
}

enum ps_tcp_transport_event ps_tcp_server_next(struct ps_tcp_server *s,
                                               struct ps_tcp_transport *tcp, struct ps_input *input)
{
    while (ps_server_has_idle_work(s->server)) {
        enum ps_tcp_transport_event event = ps_tcp_transport_poll(tcp, input);
        if (event != PS_TCP_IDLE)
            return event;
        ps_server_do_idle_work(s->server, tcp->now_ms);
    }
    return ps_tcp_transport_next(tcp, input);
}

void ps_tcp_server_close(struct ps_tcp_server *s, struct ps_tcp_transport *tcp)
{
    if (s->server)
        ps_tcp_transport_set_body_target(tcp, NULL,
                                         NULL); /* the port may still read while it flushes */
    ps_server_free(s->server);
    if (s->pool)
        ps_loop_set_thread_pool(tcp->loop, NULL);
    ps_thread_pool_free(s->pool);
    *s = (struct ps_tcp_server){0};
}
