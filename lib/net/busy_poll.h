/* Waits on epoll. Private to the loop.
 *
 * Falling asleep and being woken costs more than a quick reply takes. So it first polls for a
 * moment, for as long as that keeps paying, and ever more rarely where it does not. */
#pragma once

#include <sys/epoll.h>

/* Starts zeroed. */
struct ps_busy_poll {
    unsigned pause_count;  /* of waits without polling, after the next failure */
    unsigned paused_count; /* that are left of the present pause */
};

/* As epoll_wait. deadline_ms is a moment of ps_clock_ms. */
int ps_busy_poll_wait(struct ps_busy_poll *waiter, int epoll, struct epoll_event *events,
                      int capacity, double deadline_ms);
