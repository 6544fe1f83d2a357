#include "net/loop.h"

#include "net/round.h"
#include "net/waiter.h"
#include "os/clock.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    GREETING_MS = 10000,
    PARTING_MS = 1000,
    SWEEP_MS = 100,
    STRANGERS_MAX = 512,
    READY_MAX = PS_ROUND_LINKS_MAX
};

/* What epoll reports, besides peers. */
#define NOBODY UINT32_MAX
#define LISTENER (UINT32_MAX - 1)
#define WAKER (UINT32_MAX - 2)
#define WATCHED (UINT32_MAX - 3)

struct ps_loop {
    const struct ps_key *key;
    unsigned ciphers;
    int epoll, waker, listener;
    struct ps_link **links; /* by peer */
    size_t link_capacity;
    struct ps_loop *forwards[UINT8_MAX + 1];
    double sweep_ms; /* when to look for links past their deadline */

    struct ps_body_placer placer;
    struct ps_pool *pool;
    struct ps_round unsettled;

    struct ps_waiter waiter;
    struct epoll_event ready[READY_MAX];
    int ready_count, ready_position;
    uint32_t visited; /* the peer whose frames are being handed out */
    bool may_receive; /* once a visit, so that no peer starves the others */
    struct ps_address address;
    struct ps_error cause;

    pthread_mutex_t lock;
    struct ps_link *arrivals; /* from another loop */
};

