#include "monitor/time_series.h"

#include <math.h>

#define VALUE_MAX 1e39 /* beyond any float, and far from overflowing a sum */

void ps_point_merge(struct ps_point *point, const struct ps_point *other)
{
    if (!point->is_used)
        *point = *other;
    else if (other->is_used)
        *point =
            (struct ps_point){point->version_sum + other->version_sum, point->sum + other->sum,
                              point->weight + other->weight,           fmin(point->low, other->low),
                              fmax(point->high, other->high),          true};
}

static void halve(struct ps_curve *curve)
{
    for (size_t i = 1; i < PS_CURVE_POINTS_MAX; i++) {
        ps_point_merge(&curve->points[i / 2], &curve->points[i]);
        curve->points[i] = (struct ps_point){0};
    }
    curve->shift++;
}

void ps_curve_add(struct ps_curve *curve, uint64_t version, double amount, double weight)
{
    if (!(fabs(amount) < VALUE_MAX && weight >= 0 && weight < VALUE_MAX))
        return;
    while (version >> curve->shift >= PS_CURVE_POINTS_MAX)
        halve(curve);
    double value = weight > 0 ? amount / weight : NAN;
    ps_point_merge(
        &curve->points[version >> curve->shift],
        &(struct ps_point){(double)version * weight, amount, weight, value, value, true});
}
