/* Attributes and small macros that every folder uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PS_MUST_CHECK __attribute__((warn_unused_result))
#define PS_PRINTF(text, first) __attribute__((format(printf, text, first)))
#define PS_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PS_MIN(a, b) ((a) < (b) ? (a) : (b))
#define PS_MAX(a, b) ((a) > (b) ? (a) : (b))

static inline uint64_t ps_divide_up(uint64_t count, uint64_t unit)
{
    return count / unit + (count % unit != 0);
}

static inline uint64_t ps_round_up(uint64_t count, uint64_t unit)
{
    return ps_divide_up(count, unit) * unit;
}
