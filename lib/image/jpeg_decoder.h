/* The module that decodes JPEG files for the input pipeline. Any thread may call it. */
#pragma once

#include "image/transform.h"

struct ps_jpeg_decoder {
    const char *library; /* and its version */

    /* Chooses the view's part of the image, and decodes little more than that into the buffer, at
     * a smaller scale if the part is far larger than the view. *resampling then takes *pixels to
     * the view's size. */
    int (*decode)(struct ps_pixels *pixels, struct ps_resize_plan *resampling,
                  struct ps_buffer *buffer, const struct ps_picture *file,
                  const struct ps_view *view, uint64_t key, struct ps_error *err);
};
