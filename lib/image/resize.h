/* Resizes images of bytes, channels last. The filter widens where an image shrinks, and the
 * arithmetic is in integers, as Pillow has both. The results are Pillow's wherever it too resizes
 * each row first. */
#pragma once

#include "base/bytes.h"

enum ps_resize_filter { PS_BILINEAR, PS_BICUBIC };

/* Along one axis, pixel i of the result covers `step` of the source's from start + i * step. */
struct ps_resize_axis {
    size_t count; /* of the result's pixels */
    double start, step;
    size_t first, end; /* the source's pixels that may be read */
};

struct ps_resize_plan {
    enum ps_resize_filter filter;
    struct ps_resize_axis down, across;
};

/* Rows of an image, or of the part of it from (top, left) on. */
struct ps_pixels {
    const uint8_t *data;
    size_t channels, row_size;
    size_t top, left;
};

/* All of `from` pixels, to `to`. */
static inline struct ps_resize_axis ps_resize_axis_full(size_t from, size_t to)
{
    return (struct ps_resize_axis){to, 0, (double)from / (double)to, 0, from};
}

/* Narrows first and end to the pixels that are read. */
void ps_resize_axis_trim(struct ps_resize_axis *stretch, enum ps_resize_filter filter);

/* out is [down.count, across.count, channels], of which there are 1 or 3. room is scratch, which
 * grows as needed. */
PS_MUST_CHECK int ps_resize(uint8_t *out, struct ps_pixels in, struct ps_resize_plan resampling,
                            struct ps_buffer *room, struct ps_error *err);

/* Turns count pixels of 3 channels into grey ones if `channels` is 1, and else the reverse. */
void ps_pixels_convert_channels(uint8_t *out, const uint8_t *in, size_t count, size_t channels);

/* Empties the buffer, and gives it size bytes. */
PS_MUST_CHECK uint8_t *ps_pixels_room(struct ps_buffer *buffer, size_t size, struct ps_error *err);
