/* A value against the global step, in fixed memory: neighbouring points merge as the steps grow. */
#pragma once

#include "base/compiler.h"

enum { PS_SERIES_POINTS_MAX = 1024 };

/* The point's value is sum / weight, and its step is step_sum / weight. */
struct ps_series_point {
    double step_sum, sum, weight;
    double low, high;
    bool is_used;
};

/* Starts zeroed. */
struct ps_time_series {
    unsigned shift; /* a point covers 2^shift steps */
    struct ps_series_point points[PS_SERIES_POINTS_MAX];
};

/* Adds the value amount / weight. A weight may be 0, for an amount that took no time. */
void ps_time_series_add(struct ps_time_series *series, uint64_t step, double amount, double weight);

void ps_series_point_merge(struct ps_series_point *point, const struct ps_series_point *other);
