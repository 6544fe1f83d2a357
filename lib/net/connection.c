#include "net/connection.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CLOGGED_SIZE = 4 << 20 };

struct ps_connection *ps_connection_new(struct ps_channel_config config, struct ps_error *err)
{
    struct ps_connection *link = ps_allocate(1, sizeof *link, err);
    if (!link)
        return NULL;
    link->descriptor = -1;
    link->is_accepted = link->is_stranger = !config.is_initiator;
    link->state = link->is_accepted ? PS_CONNECTION_HANDSHAKE : PS_CONNECTION_DIALLING;
    link->channel = ps_channel_new(config, err);
    if (link->channel)
        return link;
    free(link);
    return NULL;
}

void ps_connection_free(struct ps_connection *link)
{
    if (!link)
        return;
    if (link->descriptor >= 0)
        close(link->descriptor);
    ps_dial_free(&link->dial);
    ps_channel_free(link->channel);
    free(link);
}

int ps_connection_dial_next(struct ps_connection *link, struct ps_error *err)
{
    int descriptor = ps_dial_next(&link->dial);
    if (descriptor >= 0) {
        link->descriptor = descriptor;
        return 0;
    }
    ps_error_set_errno(err, "cannot connect");
    err->kind = PS_ERROR_PASSING;
    return -1;
}

bool ps_connection_has_next_address(const struct ps_connection *link)
{
    return link->state == PS_CONNECTION_DIALLING && link->dial.next;
}

static void seal(struct ps_connection *link, struct ps_frame frame)
{
    struct ps_error ignored;
    if (ps_channel_send(link->channel, frame, &ignored) < 0)
        shutdown(link->descriptor, SHUT_RDWR);
}

static void write_pending(struct ps_connection *link)
{
    for (struct ps_span pending; (pending = ps_channel_pending(link->channel)).size > 0;) {
        ssize_t size = send(link->descriptor, pending.data, pending.size, MSG_NOSIGNAL);
        if (size < 0 && (errno == EAGAIN || errno == EINTR))
            return;
        if (size < 0)
            shutdown(link->descriptor, SHUT_RDWR);
        ps_channel_sent(link->channel, size < 0 ? pending.size : (size_t)size);
    }
}

/* Each goes to the socket while it is in cache. */
static void send_queued(struct ps_connection *link)
{
    for (const struct ps_queued_frame *q = link->queued; q < link->queued + link->queued_count;
         q++) {
        seal(link, (struct ps_frame){{q->head, q->head_size}, q->body});
        write_pending(link);
    }
    link->queued_count = 0;
}

void ps_connection_send(struct ps_connection *link, struct ps_frame frame)
{
    send_queued(link);
    seal(link, frame);
}

bool ps_connection_queue(struct ps_connection *link, struct ps_frame frame)
{
    if (frame.body.size < PS_LARGE_BODY_SIZE || frame.head.size > PS_QUEUED_HEAD_SIZE_MAX ||
        link->queued_count == PS_QUEUED_MAX)
        return false;
    struct ps_queued_frame *queued = &link->queued[link->queued_count++];
    *queued = (struct ps_queued_frame){.head_size = frame.head.size, .body = frame.body};
    memcpy(queued->head, frame.head.data, frame.head.size);
    return true;
}

void ps_connection_flush(struct ps_connection *link)
{
    send_queued(link);
    write_pending(link);
    if (link->state == PS_CONNECTION_CLOSING && ps_channel_pending(link->channel).size == 0)
        shutdown(link->descriptor, SHUT_WR);
}

void ps_connection_read_ahead(struct ps_connection *link)
{
    while ((link->event = ps_channel_next(link->channel, &link->frame, &link->cause)) ==
           PS_CHANNEL_HUNGRY) {
        int received = ps_connection_receive(link, &link->cause);
        if (received < 0)
            link->event = PS_CHANNEL_FAILED;
        if (received <= 0)
            return;
    }
}

enum ps_channel_event ps_connection_next(struct ps_connection *link, struct ps_frame *frame,
                                         struct ps_error *err)
{
    enum ps_channel_event event = link->event;
    link->event = PS_CHANNEL_HUNGRY;
    link->is_held_up = ps_connection_has_backpressure(link);
    if (event == PS_CHANNEL_FRAME)
        *frame = link->frame;
    else if (event == PS_CHANNEL_FAILED)
        *err = link->cause;
    else if (!link->is_held_up)
        event = ps_channel_next(link->channel, frame, err);
    if (event == PS_CHANNEL_FRAME)
        link->is_bulky = frame->body.size >= PS_LARGE_BODY_SIZE;
    return event;
}

int ps_connection_receive(struct ps_connection *link, struct ps_error *err)
{
    size_t room_size;
    uint8_t *room = ps_channel_room(link->channel, &room_size);
    ssize_t size = recv(link->descriptor, room, room_size, 0);
    if (size > 0) {
        ps_channel_received(link->channel, (size_t)size);
        return 1;
    }
    if (size == 0)
        return ps_fail_passing(err, "it closed the connection");
    if (errno == EAGAIN || errno == EINTR)
        return 0;
    ps_error_set_errno(err, "the connection broke");
    err->kind = PS_ERROR_PASSING;
    return -1;
}

bool ps_connection_discard(struct ps_connection *link)
{
    char bytes[1 << 14];
    ssize_t size = recv(link->descriptor, bytes, sizeof bytes, 0);
    return size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR));
}

bool ps_connection_has_delivered(const struct ps_connection *link)
{
    int unacknowledged_size = 0;
    ioctl(link->descriptor, TIOCOUTQ, &unacknowledged_size);
    return unacknowledged_size == 0 && ps_channel_pending(link->channel).size == 0;
}

bool ps_connection_has_backpressure(const struct ps_connection *link)
{
    return link->is_accepted && ps_channel_pending(link->channel).size > CLOGGED_SIZE;
}

uint32_t ps_connection_interest(const struct ps_connection *link)
{
    if (link->state == PS_CONNECTION_DIALLING || ps_connection_has_backpressure(link))
        return EPOLLOUT;
    /* No input will announce frames that have been read already, but a socket that can write is
     * visited too. */
    bool needs_visit = link->is_held_up && link->state == PS_CONNECTION_OPEN;
    return EPOLLIN | (needs_visit || ps_channel_pending(link->channel).size ? EPOLLOUT : 0);
}
