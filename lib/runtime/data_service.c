#include "runtime/data_service.h"

/* Returns as the `answer` callback does. */
static int answer(const struct ps_data_service *s, const struct ps_input *request,
                  struct ps_message *reply, struct ps_error *err)
{
    if (request->message.type != PS_MSG_FETCH_CHUNK)
        return s->answer(s->context, request, reply, err);
    const struct ps_msg_fetch_chunk *fetch = &request->message.fetch_chunk;
    struct ps_dataset *data = s->data[fetch->set];
    const struct ps_catalog *catalog = data ? ps_dataset_catalog(data) : NULL;
    if (!catalog || fetch->catalog_digest != ps_catalog_digest(catalog) ||
        fetch->chunk >= catalog->chunk_count)
        return 0; /* the worker has another job's catalog, and will join again */
    return ps_dataset_read(data, fetch->chunk, &reply->body, err) < 0 ? -1 : 1;
}

void ps_data_service_step(const struct ps_data_service *s, const struct ps_transport *transport,
                          const struct ps_input *input)
{
    if (input->kind == PS_INPUT_MESSAGE) {
        struct ps_message reply = {PS_MSG_DATA};
        struct ps_error err;
        int result = answer(s, input, &reply, &err);
        if (result > 0) {
            ps_transport_send(transport, input->peer, reply);
            return;
        }
        if (result < 0)
            ps_transport_refuse_fetch(transport, input->peer, &err);
        else
            ps_transport_close(transport, input->peer);
    }
    if (s->forget && input->kind != PS_INPUT_TICK)
        s->forget(s->context, input->peer);
}

static void run(void *context)
{
    struct ps_data_service *s = context;
    for (struct ps_input input; !s->is_closing;)
        if (ps_tcp_transport_next(&s->tcp, &input) == PS_TCP_INPUT)
            ps_data_service_step(s, &s->tcp.transport, &input);
}

int ps_data_service_start(struct ps_data_service *s, struct ps_role_process *process,
                          struct ps_error *err)
{
    if (ps_tcp_transport_open(&s->tcp, process->key, err) < 0)
        return -1;
    ps_loop_forward(process->tcp.loop, PS_SERVICE_DATA, s->tcp.loop);
    return ps_thread_start(&s->thread, run, s, err);
}

void ps_data_service_close(struct ps_data_service *s, struct ps_role_process *process)
{
    if (!s->tcp.loop)
        return;
    ps_loop_forward(process->tcp.loop, PS_SERVICE_DATA, NULL);
    s->is_closing = true;
    ps_loop_wake(s->tcp.loop);
    ps_thread_join(&s->thread);
    ps_tcp_transport_close(&s->tcp);
}
