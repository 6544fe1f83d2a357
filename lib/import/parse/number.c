#include "import/parse/number.h"

#include "import/parse/decimal.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { DIGITS_MAX = 400, EXPONENT_MAX = 400, EXACT_DIGITS_MAX = 19 };

/* A number is its digits times ten to the exponent. */
struct scan {
    struct ps_span rest;
    char digits[DIGITS_MAX + 16]; /* without leading zeros */
    size_t count;
    uint64_t value; /* of the digits, if there are at most EXACT_DIGITS_MAX */
    int exponent;
};

static bool take(struct scan *s, const char *text, size_t size)
{
    if (s->rest.size < size || memcmp(s->rest.data, text, size) != 0)
        return false;
    s->rest = ps_string_from(s->rest, size);
    return true;
}

static size_t take_digits(struct scan *s)
{
    size_t taken = 0, count = s->count;
    uint64_t value = s->value;
    for (; taken < s->rest.size && s->rest.data[taken] - 48U <= 9; taken++) {
        unsigned digit = s->rest.data[taken] - 48U;
        value = value * 10 + digit;
        s->digits[count] = (char)('0' + digit);
        count += count > 0 || digit > 0;
    }
    s->rest = ps_string_from(s->rest, taken);
    s->count = count;
    s->value = value;
    return taken;
}

/* Takes the thousands groups after the first digits. Returns false unless each has three digits. */
static bool take_groups(struct scan *s, char group_mark, bool may_group, struct ps_number *number)
{
    while (s->rest.size > 3) {
        if (take(s, &group_mark, 1))
            number->has_group_mark = true;
        else if (!take(s, "\xc2\xa0", 2) && !take(s, "\xe2\x80\xaf", 3) && !take(s, "'", 1))
            break;
        if (!may_group || take_digits(s) != 3)
            return false;
    }
    return true;
}

static bool take_exponent(struct scan *s)
{
    int sign = take(s, "-", 1) ? -1 : 1, exponent = 0;
    if (sign > 0)
        take(s, "+", 1);
    if (s->rest.size == 0 || s->rest.size > 3)
        return false;
    for (; s->rest.size > 0; s->rest.data++, s->rest.size--) {
        if (*s->rest.data - 48U > 9)
            return false;
        exponent = exponent * 10 + *s->rest.data - '0';
    }
    s->exponent += sign * exponent;
    return exponent <= EXPONENT_MAX;
}

static double nearest_double(struct scan *s)
{
    double size;
    if (s->count <= EXACT_DIGITS_MAX && ps_decimal_round(&size, s->value, s->exponent))
        return size;
    snprintf(s->digits + s->count, sizeof s->digits - s->count, "0e%d", s->exponent - 1);
    return strtod(s->digits, NULL);
}

static struct ps_number number_of_f64(double f64)
{
    bool is_exact = fabs(f64) <= 0x1p53 && f64 == (double)(int64_t)f64;
    return (struct ps_number){.kind = PS_NUMBER_FLOAT,
                              .is_exact = is_exact,
                              .i64 = is_exact ? (int64_t)f64 : 0,
                              .f64 = f64};
}

static void finish_integer(const struct scan *s, size_t digit_count, bool is_negative,
                           struct ps_number *number)
{
    uint64_t value = 0;
    for (size_t i = 0; i < digit_count; i++)
        value = value * 10 + (uint64_t)(s->digits[i] - '0');
    if (digit_count <= EXACT_DIGITS_MAX && value <= INT64_MAX) {
        number->is_exact = true;
        number->i64 = is_negative ? -(int64_t)value : (int64_t)value;
        number->is_rounded = ps_number_of_integer(number->i64).is_rounded;
        return;
    }
    char held[DIGITS_MAX];
    snprintf(held, sizeof held, "%.0f", fabs(number->f64));
    number->kind = PS_NUMBER_ID;
    number->is_rounded = strlen(held) != digit_count || memcmp(held, s->digits, digit_count) != 0;
}

/* A number with an exponent was printed from a double, so beyond 2^53 it is not exact. */
static bool finish_number(struct scan *s, bool is_negative, bool has_exponent,
                          struct ps_number *number)
{
    size_t digit_count = s->count; /* without the zeros that end a fraction */
    int exponent = s->exponent;
    for (; exponent < 0 && digit_count > 0 && s->digits[digit_count - 1] == '0'; exponent++)
        digit_count--;
    bool is_integral = exponent >= 0 || digit_count == 0;
    double size = nearest_double(s);
    number->f64 = is_negative ? -size : size;
    if (is_integral && has_exponent) {
        number->is_exact = size < 0x1p53;
        number->i64 = number->is_exact ? (int64_t)number->f64 : 0;
    } else if (is_integral) {
        finish_integer(s, digit_count, is_negative, number);
    }
    return isfinite(size);
}

