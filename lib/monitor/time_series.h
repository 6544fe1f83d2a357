/* A value over versions, in a fixed room: neighbours merge as the versions grow. */
#pragma once

#include "base/compiler.h"

enum { PS_CURVE_POINTS_MAX = 1024 };

/* The value is sum / weight, and the version likewise. */
struct ps_point {
    double version_sum, sum, weight;
    double low, high;
    bool is_used;
};

/* Starts zeroed. */
struct ps_curve {
    unsigned shift; /* a point takes 2^shift versions */
    struct ps_point points[PS_CURVE_POINTS_MAX];
};

/* Adds the value amount / weight. A weight may be 0, for an amount that took no time. */
void ps_curve_add(struct ps_curve *curve, uint64_t version, double amount, double weight);

void ps_point_merge(struct ps_point *point, const struct ps_point *other);
