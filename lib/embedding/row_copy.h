/* Copies or clears the few floats of a row, for which a call would cost more than the work. */
#pragma once

#include "base/compiler.h"

#include <string.h>

/* Two moves of a constant size, which may overlap each other. count is from run to 2 * run. */
static inline void ps_copy_both_ends(float *restrict to, const float *restrict from, size_t count,
                                     size_t run)
{
    memcpy(to, from, run * sizeof *to);
    memcpy(to + count - run, from + count - run, run * sizeof *to);
}

/* count is at least 1. Either row may lie unaligned in a message. */
static inline void ps_row_copy(float *restrict to, const float *restrict from, size_t count)
{
    if (count == 1)
        memcpy(to, from, sizeof *to);
    else if (count <= 4)
        ps_copy_both_ends(to, from, count, 2);
    else if (count <= 8)
        ps_copy_both_ends(to, from, count, 4);
    else if (count <= 16)
        ps_copy_both_ends(to, from, count, 8);
    else if (count <= 32)
        ps_copy_both_ends(to, from, count, 16);
    else
        memcpy(to, from, count * sizeof *to);
}

/* count is at least 1. */
static inline void ps_row_zero(float *to, size_t count)
{
    static const float zeros[32];
    if (count <= PS_COUNT_OF(zeros))
        ps_row_copy(to, zeros, count);
    else
        memset(to, 0, count * sizeof *to);
}
