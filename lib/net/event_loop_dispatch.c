/* Turns socket readiness and expired deadlines into the event loop's events, and admits incoming
 * connections. Each function that takes an event returns whether it has filled the event. */
#include "net/event_loop_state.h"

#include "base/random.h"
#include "os/clock.h"

#include <errno.h>
#include <math.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define SPIN_MS 0.1
enum { BACKOFF_MAX = 255, GROUP_COUNT = 2 * (UINT8_MAX + 1) };

static uint8_t hash_host(const char *address)
{
    uint64_t hash = 0;
    for (const char *at = address, *end = strrchr(address, ':'); at < end; at++)
        hash = ps_random_draw(hash, (uint8_t)*at);
    return (uint8_t)hash;
}

/* Groups the unauthenticated connections by host and by handshake stage, and closes the oldest of
 * the largest group. So one host cannot evict another's handshake, nor can silent connections evict
 * a handshake that is half done. */
static bool evict_unauthenticated(struct ps_loop *loop, size_t allowed_count)
{
    size_t sizes[GROUP_COUNT] = {0}, count = 0, largest = 0;
    const struct ps_connection *oldest[GROUP_COUNT] = {0};
    for (size_t i = 0; i < loop->connection_capacity; i++) {
        const struct ps_connection *c = loop->connections[i];
        if (!c || !c->is_unauthenticated)
            continue;
        size_t group = 2 * (size_t)c->host_hash + (c->is_answered ? 1 : 0);
        count++;
        if (++sizes[group] > sizes[largest])
            largest = group;
        if (!oldest[group] || c->deadline_ms < oldest[group]->deadline_ms)
            oldest[group] = c;
    }
    if (count <= allowed_count || !oldest[largest])
        return false;
    ps_connection_free(ps_loop_detach(loop, oldest[largest]->peer));
    return true;
}

static void accept_connection(struct ps_loop *loop)
{
    struct ps_address address;
    int descriptor = ps_socket_accept(loop->listener, &address);
    if (descriptor < 0) {
        if ((errno == EMFILE || errno == ENFILE) && !evict_unauthenticated(loop, 0)) {
            /* Out of descriptors: stop accepting until the next sweep. */
            ps_loop_epoll_ctl(loop, EPOLL_CTL_MOD, loop->listener, 0, PS_LOOP_LISTENER);
            loop->sweep_ms = fmin(loop->sweep_ms, ps_clock_ms() + PS_LOOP_SWEEP_MS);
        }
        return;
    }
    evict_unauthenticated(loop, loop->unauthenticated_max - 1);
    struct ps_connection *c = ps_connection_new(loop->channel_config, &loop->cause);
    if (!c) {
        close(descriptor);
        return;
    }
    c->descriptor = descriptor;
    c->address = address;
    c->host_hash = hash_host(address.text);
    ps_loop_add(loop, c, &(uint32_t){0}, &loop->cause);
}

/* Opens a connection that has proven the key, and forwards it if its service is another loop's. */
static void admit(struct ps_loop *loop, uint32_t peer)
{
    struct ps_connection *c = loop->connections[peer];
    struct ps_loop *other = loop->forwards[ps_channel_service(c->channel)];
    c->is_unauthenticated = false;
    c->state = PS_CONNECTION_OPEN;
    if (!other)
        return;
    ps_loop_detach(loop, peer);
    pthread_mutex_lock(&other->lock);
    c->next = other->forwarded;
    other->forwarded = c;
    pthread_mutex_unlock(&other->lock);
    ps_loop_wake(other);
}

static void adopt_forwarded(struct ps_loop *loop)
{
    eventfd_read(loop->waker, &(eventfd_t){0});
    pthread_mutex_lock(&loop->lock);
    struct ps_connection *c = loop->forwarded;
    loop->forwarded = NULL;
    pthread_mutex_unlock(&loop->lock);
    for (struct ps_connection *next; c; c = next) {
        next = c->next;
        ps_loop_add(loop, c, &(uint32_t){0}, &loop->cause);
    }
}

static bool fill_event(struct ps_loop *loop, enum ps_loop_event_kind kind, uint32_t peer,
                       struct ps_loop_event *event)
{
    loop->address = loop->connections[peer]->address;
    event->kind = kind;
    event->peer = peer;
    event->address = loop->address.text;
    event->cause = &loop->cause;
    return true;
}

/* Frees a connection that failed with loop->cause. Only a peer that the caller knows is
 * reported. */
