#include "schema/time_format.h"

#include "base/canonical_id.h"
#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#define YEAR_1_US (-719162 * PS_DAY_US)
#define YEAR_10000_US (2932897 * PS_DAY_US)

enum part { YEAR, MONTH, DAY, YEAR_DAY, HOUR, HALF_DAY, MINUTE, SECOND, FRACTION, ZONE, WEEKDAY };
enum { PART_COUNT = WEEKDAY + 1, PATTERN_SIZE_MAX = 200 };

/* A directive reads a number of `width` digits, or one of `names`, or stands for a pattern. */
struct directive {
    bool is_known;
    enum part part;
    size_t width;
    const char *names, *pattern;
};

#define MONTHS                                                                                     \
    "january february march april may june july august september october november december "
#define WEEKDAYS "monday tuesday wednesday thursday friday saturday sunday "

static const struct directive directives[UINT8_MAX + 1] = {
    ['Y'] = {true, YEAR, 4},
    ['y'] = {true, YEAR, 2},
    ['m'] = {true, MONTH, 2},
    ['b'] = {true, MONTH, .names = MONTHS},
    ['B'] = {true, MONTH, .names = MONTHS},
    ['d'] = {true, DAY, 2},
    ['e'] = {true, DAY, 2},
    ['j'] = {true, YEAR_DAY, 3},
    ['a'] = {true, WEEKDAY, .names = WEEKDAYS},
    ['A'] = {true, WEEKDAY, .names = WEEKDAYS},
    ['H'] = {true, HOUR, 2},
    ['I'] = {true, HOUR, 2},
    ['p'] = {true, HALF_DAY, .names = "am pm "},
    ['M'] = {true, MINUTE, 2},
    ['S'] = {true, SECOND, 2},
    ['f'] = {true, FRACTION},
    ['z'] = {true, ZONE},
    ['Z'] = {true, ZONE},
    ['F'] = {true, .pattern = "%Y-%m-%d"},
    ['T'] = {true, .pattern = "%H:%M:%S"},
    ['R'] = {true, .pattern = "%H:%M"},
};

static const char *const unit_names[PS_TIME_UNIT_COUNT] = {[PS_TIME_DAYS] = "days",
                                                           [PS_TIME_SECONDS] = "s",
                                                           [PS_TIME_MILLISECONDS] = "ms",
                                                           [PS_TIME_MICROSECONDS] = "us",
                                                           [PS_TIME_NANOSECONDS] = "ns"};

/* Notes the letter that gives each part. */
static int list_parts(const char *pattern, char *letters, struct ps_error *err)
{
    for (const char *at = strchr(pattern, '%'); at; at = strchr(at + 2, '%')) {
        const struct directive *d = &directives[(uint8_t)at[1]];
        if (at[1] == '%')
            continue;
        if (!d->is_known)
            return ps_fail_usage(err, "`%.2s` is not one of %%YymbBdejaAHIpMSfzZFTR%s", at,
                                 at[1] == 's' ? "; seconds since 1970 are the format s" : "");
        if (d->pattern && list_parts(d->pattern, letters, err) < 0)
            return -1;
        if (!d->pattern && letters[d->part])
            return ps_fail_usage(err,
                                 "`%%%c` reads what `%%%c` has read; %%m is the month, and "
                                 "%%M the minute",
                                 at[1], letters[d->part]);
        if (!d->pattern)
            letters[d->part] = at[1];
    }
    return 0;
}

static int check_parts(const char *has, struct ps_error *err)
{
    bool has_day = has[DAY] || has[YEAR_DAY];
    if (!has[YEAR])
        return ps_fail_usage(err, "expected days, s, ms, us, ns, iso, or a pattern with a year, "
                                  "such as %%d/%%m/%%Y");
    if (has[YEAR_DAY] && (has[MONTH] || has[DAY]))
        return ps_fail_usage(err, "%%j does not go with a month or a day");
    if ((has[DAY] && !has[MONTH]) || (has[HOUR] && !has_day) || (has[MINUTE] && !has[HOUR]) ||
        (has[SECOND] && !has[MINUTE]) || (has[FRACTION] && !has[SECOND]))
        return ps_fail_usage(err, "the pattern has a unit without the next larger one; %%m is the "
                                  "month, and %%M the minute");
    if ((has[HOUR] == 'I') != (has[HALF_DAY] != 0))
        return ps_fail_usage(err, "%%I and %%p go together, and %%H goes alone");
    return 0;
}

static size_t count_digits(const char *pattern)
{
    size_t count = 0;
    for (; *pattern; pattern += 2) {
        if (*pattern != '%' || directives[(uint8_t)pattern[1]].width == 0)
            return 0;
        count += directives[(uint8_t)pattern[1]].width;
    }
    return count;
}

