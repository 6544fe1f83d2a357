/* 32-bit index arithmetic on channels-last images. */
#pragma once

#include "backend/cuda/kernels/host_emulation.h"

struct image {
    uint32_t height, width, channels;
};

/* An element of [records, height, width, channels]. What lies before the first row, column or
 * channel wraps round, and so is outside too. */
struct position {
    uint32_t record, row, column, channel;
};

INLINE struct image image_of(struct ps_extent e)
{
    struct image f = {(uint32_t)e.height, (uint32_t)e.width, (uint32_t)e.channels};
    return f;
}

INLINE struct position position_of(struct image f, uint32_t index)
{
    uint32_t pixel = index / f.channels, line = pixel / f.width;
    struct position p = {line / f.height, line % f.height, pixel % f.width, index % f.channels};
    return p;
}

INLINE bool is_inside(struct image f, struct position p)
{
    return p.row < f.height && p.column < f.width && p.channel < f.channels;
}

INLINE uint32_t index_of(struct image f, struct position p)
{
    return ((p.record * f.height + p.row) * f.width + p.column) * f.channels + p.channel;
}
