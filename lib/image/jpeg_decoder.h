/* The loadable module that decodes JPEG files for the input pipeline, so that a process without
 * images loads no libjpeg. It decodes PNG and WebP too, but always whole. Any thread may call it.
 */
#pragma once

#include "image/transform.h"

/* One image to decode, and the result. */
struct ps_jpeg_request {
    const struct ps_stored_image *file;
    const struct ps_image_transform *transform;
    uint64_t key; /* for ps_image_choose_crop */
    struct ps_buffer *buffer;
    struct ps_pixels pixels;    /* set to lie in the buffer */
    struct ps_resize_plan plan; /* set to resize `pixels` to the transform's size */
};

struct ps_jpeg_decoder {
    const char *library; /* and its version */
    /* Chooses the transform's crop, and decodes little more than the crop, at a smaller scale if
     * the crop is far larger than the result. */
    int (*decode)(struct ps_jpeg_request *request, struct ps_error *err);
};
