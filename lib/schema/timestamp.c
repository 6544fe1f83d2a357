#include "schema/timestamp.h"

#include "tensor/shape.h"

#include <stdio.h>
#include <stdlib.h>

/* The calendar repeats after an era of 400 years. Years here start in March, so that a leap day is
 * a year's last, and the months' lengths follow the line (153 m + 2) / 5. */
enum { ERA_YEARS = 400, ERA_DAYS = 146097, DAYS_BEFORE_1970 = 719468 };

bool ps_time_from_count(int64_t count, enum ps_time_unit unit, int64_t *time)
{
    static const int64_t sizes_us[PS_TIME_UNIT_COUNT] = {
        PS_DAY_US, PS_HOUR_US, 60 * PS_SECOND_US, PS_SECOND_US, 1000, 1};
    if (unit == PS_TIME_NANOSECONDS) {
        *time = ps_time_divide(count, 1000);
        return true;
    }
    return !__builtin_mul_overflow(count, sizes_us[unit], time) && *time != PS_MISSING_I64;
}

static int days_in_month(int year, int month)
{
    static const uint8_t lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    return lengths[month - 1] + (month == 2 && year % 4 == 0 && (year % 100 || year % 400 == 0));
}

static int64_t days_before_year(int64_t year_of_era)
{
    return year_of_era * 365 + year_of_era / 4 - year_of_era / 100;
}

static int64_t days_since_1970(const struct ps_civil_time *c)
{
    int64_t year = (int64_t)c->year - (c->month < 3), era = ps_time_divide(year, ERA_YEARS);
    int month = c->month < 3 ? c->month + 9 : c->month - 3;
    return era * ERA_DAYS + days_before_year(year - era * ERA_YEARS) + (153 * month + 2) / 5 +
           c->day - 1 - DAYS_BEFORE_1970;
}

bool ps_time_from_civil(const struct ps_civil_time *c, int64_t *time)
{
    bool is_end_of_day = c->hour == 24 && c->minute + c->second + c->microsecond == 0;
    if (c->month < 1 || c->month > 12 || c->day < 1 || c->day > days_in_month(c->year, c->month) ||
        (c->hour > 23 && !is_end_of_day) || c->minute > 59 || c->second > 60)
        return false;
    int of_day_s = c->hour * 3600 + c->minute * 60 + c->second - c->offset_s;
    return ps_time_from_count(days_since_1970(c) * 86400 + of_day_s, PS_TIME_SECONDS, time) &&
           !__builtin_add_overflow(*time, c->microsecond, time);
}

struct ps_civil_time ps_time_to_civil(int64_t time)
{
    int64_t days = ps_time_divide(time, PS_DAY_US) + DAYS_BEFORE_1970;
    int64_t era = ps_time_divide(days, ERA_DAYS), day_of_era = days - era * ERA_DAYS;
    int64_t year = PS_MIN(day_of_era / 365, ERA_YEARS - 1);
    year -= days_before_year(year) > day_of_era;
    int day = (int)(day_of_era - days_before_year(year)), month = (5 * day + 2) / 153;
    int64_t of_day_us = ps_time_remainder(time, PS_DAY_US);
    int of_day_s = (int)(of_day_us / PS_SECOND_US);
    return (struct ps_civil_time){.year = (int)(era * ERA_YEARS + year) + (month >= 10),
                                  .month = month >= 10 ? month - 9 : month + 3,
                                  .day = day - (153 * month + 2) / 5 + 1,
                                  .hour = of_day_s / 3600,
                                  .minute = of_day_s / 60 % 60,
                                  .second = of_day_s % 60,
                                  .microsecond = (int)(of_day_us % PS_SECOND_US)};
}

static inline void skip(struct ps_span *rest, size_t size)
{
    *rest = (struct ps_span){rest->data + size, rest->size - size};
}

static inline bool take(struct ps_span *rest, char byte)
{
    if (rest->size == 0 || rest->data[0] != (uint8_t)byte)
        return false;
    skip(rest, 1);
    return true;
}

static inline bool take_digits(struct ps_span *rest, size_t count, int *value)
{
    if (rest->size < count)
        return false;
    int sum = 0;
    for (size_t i = 0; i < count; i++) {
        unsigned digit = rest->data[i] - (unsigned)'0';
        if (digit > 9)
            return false;
        sum = sum * 10 + (int)digit;
    }
    *value = sum;
    skip(rest, count);
    return true;
}

