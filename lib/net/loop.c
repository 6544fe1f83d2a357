#include "net/event_loop_state.h"

#include "os/clock.h"

#include <math.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { PARTING_MS = 1000 };

int ps_loop_epoll_ctl(struct ps_loop *loop, int operation, int descriptor, uint32_t interest,
                      uint32_t tag)
{
    return epoll_ctl(loop->epoll, operation, descriptor,
                     &(struct epoll_event){interest, {.u32 = tag}});
}

struct ps_loop *ps_loop_new(const struct ps_key *key, struct ps_error *err)
{
    unsigned ciphers;
    struct ps_loop *loop =
        ps_ciphers_allowed(&ciphers, err) < 0 ? NULL : ps_allocate(1, sizeof *loop, err);
    if (!loop)
        return NULL;
    loop->ciphers = ciphers;
    loop->key = key;
    loop->listener = -1;
    loop->visited = PS_LOOP_NO_PEER;
    loop->sweep_ms = INFINITY;
    pthread_mutex_init(&loop->lock, NULL);
    loop->epoll = epoll_create1(EPOLL_CLOEXEC);
    loop->waker = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (loop->epoll >= 0 && loop->waker >= 0 &&
        ps_loop_epoll_ctl(loop, EPOLL_CTL_ADD, loop->waker, EPOLLIN, PS_LOOP_WAKER) == 0)
        return loop;
    ps_error_set_errno(err, "cannot make an event loop");
    ps_loop_free(loop);
    return NULL;
}

