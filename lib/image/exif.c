#include "image/exif.h"

#include "base/oom_detection.h"

#include <libexif/exif-data.h>

static unsigned read_orientation(struct ps_span block)
{
    struct ps_buffer prefixed = {0};
    ps_put_bytes(&prefixed, PS_EXIF_MAGIC, PS_EXIF_MAGIC_SIZE);
    ps_put_bytes(&prefixed, block.data, PS_MIN(block.size, UINT16_MAX));
    ExifData *exif =
        prefixed.failed ? NULL : exif_data_new_from_data(prefixed.data, (unsigned)prefixed.size);
    ps_buffer_free(&prefixed);
    if (!exif)
        return PS_EXIF_UPRIGHT;
    const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    unsigned value = entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2
                         ? exif_get_short(entry->data, exif_data_get_byte_order(exif))
                         : PS_EXIF_UPRIGHT;
    exif_data_unref(exif);
    return value >= 1 && value <= 8 ? value : PS_EXIF_UPRIGHT;
}

unsigned ps_exif_orientation(struct ps_span block, struct ps_error *err)
{
    unsigned orientation = PS_EXIF_UPRIGHT;
    for (int tries = 0; ps_out_of_memory_retry(&tries) && block.size > 0;)
        orientation = read_orientation(block);
    if (errno != ENOMEM)
        return orientation;
    ps_error_set_errno(err, "cannot read its EXIF block");
    return 0;
}

void ps_exif_rotate_upright(uint8_t *out, const uint8_t *stored, size_t height, size_t width,
                            size_t channels, unsigned orientation)
{
    bool transposes = ps_exif_swaps_sides(orientation);
    bool mirrors_x = orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7;
    bool mirrors_y = orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8;
    for (size_t y = 0; y < height; y++) {
        for (size_t x = 0; x < width; x++, out += channels) {
            size_t row = mirrors_y ? height - 1 - y : y, column = mirrors_x ? width - 1 - x : x;
            size_t from = transposes ? column * height + row : row * width + column;
            memcpy(out, stored + from * channels, channels);
        }
    }
}
