/* What roles measure of themselves all the time. Their pings carry it to the coordinator. */
#pragma once

#include "base/compiler.h"

/* What a worker's next result waits for. Its pings have the microseconds of each, since the last.
 * Work that another hides, such as input that is gathered during a push, is not counted. */
enum ps_occupation {
    PS_AT_INPUT,
    PS_AT_COMPUTE,
    PS_AT_WIRE, /* weights, rows or the gradient are under way, or with a server */
    PS_AT_SCORING,
    PS_AT_SAVING, /* only the coordinator can tell this from waiting */
    PS_AT_WAITING,
    PS_OCCUPATION_COUNT,
};

/* A server's pings: what it holds, and the bytes of bodies that it has moved since the last. */
enum ps_stock { PS_STOCK_SIZE, PS_STOCK_ROWS, PS_STOCK_RECEIVED, PS_STOCK_SENT };

enum { PS_VITAL_COUNT = PS_OCCUPATION_COUNT };

/* Rates over the recent past, which fades. Starts zeroed. */
struct ps_trend {
    double ms, sums[PS_VITAL_COUNT];
};

/* Adds what the last ms have brought. Within memory_ms, the older fades to 1/e. */
void ps_trend_add(struct ps_trend *trend, double ms, double memory_ms,
                  const double amounts[PS_VITAL_COUNT]);

/* For each millisecond; 0 while nothing is known. */
static inline double ps_trend_rate(const struct ps_trend *trend, size_t which)
{
    return trend->ms > 0 ? trend->sums[which] / trend->ms : 0;
}
