/* JPEG and PNG files as pixels. */
#pragma once

#include "image/transform.h"

/* Starts zeroed, and can be used again. */
struct ps_image {
    size_t height, width, channels; /* 1 or 3 */
    unsigned orientation;           /* as in EXIF: how the file's pixels are turned upright */
    bool is_jpeg;
    bool is_changed; /* from what a plain decoder makes of the file */
    struct ps_buffer pixels, spare, scratch;
};

/* "JPEG", "PNG", another format that is known by its start, or NULL. */
const char *ps_image_kind(struct ps_span head);

/* For when the header of what has a kind could not be read: whether those may be any bytes, that
 * start so by chance. If not, err still has the cause. */
bool ps_image_is_chance(struct ps_span bytes, struct ps_error *err);

/* Gives the sizes of the upright image and, if `decodes`, its pixels. Alpha is dropped. */
PS_MUST_CHECK int ps_image_read(struct ps_image *image, struct ps_span file, bool decodes,
                                struct ps_error *err);

PS_MUST_CHECK int ps_image_set_channels(struct ps_image *image, size_t channels,
                                        struct ps_error *err);

/* Bilinear, and averaging where it shrinks. */
PS_MUST_CHECK int ps_image_resize(struct ps_image *image, size_t height, size_t width,
                                  struct ps_error *err);

void ps_image_free(struct ps_image *image);

/* For the codecs. Their readers leave the image as it is stored. */

PS_MUST_CHECK int ps_image_set_size(struct ps_image *image, size_t height, size_t width,
                                    size_t channels, struct ps_error *err);

/* Takes the orientation from an EXIF block, which starts with its TIFF header. It is 0 if
 * memory ran out. */
void ps_image_read_exif(struct ps_image *image, struct ps_span tiff);

PS_MUST_CHECK int ps_jpeg_read(struct ps_image *image, struct ps_span file, bool decodes,
                               struct ps_error *err);
PS_MUST_CHECK int ps_jpeg_write(const struct ps_image *image, struct ps_buffer *file,
                                struct ps_error *err);
PS_MUST_CHECK int ps_png_read(struct ps_image *image, struct ps_span file, bool decodes,
                              struct ps_error *err);
