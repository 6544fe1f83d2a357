#include "net/event_loop_state.h"

#include "base/random.h"
#include "os/clock.h"

#include <errno.h>
#include <math.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

enum { STRANGERS_MAX = 512, CROWD_COUNT = 2 * (UINT8_MAX + 1) };

int ps_loop_listen(struct ps_loop *loop, int listener, struct ps_error *err)
{
    /* The job needs the other descriptors, for its peers and its checkpoints. */
    struct rlimit descriptors = {RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    loop->strangers_max = PS_MIN(descriptors.rlim_cur / 4, STRANGERS_MAX);
    loop->listener = listener;
    return ps_loop_epoll_ctl(loop, EPOLL_CTL_ADD, listener, EPOLLIN, PS_LOOP_LISTENER) < 0
               ? ps_fail_errno(err, "cannot listen")
               : 0;
}

void ps_loop_forward(struct ps_loop *loop, uint8_t service, struct ps_loop *other)
{
    loop->forwards[service] = other;
}

static uint8_t hash_host(const char *address)
{
    uint64_t hash = 0;
    for (const char *at = address, *end = strrchr(address, ':'); at < end; at++)
        hash = ps_random_draw(hash, (uint8_t)*at);
    return (uint8_t)hash;
}

static size_t crowd_of(const struct ps_connection *link)
{
    return 2 * (size_t)link->crowd + link->is_answered;
}

/* Closes the oldest of the largest crowd. So one host cannot push out another's handshake, nor can
 * the silent push out one that is half done. */
static bool evict_stranger(struct ps_loop *loop, size_t allowed_count)
{
    size_t sizes[CROWD_COUNT] = {0}, count = 0, largest = 0;
    const struct ps_connection *oldest[CROWD_COUNT] = {0};
    for (size_t i = 0; i < loop->link_capacity; i++) {
        const struct ps_connection *link = loop->links[i];
        if (!link || !link->is_stranger)
            continue;
        size_t crowd = crowd_of(link);
        count++;
        if (++sizes[crowd] > sizes[largest])
            largest = crowd;
        if (!oldest[crowd] || link->deadline_ms < oldest[crowd]->deadline_ms)
            oldest[crowd] = link;
    }
    if (count <= allowed_count || !oldest[largest])
        return false;
    ps_connection_free(ps_loop_detach(loop, oldest[largest]->peer));
    return true;
}

void ps_loop_accept(struct ps_loop *loop)
{
    struct ps_address address;
    int descriptor = ps_socket_accept(loop->listener, &address);
    if (descriptor < 0) {
        if ((errno == EMFILE || errno == ENFILE) && !evict_stranger(loop, 0)) {
            ps_loop_epoll_ctl(loop, EPOLL_CTL_MOD, loop->listener, 0,
                              PS_LOOP_LISTENER); /* until the next sweep */
            loop->sweep_ms = fmin(loop->sweep_ms, ps_clock_ms() + PS_LOOP_SWEEP_MS);
        }
        return;
    }
    evict_stranger(loop, loop->strangers_max - 1);
    struct ps_connection *link = ps_loop_new_connection(loop, false, 0, &loop->cause);
    if (!link) {
        close(descriptor);
        return;
    }
    link->descriptor = descriptor;
    link->address = address;
    link->crowd = hash_host(address.text);
    ps_loop_add(loop, link, &(uint32_t){0}, &loop->cause);
}

void ps_loop_admit(struct ps_loop *loop, uint32_t peer)
{
    struct ps_connection *link = loop->links[peer];
    struct ps_loop *other = loop->forwards[ps_channel_service(link->channel)];
    link->is_stranger = false;
    link->state = PS_CONNECTION_OPEN;
    if (!other)
        return;
    ps_loop_detach(loop, peer);
    pthread_mutex_lock(&other->lock);
    link->next = other->arrivals;
    other->arrivals = link;
    pthread_mutex_unlock(&other->lock);
    ps_loop_wake(other);
}

void ps_loop_adopt_forwarded(struct ps_loop *loop)
{
    eventfd_read(loop->waker, &(eventfd_t){0});
    pthread_mutex_lock(&loop->lock);
    struct ps_connection *link = loop->arrivals;
    loop->arrivals = NULL;
    pthread_mutex_unlock(&loop->lock);
    for (struct ps_connection *next; link; link = next) {
        next = link->next;
        ps_loop_add(loop, link, &(uint32_t){0}, &loop->cause);
    }
}
