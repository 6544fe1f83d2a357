#include "schema/time_feature.h"

#include <math.h>

enum { FIRST_WEEKDAY = 3 }; /* 1970 began on a Thursday, and Monday is 0 */

const char *ps_time_feature_name(const struct ps_time_feature *feature)
{
    static const char *const names[] = {
        [PS_TIME_HOUR] = "hour", [PS_TIME_WEEKDAY] = "weekday", [PS_TIME_AGE] = "age"};
    return names[feature->part];
}

bool ps_time_features_equal(const struct ps_time_feature *a, const struct ps_time_feature *b)
{
    if (!a || !b)
        return a == b;
    return a->part == b->part && a->offset_us == b->offset_us && a->at_field == b->at_field &&
           a->at == b->at && a->unit_us == b->unit_us;
}

static double feature_of(const struct ps_time_feature *feature, int64_t time, int64_t at)
{
    int64_t age_us;
    if (time == PS_MISSING_I64 || at == PS_MISSING_I64)
        return NAN;
    if (feature->part == PS_TIME_AGE)
        return __builtin_sub_overflow(at, time, &age_us)
                   ? NAN
                   : (double)age_us / (double)feature->unit_us;
    /* The week is taken off first, so that the offset cannot overflow. */
    int64_t local = time % (7 * PS_DAY_US) + feature->offset_us;
    if (feature->part == PS_TIME_HOUR)
        return (double)ps_time_remainder(ps_time_divide(local, PS_HOUR_US), 24);
    return (double)ps_time_remainder(ps_time_divide(local, PS_DAY_US) + FIRST_WEEKDAY, 7);
}

void ps_time_feature_read(double *out, const struct ps_time_feature *feature, const uint8_t *times,
                          const uint8_t *ats, size_t count)
{
    const struct ps_time_feature own = *feature; /* which the results cannot overwrite */
    for (size_t i = 0; i < count; i++) {
        int64_t time, at = own.at;
        memcpy(&time, times + i * sizeof time, sizeof time);
        if (ats)
            memcpy(&at, ats + i * sizeof at, sizeof at);
        out[i] = feature_of(&own, time, at);
    }
}
