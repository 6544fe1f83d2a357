/* The features that a model makes of a date or a timestamp: its hour, its weekday, or its age. All
 * functions are pure. Checkpoints hold rows under the keys of these numbers, so they can never
 * change. */
#pragma once

#include "schema/feature_spec.h"
#include "schema/schema.h"

enum ps_time_part { PS_TIME_HOUR, PS_TIME_WEEKDAY, PS_TIME_AGE };

struct ps_time_feature {
    enum ps_time_part part;
    int64_t offset_us; /* of the clock that tells the hour and the weekday, ahead of UTC */

    /* An age is the time from the value to `at`, or to the same record's value of at_field. */
    size_t at_field; /* in the model's schema, or PS_NO_FIELD */
    int64_t at, unit_us;
};

/* "hour", "weekday" or "age". */
const char *ps_time_feature_name(const struct ps_time_feature *feature);

/* Whether the feature, which may be NULL, reads a second field. */
static inline bool ps_time_feature_is_relative(const struct ps_time_feature *feature)
{
    return feature && feature->at_field != PS_NO_FIELD;
}

/* Whether the two, either of which may be NULL, give every record the same number. */
bool ps_time_features_equal(const struct ps_time_feature *a, const struct ps_time_feature *b);

/* Gives the feature of `count` times, which need not be aligned, with NaN for a missing one. For a
 * relative feature `ats` has a time for each of them, and otherwise it is NULL. */
void ps_time_feature_read(double *out, const struct ps_time_feature *feature, const uint8_t *times,
                          const uint8_t *ats, size_t count);

/* What users call a source: its field's name, or such as ts.hour. */
static inline const char *ps_key_source_label(const struct ps_key_source *source,
                                              const struct ps_schema *schema)
{
    return source->time ? source->name : schema->fields[source->field].name;
}
