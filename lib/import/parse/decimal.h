/* The fast path for most floats: a sign, digits, the decimal mark, and digits.
 *
 * The result is the nearest double, as strtod()'s is, and the rare harder case goes to strtod().
 * Using strtod() for all of them makes an import take 1.7 times the instructions for a CSV of two
 * million floats, and 3.3 times for libsvm (glibc 2.36, gcc -O3). A Criteo log, whose numbers are
 * integers, loses 5%. strtod() also needs a terminated copy, and knows one mark for each locale. */
#pragma once

#include "base/canonical_id.h"

/* The magnitude is digits / 10^scale. */
struct ps_decimal {
    uint64_t digits;
    size_t scale;
    bool is_negative;
};

/* The number whose eight digits are the bytes of the word, from its lowest byte on. */
static inline uint64_t ps_decimal_of_digits(uint64_t word)
{
    word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ffU;
    word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffffU;
    return (word * 10000 + (word >> 32)) & UINT32_MAX;
}

/* The values of a word's first 1 to 8 bytes as digits, with zeros in front of them. */
static inline uint64_t ps_decimal_align(uint64_t word, uint64_t size)
{
    return (word ^ 0x3030303030303030U) << (64 - 8 * size) % 64;
}

/* Zero if all bytes of an aligned word are digits. */
static inline uint64_t ps_decimal_non_digits(uint64_t digits)
{
    return ((digits + 0x7676767676767676U) | digits) & 0x8080808080808080U;
}

/* Appends a text of digits to *value, eight at a time. Fails at any other byte, and beyond 19
 * digits. */
static inline bool ps_decimal_append(uint64_t *value, struct ps_span text)
{
    static const uint64_t powers[] = {1,      10,      100,      1000,     10000,
                                      100000, 1000000, 10000000, 100000000};
    for (size_t at = 0, size; at < text.size; at += size) {
        size = PS_MIN(text.size - at, 8);
        uint64_t word;
        if (text.size < sizeof word) {
            word = ps_id_short_word(text);
        } else { /* the last word overlaps the one before */
            memcpy(&word, text.data + at + size - sizeof word, sizeof word);
            word >>= 8 * (sizeof word - size);
        }
        uint64_t digits = ps_decimal_align(word, size);
        if (ps_decimal_non_digits(digits) || *value >= 100000000000U * powers[8 - size])
            return false;
        *value = *value * powers[size] + ps_decimal_of_digits(digits);
    }
    return true;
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
    return ps_decimal_append(&decimal->digits, (struct ps_span){at + 1, decimal->scale});
}

/* Whether the token is a decimal that ends with a long fraction's nonzero digit. It saves reading
 * the value, and a branch on the number of digits, which varies among floats that are printed in
 * full. The token must not be empty. */
static inline bool ps_decimal_has_long_fraction(struct ps_span token, uint8_t mark)
{
    const uint8_t *start = token.data + (*token.data == '-'), *end = token.data + token.size,
                  *at = start;
    if (token.size < 10 || token.size > 26 || end[-1] == '0')
        return false;
    while (at < end - 9 && *at - 48U <= 9)
        at++;
    if (at == start || *at != mark)
        return false;
    const uint8_t *words[] = {at + 1, PS_MIN(at + 9, end - 8), end - 8};
    uint64_t non_digits = 0, word;
    for (size_t i = 0; i < PS_COUNT_OF(words); i++) {
        memcpy(&word, words[i], sizeof word);
        non_digits |= ps_decimal_non_digits(ps_decimal_align(word, sizeof word));
    }
    return !non_digits;
}

static inline bool ps_decimal_has_fraction(struct ps_decimal decimal)
{
    for (; decimal.scale > 0 && decimal.digits % 10 == 0; decimal.scale--)
        decimal.digits /= 10;
    return decimal.scale > 0;
}

/* Divides by 10^scale, for a scale of 1 to 27 and digits above 0, as Eisel and Lemire do. A product
 * with a truncated reciprocal bounds the quotient from both sides, and if the two bounds round to
 * one double, so does the quotient. They differ about once in 200 times. */
static inline bool ps_decimal_divide(double *out, uint64_t digits, size_t scale)
{
    __extension__ typedef unsigned __int128 u128;
#define RECIPROCAL(p)                                                                              \
    {                                                                                              \
        (uint64_t)(((u128)1 << (127 - __builtin_clzll(p))) / (p)), 64 - __builtin_clzll(p)         \
    }
#define THREE(p) RECIPROCAL(p), RECIPROCAL((p)*5), RECIPROCAL((p)*25)
#define NINE(p) THREE(p), THREE((p)*125), THREE((p)*15625)
    static const struct {
        uint64_t bits; /* 2^(63 + width) / 5^scale */
        int width;     /* of 5^scale */
    } reciprocals[] = {NINE(5ULL), NINE(9765625ULL), NINE(19073486328125ULL)};
#undef NINE
#undef THREE
#undef RECIPROCAL
    int shift = __builtin_clzll(digits);
    int64_t low = (int64_t)((u128)(digits << shift) * reciprocals[scale - 1].bits >> 66);
    int exponent = 3 - shift - reciprocals[scale - 1].width - (int)scale;
    double power;
    memcpy(&power, &(uint64_t){(uint64_t)(1023 + exponent) << 52}, sizeof power);
    *out = (double)low * power;
    return (double)low == (double)(low + 2);
}

/* Gives the double nearest to digits * 10^exponent, or false where that takes more precision. */
static inline bool ps_decimal_round(double *out, uint64_t digits, int exponent)
{
    static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                    1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    size_t size = (size_t)(exponent < 0 ? -exponent : exponent);
    if (exponent < 0 && size <= 27 && digits > 0 && ps_decimal_divide(out, digits, size))
        return true;
    if (size >= PS_COUNT_OF(powers) || digits > (uint64_t)1 << 53)
        return false;
    /* Both operands are exact, so there is one rounding. */
    *out = exponent < 0 ? (double)digits / powers[size] : (double)digits * powers[size];
    return true;
}

static inline bool ps_decimal_to_f64(struct ps_decimal decimal, double *out)
{
    static const double signs[] = {1, -1}; /* a branch would often be mispredicted */
    if (!ps_decimal_round(out, decimal.digits, -(int)decimal.scale))
        return false;
    *out *= signs[decimal.is_negative];
    return true;
}
