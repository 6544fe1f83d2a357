/* The loadable module that decodes JPEG files for the input pipeline, so that a process without
 * images loads no libjpeg. Any thread may call it. */
#pragma once

#include "image/transform.h"

struct ps_jpeg_decoder {
    const char *library; /* and its version */

    /* Chooses the transform's crop, and decodes little more than the crop into the buffer, at a
     * smaller scale if the crop is far larger than the result. *plan then resizes *pixels to the
     * transform's size. */
    int (*decode)(struct ps_pixels *pixels, struct ps_resize_plan *plan, struct ps_buffer *buffer,
                  const struct ps_stored_image *file, const struct ps_image_transform *transform,
                  uint64_t key, struct ps_error *err);
};
