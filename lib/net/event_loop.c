#include "net/event_loop_state.h"

#include "os/clock.h"

#include <math.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

enum { LINGER_MS = 1000, UNAUTHENTICATED_MAX = 512 };

int ps_loop_epoll_ctl(struct ps_loop *loop, int operation, int descriptor, uint32_t interest,
                      uint32_t tag)
{
    return epoll_ctl(loop->epoll, operation, descriptor,
                     &(struct epoll_event){interest, {.u32 = tag}});
}

struct ps_loop *ps_loop_new(const struct ps_shared_key *key, struct ps_error *err)
{
    unsigned ciphers;
    if (ps_ciphers_allowed(&ciphers, err) < 0)
        return NULL;
    struct ps_loop *loop = ps_allocate(1, sizeof *loop, err);
    if (!loop)
        return NULL;
    *loop = (struct ps_loop){
        .channel_config = {.key = key, .ciphers = ciphers, .version = PS_PROTOCOL_VERSION},
        .listener = -1,
        .current = PS_LOOP_NO_PEER,
        .sweep_ms = INFINITY};
    pthread_mutex_init(&loop->lock, NULL);
    loop->epoll = epoll_create1(EPOLL_CLOEXEC);
    loop->waker = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    ps_spin_policy_open(&loop->spin, "");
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
    for (size_t i = 0; i < loop->connection_capacity; i++)
        ps_connection_free(loop->connections[i]);
    for (struct ps_connection *c = loop->forwarded, *next; c; c = next) {
        next = c->next;
        ps_connection_free(c);
    }
    const int descriptors[] = {loop->epoll, loop->waker, loop->listener};
    for (size_t i = 0; i < PS_COUNT_OF(descriptors); i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    ps_spin_policy_close(&loop->spin);
    pthread_mutex_destroy(&loop->lock);
    free(loop->connections);
    free(loop);
}

int ps_loop_listen(struct ps_loop *loop, int listener, struct ps_error *err)
{
    /* Connections that have not proven the key are bounded, so that a flood of them cannot take the
     * descriptors that the job needs for its peers and its checkpoints. */
    struct rlimit descriptors = {RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    loop->unauthenticated_max = PS_MIN(descriptors.rlim_cur / 4, UNAUTHENTICATED_MAX);
    loop->listener = listener;
    if (ps_loop_epoll_ctl(loop, EPOLL_CTL_ADD, listener, EPOLLIN, PS_LOOP_LISTENER) < 0)
        return ps_fail_errno(err, "cannot listen");
    return 0;
}

void ps_loop_forward(struct ps_loop *loop, uint8_t service, struct ps_loop *other)
{
    loop->forwards[service] = other;
}

int ps_loop_watch(struct ps_loop *loop, int descriptor, struct ps_error *err)
{
    if (ps_loop_epoll_ctl(loop, EPOLL_CTL_ADD, descriptor, EPOLLIN, PS_LOOP_WATCHED) < 0)
        return ps_fail_errno(err, "cannot poll");
    return 0;
}

void ps_loop_set_body_placer(struct ps_loop *loop, struct ps_body_placer placer)
{
    loop->placer = placer;
}

void ps_loop_set_thread_pool(struct ps_loop *loop, struct ps_thread_pool *pool)
{
    loop->pool = pool;
}

void ps_loop_wake(struct ps_loop *loop)
{
    eventfd_write(loop->waker, 1);
}

void ps_loop_start_timeout(struct ps_loop *loop, struct ps_connection *c)
{
    double open_ms = ps_connection_has_next_address(c) ? PS_LOOP_CONNECT_MS : PS_LOOP_HANDSHAKE_MS;
    c->deadline_ms = ps_clock_ms() + (c->state == PS_CONNECTION_CLOSING ? LINGER_MS : open_ms);
    loop->sweep_ms = fmin(loop->sweep_ms, c->deadline_ms);
}

int ps_loop_add(struct ps_loop *loop, struct ps_connection *c, uint32_t *peer, struct ps_error *err)
{
    for (*peer = 0; *peer < loop->connection_capacity && loop->connections[*peer];)
        ++*peer;
    /* A forwarded connection may have buffered frames, and EPOLLOUT has it looked at at once. */
    c->interest = ps_connection_interest(c) | (c->state == PS_CONNECTION_OPEN ? EPOLLOUT : 0);
    int result = ps_grow(&loop->connections, &loop->connection_capacity, *peer + 1,
                         sizeof(struct ps_connection *), err);
    if (result == 0 &&
        ps_loop_epoll_ctl(loop, EPOLL_CTL_ADD, c->descriptor, c->interest, *peer) < 0)
        result = ps_fail_errno(err, "cannot poll");
    if (result < 0) {
        ps_connection_free(c);
        return -1;
    }
    loop->connections[*peer] = c;
    c->peer = loop->placer.peer = *peer;
    ps_channel_set_body_placer(c->channel, loop->placer);
    ps_loop_start_timeout(loop, c);
    return 0;
}

static void remove_unflushed(struct ps_loop *loop, const struct ps_connection *c)
{
    for (size_t i = 0; i < loop->unflushed_count; i++)
        if (loop->unflushed[i] == c)
            loop->unflushed[i] = loop->unflushed[--loop->unflushed_count];
}

struct ps_connection *ps_loop_detach(struct ps_loop *loop, uint32_t peer)
{
    struct ps_connection *c = loop->connections[peer];
    loop->connections[peer] = NULL;
    remove_unflushed(loop, c);
    ps_loop_epoll_ctl(loop, EPOLL_CTL_DEL, c->descriptor, 0, peer);
    if (loop->current == peer)
        loop->current = PS_LOOP_NO_PEER;
    for (int i = loop->ready_position; i < loop->ready_count; i++)
        if (loop->ready[i].data.u32 == peer)
            loop->ready[i].data.u32 = PS_LOOP_NO_PEER;
    return c;
}

static void update_interest(struct ps_loop *loop, struct ps_connection *c)
{
    uint32_t interest = ps_connection_interest(c);
    if (interest != c->interest)
        ps_loop_epoll_ctl(loop, EPOLL_CTL_MOD, c->descriptor, interest, c->peer);
    c->interest = interest;
}

void ps_loop_flush_peer(struct ps_loop *loop, uint32_t peer)
{
    ps_connection_flush(loop->connections[peer]);
    update_interest(loop, loop->connections[peer]);
}

/* Such a connection sends a small request for each large reply, and the system calls for all
 * servers' requests would keep one thread busy. */
static bool is_downloading(const struct ps_connection *c)
{
    return !c->is_accepted && c->has_large_frames;
}

static void flush_task(void *connections, size_t task, size_t thread)
{
    ps_connection_flush(((struct ps_connection **)connections)[task]);
}

void ps_loop_flush(struct ps_loop *loop)
{
    size_t busy_count = 0;
    for (size_t i = 0; i < loop->unflushed_count; i++)
        busy_count += loop->unflushed[i]->queued_count > 0 || is_downloading(loop->unflushed[i]);
    if (loop->pool && busy_count > 1)
        ps_thread_pool_run(loop->pool, loop->unflushed_count, flush_task, loop->unflushed);
    else
        for (size_t i = 0; i < loop->unflushed_count; i++)
            ps_connection_flush(loop->unflushed[i]);
    while (loop->unflushed_count > 0)
        update_interest(loop, loop->unflushed[--loop->unflushed_count]);
}

int ps_loop_dial(struct ps_loop *loop, const char *address, uint8_t service, uint32_t *peer,
                 struct ps_error *err)
{
    struct ps_channel_config config = loop->channel_config;
    config.is_initiator = true;
    config.service = service;
    struct ps_connection *c = ps_connection_new(config, err);
    if (!c || ps_dial_start(&c->dial, address, err) < 0 || ps_connection_dial_next(c, err) < 0) {
        ps_connection_free(c);
        return -1;
    }
    c->address = ps_address_complete(address, "");
    return ps_loop_add(loop, c, peer, err);
}

struct ps_connection *ps_loop_find_peer(const struct ps_loop *loop, uint32_t peer)
{
    struct ps_connection *c = peer < loop->connection_capacity ? loop->connections[peer] : NULL;
    return c && c->state != PS_CONNECTION_CLOSING ? c : NULL;
}

void ps_loop_send(struct ps_loop *loop, uint32_t peer, struct ps_frame frame)
{
    struct ps_connection *c = ps_loop_find_peer(loop, peer);
    if (!c || c->state != PS_CONNECTION_OPEN)
        return;
    bool is_queued = loop->pool && frame.is_body_stable && ps_connection_queue(c, frame);
    if (!is_queued)
        ps_connection_send(c, frame);
    if (!is_queued && !frame.has_more && !(loop->pool && is_downloading(c))) {
        ps_loop_flush_peer(loop, peer);
        return;
    }
    remove_unflushed(loop, c);
    loop->unflushed[loop->unflushed_count++] = c;
    if (loop->unflushed_count == PS_READY_MAX)
        ps_loop_flush(loop);
}

enum ps_seal ps_loop_seal(const struct ps_loop *loop, uint32_t peer)
{
    return ps_channel_seal(loop->connections[peer]->channel);
}

/* Closing a socket with unread input resets it, and the peer could lose our last frames. So the
 * connection lingers. */
void ps_loop_close(struct ps_loop *loop, uint32_t peer)
{
    struct ps_connection *c = ps_loop_find_peer(loop, peer);
    if (!c)
        return;
    if (c->state == PS_CONNECTION_DIALLING) {
        ps_connection_free(ps_loop_detach(loop, peer));
        return;
    }
    c->state = PS_CONNECTION_CLOSING;
    ps_loop_start_timeout(loop, c);
    ps_loop_flush_peer(loop, peer);
    if (loop->current == peer)
        loop->current = PS_LOOP_NO_PEER;
}

void ps_loop_close_all(struct ps_loop *loop)
{
    for (uint32_t i = 0; i < loop->connection_capacity; i++)
        ps_loop_close(loop, i);
}

/* Once the peer's kernel has acknowledged all our bytes and our FIN, they cannot be lost. */
void ps_loop_shutdown(struct ps_loop *loop)
{
    for (double deadline_ms = ps_clock_ms() + LINGER_MS; ps_clock_ms() < deadline_ms;) {
        ps_loop_close_all(loop);
        bool is_waiting = false;
        for (uint32_t i = 0; i < loop->connection_capacity; i++)
            is_waiting |=
                loop->connections[i] && !ps_connection_has_delivered(loop->connections[i]);
        if (!is_waiting)
            return;
        ps_loop_next(loop, ps_clock_ms() + 1);
    }
}
