#include "proto/heartbeat_stats.h"

#include <math.h>

void ps_moving_rates_add(struct ps_moving_rates *rates, double ms, double memory_ms,
                         const double amounts[PS_HEARTBEAT_STAT_COUNT])
{
    /* A long interval has partly decayed itself, and so weighs no more than memory_ms. */
    double faded = -expm1(-ms / memory_ms), weight = ms > 0 ? faded * memory_ms / ms : 1;
    rates->ms = rates->ms * (1 - faded) + ms * weight;
    for (size_t i = 0; i < PS_HEARTBEAT_STAT_COUNT; i++)
        rates->sums[i] = rates->sums[i] * (1 - faded) + amounts[i] * weight;
}