int ps_time_format_open(struct ps_time_format *format, const char *text, struct ps_error *err)
{
    *format = (struct ps_time_format){0};
    if (!text || strcmp(text, "iso") == 0)
        return 0;
    format->text = text;
    for (enum ps_time_unit unit = 0; unit < PS_TIME_UNIT_COUNT; unit++) {
        if (unit_names[unit] && strcmp(text, unit_names[unit]) == 0) {
            format->is_count = true;
            format->unit = unit;
            format->kind = unit == PS_TIME_DAYS ? PS_TIME_DATE : PS_TIME_TIMESTAMP;
            return 0;
        }
    }
    char letters[PART_COUNT] = {0};
    if (strlen(text) > PATTERN_SIZE_MAX)
        return ps_fail_usage(err, "a pattern is limited to %d bytes", PATTERN_SIZE_MAX);
    if (list_parts(text, letters, err) < 0 || check_parts(letters, err) < 0)
        return -1;
    format->kind = letters[HOUR] || letters[ZONE] ? PS_TIME_TIMESTAMP : PS_TIME_DATE;
    format->digit_count = count_digits(text);
    return 0;
}

struct scan {
    struct ps_span rest;
    int values[PART_COUNT];
};

static void skip(struct scan *s, size_t size)
{
    s->rest = (struct ps_span){s->rest.data + size, s->rest.size - size};
}

static bool take_number(struct scan *s, size_t width_min, size_t width, int *value)
{
    size_t size = 0;
    for (*value = 0; size < PS_MIN(width, s->rest.size) && s->rest.data[size] - 48U <= 9; size++)
        *value = *value * 10 + s->rest.data[size] - '0';
    skip(s, size);
    return size >= width_min;
}

/* Takes a name, or its first three letters, in any case. The names are numbered from 1. */
static bool take_name(struct scan *s, const char *names, int *value)
{
    for (*value = 1; *names; names += strcspn(names, " ") + 1, ++*value) {
        size_t full_size = strcspn(names, " "), short_size = PS_MIN(full_size, 3), size = 0;
        while (size < PS_MIN(full_size, s->rest.size) && (s->rest.data[size] | 0x20) == names[size])
            size++;
        if (size >= short_size) {
            skip(s, size == full_size ? full_size : short_size);
            return true;
        }
    }
    return false;
}

/* A number may lack its leading zero, unless it touches another. */
static bool take_directive(struct scan *s, char letter, bool touches_number)
{
    const struct directive *d = &directives[(uint8_t)letter];
    int *value = &s->values[d->part];
    if (d->names)
        return take_name(s, d->names, value);
    if (d->part == FRACTION)
        return ps_time_take_fraction(&s->rest, value);
    if (d->part == ZONE)
        return ps_time_take_zone(&s->rest, value);
    if (!take_number(s, touches_number || d->part == YEAR ? d->width : 1, d->width, value))
        return false;
    if (letter == 'y')
        *value += *value < 69 ? 2000 : 1900; /* as POSIX has it */
    if (letter == 'j')
        return *value > 0;
    return letter != 'I' || (*value >= 1 && *value <= 12);
}

static bool is_number(const char *pattern)
{
    return pattern[0] == '%' && directives[(uint8_t)pattern[1]].width > 0;
}

static bool take_literal(struct scan *s, char byte)
{
    size_t size = s->rest.size > 0 && s->rest.data[0] == (uint8_t)byte;
    while (byte == ' ' && size < s->rest.size && s->rest.data[size] == ' ')
        size++;
    skip(s, size);
    return size > 0;
}

static bool take_pattern(struct scan *s, const char *pattern)
{
    bool follows_number = false, is_good = true;
    for (const char *at = pattern; is_good && *at; at += *at == '%' ? 2 : 1) {
        if (*at != '%' || at[1] == '%')
            is_good = take_literal(s, *at);
        else if (directives[(uint8_t)at[1]].pattern)
            is_good = take_pattern(s, directives[(uint8_t)at[1]].pattern);
        else
            is_good = take_directive(s, at[1], follows_number || is_number(at + 2));
        follows_number = is_number(at);
    }
    return is_good;
}

static bool read_pattern(const char *pattern, struct ps_span text, int64_t *time)
{
    struct scan s = {text, {[MONTH] = 1, [DAY] = 1}};
    const int *v = s.values;
    if (!take_pattern(&s, pattern) || s.rest.size > 0)
        return false;
    struct ps_civil_time civil = {.year = v[YEAR],
                                  .month = v[MONTH],
                                  .day = v[DAY],
                                  .hour =
                                      v[HALF_DAY] ? v[HOUR] % 12 + 12 * (v[HALF_DAY] - 1) : v[HOUR],
                                  .minute = v[MINUTE],
                                  .second = v[SECOND],
                                  .microsecond = v[FRACTION],
                                  .offset_s = v[ZONE]};
    if (!ps_time_from_civil(&civil, time))
        return false;
    if (!v[YEAR_DAY])
        return true;
    *time += (v[YEAR_DAY] - 1) * PS_DAY_US;
    const struct ps_civil_time leap_day = {v[YEAR], 2, 29};
    return v[YEAR_DAY] <= 365 + ps_time_from_civil(&leap_day, &(int64_t){0});
}

