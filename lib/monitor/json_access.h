/* The members of JSON objects that may have any shape. The object may be NULL. */
#pragma once

#include "base/compiler.h"

#include <jansson.h>
#include <math.h>
#include <string.h>

/* "" unless it is a string. */
static inline const char *ps_text_in(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static inline bool ps_says(const json_t *object, const char *key, const char *text)
{
    return strcmp(ps_text_in(object, key), text) == 0;
}

/* NaN unless it is a number. */
static inline double ps_real_in(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

/* 0 unless it is a positive integer. */
static inline uint64_t ps_count_in(const json_t *object, const char *key)
{
    json_int_t count = json_integer_value(json_object_get(object, key));
    return count > 0 ? (uint64_t)count : 0;
}

/* Whether that key of a step, an epoch or a score is a metric. */
static inline bool ps_is_metric(const char *key)
{
    static const char *const others[] = {"time", "event",           "version", "records",
                                         "who",  "records_omitted", "epoch",   "unknown_keys"};
    for (size_t i = 0; i < PS_COUNT_OF(others); i++)
        if (strcmp(key, others[i]) == 0)
            return false;
    return true;
}
