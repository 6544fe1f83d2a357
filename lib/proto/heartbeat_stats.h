/* What roles measure of themselves all the time. Their pings carry it to the coordinator. */
#pragma once

#include "base/compiler.h"

/* What a worker's next result waits for. Its pings have the microseconds of each, since the last.
 * Work that another hides, such as input that is gathered during a push, is not counted. */
enum ps_activity {
    PS_ACTIVITY_INPUT,
    PS_ACTIVITY_COMPUTE,
    PS_ACTIVITY_NETWORK, /* weights, rows or the gradient are under way, or with a server */
    PS_ACTIVITY_EVALUATION,
    PS_ACTIVITY_SAVING, /* only the coordinator can tell this from waiting */
    PS_ACTIVITY_WAITING,
    PS_ACTIVITY_COUNT,
};

/* A server's pings: what it holds, and the bytes of bodies that it has moved since the last. */
enum ps_server_stat {
    PS_SERVER_STAT_SIZE,
    PS_SERVER_STAT_ROWS,
    PS_SERVER_STAT_RECEIVED,
    PS_SERVER_STAT_SENT
};

enum { PS_HEARTBEAT_STAT_COUNT = PS_ACTIVITY_COUNT };

/* Rates over the recent past, which fades. Starts zeroed. */
struct ps_moving_rates {
    double ms, sums[PS_HEARTBEAT_STAT_COUNT];
};

/* Adds what the last ms have brought. Within memory_ms, the older fades to 1/e. */
void ps_moving_rates_add(struct ps_moving_rates *rates, double ms, double memory_ms,
                         const double amounts[PS_HEARTBEAT_STAT_COUNT]);

/* For each millisecond; 0 while nothing is known. */
static inline double ps_moving_rate(const struct ps_moving_rates *rates, size_t index)
{
    return rates->ms > 0 ? rates->sums[index] / rates->ms : 0;
}
