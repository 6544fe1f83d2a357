#include "image/exif.h"

#include <libexif/exif-data.h>
#include <stdio.h>

#include <jpeglib.h>

static const char magic[6] = "Exif\0";

void ps_exif_keep_markers(struct jpeg_decompress_struct *codec)
{
    jpeg_save_markers(codec, JPEG_APP0 + 1, UINT16_MAX);
}

struct ps_span ps_exif_find_block(const struct jpeg_decompress_struct *codec)
{
    for (jpeg_saved_marker_ptr marker = codec->marker_list; marker; marker = marker->next)
        if (marker->data_length >= sizeof magic && memcmp(marker->data, magic, sizeof magic) == 0)
            return (struct ps_span){marker->data + sizeof magic,
                                    marker->data_length - sizeof magic};
    return (struct ps_span){0};
}

unsigned ps_exif_orientation(struct ps_span block)
{
    if (block.size == 0)
        return PS_EXIF_UPRIGHT;
    struct ps_buffer prefixed = {0};
    ps_put_bytes(&prefixed, magic, sizeof magic);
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
