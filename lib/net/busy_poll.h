/* epoll_wait with adaptive busy polling. Private to the event loop.
 *
 * Sleeping and being woken takes longer than a quick reply does. So a wait first spins for 0.1 ms,
 * and backs off exponentially while spinning finds no event. */
#pragma once

#include <sys/epoll.h>

/* Starts zeroed. */
struct ps_busy_poll {
    unsigned backoff_count; /* waits that will skip spinning, after the next fruitless spin */
    unsigned skip_count;    /* waits that are left of the current back-off */
};

/* As epoll_wait. deadline_ms is a moment of ps_clock_ms. */
int ps_busy_poll_wait(struct ps_busy_poll *state, int epoll, struct epoll_event *events,
                      int capacity, double deadline_ms);
