/* Resizes 8-bit images, channels last, to the same bytes as Pillow, so that a model from
 * torchvision sees the pixels that it was trained on. As in Pillow, the filter widens where an
 * image shrinks, and the arithmetic is fixed-point. The results are equal wherever Pillow too
 * resizes each row first. */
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

/* An axis that resizes all of `from` pixels to `to` pixels. */
static inline struct ps_resize_axis ps_resize_axis_full(size_t from, size_t to)
{
    return (struct ps_resize_axis){.count = to, .step = (double)from / (double)to, .end = from};
}

/* Narrows `first` and `end` to the pixels that the filter reads. */
void ps_resize_axis_trim(struct ps_resize_axis *axis, enum ps_resize_filter filter);

/* `out` is [down.count, across.count, channels], with 1 or 3 channels. `scratch` grows as
 * needed. */
PS_MUST_CHECK int ps_resize(uint8_t *out, struct ps_pixels in, struct ps_resize_plan plan,
                            struct ps_buffer *scratch, struct ps_error *err);

/* Converts `count` RGB pixels to grey if `channels` is 1, and else grey pixels to RGB. */
void ps_pixels_convert_channels(uint8_t *out, const uint8_t *in, size_t count, size_t channels);

/* Discards the buffer's contents, and returns `size` bytes of it. */
PS_MUST_CHECK uint8_t *ps_pixels_reserve(struct ps_buffer *buffer, size_t size,
                                         struct ps_error *err);
