#include "runtime/server/server_thread.h"

#include <math.h>

static void run(void *context)
{
    struct ps_server_thread *t = context;
    const struct ps_outcome *ending = ps_server_outcome(t->server.server);
    for (struct ps_input input; !t->is_closing && ending->kind == PS_RUNNING;)
        if (ps_tcp_server_next(&t->server, &t->tcp, &input) == PS_TCP_INPUT)
            ps_server_step(t->server.server, &input);
    if (ending->kind == PS_ROLE_FAILED)
        t->failure = &ending->error;
    ps_loop_wake(t->process->tcp.loop);
    ps_loop_close_all(t->tcp.loop);
}

int ps_server_thread_start(struct ps_server_thread *t, struct ps_role_process *process,
                           size_t pool_size, struct ps_error *err)
{
    t->process = process;
    t->address = ps_role_process_local_address(process->bound.text);
    /* The log is silent, because the coordinator reports whatever this server could. */
    struct ps_coordinator_client_config config = {.address = t->address.text,
                                                  .role = PS_ROLE_CHIEF,
                                                  .name = process->name,
                                                  .detail = "",
                                                  .wait_ms = INFINITY,
                                                  .log = &ps_log_null};
    if (ps_tcp_transport_open(&t->tcp, process->key, err) < 0 ||
        ps_tcp_server_open(&t->server, &t->tcp, pool_size, config, err) < 0)
        return -1;
    /* The service manager's watchdog does not cover the data service, which may wait long for a
     * ps:// source. */
    ps_notifier_watch(process->notifier, &t->tcp.tick_count);
    ps_loop_forward(process->tcp.loop, PS_SERVICE_STORE, t->tcp.loop);
    return ps_thread_start(&t->thread, run, t, err);
}

void ps_server_thread_close(struct ps_server_thread *t)
{
    if (!t->tcp.loop)
        return;
    ps_loop_forward(t->process->tcp.loop, PS_SERVICE_STORE, NULL);
    t->is_closing = true;
    ps_loop_wake(t->tcp.loop);
    ps_thread_join(&t->thread);
    ps_tcp_server_close(&t->server, &t->tcp);
    ps_tcp_transport_close(&t->tcp);
}
