/* The event loop's incoming connections, until they have proven the key. Their number is bounded,
 * so that a flood of them cannot take the job's descriptors. */
#include "net/event_loop_state.h"

#include "base/random.h"
#include "os/clock.h"

#include <errno.h>
#include <math.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

enum { UNAUTHENTICATED_MAX = 512, GROUP_COUNT = 2 * (UINT8_MAX + 1) };

int ps_loop_listen(struct ps_loop *loop, int listener, struct ps_error *err)
{
    /* The job needs the other descriptors, for its peers and its checkpoints. */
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

void ps_loop_accept(struct ps_loop *loop)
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

void ps_loop_admit(struct ps_loop *loop, uint32_t peer)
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

void ps_loop_adopt_forwarded(struct ps_loop *loop)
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
