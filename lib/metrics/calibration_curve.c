#include "metrics/calibration_curve.h"

#include <math.h>

enum { RECORDS, PREDICTIONS, LABELS, COUNTERS_PER_BIN };
enum { NAN_COUNTER = PS_CURVE_COUNTER_COUNT - 1, BINS_PER_LOGIT = 16 };

/* A point of fewer records would show mostly noise. */
enum { POINT_RECORDS_MIN = 50 };

/* Sums are in fixed point, with room for 2^34 records. */
#define ONE 0x1p30

static uint64_t to_fixed_point(double fraction)
{
    if (!(fraction > 0))
        return 0;
    return (uint64_t)(int64_t)(PS_MIN(fraction, 1) * ONE + 0.5);
}

void ps_calibration_curve_add(uint64_t *counters, double logit, double label)
{
    if (isnan(logit)) {
        counters[NAN_COUNTER]++;
        return;
    }
    double place = PS_MAX(logit * BINS_PER_LOGIT + PS_CURVE_BIN_COUNT / 2.0, 0);
    uint64_t *bin = counters + COUNTERS_PER_BIN * (size_t)PS_MIN(place, PS_CURVE_BIN_COUNT - 1);
    bin[RECORDS]++;
    bin[PREDICTIONS] += to_fixed_point(1 / (1 + exp(-logit)));
    bin[LABELS] += to_fixed_point(label);
}

size_t ps_calibration_curve_points(const uint64_t *counters, struct ps_curve_point *points)
{
    double total = 0, before = 0;
    for (size_t b = 0; b < PS_CURVE_BIN_COUNT; b++)
        total += (double)counters[COUNTERS_PER_BIN * b + RECORDS];
    if (counters[NAN_COUNTER] > 0)
        return 0;
    double wanted_count = fmin(fmax(floor(total / POINT_RECORDS_MIN), 1), PS_CURVE_POINTS_MAX);
    size_t count = 0;
    double last_quantile = -1;
    for (size_t b = 0; b < PS_CURVE_BIN_COUNT; b++) {
        const uint64_t *bin = counters + COUNTERS_PER_BIN * b;
        if (bin[RECORDS] == 0)
            continue;
        /* A bin goes to the quantile of its middle record. */
        double middle = (before + (double)bin[RECORDS] / 2) / total;
        double quantile = fmin(floor(middle * wanted_count), wanted_count - 1);
        if (quantile > last_quantile) {
            points[count++] = (struct ps_curve_point){0};
            last_quantile = quantile;
        }
        points[count - 1].record_count += bin[RECORDS];
        points[count - 1].prediction += (double)bin[PREDICTIONS];
        points[count - 1].label += (double)bin[LABELS];
        before += (double)bin[RECORDS];
    }
    for (struct ps_curve_point *p = points; p < points + count; p++) {
        p->prediction /= ONE * (double)p->record_count;
        p->label /= ONE * (double)p->record_count;
    }
    return count;
}