bool ps_time_take_fraction(struct ps_span *rest, int *microsecond)
{
    static const int scales[] = {100000, 10000, 1000, 100, 10, 1};
    size_t count = 0;
    *microsecond = 0;
    for (int digit; take_digits(rest, 1, &digit); count++)
        *microsecond += count < PS_COUNT_OF(scales) ? digit * scales[count] : 0;
    return count > 0;
}

bool ps_time_take_zone(struct ps_span *rest, int *offset_s)
{
    *offset_s = 0;
    if (take(rest, 'Z') || take(rest, 'z'))
        return true;
    if (rest->size >= 3 && (!memcmp(rest->data, "UTC", 3) || !memcmp(rest->data, "GMT", 3))) {
        skip(rest, 3);
        return true;
    }
    bool is_behind = take(rest, '-');
    int hours, minutes = 0, seconds = 0;
    if ((!is_behind && !take(rest, '+')) || !take_digits(rest, 2, &hours))
        return false;
    if (!take(rest, ':'))
        take_digits(rest, 2, &minutes);
    else if (!take_digits(rest, 2, &minutes) ||
             (take(rest, ':') && !take_digits(rest, 2, &seconds)))
        return false;
    *offset_s = (is_behind ? -1 : 1) * (hours * 3600 + minutes * 60 + seconds);
    return hours < 24 && minutes < 60 && seconds < 60;
}

/* A year outside 0 to 9999 has a sign, and up to six digits. */
static bool take_year(struct ps_span *rest, int *year)
{
    if (take_digits(rest, 4, year))
        return true;
    bool is_negative = take(rest, '-');
    if ((!is_negative && !take(rest, '+')) ||
        !(take_digits(rest, 6, year) || take_digits(rest, 5, year) || take_digits(rest, 4, year)))
        return false;
    *year = is_negative ? -*year : *year;
    return true;
}

/* NumPy writes an hour alone, but only after a T; after a space it could be any number. */
static bool take_time_of_day(struct ps_span *rest, struct ps_civil_time *c)
{
    bool has_letter = take(rest, 'T') || take(rest, 't');
    if ((!has_letter && !take(rest, ' ')) || !take_digits(rest, 2, &c->hour))
        return false;
    if (!take(rest, ':'))
        return has_letter;
    if (!take_digits(rest, 2, &c->minute))
        return false;
    if (!take(rest, ':'))
        return true;
    if (!take_digits(rest, 2, &c->second))
        return false;
    return !(take(rest, '.') || take(rest, ',')) || ps_time_take_fraction(rest, &c->microsecond);
}

enum ps_time_kind ps_time_parse(struct ps_span text, int64_t *time)
{
    struct ps_civil_time c = {0};
    if (!take_year(&text, &c.year) || !take(&text, '-') || !take_digits(&text, 2, &c.month) ||
        !take(&text, '-') || !take_digits(&text, 2, &c.day))
        return PS_TIME_NONE;
    enum ps_time_kind kind = text.size == 0 ? PS_TIME_DATE : PS_TIME_TIMESTAMP;
    if (text.size > 0 && !take_time_of_day(&text, &c))
        return PS_TIME_NONE;
    if (text.size > 0) {
        take(&text, ' ');
        if (!ps_time_take_zone(&text, &c.offset_s))
            return PS_TIME_NONE;
    }
    return text.size == 0 && ps_time_from_civil(&c, time) ? kind : PS_TIME_NONE;
}

struct ps_time_text ps_time_text(int64_t time, enum ps_time_kind kind)
{
    struct ps_civil_time c = ps_time_to_civil(time);
    struct ps_time_text out;
    char *at = out.text, *end = out.text + sizeof out.text;
    if (c.year < 0 || c.year > 9999)
        *at++ = c.year < 0 ? '-' : '+';
    at += snprintf(at, (size_t)(end - at), "%04d-%02d-%02d", abs(c.year), c.month, c.day);
    if (kind == PS_TIME_DATE && time % PS_DAY_US == 0)
        return out;
    at += snprintf(at, (size_t)(end - at), "T%02d:%02d:%02d", c.hour, c.minute, c.second);
    if (c.microsecond % 1000)
        at += snprintf(at, (size_t)(end - at), ".%06d", c.microsecond);
    else if (c.microsecond)
        at += snprintf(at, (size_t)(end - at), ".%03d", c.microsecond / 1000);
    snprintf(at, (size_t)(end - at), "Z");
    return out;
}