void ps_loop_free(struct ps_loop *loop)
{
    if (!loop)
        return;
    for (size_t i = 0; i < loop->link_capacity; i++)
        ps_connection_free(loop->links[i]);
    for (struct ps_connection *link = loop->arrivals, *next; link; link = next) {
        next = link->next;
        ps_connection_free(link);
    }
    const int descriptors[] = {loop->epoll, loop->waker, loop->listener};
    for (size_t i = 0; i < PS_COUNT_OF(descriptors); i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    pthread_mutex_destroy(&loop->lock);
    free(loop->links);
    free(loop);
}

int ps_loop_watch(struct ps_loop *loop, int descriptor, struct ps_error *err)
{
    return ps_loop_epoll_ctl(loop, EPOLL_CTL_ADD, descriptor, EPOLLIN, PS_LOOP_WATCHED) < 0
               ? ps_fail_errno(err, "cannot poll")
               : 0;
}

void ps_loop_place(struct ps_loop *loop, struct ps_body_placer placer)
{
    loop->placer = placer;
}

void ps_loop_share(struct ps_loop *loop, struct ps_pool *pool)
{
    loop->pool = pool;
}

void ps_loop_wake(struct ps_loop *loop)
{
    eventfd_write(loop->waker, 1);
}

static void set_deadline(struct ps_loop *loop, struct ps_connection *link, double duration_ms)
{
    link->deadline_ms = ps_clock_ms() + duration_ms;
    loop->sweep_ms = fmin(loop->sweep_ms, link->deadline_ms);
}

void ps_loop_start_timeout(struct ps_loop *loop, struct ps_connection *link)
{
    set_deadline(loop, link,
                 ps_connection_has_next_address(link) ? PS_LOOP_CONNECT_MS : PS_LOOP_HANDSHAKE_MS);
}

int ps_loop_add(struct ps_loop *loop, struct ps_connection *link, uint32_t *peer,
                struct ps_error *err)
{
    for (*peer = 0; *peer < loop->link_capacity && loop->links[*peer];)
        ++*peer;
    /* One from another loop may hold frames already, and a socket that can write is visited. */
    link->interest =
        ps_connection_interest(link) | (link->state == PS_CONNECTION_OPEN ? EPOLLOUT : 0);
    int result =
        ps_grow(&loop->links, &loop->link_capacity, *peer + 1, sizeof(struct ps_connection *), err);
    if (result == 0 &&
        ps_loop_epoll_ctl(loop, EPOLL_CTL_ADD, link->descriptor, link->interest, *peer) < 0)
        result = ps_fail_errno(err, "cannot poll");
    if (result < 0) {
        ps_connection_free(link);
        return -1;
    }
    loop->links[*peer] = link;
    link->peer = loop->placer.peer = *peer;
    ps_channel_set_body_placer(link->channel, loop->placer);
    ps_loop_start_timeout(loop, link);
    return 0;
}

struct ps_connection *ps_loop_detach(struct ps_loop *loop, uint32_t peer)
{
    struct ps_connection *link = loop->links[peer];
    loop->links[peer] = NULL;
    ps_connection_batch_remove(&loop->unsettled, link);
    ps_loop_epoll_ctl(loop, EPOLL_CTL_DEL, link->descriptor, 0, peer);
    if (loop->visited == peer)
        loop->visited = PS_LOOP_NO_PEER;
    for (int i = loop->ready_position; i < loop->ready_count; i++)
        if (loop->ready[i].data.u32 == peer)
            loop->ready[i].data.u32 = PS_LOOP_NO_PEER;
    return link;
}

static void watch_again(struct ps_loop *loop, struct ps_connection *link)
{
    uint32_t interest = ps_connection_interest(link);
    if (interest != link->interest)
        ps_loop_epoll_ctl(loop, EPOLL_CTL_MOD, link->descriptor, interest, link->peer);
    link->interest = interest;
}

void ps_loop_flush_peer(struct ps_loop *loop, uint32_t peer)
{
    ps_connection_flush(loop->links[peer]);
    watch_again(loop, loop->links[peer]);
}

void ps_loop_settle(struct ps_loop *loop)
{
    ps_connection_batch_flush(&loop->unsettled, loop->pool);
    while (loop->unsettled.count > 0)
        watch_again(loop, loop->unsettled.links[--loop->unsettled.count]);
}

struct ps_connection *ps_loop_new_connection(const struct ps_loop *loop, bool is_initiator,
                                             uint8_t service, struct ps_error *err)
{
    return ps_connection_new((struct ps_channel_config){loop->key, is_initiator, service,
                                                        loop->ciphers, PS_PROTOCOL_VERSION},
                             err);
}

int ps_loop_dial(struct ps_loop *loop, const char *address, uint8_t service, uint32_t *peer,
                 struct ps_error *err)
{
    struct ps_connection *link = ps_loop_new_connection(loop, true, service, err);
    if (!link || ps_dial_start(&link->dial, address, err) < 0 ||
        ps_connection_dial_next(link, err) < 0) {
        ps_connection_free(link);
        return -1;
    }
    link->address = ps_address_complete(address, "");
    return ps_loop_add(loop, link, peer, err);
}

struct ps_connection *ps_loop_find_peer(const struct ps_loop *loop, uint32_t peer)
{
    struct ps_connection *link = peer < loop->link_capacity ? loop->links[peer] : NULL;
    return link && link->state != PS_CONNECTION_CLOSING ? link : NULL;
}

void ps_loop_send(struct ps_loop *loop, uint32_t peer, struct ps_frame frame)
{
    struct ps_connection *link = ps_loop_find_peer(loop, peer);
    if (!link || link->state != PS_CONNECTION_OPEN)
        return;
    bool is_queued = loop->pool && frame.is_lasting && ps_connection_queue(link, frame);
    if (!is_queued)
        ps_connection_send(link, frame);
    if (!is_queued && !frame.is_followed)
        ps_loop_flush_peer(loop, peer);
    else if (ps_connection_batch_add(&loop->unsettled, link))
        ps_loop_settle(loop);
}

enum ps_seal ps_loop_seal(const struct ps_loop *loop, uint32_t peer)
{
    return ps_channel_seal(loop->links[peer]->channel);
}

/* Closing a socket with unread input resets it, and can cost the peer our last words. */
void ps_loop_close(struct ps_loop *loop, uint32_t peer)
{
    struct ps_connection *link = ps_loop_find_peer(loop, peer);
    if (!link)
        return;
    if (link->state == PS_CONNECTION_DIALLING) {
        ps_connection_free(ps_loop_detach(loop, peer));
        return;
    }
    link->state = PS_CONNECTION_CLOSING;
    set_deadline(loop, link, PARTING_MS);
    ps_loop_flush_peer(loop, peer);
    if (loop->visited == peer)
        loop->visited = PS_LOOP_NO_PEER;
}

void ps_loop_hang_up(struct ps_loop *loop)
{
    for (uint32_t i = 0; i < loop->link_capacity; i++)
        ps_loop_close(loop, i);
}

/* Once the peer's kernel has all our bytes and our end, nothing can take them back. */
void ps_loop_part(struct ps_loop *loop)
{
    for (double deadline_ms = ps_clock_ms() + PARTING_MS; ps_clock_ms() < deadline_ms;) {
        ps_loop_hang_up(loop);
        bool is_waiting = false;
        for (uint32_t i = 0; i < loop->link_capacity; i++)
            is_waiting |= loop->links[i] && !ps_connection_has_delivered(loop->links[i]);
        if (!is_waiting)
            return;
        ps_loop_next(loop, ps_clock_ms() + 1);
    }
}
