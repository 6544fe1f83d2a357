/* Number formats and inner loops. Nothing here comes from the code under test. */
#include "standin.h"

#include <math.h>
#include <string.h>

/* The callers have checked the bounds, and a sanitizer would keep these from being vectorised. */
#define INNER_LOOP __attribute__((no_sanitize("address", "undefined")))

INNER_LOOP static inline uint32_t rounded_bits(float value, unsigned dropped_count)
{
    union {
        float value;
        uint32_t bits;
    } u = {value};
    uint32_t unit = 1U << dropped_count, nearest = u.bits + unit / 2 - !(u.bits & unit);
    return (isnan(value) ? 0x7FFFFFFF : nearest) & ~(unit - 1);
}

INNER_LOOP static inline float from_bits(uint32_t bits)
{
    union {
        uint32_t bits;
        float value;
    } u = {bits};
    return u.value;
}

INNER_LOOP void round_floats(float *values, size_t count, enum rounding rounding)
{
    if (rounding == EXACT)
        return;
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        values[i] = from_bits(rounded_bits(values[i], rounding == TO_TF32 ? 13 : 16));
}

INNER_LOOP float *load_floats(const void *from, size_t count, bool is_bf16, enum rounding rounding)
{
    float *values = zeroed(count, sizeof *values);
    if (!is_bf16) {
        round_floats(memcpy(values, from, count * sizeof *values), count, rounding);
        return values;
    }
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        values[i] = from_bits((uint32_t)((const uint16_t *)from)[i] << 16);
    return values;
}

INNER_LOOP void store_floats(void *to, const float *from, size_t count, bool is_bf16)
{
    if (!is_bf16) {
        memcpy(to, from, count * sizeof *from);
        return;
    }
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        ((uint16_t *)to)[i] = (uint16_t)(rounded_bits(from[i], 16) >> 16);
}

/* The order of the sum is written out, so that it is the same wherever the numbers lie. */
INNER_LOOP float dot(const float *a, const float *b, size_t count)
{
    typedef float lanes __attribute__((vector_size(16), aligned(4), may_alias));
    lanes even = {0}, odd = {0};
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        even += *(const lanes *)(a + i) * *(const lanes *)(b + i);
        odd += *(const lanes *)(a + i + 4) * *(const lanes *)(b + i + 4);
    }
    even += odd;
    float sum = (even[0] + even[1]) + (even[2] + even[3]);
    for (; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

INNER_LOOP void add_scaled(float *to, const float *from, float factor, size_t count)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        to[i] += factor * from[i];
}
