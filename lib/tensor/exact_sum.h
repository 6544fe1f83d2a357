/* An exact sum of doubles (a superaccumulator). Nothing is rounded, so the result does not depend
 * on the order of the terms, nor on how many workers or servers added them up. */
#pragma once

#include "base/bytes.h"

enum { PS_EXACT_SUM_DIGIT_COUNT = 68 };

/* Starts zeroed. A fixed-point number: digit i is worth 2^(32 i - 1074). Digits are signed, and
 * wide enough to put off carrying. */
struct ps_exact_sum {
    int64_t digits[PS_EXACT_SUM_DIGIT_COUNT];
    uint32_t uncarried_count;
    bool is_undefined; /* a term was infinite or NaN */
};

void ps_exact_sum_add(struct ps_exact_sum *sum, double term);
void ps_exact_sum_merge(struct ps_exact_sum *sum, const struct ps_exact_sum *other);

/* NaN if the sum is undefined. */
double ps_exact_sum_value(const struct ps_exact_sum *sum);

void ps_exact_sum_put(struct ps_buffer *buffer, const struct ps_exact_sum *sum);
void ps_exact_sum_get(struct ps_cursor *cursor, struct ps_exact_sum *sum);
