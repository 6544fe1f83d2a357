/* The calibration curve, or reliability diagram: how often the label is positive among records with
 * about the same predicted probability.
 *
 * Records are counted in narrow bins of their logit, which are as fine near 0.001 as near 0.5. The
 * state is an array of integers that merge by addition, and belongs to the caller. */
#pragma once

#include "base/compiler.h"

enum {
    PS_CURVE_BIN_COUNT = 384,
    PS_CURVE_COUNTER_COUNT = 3 * PS_CURVE_BIN_COUNT + 1,
    PS_CURVE_POINTS_MAX = 20,
};

struct ps_curve_point {
    uint64_t record_count;
    double prediction, label; /* their means */
};

/* The label is from 0 to 1. */
void ps_calibration_curve_add(uint64_t *counters, double logit, double label);

/* Joins neighbouring bins into up to PS_CURVE_POINTS_MAX points of about equally many records, by
 * rising prediction. Returns their count, which is 0 if a logit was NaN. */
size_t ps_calibration_curve_points(const uint64_t *counters, struct ps_curve_point *points);
