/* EXIF orientation: reads it with libexif, and rotates or mirrors a photo's pixels to upright. This
 * file is not part of libps; each module that links libexif compiles it. */
#pragma once

#include "base/bytes.h"

/* The orientations are EXIF's, from 1 to 8. */
enum { PS_EXIF_UPRIGHT = 1, PS_EXIF_MAGIC_SIZE = 6 };

/* What an EXIF block starts with in a JPEG file, before its TIFF header. */
#define PS_EXIF_MAGIC "Exif\0\0"

/* The block starts with its TIFF header. The result is upright unless the block says otherwise, or
 * 0 if memory ran out, with `err` filled and ENOMEM in errno. */
unsigned ps_exif_orientation(struct ps_span block, struct ps_error *err);

static inline bool ps_exif_swaps_sides(unsigned orientation)
{
    return orientation >= 5;
}

/* `out` is the upright image, of [height, width, channels], and `stored` has as many bytes. */
void ps_exif_rotate_upright(uint8_t *out, const uint8_t *stored, size_t height, size_t width,
                            size_t channels, unsigned orientation);