static bool drop_connection(struct ps_loop *loop, uint32_t peer, struct ps_loop_event *event)
{
    const struct ps_connection *c = loop->connections[peer];
    bool is_known = c->state != PS_CONNECTION_CLOSING && !c->is_unauthenticated;
    if (is_known)
        fill_event(loop, PS_LOOP_CLOSED, peer, event);
    ps_connection_free(ps_loop_detach(loop, peer));
    return is_known;
}

static bool handle_opened(struct ps_loop *loop, uint32_t peer, struct ps_loop_event *event)
{
    struct ps_connection *c = loop->connections[peer];
    if (!c->is_accepted) {
        c->state = PS_CONNECTION_OPEN;
        /* An empty frame proves the key at once, however late the caller's first frame comes. */
        ps_loop_send(loop, peer, (struct ps_frame){ps_text_span(""), ps_text_span("")});
        return fill_event(loop, PS_LOOP_OPENED, peer, event);
    }
    ps_loop_flush_peer(loop, peer);
    c->is_answered = true;
    return false;
}

/* Advances the current connection by one frame, or by one read. */
static bool read_current(struct ps_loop *loop, struct ps_loop_event *event)
{
    uint32_t peer = loop->current;
    struct ps_connection *c = loop->connections[peer];
    enum ps_channel_event next = ps_connection_next(c, &event->frame, &loop->cause);
    if (next == PS_CHANNEL_FRAME && c->is_unauthenticated) {
        if (event->frame.head.size + event->frame.body.size == 0) {
            admit(loop, peer);
            return false;
        }
        next = ps_fail(&loop->cause, "its first frame is not empty");
    }
    if (next == PS_CHANNEL_FRAME)
        return event->frame.head.size > 0 && fill_event(loop, PS_LOOP_FRAME, peer, event);
    if (next == PS_CHANNEL_OPENED)
        return handle_opened(loop, peer, event);
    if (next == PS_CHANNEL_FAILED && c->is_unauthenticated) {
        fill_event(loop, PS_LOOP_REFUSED, peer, event);
        ps_loop_close(loop, peer);
        return true;
    }
    if (next == PS_CHANNEL_FAILED)
        return drop_connection(loop, peer, event);
    int received = 0;
    if (loop->may_receive && !ps_connection_has_backpressure(c))
        received = ps_connection_receive(c, &loop->cause);
    loop->may_receive = false;
    if (received == 0)
        loop->current = PS_LOOP_NO_PEER;
    return received < 0 && drop_connection(loop, peer, event);
}

/* Dials the host's next address. If none can be dialled, the connection keeps its socket. */
static int dial_next(struct ps_loop *loop, struct ps_connection *c)
{
    int previous = c->descriptor;
    if (ps_connection_dial_next(c, &loop->cause) < 0)
        return -1;
    ps_loop_epoll_ctl(loop, EPOLL_CTL_DEL, previous, 0, c->peer);
    close(previous);
    ps_loop_epoll_ctl(loop, EPOLL_CTL_ADD, c->descriptor, c->interest, c->peer);
    ps_loop_start_timeout(loop, c);
    return 0;
}

/* No other address will be tried, so this address gets the full handshake timeout. */
static void extend_deadline(struct ps_connection *c)
{
    c->deadline_ms += PS_LOOP_HANDSHAKE_MS - PS_LOOP_CONNECT_MS;
}

static bool finish_dialling(struct ps_loop *loop, uint32_t peer, struct ps_loop_event *event)
{
    struct ps_connection *c = loop->connections[peer];
    int cause = ps_dial_error(c->descriptor);
    if (cause == 0) {
        if (ps_connection_has_next_address(c))
            extend_deadline(c);
        c->state = PS_CONNECTION_HANDSHAKE;
        ps_loop_flush_peer(loop, peer);
        return false;
    }
    errno = cause;
    return dial_next(loop, c) < 0 && drop_connection(loop, peer, event);
}

static bool handle_ready(struct ps_loop *loop, uint32_t tag, struct ps_loop_event *event)
{
    if (tag == PS_LOOP_LISTENER)
        accept_connection(loop);
    if (tag == PS_LOOP_WAKER)
        adopt_forwarded(loop);
    if (tag >= PS_LOOP_WATCHED) {
        event->kind = PS_LOOP_WOKEN;
        return tag == PS_LOOP_WAKER || tag == PS_LOOP_WATCHED;
    }
    struct ps_connection *c = loop->connections[tag];
    if (c->state == PS_CONNECTION_DIALLING)
        return finish_dialling(loop, tag, event);
    ps_loop_flush_peer(loop, tag);
    if (c->state == PS_CONNECTION_CLOSING)
        return !ps_connection_discard(c) && drop_connection(loop, tag, event);
    loop->current = tag;
    loop->may_receive = !c->has_read_ahead;
    c->has_read_ahead = false;
    return false;
}

