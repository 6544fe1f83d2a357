#include "monitor/time_series.h"

#include <math.h>

#define VALUE_MAX 1e39 /* beyond any float, and far from overflowing a sum */

void ps_series_point_merge(struct ps_series_point *point, const struct ps_series_point *other)
{
    if (!point->is_used) {
        *point = *other;
    } else if (other->is_used) {
        point->step_sum += other->step_sum;
        point->sum += other->sum;
        point->weight += other->weight;
        point->low = fmin(point->low, other->low);
        point->high = fmax(point->high, other->high);
    }
}

static void halve(struct ps_time_series *series)
{
    for (size_t i = 1; i < PS_SERIES_POINTS_MAX; i++) {
        ps_series_point_merge(&series->points[i / 2], &series->points[i]);
        series->points[i] = (struct ps_series_point){0};
    }
    series->shift++;
}

void ps_time_series_add(struct ps_time_series *series, uint64_t step, double amount, double weight)
{
    if (!(fabs(amount) < VALUE_MAX && weight >= 0 && weight < VALUE_MAX))
        return;
    while (step >> series->shift >= PS_SERIES_POINTS_MAX)
        halve(series);
    double value = weight > 0 ? amount / weight : NAN;
    struct ps_series_point point = {.step_sum = (double)step * weight,
                                    .sum = amount,
                                    .weight = weight,
                                    .low = value,
                                    .high = value,
                                    .is_used = true};
    ps_series_point_merge(&series->points[step >> series->shift], &point);
}
