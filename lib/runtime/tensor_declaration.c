#include "runtime/tensor_declaration.h"

#include "checkpoint/checkpoint.h"
#include "os/clock.h"

#include <poll.h>
#include <stdlib.h>

enum { PIECE_SIZE = 1 << 20, RETRY_MS = 100, SILENCE_MS = 10000 };

void ps_declaration_receiver_discard(struct ps_declaration_receiver *r)
{
    struct ps_error ignored;
    if (r->is_open)
        (void)!ps_replacement_close(&r->output, -1, PS_UNSYNCED, &ignored);
    r->is_open = false;
}

/* Returns a ps_declare_status, or -1. */
static int take_piece(struct ps_declaration_receiver *r, const struct ps_input *input,
                      struct ps_error *err)
{
    const struct ps_message *m = &input->message;
    if (r->is_open && r->sender != input->peer)
        return PS_DECLARE_BUSY;
    if (m->body.size == 0)
        return PS_DECLARE_CONTINUE;
    if (m->declare.offset == 0) {
        ps_declaration_receiver_discard(r);
        if (ps_replacement_open(&r->output, r->run, PS_DECLARATION_FILE, err) < 0)
            return -1;
        r->is_open = true;
        r->sender = input->peer;
        r->size = 0;
    }
    if (!r->is_open || m->declare.offset != r->size)
        return PS_DECLARE_BUSY; /* so it starts over */
    r->heard_at_ms = input->now_ms;
    r->size += m->body.size;
    if (ps_file_write(&r->output.file, m->body.data, m->body.size, err) < 0)
        return -1;
    if (r->size < m->declare.total_size)
        return PS_DECLARE_CONTINUE;
    r->is_open = false;
    struct ps_checkpoint *checkpoint = ps_checkpoint_open_at(r->output.temporary, err);
    int result = checkpoint ? ps_checkpoint_verify(checkpoint, NULL, err) : -1;
    ps_checkpoint_close(checkpoint);
    r->is_done = ps_replacement_close(&r->output, result, PS_SYNCED, err) == 0;
    return r->is_done ? PS_DECLARE_DONE : -1;
}

/* Servers that join meanwhile are kept waiting. */
static int take_message(struct ps_declaration_receiver *r, const struct ps_input *input,
                        struct ps_error *err)
{
    const struct ps_message *m = &input->message;
    if (m->type == PS_MSG_JOIN && m->join.role == PS_ROLE_SERVER)
        return 0;
    int status = m->type == PS_MSG_DECLARE ? take_piece(r, input, err) : 0;
    struct ps_message reply = {PS_MSG_PONG};
    if (status < 0)
        reply = ps_refusal(err->text);
    else if (m->type == PS_MSG_DECLARE)
        reply = (struct ps_message){PS_MSG_DECLARE_ACK,
                                    .declare_ack.status = (enum ps_declare_status)status};
    else if (m->type != PS_MSG_PING)
        reply = ps_refusal("the job has no --model, and waits for a worker of libps's API to "
                           "declare its tensors");
    ps_transport_send(r->transport, input->peer, reply);
    return status < 0 ? -1 : 0;
}

int ps_declaration_receiver_step(struct ps_declaration_receiver *r, const struct ps_input *input,
                                 struct ps_error *err)
{
    if (input->kind == PS_INPUT_MESSAGE)
        return take_message(r, input, err);
    if (input->now_ms - r->heard_at_ms > r->wait_ms)
        return ps_fail_timeout(err, r->wait_ms,
                               "there is no --model, and no worker has declared its tensors");
    if (input->kind == PS_INPUT_CLOSED ? input->peer == r->sender
                                       : input->now_ms - r->heard_at_ms > SILENCE_MS)
        ps_declaration_receiver_discard(r);
    return 0;
}

int ps_declaration_await(struct ps_role_process *process, struct ps_dirfd_path run, double wait_ms,
                         struct ps_error *err)
{
    struct ps_declaration_receiver r = {&process->tcp.transport, run, wait_ms, process->tcp.now_ms};
    int result = 0;
    for (struct ps_input input; result == 0 && !r.is_done && !process->stop_signal;)
        if (ps_role_process_next(process, &input))
            result = ps_declaration_receiver_step(&r, &input, err);
    ps_declaration_receiver_discard(&r);
    ps_loop_close_all(process->tcp.loop);
    return r.is_done ? 0 : -1;
}

/* Returns PS_DECLARE_DONE, PS_DECLARE_CONTINUE or -1. */
static int ask(struct ps_blocking_client *client, struct ps_message piece, struct ps_error *err)
{
    struct ps_input reply;
    if (ps_blocking_client_ask(client, piece, &reply, err) < 0)
        return -1;
    if (reply.message.type != PS_MSG_DECLARE_ACK) {
        if (ps_reply_get_data(&reply, &(struct ps_span){0}, err) < 0)
            return -1;
        return ps_fail(err, "it sent an unexpected %s", ps_message_name(reply.message.type));
    }
    if (reply.message.declare_ack.status == PS_DECLARE_BUSY)
        return ps_fail_transient(err, "another worker is declaring the tensors");
    return (int)reply.message.declare_ack.status;
}

static int send_file(struct ps_blocking_client *client, const struct ps_file *file,
                     struct ps_error *err)
{
    uint8_t *bytes = ps_allocate(PIECE_SIZE, 1, err);
    uint64_t size = (uint64_t)ps_file_size(file);
    int status = bytes ? PS_DECLARE_CONTINUE : -1;
    for (uint64_t offset = 0; status == PS_DECLARE_CONTINUE && offset < size;
         offset += PIECE_SIZE) {
        struct ps_message piece = {PS_MSG_DECLARE,
                                   .declare = {.offset = offset, .total_size = size},
                                   .body = {bytes, PS_MIN(size - offset, PIECE_SIZE)}};
        int result = ps_file_read_at(file, bytes, piece.body.size, offset, err);
        status = result < 0 ? -1 : ask(client, piece, err);
    }
    free(bytes);
    return status;
}

int ps_declaration_offer(struct ps_blocking_client *client, double wait_ms,
                         int (*write)(void *context, const struct ps_file *file,
                                      struct ps_error *err),
                         void *context, struct ps_error *err)
{
    struct ps_file file = PS_FILE_CLOSED;
    double deadline_ms = ps_clock_ms() + wait_ms;
    int status;
    for (;; poll(NULL, 0, RETRY_MS)) {
        status = ask(client, (struct ps_message){PS_MSG_DECLARE}, err);
        if (status == PS_DECLARE_CONTINUE && file.descriptor < 0 &&
            (ps_file_open_temporary(&file, err) < 0 || write(context, &file, err) < 0))
            status = -1;
        else if (status == PS_DECLARE_CONTINUE)
            status = send_file(client, &file, err);
        if (status >= 0 || err->kind != PS_ERROR_PASSING || *client->config.is_cancelled ||
            ps_clock_ms() > deadline_ms)
            break;
    }
    ps_file_close(&file);
    if (status >= 0)
        return 0;
    ps_error_prefix(err, "server 0 at %s", client->config.address);
    return err->kind == PS_ERROR_PASSING ? ps_fail_timeout(err, wait_ms, "%s", err->text) : -1;
}
