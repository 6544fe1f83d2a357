#include "net/event_loop_state.h"

#include "os/clock.h"

#include <errno.h>
#include <math.h>
#include <unistd.h>

static bool announce(struct ps_loop *loop, enum ps_loop_event_kind kind, uint32_t peer,
                     struct ps_loop_event *event)
{
    loop->address = loop->links[peer]->address;
    event->kind = kind;
    event->peer = peer;
    event->address = loop->address.text;
    event->cause = &loop->cause;
    return true;
}

/* Drops a link for the reason in loop->cause. Returns whether its owner must hear of that. */
static bool lose(struct ps_loop *loop, uint32_t peer, struct ps_loop_event *event)
{
    const struct ps_connection *link = loop->links[peer];
    bool is_known = link->state != PS_CONNECTION_CLOSING && !link->is_stranger;
    if (is_known)
        announce(loop, PS_LOOP_CLOSED, peer, event);
    ps_connection_free(ps_loop_detach(loop, peer));
    return is_known;
}

static bool take_opening(struct ps_loop *loop, uint32_t peer, struct ps_loop_event *event)
{
    struct ps_connection *link = loop->links[peer];
    if (!link->is_accepted) {
        link->state = PS_CONNECTION_OPEN;
        /* An empty frame proves the key now, however long our owner has nothing to say. */
        ps_loop_send(loop, peer, (struct ps_frame){ps_text_span(""), ps_text_span("")});
        return announce(loop, PS_LOOP_OPENED, peer, event);
    }
    ps_loop_flush_peer(loop, peer);
    link->is_answered = true;
    return false;
}

/* Takes the visited link one step on. Each function from here on returns whether it filled the
 * event. */
static bool visit(struct ps_loop *loop, struct ps_loop_event *event)
{
    uint32_t peer = loop->visited;
    struct ps_connection *link = loop->links[peer];
    enum ps_channel_event next = ps_connection_next(link, &event->frame, &loop->cause);
    if (next == PS_CHANNEL_FRAME && link->is_stranger) {
        if (event->frame.head.size + event->frame.body.size == 0) {
            ps_loop_admit(loop, peer);
            return false;
        }
        next = ps_fail(&loop->cause, "its first frame is not empty");
    }
    if (next == PS_CHANNEL_FRAME)
        return event->frame.head.size > 0 && announce(loop, PS_LOOP_FRAME, peer, event);
    if (next == PS_CHANNEL_OPENED)
        return take_opening(loop, peer, event);
    if (next == PS_CHANNEL_FAILED && link->is_stranger) {
        announce(loop, PS_LOOP_REFUSED, peer, event);
        ps_loop_close(loop, peer);
        return true;
    }
    if (next == PS_CHANNEL_FAILED)
        return lose(loop, peer, event);
    int received = loop->may_receive && !ps_connection_has_backpressure(link)
                       ? ps_connection_receive(link, &loop->cause)
                       : 0;
    loop->may_receive = false;
    if (received == 0)
        loop->visited = PS_LOOP_NO_PEER;
    return received < 0 && lose(loop, peer, event);
}

/* Moves on to the name's next address. If none can be dialled, the link keeps its socket. */
static int dial_next(struct ps_loop *loop, struct ps_connection *link)
{
    int former = link->descriptor;
    if (ps_connection_dial_next(link, &loop->cause) < 0)
        return -1;
    ps_loop_epoll_ctl(loop, EPOLL_CTL_DEL, former, 0, link->peer);
    close(former);
    ps_loop_epoll_ctl(loop, EPOLL_CTL_ADD, link->descriptor, link->interest, link->peer);
    ps_loop_start_timeout(loop, link);
    return 0;
}

/* No other address will be tried, so the present one gets all the time. */
static void extend_turn(struct ps_connection *link)
{
    link->deadline_ms += PS_LOOP_HANDSHAKE_MS - PS_LOOP_CONNECT_MS;
}