static int watch(struct ps_loop *loop, int operation, int descriptor, uint32_t interest,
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
    loop->visited = NOBODY;
    loop->sweep_ms = INFINITY;
    pthread_mutex_init(&loop->lock, NULL);
    loop->epoll = epoll_create1(EPOLL_CLOEXEC);
    loop->waker = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (loop->epoll >= 0 && loop->waker >= 0 &&
        watch(loop, EPOLL_CTL_ADD, loop->waker, EPOLLIN, WAKER) == 0)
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
        ps_link_free(loop->links[i]);
    for (struct ps_link *link = loop->arrivals, *next; link; link = next) {
        next = link->next;
        ps_link_free(link);
    }
    const int descriptors[] = {loop->epoll, loop->waker, loop->listener};
    for (size_t i = 0; i < PS_COUNT_OF(descriptors); i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    pthread_mutex_destroy(&loop->lock);
    free(loop->links);
    free(loop);
}

int ps_loop_listen(struct ps_loop *loop, int listener, struct ps_error *err)
{
    loop->listener = listener;
    return watch(loop, EPOLL_CTL_ADD, listener, EPOLLIN, LISTENER) < 0
               ? ps_fail_errno(err, "cannot listen")
               : 0;
}

void ps_loop_forward(struct ps_loop *loop, uint8_t service, struct ps_loop *other)
{
    loop->forwards[service] = other;
}

int ps_loop_watch(struct ps_loop *loop, int descriptor, struct ps_error *err)
{
    return watch(loop, EPOLL_CTL_ADD, descriptor, EPOLLIN, WATCHED) < 0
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

static void set_deadline(struct ps_loop *loop, struct ps_link *link, double duration_ms)
{
    link->deadline_ms = ps_clock_ms() + duration_ms;
    loop->sweep_ms = fmin(loop->sweep_ms, link->deadline_ms);
}

/* Takes over the link, even if it fails. */
static int add_link(struct ps_loop *loop, struct ps_link *link, uint32_t *peer,
                    struct ps_error *err)
{
    for (*peer = 0; *peer < loop->link_capacity && loop->links[*peer];)
        ++*peer;
    link->interest = ps_link_interest(link);
    int result =
        ps_grow(&loop->links, &loop->link_capacity, *peer + 1, sizeof(struct ps_link *), err);
    if (result == 0 && watch(loop, EPOLL_CTL_ADD, link->descriptor, link->interest, *peer) < 0)
        result = ps_fail_errno(err, "cannot poll");
    if (result < 0) {
        ps_link_free(link);
        return -1;
    }
    loop->links[*peer] = link;
    link->peer = loop->placer.peer = *peer;
    ps_channel_place(link->channel, loop->placer);
    set_deadline(loop, link, GREETING_MS);
    return 0;
}

static struct ps_link *take_link(struct ps_loop *loop, uint32_t peer)
{
    struct ps_link *link = loop->links[peer];
    loop->links[peer] = NULL;
    ps_round_remove(&loop->unsettled, link);
    if (link->descriptor >= 0)
        watch(loop, EPOLL_CTL_DEL, link->descriptor, 0, peer);
    if (loop->visited == peer)
        loop->visited = NOBODY;
    for (int i = loop->ready_position; i < loop->ready_count; i++)
        if (loop->ready[i].data.u32 == peer)
            loop->ready[i].data.u32 = NOBODY;
    return link;
}

static void watch_again(struct ps_loop *loop, struct ps_link *link)
{
    uint32_t interest = ps_link_interest(link);
    if (interest != link->interest)
        watch(loop, EPOLL_CTL_MOD, link->descriptor, interest, link->peer);
    link->interest = interest;
}

static void flush(struct ps_loop *loop, uint32_t peer)
{
    ps_link_flush(loop->links[peer]);
    watch_again(loop, loop->links[peer]);
}

void ps_loop_settle(struct ps_loop *loop)
{
    ps_round_flush(&loop->unsettled, loop->pool);
    while (loop->unsettled.count > 0)
        watch_again(loop, loop->unsettled.links[--loop->unsettled.count]);
}

static struct ps_link *new_link(const struct ps_loop *loop, bool is_initiator, uint8_t service,
                                struct ps_error *err)
{
    return ps_link_new((struct ps_channel_terms){loop->key, is_initiator, service, loop->ciphers,
                                                 PS_PROTOCOL_VERSION},
                       err);
}

/* Moves on to the name's next address. errno says why the last one failed. */
static int dial_next(struct ps_link *link, struct ps_error *err)
{
    link->descriptor = ps_dial_next(&link->dial);
    if (link->descriptor >= 0)
        return 0;
    ps_error_set_errno(err, "cannot connect");
    err->kind = PS_ERROR_PASSING;
    return -1;
}

int ps_loop_dial(struct ps_loop *loop, const char *address, uint8_t service, uint32_t *peer,
                 struct ps_error *err)
{
    struct ps_link *link = new_link(loop, true, service, err);
    if (!link || ps_dial_start(&link->dial, address, err) < 0 || dial_next(link, err) < 0) {
        ps_link_free(link);
        return -1;
    }
    link->address = ps_address_complete(address, "");
    return add_link(loop, link, peer, err);
}

static struct ps_link *owned_link(const struct ps_loop *loop, uint32_t peer)
{
    struct ps_link *link = peer < loop->link_capacity ? loop->links[peer] : NULL;
    return link && link->state != PS_LINK_PARTING ? link : NULL;
}

void ps_loop_send(struct ps_loop *loop, uint32_t peer, struct ps_frame frame)
{
    struct ps_link *link = owned_link(loop, peer);
    if (!link || link->state != PS_LINK_OPEN)
        return;
    bool is_queued = loop->pool && frame.is_lasting && ps_link_queue(link, frame);
    if (!is_queued)
        ps_link_send(link, frame);
    if (!is_queued && !frame.is_followed)
        flush(loop, peer);
    else if (ps_round_add(&loop->unsettled, link))
        ps_loop_settle(loop);
}

enum ps_seal ps_loop_seal(const struct ps_loop *loop, uint32_t peer)
{
    return ps_channel_seal(loop->links[peer]->channel);
}

/* Closing a socket with unread input resets it, and can cost the peer our last words. */
void ps_loop_close(struct ps_loop *loop, uint32_t peer)
{
    struct ps_link *link = owned_link(loop, peer);
    if (!link)
        return;
    if (link->state == PS_LINK_DIALLING) {
        ps_link_free(take_link(loop, peer));
        return;
    }
    link->state = PS_LINK_PARTING;
    set_deadline(loop, link, PARTING_MS);
    flush(loop, peer);
    if (loop->visited == peer)
        loop->visited = NOBODY;
}

static bool is_stranger(const struct ps_link *link)
{
    return link->is_accepted && link->state == PS_LINK_GREETING;
}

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
    const struct ps_link *link = loop->links[peer];
    bool is_known = link->state != PS_LINK_PARTING && !is_stranger(link);
    if (is_known)
        announce(loop, PS_LOOP_CLOSED, peer, event);
    ps_link_free(take_link(loop, peer));
    return is_known;
}

/* Strangers may crowd out each other, but not those who hold the key. */
static bool evict_stranger(struct ps_loop *loop, size_t allowed_count)
{
    uint32_t oldest = NOBODY;
    size_t count = 0;
    for (uint32_t i = 0; i < loop->link_capacity; i++) {
        const struct ps_link *link = loop->links[i];
        if (!link || (!is_stranger(link) && link->state != PS_LINK_PARTING))
            continue;
        count++;
        if (oldest == NOBODY || link->deadline_ms < loop->links[oldest]->deadline_ms)
            oldest = i;
    }
    if (count > allowed_count)
        ps_link_free(take_link(loop, oldest));
    return count > allowed_count;
}

static void accept_link(struct ps_loop *loop)
{
    struct ps_address address;
    int descriptor = ps_socket_accept(loop->listener, &address);
    if (descriptor < 0) {
        if ((errno == EMFILE || errno == ENFILE) && !evict_stranger(loop, 0)) {
            watch(loop, EPOLL_CTL_MOD, loop->listener, 0, LISTENER); /* until the next sweep */
            loop->sweep_ms = fmin(loop->sweep_ms, ps_clock_ms() + SWEEP_MS);
        }
        return;
    }
    evict_stranger(loop, STRANGERS_MAX - 1);
    struct ps_link *link = new_link(loop, false, 0, &loop->cause);
    if (!link) {
        close(descriptor);
        return;
    }
    link->descriptor = descriptor;
    link->address = address;
    add_link(loop, link, &(uint32_t){0}, &loop->cause);
}

static void forward_link(struct ps_loop *other, struct ps_link *link)
{
    pthread_mutex_lock(&other->lock);
    link->next = other->arrivals;
    other->arrivals = link;
    pthread_mutex_unlock(&other->lock);
    ps_loop_wake(other);
}

/* An arrival holds no frame yet: its peer cannot seal one before it has our answer. */
static void take_arrivals(struct ps_loop *loop)
{
    eventfd_read(loop->waker, &(eventfd_t){0});
    pthread_mutex_lock(&loop->lock);
    struct ps_link *link = loop->arrivals;
    loop->arrivals = NULL;
    pthread_mutex_unlock(&loop->lock);
    for (struct ps_link *next; link; link = next) {
        next = link->next;
        evict_stranger(loop, STRANGERS_MAX - 1);
        add_link(loop, link, &(uint32_t){0}, &loop->cause);
    }
}

static bool take_opening(struct ps_loop *loop, uint32_t peer, struct ps_loop_event *event)
{
    struct ps_link *link = loop->links[peer];
    if (!link->is_accepted) {
        link->state = PS_LINK_OPEN;
        /* An empty frame proves the key now, however long our owner has nothing to say. */
        ps_loop_send(loop, peer, (struct ps_frame){ps_text_span(""), ps_text_span("")});
        return announce(loop, PS_LOOP_OPENED, peer, event);
    }
    flush(loop, peer);
    struct ps_loop *other = loop->forwards[ps_channel_service(link->channel)];
    if (other)
        forward_link(other, take_link(loop, peer));
    return false;
}

/* Takes the visited link one step on. Each function from here on returns whether it filled the
 * event. */
static bool visit(struct ps_loop *loop, struct ps_loop_event *event)
{
    uint32_t peer = loop->visited;
    struct ps_link *link = loop->links[peer];
    enum ps_channel_news news = ps_link_next(link, &event->frame, &loop->cause);
    if (news == PS_CHANNEL_FRAME) {
        link->state = PS_LINK_OPEN;
        return event->frame.head.size > 0 && announce(loop, PS_LOOP_FRAME, peer, event);
    }
    if (news == PS_CHANNEL_OPENED)
        return take_opening(loop, peer, event);
    if (news == PS_CHANNEL_FAILED && is_stranger(link)) {
        announce(loop, PS_LOOP_REFUSED, peer, event);
        ps_loop_close(loop, peer);
        return true;
    }
    if (news == PS_CHANNEL_FAILED)
        return lose(loop, peer, event);
    int received =
        loop->may_receive && !ps_link_is_clogged(link) ? ps_link_receive(link, &loop->cause) : 0;
    loop->may_receive = false;
    if (received == 0)
        loop->visited = NOBODY;
    return received < 0 && lose(loop, peer, event);
}

static bool finish_dialling(struct ps_loop *loop, uint32_t peer, struct ps_loop_event *event)
{
    struct ps_link *link = loop->links[peer];
    int cause = ps_dial_outcome(link->descriptor);
    if (cause == 0) {
        link->state = PS_LINK_GREETING;
        flush(loop, peer);
        return false;
    }
    watch(loop, EPOLL_CTL_DEL, link->descriptor, 0, peer);
    close(link->descriptor);
    errno = cause;
    if (dial_next(link, &loop->cause) < 0)
        return lose(loop, peer, event);
    watch(loop, EPOLL_CTL_ADD, link->descriptor, link->interest, peer);
    return false;
}

static bool take_ready(struct ps_loop *loop, uint32_t tag, struct ps_loop_event *event)
{
    if (tag == LISTENER)
        accept_link(loop);
    if (tag == WAKER)
        take_arrivals(loop);
    if (tag >= WATCHED) {
        event->kind = PS_LOOP_WOKEN;
        return tag == WAKER || tag == WATCHED;
    }
    struct ps_link *link = loop->links[tag];
    if (link->state == PS_LINK_DIALLING)
        return finish_dialling(loop, tag, event);
    flush(loop, tag);
    if (link->state == PS_LINK_PARTING)
        return !ps_link_discard(link) && lose(loop, tag, event);
    loop->visited = tag;
    loop->may_receive = true;
    return false;
}

static bool sweep(struct ps_loop *loop, double now_ms, struct ps_loop_event *event)
{
    double next_ms = INFINITY;
    for (uint32_t i = 0; i < loop->link_capacity; i++) {
        const struct ps_link *link = loop->links[i];
        if (!link || link->state == PS_LINK_OPEN)
            continue;
        if (link->deadline_ms > now_ms) {
            next_ms = fmin(next_ms, link->deadline_ms);
            continue;
        }
        ps_error_set(&loop->cause, PS_ERROR_PASSING, "it did not answer within %d s",
                     GREETING_MS / 1000);
        if (lose(loop, i, event))
            return true;
    }
    if (loop->listener >= 0)
        watch(loop, EPOLL_CTL_MOD, loop->listener, EPOLLIN, LISTENER);
    loop->sweep_ms = fmax(next_ms, now_ms + SWEEP_MS);
    return false;
}

static void poll_links(struct ps_loop *loop, double deadline_ms)
{
    ps_loop_settle(loop);
    loop->ready_position = 0;
    loop->ready_count = ps_waiter_wait(&loop->waiter, loop->epoll, loop->ready, READY_MAX,
                                       fmin(deadline_ms, loop->sweep_ms));
    if (!loop->pool)
        return;
    struct ps_round bulky = {0};
    for (int i = 0; i < loop->ready_count; i++) {
        struct ps_link *link = owned_link(loop, loop->ready[i].data.u32);
        if (link && link->is_bulky && !ps_link_is_clogged(link))
            ps_round_add(&bulky, link);
    }
    ps_round_ripen(&bulky, loop->pool);
}

struct ps_loop_event ps_loop_next(struct ps_loop *loop, double deadline_ms)
{
    struct ps_loop_event event = {0};
    for (bool has_event = false, has_polled = false; !has_event;) {
        if (loop->visited != NOBODY) {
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
            is_waiting |= loop->links[i] && !ps_link_has_delivered(loop->links[i]);
        if (!is_waiting)
            return;
        ps_loop_next(loop, ps_clock_ms() + 1);
    }
}