static bool parse_any(struct ps_span text, enum ps_import_mark mark, struct ps_number *number)
{
    struct scan s; /* clearing the digits would cost more than the parse */
    s.rest = text;
    s.count = s.value = 0;
    s.exponent = 0;
    *number = (struct ps_number){PS_NUMBER_INTEGER};
    if (text.size > DIGITS_MAX)
        return false;
    bool is_negative = take(&s, "-", 1) || take(&s, "\xe2\x88\x92", 3);
    if (!is_negative)
        take(&s, "+", 1);
    size_t size = take_digits(&s);
    if (size == 0 && (ps_string_is(s.rest, "inf") || ps_string_is(s.rest, "infinity"))) {
        *number = number_of_f64(is_negative ? -INFINITY : INFINITY);
        return true;
    }
    number->kind = size > PS_MAX(s.count, 1) ? PS_NUMBER_ID : PS_NUMBER_INTEGER;
    if (!take_groups(&s, mark == PS_MARK_COMMA ? '.' : ',', size == s.count && size - 1 < 3,
                     number))
        return false;
    if (take(&s, mark == PS_MARK_COMMA ? "," : ".", 1)) {
        number->kind = PS_NUMBER_FLOAT;
        number->has_fraction_mark = true;
        s.exponent = -(int)take_digits(&s);
    }
    if (size == 0 && s.exponent == 0)
        return false;
    bool has_exponent = take(&s, "e", 1) || take(&s, "E", 1);
    if (has_exponent)
        number->kind = PS_NUMBER_FLOAT;
    if (has_exponent && !take_exponent(&s))
        return false;
    return s.rest.size == 0 && finish_number(&s, is_negative, has_exponent, number);
}

bool ps_number_parse(struct ps_span text, enum ps_import_mark mark, struct ps_number *number)
{
    int64_t count;
    double f64;
    struct ps_decimal decimal;
    if (text.size == 0 || text.size > DIGITS_MAX ||
        !ps_decimal_read(&decimal, text, mark == PS_MARK_COMMA ? ',' : '.'))
        return parse_any(text, mark, number);
    if (ps_decimal_has_fraction(decimal) && ps_decimal_to_f64(decimal, &f64))
        *number =
            (struct ps_number){.kind = PS_NUMBER_FLOAT, .has_fraction_mark = true, .f64 = f64};
    else if (ps_number_parse_count(text, &count))
        *number = ps_number_of_integer(count);
    else
        return parse_any(text, mark, number);
    return true;
}

bool ps_number_parse_plain(struct ps_span text, struct ps_number *number)
{
    return ps_number_parse(text, PS_MARK_POINT, number) && !number->has_group_mark;
}

bool ps_number_is_valid(struct ps_span text)
{
    struct ps_number number;
    return ps_number_parse(text, PS_MARK_POINT, &number) ||
           ps_number_parse(text, PS_MARK_COMMA, &number);
}

struct ps_number ps_number_of_element(enum ps_dtype dtype, const uint8_t *array, size_t index)
{
    int64_t i64 = PS_MISSING_I64;
    if (dtype == PS_I64)
        memcpy(&i64, array + index * sizeof i64, sizeof i64);
    return i64 == PS_MISSING_I64 ? number_of_f64(ps_dtype_read(dtype, array, index))
                                 : ps_number_of_integer(i64);
}

struct ps_short_string ps_number_text(const struct ps_number *number)
{
    struct ps_short_string out;
    if (number->is_exact)
        snprintf(out.text, sizeof out.text, "%jd", (intmax_t)number->i64);
    for (int digits = 15; !number->is_exact && digits <= 17; digits++) {
        snprintf(out.text, sizeof out.text, "%.*g", digits, number->f64);
        if (strtod(out.text, NULL) == number->f64)
            break;
    }
    return out;
}

void ps_number_swap_bytes(uint8_t *array, size_t size, size_t element_size)
{
    for (size_t at = 0; element_size > 1 && at + element_size <= size; at += element_size) {
        uint64_t swapped = __builtin_bswap64(ps_load_integer(array + at, element_size));
        ps_store_integer(array + at, swapped >> (64 - 8 * element_size), element_size);
    }
}
