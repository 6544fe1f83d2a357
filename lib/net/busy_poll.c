#include "net/busy_poll.h"

#include "base/compiler.h"
#include "os/clock.h"

#define SPIN_MS 0.1

enum { BACKOFF_MAX = 255 };

int ps_busy_poll_wait(struct ps_busy_poll *state, int epoll, struct epoll_event *events,
                      int capacity, double deadline_ms)
{
    if (state->skip_count > 0) {
        state->skip_count--;
        return epoll_wait(epoll, events, capacity, ps_clock_timeout(deadline_ms));
    }
    int count = epoll_wait(epoll, events, capacity, 0);
    if (count != 0) /* an event that was ready says nothing about spinning */
        return count;
    for (double end_ms = ps_clock_ms() + SPIN_MS; count == 0 && ps_clock_ms() < end_ms;)
        count = epoll_wait(epoll, events, capacity, 0);
    if (count != 0) {
        state->backoff_count /= 2;
        return count;
    }
    state->skip_count = state->backoff_count;
    state->backoff_count = PS_MIN(2 * state->backoff_count + 1, BACKOFF_MAX);
    return epoll_wait(epoll, events, capacity, ps_clock_timeout(deadline_ms));
}
