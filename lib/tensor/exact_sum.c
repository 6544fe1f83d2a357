#include "tensor/exact_sum.h"

#include <math.h>

#define BASE ((int64_t)1 << 32)

/* Brings every digit but the top one into [-BASE / 2, BASE / 2). That form is unique. */
static void carry(struct ps_exact_sum *sum)
{
    for (size_t i = 0; i + 1 < PS_EXACT_SUM_DIGIT_COUNT; i++) {
        int64_t kept = ((sum->digits[i] + BASE / 2) & (BASE - 1)) - BASE / 2;
        sum->digits[i + 1] += (sum->digits[i] - kept) / BASE;
        sum->digits[i] = kept;
    }
    sum->uncarried_count = 0;
}

void ps_exact_sum_add(struct ps_exact_sum *sum, double term)
{
    if (!isfinite(term)) {
        sum->is_undefined = true;
        return;
    }
    uint64_t bits;
    memcpy(&bits, &term, sizeof bits);
    uint64_t exponent = bits >> 52 & 0x7ff;
    uint64_t leading_bit = exponent ? (uint64_t)1 << 52 : 0; /* a subnormal has none */
    uint64_t mantissa = (bits & (((uint64_t)1 << 52) - 1)) | leading_bit;
    uint64_t position = exponent ? exponent - 1 : 0;
    uint64_t shift = position % 32, upper = mantissa >> (32 - shift);
    int64_t sign = bits >> 63 ? -1 : 1, *digits = &sum->digits[position / 32];
    digits[0] += sign * (int64_t)(mantissa << shift & 0xffffffff);
    digits[1] += sign * (int64_t)(upper & 0xffffffff);
    digits[2] += sign * (int64_t)(upper >> 32);
    if (++sum->uncarried_count == 1 << 28)
        carry(sum);
}

void ps_exact_sum_merge(struct ps_exact_sum *sum, const struct ps_exact_sum *other)
{
    for (size_t i = 0; i < PS_EXACT_SUM_DIGIT_COUNT; i++)
        sum->digits[i] += other->digits[i];
    sum->is_undefined |= other->is_undefined;
    carry(sum);
}

double ps_exact_sum_value(const struct ps_exact_sum *sum)
{
    struct ps_exact_sum carried = *sum;
    carry(&carried);
    double value = 0;
    for (int i = 0; i < PS_EXACT_SUM_DIGIT_COUNT; i++)
        if (carried.digits[i])
            value += ldexp((double)carried.digits[i], 32 * i - 1074);
    return sum->is_undefined ? NAN : value;
}

void ps_exact_sum_put(struct ps_buffer *buffer, const struct ps_exact_sum *sum)
{
    struct ps_exact_sum carried = *sum;
    carry(&carried);
    size_t first = 0, end = PS_EXACT_SUM_DIGIT_COUNT;
    while (end > 0 && carried.digits[end - 1] == 0)
        end--;
    while (first < end && carried.digits[first] == 0)
        first++;
    ps_put_u8(buffer, sum->is_undefined);
    ps_put_u8(buffer, first);
    ps_put_u8(buffer, end);
    for (size_t i = first; i < end; i++)
        ps_put_u32(buffer, (uint32_t)carried.digits[i]);
}

void ps_exact_sum_get(struct ps_cursor *cursor, struct ps_exact_sum *sum)
{
    *sum = (struct ps_exact_sum){.is_undefined = ps_get_u8(cursor)};
    size_t first = ps_get_u8(cursor), end = ps_get_u8(cursor);
    if (ps_cursor_require(cursor, end <= PS_EXACT_SUM_DIGIT_COUNT))
        for (size_t i = first; i < end; i++)
            sum->digits[i] = (int32_t)ps_get_u32(cursor);
}