bool ps_time_format_read_integer(const struct ps_time_format *format, int64_t integer,
                                 int64_t *time)
{
    if (format->is_count)
        return ps_time_from_count(integer, format->unit, time) && *time >= YEAR_1_US &&
               *time < YEAR_10000_US;
    /* A column of integers has lost the zero in front of 09102100, but no more than that. */
    char digits[32];
    int size = snprintf(digits, sizeof digits, "0%" PRId64, integer);
    bool lacks_zero = (size_t)size == format->digit_count;
    return format->text && read_pattern(format->text, ps_text_span(digits + !lacks_zero), time);
}

bool ps_time_format_read_float(const struct ps_time_format *format, double number, int64_t *time)
{
    double whole = floor(number);
    int64_t unit_us = 0;
    if (!(fabs(number) < 0x1p63) || !ps_time_format_read_integer(format, (int64_t)whole, time))
        return false;
    if (!format->is_count || !ps_time_from_count(1, format->unit, &unit_us))
        return number == whole;
    /* The double nearest to 0.123 may be below it, so this rounds where a text is cut. */
    *time += llround((number - whole) * (double)unit_us);
    return true;
}

/* strtod never sees the point, which the C API's host may have a locale against. */
static bool to_double(struct ps_span text, double *number)
{
    char digits[64] = "";
    struct scan s = {text};
    size_t size = take_literal(&s, '-') ? 1 : 0, start = size, point = 0;
    digits[0] = '-';
    for (; s.rest.size > 0 && size < 40; skip(&s, 1)) {
        if (s.rest.data[0] - 48U <= 9)
            digits[size++] = (char)s.rest.data[0];
        else if (s.rest.data[0] == '.' && !point && size > start)
            point = size;
        else
            break;
    }
    int exponent = 0, sign = 1;
    if (take_literal(&s, 'e') || take_literal(&s, 'E')) {
        sign = !take_literal(&s, '+') && take_literal(&s, '-') ? -1 : 1;
        if (!take_number(&s, 1, 3, &exponent))
            return false;
    }
    snprintf(digits + size, sizeof digits - size, "e%d",
             sign * exponent - (int)(point ? size - point : 0));
    return s.rest.size == 0 && size > start && ps_text_to_double(digits, number);
}

static bool read_count(const struct ps_time_format *format, struct ps_span text, int64_t *time)
{
    int64_t integer;
    if (ps_id_to_integer(text, &integer))
        return ps_time_format_read_integer(format, integer, time);
    double number;
    return to_double(text, &number) && ps_time_format_read_float(format, number, time);
}

bool ps_time_format_read(const struct ps_time_format *format, struct ps_span text, int64_t *time)
{
    if (!format->text)
        return ps_time_parse(text, time);
    /* pandas writes 14102100.0 once a column has a missing value. */
    struct ps_id_buffer room;
    bool is_numeral = format->is_count || format->digit_count > 0;
    struct ps_span own =
        is_numeral && !ps_id_is_canonical(text) ? ps_id_canonical(text, &room) : text;
    if (format->is_count ? read_count(format, own, time) : read_pattern(format->text, own, time))
        return true;
    return strncmp(format->text, "%Y-%d", 5) != 0 && strncmp(format->text, "%Y-%e", 5) != 0 &&
           ps_time_parse(text, time);
}

int ps_time_format_fail(const struct ps_time_format *format, struct ps_span value,
                        struct ps_error *err)
{
    char text[64];
    ps_text_sanitize(text, sizeof text, value);
    if (format->is_count)
        return ps_fail(err, "`%s` is not a count of %s since 1970 within the years 1 to 9999", text,
                       format->text);
    if (format->text)
        return ps_fail(err, "`%s` is not a time of the form %s", text, format->text);
    return ps_fail(err, "`%s` is not a date or a time such as 2026-12-07 or 2026-12-07T10:00:00Z",
                   text);
}

int ps_time_format_read_given(const char *format_text, const char *text, int64_t *time,
                              struct ps_error *err)
{
    struct ps_time_format format;
    if (ps_time_format_open(&format, format_text, err) < 0)
        return -1;
    /* What is typed as ISO 8601 means that, whatever the data's own order. */
    if (ps_time_parse(ps_text_span(text), time) ||
        ps_time_format_read(&format, ps_text_span(text), time))
        return 0;
    ps_time_format_fail(&(struct ps_time_format){0}, ps_text_span(text), err);
    err->kind = PS_ERROR_USAGE;
    return -1;
}
