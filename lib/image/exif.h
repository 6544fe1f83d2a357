/* EXIF orientation: reads it with libexif, and rotates or mirrors a photo's pixels to upright. This
 * file is not part of libps; each module that links libexif compiles it. */
#pragma once

#include "base/bytes.h"

/* The orientations are EXIF's, from 1 to 8. */
enum { PS_EXIF_UPRIGHT = 1 };

struct jpeg_decompress_struct;

/* Makes libjpeg keep the markers that can hold an EXIF block. Call it before reading the header. */
void ps_exif_keep_markers(struct jpeg_decompress_struct *codec);

/* The EXIF block in the kept markers, from its TIFF header on, or an empty span. The codec owns
 * it. */
struct ps_span ps_exif_find_block(const struct jpeg_decompress_struct *codec);

/* Upright, unless the block says otherwise. If memory runs out, that leaves ENOMEM in errno. */
unsigned ps_exif_orientation(struct ps_span block);

static inline bool ps_exif_swaps_sides(unsigned orientation)
{
    return orientation >= 5;
}

/* `out` is the upright image, of [height, width, channels], and `stored` has as many bytes. */
void ps_exif_rotate_upright(uint8_t *out, const uint8_t *stored, size_t height, size_t width,
                            size_t channels, unsigned orientation);
