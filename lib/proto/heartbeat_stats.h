/* The statistics that each role measures of itself, and sends to the coordinator with its
 * heartbeats. They feed `ps-ctl status` and its bottleneck, and no decision about training. */
#pragma once

#include "base/compiler.h"

/* What a worker's next result waits for. A heartbeat has the microseconds of each activity since
 * the last one. Work that overlaps another, such as input that is read during a push, is left out.
 */
enum ps_activity {
    PS_ACTIVITY_INPUT,
    PS_ACTIVITY_COMPUTE,
    PS_ACTIVITY_NETWORK, /* weights, rows or the gradient are under way, or with a server */
    PS_ACTIVITY_EVALUATION,
    PS_ACTIVITY_SAVING, /* only the coordinator can tell this from waiting */
    PS_ACTIVITY_WAITING,
    PS_ACTIVITY_COUNT,
};

/* A server's heartbeat: what it holds, and the bytes of message bodies since the last heartbeat. */
enum ps_server_stat {
    PS_SERVER_STAT_SIZE,
    PS_SERVER_STAT_ROWS,
    PS_SERVER_STAT_RECEIVED,
    PS_SERVER_STAT_SENT
};

enum { PS_HEARTBEAT_STAT_COUNT = PS_ACTIVITY_COUNT };

/* Exponential moving averages of some rates. Starts zeroed. */
struct ps_moving_rates {
    double ms, sums[PS_HEARTBEAT_STAT_COUNT];
};

/* Adds the amounts of the last `ms`. Over memory_ms, the weight of older amounts decays to 1/e. */
void ps_moving_rates_add(struct ps_moving_rates *rates, double ms, double memory_ms,
                         const double amounts[PS_HEARTBEAT_STAT_COUNT]);

/* For each millisecond; 0 while nothing is known. */
static inline double ps_moving_rate(const struct ps_moving_rates *rates, size_t index)
{
    return rates->ms > 0 ? rates->sums[index] / rates->ms : 0;
}
