#include "net/busy_poll.h"

#include "base/compiler.h"
#include "os/clock.h"

#define POLL_MS 0.1

enum { PAUSE_MAX = 255 };

int ps_busy_poll_wait(struct ps_busy_poll *w, int epoll, struct epoll_event *events, int capacity,
                      double deadline_ms)
{
    if (w->paused_count > 0) {
        w->paused_count--;
        return epoll_wait(epoll, events, capacity, ps_clock_timeout(deadline_ms));
    }
    int count = epoll_wait(epoll, events, capacity, 0);
    if (count != 0) /* that says nothing of polling */
        return count;
    for (double end_ms = ps_clock_ms() + POLL_MS; count == 0 && ps_clock_ms() < end_ms;)
        count = epoll_wait(epoll, events, capacity, 0);
    if (count != 0) {
        w->pause_count /= 2;
        return count;
    }
    w->paused_count = w->pause_count;
    w->pause_count = PS_MIN(2 * w->pause_count + 1, PAUSE_MAX);
    return epoll_wait(epoll, events, capacity, ps_clock_timeout(deadline_ms));
}
