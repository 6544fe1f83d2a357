/* Reads JPEG, PNG and WebP files into pixels, and writes JPEG. A ps_image owns its
 * buffers, and belongs to one thread. This file is not part of libps, which links no codec. */
#pragma once

#include "image/transform.h"

#define PS_IMAGE_EXTENSIONS "jpg jpeg jpe png gif bmp webp tif tiff heic avif ppm pgm"

/* Starts zeroed, and can be reused. */
struct ps_image {
    size_t height, width, channels; /* 1 or 3 */
    unsigned orientation;           /* the file's EXIF orientation */
    bool is_jpeg, is_lossless;
    bool is_changed; /* the pixels differ from a plain decoder's */
    struct ps_buffer pixels, spare, scratch;
};

/* The format that the magic bytes show: "JPEG", "PNG", "WebP", another known format, or NULL. */
const char *ps_image_format(struct ps_span head);

/* After a header with known magic bytes has failed to parse: whether the bytes may be something
 * else that starts so by chance. If not, `err` still has the cause. */
bool ps_image_magic_may_be_chance(struct ps_span bytes, struct ps_error *err);

/* Reads the size of the upright image and, if `decodes`, its pixels. Alpha is dropped. */
PS_MUST_CHECK int ps_image_read(struct ps_image *image, struct ps_span file, bool decodes,
                                struct ps_error *err);

PS_MUST_CHECK int ps_image_set_channels(struct ps_image *image, size_t channels,
                                        struct ps_error *err);

/* Bilinear, with antialiasing where the image shrinks. */
PS_MUST_CHECK int ps_image_resize(struct ps_image *image, size_t height, size_t width,
                                  struct ps_error *err);

void ps_image_free(struct ps_image *image);

/* For the codecs' files. Their readers do not rotate the image. */

PS_MUST_CHECK int ps_image_set_size(struct ps_image *image, size_t height, size_t width,
                                    size_t channels, struct ps_error *err);

PS_MUST_CHECK int ps_jpeg_read(struct ps_image *image, struct ps_span file, bool decodes,
                               struct ps_error *err);
PS_MUST_CHECK int ps_jpeg_write(const struct ps_image *image, struct ps_buffer *file,
                                struct ps_error *err);
PS_MUST_CHECK int ps_png_read(struct ps_image *image, struct ps_span file, bool decodes,
                              struct ps_error *err);
PS_MUST_CHECK int ps_webp_read(struct ps_image *image, struct ps_span file, bool decodes,
                               struct ps_error *err);
