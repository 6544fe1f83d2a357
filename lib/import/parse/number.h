/* Parses the numbers that people and programs write into cells.
 *
 * strtod() cannot do this job alone: a cell may have a decimal comma or thousands separators, and
 * an id must keep every digit, so the result says whether a double has rounded the integer. */
#pragma once

#include "import/import.h"
#include "import/parse/decimal.h"
#include "import/parse/strings.h"

struct ps_number {
    enum {
        PS_NUMBER_INTEGER,
        PS_NUMBER_ID, /* digits that a number would not keep: leading zeros, or too many for i64 */
        PS_NUMBER_FLOAT,
    } kind;
    bool is_exact;                          /* `i64` holds the value, as for 7 and 7.0 */
    bool is_rounded;                        /* the value is an integer that `f64` has rounded */
    bool has_fraction_mark, has_group_mark; /* a decimal mark; a thousands separator */
    int64_t i64;
    double f64;
};

/* A double holds every integer up to this bound. */
#define PS_F64_INTEGER_MAX ((int64_t)1 << 53)

static inline struct ps_number ps_number_of_integer(int64_t i64)
{
    double f64 = (double)i64;
    return (struct ps_number){.kind = PS_NUMBER_INTEGER,
                              .is_exact = true,
                              .is_rounded = f64 == 0x1p63 || (int64_t)f64 != i64,
                              .i64 = i64,
                              .f64 = f64};
}

/* Parses the whole text to the nearest double. `mark` is the decimal mark, and the other of point
 * and comma may separate thousands. */
bool ps_number_parse(struct ps_span text, enum ps_import_mark mark, struct ps_number *number);

/* As ps_number_parse, with a decimal point and without thousands separators. */
bool ps_number_parse_plain(struct ps_span text, struct ps_number *number);

/* Whether the text is a number with either decimal mark. */
bool ps_number_is_valid(struct ps_span text);

/* Parses a text of `size` bytes, of which `word` has the first eight. Returns -1 unless the text is
 * 1 to 8 digits without a leading zero. It has no branch, as the sizes are hard to predict. */
static inline int64_t ps_number_of_word(uint64_t word, uint64_t size)
{
    uint64_t digits = ps_decimal_align(word, size);
    uint64_t leading_zero = (((word & 0xff) ^ '0') - 1) & (1 - size) & (uint64_t)1 << 63;
    uint64_t faults = ps_decimal_non_digits(digits) | leading_zero | (size - 1) >> 3;
    return (int64_t)(ps_decimal_of_digits(digits) | -(uint64_t)(faults != 0));
}

/* The fast path for most cells: up to 18 digits, without a sign or a leading zero. */
static inline bool ps_number_parse_count(struct ps_span text, int64_t *count)
{
    if (text.size - 1 >= 18)
        return false;
    uint64_t value = 0;
    if (text.size <= sizeof value)
        value = (uint64_t)ps_number_of_word(ps_id_short_word(text), text.size);
    else if (text.data[0] == '0' || !ps_decimal_append(&value, text))
        return false;
    if (value > INT64_MAX)
        return false;
    *count = (int64_t)value;
    return true;
}

/* As ps_number_parse_count, but allows a minus before anything but 0, and the .0 that pandas adds,
 * if the mark is a point. The text must not be empty. */
static inline bool ps_number_parse_integer(struct ps_span text, enum ps_import_mark mark,
                                           int64_t *integer)
{
    if (mark == PS_MARK_POINT && text.size > 2 && memcmp(text.data + text.size - 2, ".0", 2) == 0)
        text.size -= 2;
    bool is_negative = text.data[0] == '-';
    if (!ps_number_parse_count(ps_string_from(text, is_negative), integer))
        return false;
    *integer = is_negative ? -*integer : *integer;
    return !(is_negative & (*integer == 0));
}

/* Reads array[index]. PS_MISSING_I64 gives NaN. */
struct ps_number ps_number_of_element(enum ps_dtype dtype, const uint8_t *array, size_t index);

/* The integer, or the shortest decimal that reads back as the same double. */
struct ps_short_string ps_number_text(const struct ps_number *number);

/* Reverses the byte order of each element of an array of `size` bytes. */
void ps_number_swap_bytes(uint8_t *array, size_t size, size_t element_size);