static bool finish_dialling(struct ps_loop *loop, uint32_t peer, struct ps_loop_event *event)
{
    struct ps_connection *link = loop->links[peer];
    int cause = ps_dial_error(link->descriptor);
    if (cause == 0) {
        if (ps_connection_has_next_address(link))
            extend_turn(link);
        link->state = PS_CONNECTION_HANDSHAKE;
        ps_loop_flush_peer(loop, peer);
        return false;
    }
    errno = cause;
    return dial_next(loop, link) < 0 && lose(loop, peer, event);
}

static bool take_ready(struct ps_loop *loop, uint32_t tag, struct ps_loop_event *event)
{
    if (tag == PS_LOOP_LISTENER)
        ps_loop_accept(loop);
    if (tag == PS_LOOP_WAKER)
        ps_loop_adopt_forwarded(loop);
    if (tag >= PS_LOOP_WATCHED) {
        event->kind = PS_LOOP_WOKEN;
        return tag == PS_LOOP_WAKER || tag == PS_LOOP_WATCHED;
    }
    struct ps_connection *link = loop->links[tag];
    if (link->state == PS_CONNECTION_DIALLING)
        return finish_dialling(loop, tag, event);
    ps_loop_flush_peer(loop, tag);
    if (link->state == PS_CONNECTION_CLOSING)
        return !ps_connection_discard(link) && lose(loop, tag, event);
    loop->visited = tag;
    loop->may_receive = true;
    return false;
}

static bool sweep(struct ps_loop *loop, double now_ms, struct ps_loop_event *event)
{
    double next_ms = INFINITY;
    for (uint32_t i = 0; i < loop->link_capacity; i++) {
        struct ps_connection *link = loop->links[i];
        if (!link || link->state == PS_CONNECTION_OPEN)
            continue;
        if (link->deadline_ms <= now_ms && ps_connection_has_next_address(link) &&
            dial_next(loop, link) < 0)
            extend_turn(link);
        if (link->deadline_ms > now_ms) {
            next_ms = fmin(next_ms, link->deadline_ms);
            continue;
        }
        ps_error_set(&loop->cause, PS_ERROR_PASSING, "it did not answer within %d s",
                     PS_LOOP_HANDSHAKE_MS / 1000);
        if (lose(loop, i, event))
            return true;
    }
    if (loop->listener >= 0)
        ps_loop_epoll_ctl(loop, EPOLL_CTL_MOD, loop->listener, EPOLLIN, PS_LOOP_LISTENER);
    loop->sweep_ms = fmax(next_ms, now_ms + PS_LOOP_SWEEP_MS);
    return false;
}

static void poll_links(struct ps_loop *loop, double deadline_ms)
{
    ps_loop_settle(loop);
    loop->ready_position = 0;
    loop->ready_count = ps_busy_poll_wait(&loop->waiter, loop->epoll, loop->ready, PS_READY_MAX,
                                          fmin(deadline_ms, loop->sweep_ms));
    if (!loop->pool)
        return;
    struct ps_connection_batch bulky = {0};
    for (int i = 0; i < loop->ready_count; i++) {
        struct ps_connection *link = ps_loop_find_peer(loop, loop->ready[i].data.u32);
        if (link && link->is_bulky && !ps_connection_has_backpressure(link))
            ps_connection_batch_add(&bulky, link);
    }
    ps_connection_batch_read_ahead(&bulky, loop->pool);
}

struct ps_loop_event ps_loop_next(struct ps_loop *loop, double deadline_ms)
{
    struct ps_loop_event event = {0};
    for (bool has_event = false, has_polled = false; !has_event;) {
        if (loop->visited != PS_LOOP_NO_PEER) {
            has_event = visit(loop, &event);
        } else if (loop->ready_position < loop->ready_count) {
            has_event = take_ready(loop, loop->ready[loop->ready_position++].data.u32, &event);
        } else {
            double now_ms = ps_clock_ms();
            if (now_ms >= loop->sweep_ms && sweep(loop, now_ms, &event))
                break;
            if (has_polled && now_ms >= deadline_ms)
                return (struct ps_loop_event){PS_LOOP_TIMEOUT};
            poll_links(loop, deadline_ms);
            has_polled = true;
        }
    }
    return event;
}
