/* The fast path for most floats: a sign, digits, the decimal mark, and digits.
 *
 * The result is the nearest double, as strtod()'s is, and the rare harder case goes to strtod().
 * Using strtod() for all of them makes an import take 1.7 times the instructions for a CSV of two
 * million floats, and 3.3 times for libsvm (glibc 2.36, gcc -O3). A Criteo log, whose numbers are
 * integers, loses 5%. strtod() also needs a terminated copy, and knows one mark for each locale. */
#pragma once

#include "base/bytes.h"

/* The magnitude is digits / 10^scale. */
struct ps_decimal {
    uint64_t digits;
    size_t scale;
    bool is_negative;
};

/* Appends digits to *digits, eight at once where possible. Returns where the digits end, or where
 * the value would overflow. */
static inline const uint8_t *ps_decimal_take(uint64_t *digits, const uint8_t *at,
                                             const uint8_t *end)
{
    const uint64_t ones = 0x0101010101010101U;
    uint64_t value = *digits;
    for (uint64_t word; end - at >= 8 && value < 100000000000U; at += 8) {
        memcpy(&word, at, 8);
        if (((word + 0x46 * ones) | (word - '0' * ones)) & ones << 7)
            break;
        word -= '0' * ones;
        word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ffU;
        word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffffU;
        value = value * 100000000 + ((word * 10000 + (word >> 32)) & UINT32_MAX);
    }
    for (; at < end && *at - 48U <= 9 && value < 1000000000000000000U; at++)
        value = value * 10 + (*at - 48U);
    *digits = value;
    return at;
}

/* Parses a whole token, which must not be empty. */
static inline bool ps_decimal_read(struct ps_decimal *decimal, struct ps_span token, uint8_t mark)
{
    *decimal = (struct ps_decimal){.is_negative = *token.data == '-'};
    const uint8_t *start = token.data + decimal->is_negative, *end = token.data + token.size,
                  *at = start;
    for (; at < end && *at - 48U <= 9; at++)
        decimal->digits = decimal->digits * 10 + (*at - 48U);
    if (at == start || at - start > 18 || (at < end && *at != mark))
        return false;
    if (at == end)
        return true;
    decimal->scale = (size_t)(end - at - 1);
    return ps_decimal_take(&decimal->digits, at + 1, end) == end;
}

static inline bool ps_decimal_has_fraction(struct ps_decimal decimal)
{
    for (; decimal.scale > 0 && decimal.digits % 10 == 0; decimal.scale--)
        decimal.digits /= 10;
    return decimal.scale > 0;
}

/* Gives the double nearest to digits * 10^exponent, or false where that takes more precision. */
static inline bool ps_decimal_round(double *out, uint64_t digits, int exponent)
{
    static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                    1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    size_t size = (size_t)(exponent < 0 ? -exponent : exponent);
    if (size >= PS_COUNT_OF(powers))
        return false;
    /* Both operands are exact, so there is one rounding. */
    if (digits <= (uint64_t)1 << 53) {
        *out = exponent < 0 ? (double)digits / powers[size] : (double)digits * powers[size];
        return true;
    }
    /* With more digits there are two roundings, which err only if the first lands midway between
     * two doubles. */
    long double value = (long double)digits;
    long double wide = exponent < 0 ? value / powers[size] : value * powers[size];
    *out = (double)wide;
    long double beyond = wide + (wide - *out);
    return beyond == wide || (double)beyond != beyond;
}
