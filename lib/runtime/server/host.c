#include "runtime/server/host.h"

static void run(void *context, size_t task_count, ps_pool_task *task, void *argument)
{
    ps_pool_run(context, task_count, task, argument);
}

static void *place(void *context, ps_peer peer, const struct ps_message *message)
{
    return ps_server_place(context, peer, message);
}

int ps_server_host_open(struct ps_server_host *shop, struct ps_tcp_port *wire, size_t thread_count,
                        struct ps_coordinator_client_config config, struct ps_error *err)
{
    if (thread_count > 1 && !(shop->pool = ps_pool_new(thread_count, err)))
        return -1;
    struct ps_crew crew = {thread_count, shop->pool, shop->pool ? run : NULL};
    if (!(shop->server = ps_server_new(wire->port, crew, config, err)))
        return -1;
    ps_loop_share(wire->loop, shop->pool);
    ps_tcp_port_place(wire, place, shop->server);
    return 0;
}

void ps_server_host_close(struct ps_server_host *shop, struct ps_tcp_port *wire)
{
    if (shop->server)
        ps_tcp_port_place(wire, NULL, NULL); /* the wire may still read while it parts */
    ps_server_free(shop->server);
    if (shop->pool)
        ps_loop_share(wire->loop, NULL);
    ps_pool_free(shop->pool);
    *shop = (struct ps_server_host){0};
}
