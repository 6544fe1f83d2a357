/* Reads the members of events and statuses, which come from files and may have any shape.
 *
 * The object may be NULL, and a missing or mistyped member gives a neutral value, so callers need
 * no checks. */
#pragma once

#include "metrics/metric_spec.h"

#include <jansson.h>
#include <math.h>
#include <string.h>

/* Gives "" unless the member is a string. */
static inline const char *ps_json_get_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static inline bool ps_json_has(const json_t *object, const char *key, const char *text)
{
    return strcmp(ps_json_get_text(object, key), text) == 0;
}

/* Gives NaN unless the member is a number. */
static inline double ps_json_get_f64(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

/* Gives 0 unless the member is a positive integer. */
static inline uint64_t ps_json_get_u64(const json_t *object, const char *key)
{
    json_int_t count = json_integer_value(json_object_get(object, key));
    return count > 0 ? (uint64_t)count : 0;
}
