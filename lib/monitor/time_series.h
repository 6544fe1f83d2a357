/* A value against the global step, in fixed memory: neighbouring points merge as the steps grow. */
#pragma once

#include "base/compiler.h"

enum { PS_CURVE_POINTS_MAX = 1024 };

/* The point's value is sum / weight, and its step is step_sum / weight. */
struct ps_point {
    double step_sum, sum, weight;
    double low, high;
    bool is_used;
};

/* Starts zeroed. */
struct ps_curve {
    unsigned shift; /* a point covers 2^shift steps */
    struct ps_point points[PS_CURVE_POINTS_MAX];
};

/* Adds the value amount / weight. A weight may be 0, for an amount that took no time. */
void ps_curve_add(struct ps_curve *series, uint64_t step, double amount, double weight);

void ps_point_merge(struct ps_point *point, const struct ps_point *other);
