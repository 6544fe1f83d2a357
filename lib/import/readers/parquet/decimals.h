/* Parquet's decimals: an integer of up to 256 bits, and a power of ten that divides it. */
#pragma once

#include "base/bytes.h"

enum { PS_SCALED_DIGITS_SIZE = 96 };

/* In lowest terms, so the value is an integer exactly if the scale is 0. */
struct ps_scaled_integer {
    int scale;
    bool is_wide;
    int64_t narrow;                     /* unless it is wide; never PS_MISSING_I64 */
    char digits[PS_SCALED_DIGITS_SIZE]; /* if it is wide, with any sign */
};

void ps_scaled_from_integer(struct ps_scaled_integer *out, int64_t unscaled, int scale);

/* From big-endian two's complement. Returns false if that is empty, or beyond 256 bits. */
PS_MUST_CHECK bool ps_scaled_from_bytes(struct ps_scaled_integer *out, struct ps_span bytes,
                                        int scale);

/* The nearest double, which the value's decimal text would give too. */
double ps_scaled_to_double(const struct ps_scaled_integer *value);
