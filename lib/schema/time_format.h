/* How a column spells its dates or timestamps, where that is not ISO 8601: as a count of units
 * since 1970, or by a pattern as for strptime(3). ps-shard(1) lists both. All functions are pure.
 *
 * The C library's strptime cannot serve: it follows the host program's locale, takes 31 February,
 * has no fractions, and reads 9102100 by %y%m%d%H as a day of 1991. */
#pragma once

#include "schema/timestamp.h"

/* Zeroed, it is ISO 8601. It borrows its text. */
struct ps_time_format {
    const char *text;
    bool is_count;
    enum ps_time_unit unit; /* of a count */
    enum ps_time_kind kind; /* that the format can spell; NONE for ISO 8601, which has both */
    size_t digit_count;     /* of a pattern that is nothing but numbers; otherwise 0 */
};

/* `text` is days, s, ms, us, ns, a pattern, or else iso or NULL. A failure is a usage error. */
PS_MUST_CHECK int ps_time_format_open(struct ps_time_format *format, const char *text,
                                      struct ps_error *err);

/* Each returns false if the value is not a time in that format. A count must lie within the years 1
 * to 9999, which catches the wrong unit. ISO 8601 is taken too, unless a pattern could mean
 * something else by it. */
bool ps_time_format_read(const struct ps_time_format *format, struct ps_span text, int64_t *time);
bool ps_time_format_read_integer(const struct ps_time_format *format, int64_t integer,
                                 int64_t *time);
bool ps_time_format_read_float(const struct ps_time_format *format, double number, int64_t *time);

/* Reads a time that the user has typed, for a field of that format. A failure is a usage error. */
PS_MUST_CHECK int ps_time_format_read_given(const char *format_text, const char *text,
                                            int64_t *time, struct ps_error *err);

/* Fails with a sentence that says what the value should have been. */
int ps_time_format_fail(const struct ps_time_format *format, struct ps_span value,
                        struct ps_error *err);
