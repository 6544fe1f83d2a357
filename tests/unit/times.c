/* The calendar, the spellings of times and their features, against the C library's. */
#include "check.h"

#include "base/random.h"
#include "schema/time_feature.h"
#include "schema/time_format.h"

#include <time.h>

enum { DRAW_COUNT = 20000 };

/* From the year -17,000 to 21,000 or so, and more often near 1970. */
static int64_t draw_time(uint64_t i)
{
    uint64_t bits = ps_random_draw(21, i);
    return (int64_t)bits / ((int64_t)16 << i % 16);
}

static struct tm parts_of(int64_t time)
{
    struct tm parts;
    gmtime_r(&(time_t){ps_time_divide(time, PS_SECOND_US)}, &parts);
    return parts;
}

static void the_calendar_is_the_c_librarys(void **state)
{
    for (uint64_t i = 0; i < DRAW_COUNT + 146097; i++) { /* and every day of 400 years */
        int64_t time = i < DRAW_COUNT ? draw_time(i) : (int64_t)i * PS_DAY_US, again;
        struct ps_civil_time civil = ps_time_to_civil(time);
        struct tm parts = parts_of(time);
        assert_true(civil.year == parts.tm_year + 1900 && civil.month == parts.tm_mon + 1 &&
                    civil.day == parts.tm_mday && civil.hour == parts.tm_hour &&
                    civil.minute == parts.tm_min && civil.second == parts.tm_sec);
        assert_true(ps_time_from_civil(&civil, &again) && again == time);
    }
}

static void a_text_reads_back(void **state)
{
    for (uint64_t i = 0; i < DRAW_COUNT; i++) {
        int64_t time = i == 0 ? INT64_MAX : draw_time(i), again;
        struct ps_time_text text = ps_time_text(time, PS_TIME_TIMESTAMP);
        assert_int_equal(ps_time_parse(ps_text_span(text.text), &again), PS_TIME_TIMESTAMP);
        assert_int_equal(again, time);
    }
}

static void near_misses_are_no_times(void **state)
{
    static const char *const texts[] = {"2026-12-7",
                                        "2026-13-01",
                                        "2100-02-29",
                                        "2026-12-07 10",
                                        "2026-12-07T",
                                        "2026-12-07T24:01",
                                        "2026-12-07T10:60",
                                        "2026-12-07T10:00:00.",
                                        "2026-12-07T10:00+24",
                                        "2026-12-07T10:00 ",
                                        "2026-12-07T10:00 CET",
                                        "2026-12-07Z",
                                        "20261207",
                                        "07-12-2026",
                                        "+999999-01-01",
                                        ""};
    int64_t time, next;
    for (size_t i = 0; i < PS_COUNT_OF(texts); i++)
        if (ps_time_parse(ps_text_span(texts[i]), &time))
            fail_msg("`%s` is taken", texts[i]);
    assert_true(ps_time_parse(ps_text_span("2017-01-01"), &next));
    assert_true(ps_time_parse(ps_text_span("2016-12-31T23:59:60Z"), &time) && time == next);
    assert_true(ps_time_parse(ps_text_span("2016-12-31T24:00"), &time) && time == next);
}

#define ASSERT_READS_BACK(pattern, parts, time)                                                    \
    do {                                                                                           \
        char text[80];                                                                             \
        strftime(text, sizeof text, pattern, parts);                                               \
        assert_reads(pattern, text, time);                                                         \
    } while (0)

static void assert_reads(const char *pattern, const char *text, int64_t wanted)
{
    struct ps_error err;
    struct ps_time_format format;
    int64_t time;
    assert_succeeds(ps_time_format_open(&format, pattern, &err));
    if (!ps_time_format_read(&format, ps_text_span(text), &time) || time != wanted)
        fail_msg("`%s` is misread by %s", text, pattern);
}

static void patterns_read_what_strftime_writes(void **state)
{
    for (uint64_t i = 0; i < DRAW_COUNT / 10; i++) {
        int64_t time = (int64_t)(ps_random_draw(5, i) % 3100000000) * PS_SECOND_US;
        struct tm parts = parts_of(time);
        ASSERT_READS_BACK("%Y%m%d%H%M%S", &parts, time);
        ASSERT_READS_BACK("%A, %e %B %Y, %I:%M:%S %p", &parts, time);
        ASSERT_READS_BACK("%d/%b/%Y:%T %z", &parts, time);
        ASSERT_READS_BACK("%Y%%%j", &parts, time - time % PS_DAY_US);
        ASSERT_READS_BACK("%Y-%d-%m", &parts, time - time % PS_DAY_US);
    }
    assert_reads("s", "-0.000001", -1);
    assert_reads("s", "1796637600.123", 1796637600123000);
    assert_reads("ms", "1.796637600123E12", 1796637600123000);
    assert_reads("ns", "-1", -1);
    assert_reads("days", "20794", 20794 * PS_DAY_US);
    assert_reads("%y%m%d", "690101", -365 * PS_DAY_US);
}

static void hours_and_weekdays_are_the_c_librarys(void **state)
{
    for (uint64_t i = 0; i < DRAW_COUNT; i++) {
        int64_t time = draw_time(i), offset_us = ((int64_t)(i % 95) - 47) * PS_HOUR_US / 2;
        struct ps_time_feature feature = {PS_TIME_HOUR, offset_us, PS_NO_FIELD};
        struct tm parts = parts_of(time + offset_us);
        double hour, weekday;
        ps_time_feature_read(&hour, &feature, (const uint8_t *)&time, NULL, 1);
        feature.part = PS_TIME_WEEKDAY;
        ps_time_feature_read(&weekday, &feature, (const uint8_t *)&time, NULL, 1);
        assert_true(hour == parts.tm_hour && weekday == (parts.tm_wday + 6) % 7);
    }
}

RUN_TESTS(TEST(the_calendar_is_the_c_librarys), TEST(a_text_reads_back),
          TEST(near_misses_are_no_times), TEST(patterns_read_what_strftime_writes),
          TEST(hours_and_weekdays_are_the_c_librarys))
