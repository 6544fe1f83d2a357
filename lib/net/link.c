#include "net/link.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CLOGGED_SIZE = 4 << 20 };

struct ps_link *ps_link_new(struct ps_channel_terms terms, struct ps_error *err)
{
    struct ps_link *link = ps_allocate(1, sizeof *link, err);
    if (!link)
        return NULL;
    link->descriptor = -1;
    link->is_accepted = !terms.is_initiator;
    link->state = link->is_accepted ? PS_LINK_GREETING : PS_LINK_DIALLING;
    link->channel = ps_channel_new(terms, err);
    if (link->channel)
        return link;
    free(link);
    return NULL;
}

void ps_link_free(struct ps_link *link)
{
    if (!link)
        return;
    if (link->descriptor >= 0)
        close(link->descriptor);
    ps_dial_free(&link->dial);
    ps_channel_free(link->channel);
    free(link);
}

void ps_link_flush(struct ps_link *link)
{
    for (struct ps_span pending; (pending = ps_channel_pending(link->channel)).size > 0;) {
        ssize_t size = send(link->descriptor, pending.data, pending.size, MSG_NOSIGNAL);
        if (size < 0 && (errno == EAGAIN || errno == EINTR))
            return;
        if (size < 0)
            shutdown(link->descriptor, SHUT_RDWR);
        ps_channel_sent(link->channel, size < 0 ? pending.size : (size_t)size);
    }
    if (link->state == PS_LINK_PARTING)
        shutdown(link->descriptor, SHUT_WR);
}

int ps_link_receive(struct ps_link *link, struct ps_error *err)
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

bool ps_link_discard(struct ps_link *link)
{
    char bytes[1 << 14];
    ssize_t size = recv(link->descriptor, bytes, sizeof bytes, 0);
    return size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR));
}

bool ps_link_has_delivered(const struct ps_link *link)
{
    int unacknowledged_size = 0;
    ioctl(link->descriptor, TIOCOUTQ, &unacknowledged_size);
    return unacknowledged_size == 0 && ps_channel_pending(link->channel).size == 0;
}

bool ps_link_is_clogged(const struct ps_link *link)
{
    return link->is_accepted && ps_channel_pending(link->channel).size > CLOGGED_SIZE;
}

uint32_t ps_link_interest(const struct ps_link *link)
{
    if (link->state == PS_LINK_DIALLING || ps_link_is_clogged(link))
        return EPOLLOUT;
    return EPOLLIN | (ps_channel_pending(link->channel).size ? EPOLLOUT : 0);
}
