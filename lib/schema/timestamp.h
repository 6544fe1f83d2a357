/* Dates and timestamps. Both are an i64 of microseconds since 1970-01-01T00:00:00Z, in the
 * proleptic Gregorian calendar and without leap seconds; a date is its midnight. PS_MISSING_I64 is
 * a missing value. All functions are pure, and know no locale and no named time zone. */
#pragma once

#include "base/bytes.h"

#define PS_SECOND_US ((int64_t)1000000)
#define PS_HOUR_US (3600 * PS_SECOND_US)
#define PS_DAY_US (24 * PS_HOUR_US)

/* The numbers are stored in files, and a higher one subsumes a lower one. */
enum ps_time_kind { PS_TIME_NONE, PS_TIME_DATE, PS_TIME_TIMESTAMP, PS_TIME_KIND_COUNT };

enum ps_time_unit {
    PS_TIME_DAYS,
    PS_TIME_HOURS,
    PS_TIME_MINUTES,
    PS_TIME_SECONDS,
    PS_TIME_MILLISECONDS,
    PS_TIME_MICROSECONDS,
    PS_TIME_NANOSECONDS,
    PS_TIME_UNIT_COUNT,
};

/* A reading of a calendar and a clock. Months and days count from 1. */
struct ps_civil_time {
    int year, month, day, hour, minute, second, microsecond;
    int offset_s; /* ahead of UTC */
};

struct ps_time_text {
    char text[40];
};

/* Rounds down, also before 1970. The divisor is positive. */
static inline int64_t ps_time_divide(int64_t time, int64_t divisor)
{
    return time / divisor - (time % divisor < 0);
}

/* The remainder of ps_time_divide. */
static inline int64_t ps_time_remainder(int64_t time, int64_t divisor)
{
    int64_t remainder = time % divisor;
    return remainder < 0 ? remainder + divisor : remainder;
}

/* The instant `count` units after 1970 began; nanoseconds are rounded down. Returns false if that
 * is more than 292,000 years away. */
bool ps_time_from_count(int64_t count, enum ps_time_unit unit, int64_t *time);

/* Returns false if there is no such day or time. A leap second is the second that follows it. */
bool ps_time_from_civil(const struct ps_civil_time *civil, int64_t *time);

/* In UTC. */
struct ps_civil_time ps_time_to_civil(int64_t time);

/* A fast filter that is true for every text that ps_time_parse takes with a year of four digits. */
static inline bool ps_time_may_be(struct ps_span text)
{
    return text.size >= 10 && text.data[4] == '-' && text.data[7] == '-';
}

/* Parses ISO 8601's extended form, of which RFC 3339 is a part: a date, perhaps with a time after T
 * or a space, a fraction and a zone. A time without a zone is in UTC, and digits below a
 * microsecond are dropped. Returns which kind the text spells, or PS_TIME_NONE. */
enum ps_time_kind ps_time_parse(struct ps_span text, int64_t *time);

/* The parts of that grammar that a pattern's %f and %z share. Each takes its part off the front of
 * *rest, or returns false. */
bool ps_time_take_fraction(struct ps_span *rest, int *microsecond);
bool ps_time_take_zone(struct ps_span *rest, int *offset_s);

/* 2026-12-01, or 2026-12-01T10:00:00Z with 0, 3 or 6 decimals. ps_time_parse reads it back. */
struct ps_time_text ps_time_text(int64_t time, enum ps_time_kind kind);
