#include "net/connection.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum { BACKPRESSURE_SIZE = 4 << 20 };

struct ps_connection *ps_connection_new(struct ps_channel_config config, struct ps_error *err)
{
    struct ps_connection *c = ps_allocate(1, sizeof *c, err);
    if (!c)
        return NULL;
    c->descriptor = -1;
    c->is_accepted = c->is_unauthenticated = !config.is_initiator;
    c->state = c->is_accepted ? PS_CONNECTION_HANDSHAKE : PS_CONNECTION_DIALLING;
    c->channel = ps_channel_new(config, err);
    if (c->channel)
        return c;
    free(c);
    return NULL;
}

void ps_connection_free(struct ps_connection *c)
{
    if (!c)
        return;
    if (c->descriptor >= 0)
        close(c->descriptor);
    ps_dial_free(&c->dial);
    ps_channel_free(c->channel);
    free(c);
}

/* A socket's failure is transient, as the peer may come back. */
static int fail_on_socket(struct ps_error *err, const char *what)
{
    ps_error_set_errno(err, "%s", what);
    err->kind = PS_ERROR_PASSING;
    return -1;
}

int ps_connection_dial_next(struct ps_connection *c, struct ps_error *err)
{
    int descriptor = ps_dial_next(&c->dial);
    if (descriptor < 0)
        return fail_on_socket(err, "cannot connect");
    c->descriptor = descriptor;
    return 0;
}

bool ps_connection_has_next_address(const struct ps_connection *c)
{
    return c->state == PS_CONNECTION_DIALLING && c->dial.next;
}

static void seal(struct ps_connection *c, struct ps_frame frame)
{
    struct ps_error ignored;
    if (ps_channel_send(c->channel, frame, &ignored) < 0)
        shutdown(c->descriptor, SHUT_RDWR);
}

static void write_pending(struct ps_connection *c)
{
    for (struct ps_span pending; (pending = ps_channel_pending(c->channel)).size > 0;) {
        ssize_t size = send(c->descriptor, pending.data, pending.size, MSG_NOSIGNAL);
        if (size < 0 && (errno == EAGAIN || errno == EINTR))
            return;
        if (size < 0)
            shutdown(c->descriptor, SHUT_RDWR);
        ps_channel_sent(c->channel, size < 0 ? pending.size : (size_t)size);
    }
}

/* Each frame is written to the socket while it is still in cache. */
static void send_queued(struct ps_connection *c)
{
    for (const struct ps_queued_frame *q = c->queued; q < c->queued + c->queued_count; q++) {
        seal(c, (struct ps_frame){{q->head, q->head_size}, q->body});
        write_pending(c);
    }
    c->queued_count = 0;
}

void ps_connection_send(struct ps_connection *c, struct ps_frame frame)
{
    send_queued(c);
    seal(c, frame);
}

bool ps_connection_queue(struct ps_connection *c, struct ps_frame frame)
{
    if (frame.body.size < PS_LARGE_BODY_SIZE || frame.head.size > PS_QUEUED_HEAD_SIZE_MAX ||
        c->queued_count == PS_QUEUED_MAX)
        return false;
    struct ps_queued_frame *queued = &c->queued[c->queued_count++];
    *queued = (struct ps_queued_frame){.head_size = frame.head.size, .body = frame.body};
    memcpy(queued->head, frame.head.data, frame.head.size);
    return true;
}

void ps_connection_flush(struct ps_connection *c)
{
    send_queued(c);
    write_pending(c);
    if (c->state == PS_CONNECTION_CLOSING && ps_channel_pending(c->channel).size == 0)
        shutdown(c->descriptor, SHUT_WR);
}

void ps_connection_read_ahead(struct ps_connection *c)
{
    c->has_read_ahead = true;
    for (int received = 1; received > 0;) {
        c->event = ps_channel_next(c->channel, &c->frame, &c->cause);
        received = c->event == PS_CHANNEL_WANT_READ ? ps_connection_receive(c, &c->cause) : 0;
        if (received < 0)
            c->event = PS_CHANNEL_FAILED;
    }
}

enum ps_channel_event ps_connection_next(struct ps_connection *c, struct ps_frame *frame,
                                         struct ps_error *err)
{
    enum ps_channel_event event = c->event;
    c->event = PS_CHANNEL_WANT_READ;
    c->is_stalled = ps_connection_has_backpressure(c);
    if (event == PS_CHANNEL_FRAME)
        *frame = c->frame;
    else if (event == PS_CHANNEL_FAILED)
        *err = c->cause;
    else if (!c->is_stalled)
        event = ps_channel_next(c->channel, frame, err);
    if (event == PS_CHANNEL_FRAME)
        c->has_large_frames = frame->body.size >= PS_LARGE_BODY_SIZE;
    return event;
}

int ps_connection_receive(struct ps_connection *c, struct ps_error *err)
{
    size_t capacity;
    uint8_t *buffer = ps_channel_input_buffer(c->channel, &capacity);
    ssize_t size = recv(c->descriptor, buffer, capacity, 0);
    if (size > 0) {
        ps_channel_received(c->channel, (size_t)size);
        return 1;
    }
    if (size == 0)
        return ps_fail_transient(err, "it closed the connection");
    return errno == EAGAIN || errno == EINTR ? 0 : fail_on_socket(err, "the connection broke");
}

bool ps_connection_discard(struct ps_connection *c)
{
    char bytes[1 << 14];
    ssize_t size = recv(c->descriptor, bytes, sizeof bytes, 0);
    return size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR));
}

bool ps_connection_has_delivered(const struct ps_connection *c)
{
    int unacknowledged_size = 0;
    ioctl(c->descriptor, TIOCOUTQ, &unacknowledged_size);
    return unacknowledged_size == 0 && ps_channel_pending(c->channel).size == 0;
}

bool ps_connection_has_backpressure(const struct ps_connection *c)
{
    return c->is_accepted && ps_channel_pending(c->channel).size > BACKPRESSURE_SIZE;
}

uint32_t ps_connection_interest(const struct ps_connection *c)
{
    if (c->state == PS_CONNECTION_DIALLING || ps_connection_has_backpressure(c))
        return EPOLLOUT;
    /* Buffered frames raise no EPOLLIN, so ask for EPOLLOUT, which a writable socket reports at
     * once. */
    bool needs_wakeup = c->is_stalled && c->state == PS_CONNECTION_OPEN;
    return EPOLLIN | (needs_wakeup || ps_channel_pending(c->channel).size ? EPOLLOUT : 0);
}