static bool expire_deadlines(struct ps_loop *loop, double now_ms, struct ps_loop_event *event)
{
    double next_ms = INFINITY;
    for (uint32_t i = 0; i < loop->connection_capacity; i++) {
        struct ps_connection *c = loop->connections[i];
        if (!c || c->state == PS_CONNECTION_OPEN)
            continue;
        if (c->deadline_ms <= now_ms && ps_connection_has_next_address(c) && dial_next(loop, c) < 0)
            extend_deadline(c);
        if (c->deadline_ms > now_ms) {
            next_ms = fmin(next_ms, c->deadline_ms);
            continue;
        }
        ps_error_set(&loop->cause, PS_ERROR_PASSING, "it did not answer within %d s",
                     PS_LOOP_HANDSHAKE_MS / 1000);
        if (drop_connection(loop, i, event))
            return true;
    }
    if (loop->listener >= 0)
        ps_loop_epoll_ctl(loop, EPOLL_CTL_MOD, loop->listener, EPOLLIN, PS_LOOP_LISTENER);
    loop->sweep_ms = fmax(next_ms, now_ms + PS_LOOP_SWEEP_MS);
    return false;
}

/* epoll_wait with adaptive busy polling. Sleeping and being woken takes longer than a quick reply
 * does. So a wait first spins, unless other threads need the core, and backs off exponentially
 * while spinning finds no event. */
static int wait_until(struct ps_loop *loop, double deadline_ms)
{
    double now_ms = ps_clock_ms();
    if (now_ms >= deadline_ms || !ps_spin_policy_allows(&loop->spin, now_ms))
        return epoll_wait(loop->epoll, loop->ready, PS_READY_MAX, ps_clock_timeout(deadline_ms));
    if (loop->skip_count > 0) {
        loop->skip_count--;
        return epoll_wait(loop->epoll, loop->ready, PS_READY_MAX, ps_clock_timeout(deadline_ms));
    }
    int count = epoll_wait(loop->epoll, loop->ready, PS_READY_MAX, 0);
    if (count != 0) /* an event that was ready says nothing about spinning */
        return count;
    for (double end_ms = now_ms + SPIN_MS; count == 0 && ps_clock_ms() < end_ms;)
        count = epoll_wait(loop->epoll, loop->ready, PS_READY_MAX, 0);
    if (count != 0) {
        loop->backoff_count /= 2;
        return count;
    }
    loop->skip_count = loop->backoff_count;
    loop->backoff_count = PS_MIN(2 * loop->backoff_count + 1, BACKOFF_MAX);
    return epoll_wait(loop->epoll, loop->ready, PS_READY_MAX, ps_clock_timeout(deadline_ms));
}

static void read_ahead_task(void *connections, size_t task, size_t thread)
{
    ps_connection_read_ahead(((struct ps_connection **)connections)[task]);
}

static void poll_connections(struct ps_loop *loop, double deadline_ms)
{
    ps_loop_flush(loop);
    loop->ready_position = 0;
    loop->ready_count = wait_until(loop, fmin(deadline_ms, loop->sweep_ms));

    /* The large frames of several peers are read and decrypted in parallel. */
    struct ps_connection *large[PS_READY_MAX];
    size_t count = 0;
    for (int i = 0; loop->pool && i < loop->ready_count; i++) {
        struct ps_connection *c = ps_loop_find_peer(loop, loop->ready[i].data.u32);
        if (c && c->has_large_frames && !ps_connection_has_backpressure(c))
            large[count++] = c;
    }
    if (count > 1)
        ps_thread_pool_run(loop->pool, count, read_ahead_task, large);
}

struct ps_loop_event ps_loop_next(struct ps_loop *loop, double deadline_ms)
{
    struct ps_loop_event event = {0};
    for (bool has_event = false, has_polled = false; !has_event;) {
        if (loop->current != PS_LOOP_NO_PEER) {
            has_event = read_current(loop, &event);
        } else if (loop->ready_position < loop->ready_count) {
            has_event = handle_ready(loop, loop->ready[loop->ready_position++].data.u32, &event);
        } else {
            double now_ms = ps_clock_ms();
            if (now_ms >= loop->sweep_ms && expire_deadlines(loop, now_ms, &event))
                break;
            if (has_polled && now_ms >= deadline_ms)
                return (struct ps_loop_event){PS_LOOP_TIMEOUT};
            poll_connections(loop, deadline_ms);
            has_polled = true;
        }
    }
    return event;
}
