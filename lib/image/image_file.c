#include "image/image_file.h"

#include "base/oom_detection.h"
#include "image/exif.h"

const char *ps_image_format(struct ps_span head)
{
    static const struct {
        const char *name, *magic;
        size_t offset, size;
    } formats[] = {
        {"JPEG", "\xff\xd8\xff", 0, 3},    {"PNG", "\x89PNG\r\n\x1a\n", 0, 8},
        {"GIF", "GIF87a", 0, 6},           {"GIF", "GIF89a", 0, 6},
        {"WebP", "WEBPVP8", 8, 7},         {"TIFF", "II*\0\x08\0\0\0", 0, 8},
        {"TIFF", "MM\0*\0\0\0\x08", 0, 8}, {"HEIC", "ftypheic", 4, 8},
        {"AVIF", "ftypavif", 4, 8},
    };
    for (size_t i = 0; i < PS_COUNT_OF(formats); i++)
        if (head.size >= formats[i].offset + formats[i].size &&
            memcmp(head.data + formats[i].offset, formats[i].magic, formats[i].size) == 0)
            return formats[i].name;
    return NULL;
}

/* JPEG's magic has three bytes, and the others six or more. */
bool ps_image_magic_may_be_chance(struct ps_span bytes, struct ps_error *err)
{
    return !ps_out_of_memory_is_cause(err) && strcmp(ps_image_format(bytes), "JPEG") == 0;
}

int ps_image_set_size(struct ps_image *image, size_t height, size_t width, size_t channels,
                      struct ps_error *err)
{
    if (ps_image_check_size(height, width, err) < 0)
        return -1;
    image->height = height;
    image->width = width;
    image->channels = channels;
    return 0;
}

static void swap_in_spare(struct ps_image *image)
{
    struct ps_buffer old = image->pixels;
    image->pixels = image->spare;
    image->spare = old;
    image->is_changed = true;
}

static int read_stored(struct ps_image *image, const char *format, struct ps_span file,
                       bool decodes, struct ps_error *err)
{
    if (image->is_jpeg)
        return ps_jpeg_read(image, file, decodes, err);
    if (strcmp(format, "PNG") == 0)
        return ps_png_read(image, file, decodes, err);
    if (strcmp(format, "WebP") == 0)
        return ps_webp_read(image, file, decodes, err);
    return ps_fail(err, "it is a %s image; convert it to JPEG, PNG or WebP", format);
}

int ps_image_read(struct ps_image *image, struct ps_span file, bool decodes, struct ps_error *err)
{
    const char *format = ps_image_format(file);
    if (!format)
        return ps_fail(err, file.size ? "it is not a JPEG, PNG or WebP image"
                                      : "it is empty, where an image is expected");
    image->is_jpeg = strcmp(format, "JPEG") == 0;
    image->is_lossless = !image->is_jpeg;
    image->is_changed = false;
    image->orientation = PS_EXIF_UPRIGHT;
    if (read_stored(image, format, file, decodes, err) < 0)
        return -1;
    size_t height = image->height, width = image->width;
    if (ps_exif_swaps_sides(image->orientation)) {
        image->height = width;
        image->width = height;
    }
    if (!decodes || image->orientation == PS_EXIF_UPRIGHT)
        return 0;

    uint8_t *out = ps_pixels_reserve(&image->spare, height * width * image->channels, err);
    if (!out)
        return -1;
    ps_exif_rotate_upright(out, image->pixels.data, image->height, image->width, image->channels,
                           image->orientation);
    swap_in_spare(image);
    return 0;
}

int ps_image_set_channels(struct ps_image *image, size_t channels, struct ps_error *err)
{
    if (channels == image->channels)
        return 0;
    size_t count = image->height * image->width;
    uint8_t *out = ps_pixels_reserve(&image->spare, count * channels, err);
    if (!out)
        return -1;
    ps_pixels_convert_channels(out, image->pixels.data, count, channels);
    image->channels = channels;
    swap_in_spare(image);
    return 0;
}

int ps_image_resize(struct ps_image *image, size_t height, size_t width, struct ps_error *err)
{
    if (height == image->height && width == image->width)
        return 0;
    size_t channels = image->channels;
    struct ps_pixels in = {image->pixels.data, channels, image->width * channels};
    struct ps_resize_plan plan = {PS_BILINEAR, ps_resize_axis_full(image->height, height),
                                  ps_resize_axis_full(image->width, width)};
    /* The rows are resized first, so an image of the new width and the old height is made too. */
    if (ps_image_check_size(image->height, width, err) < 0 ||
        ps_image_set_size(image, height, width, channels, err) < 0)
        return -1;
    uint8_t *out = ps_pixels_reserve(&image->spare, height * width * channels, err);
    if (!out || ps_resize(out, in, plan, &image->scratch, err) < 0)
        return -1;
    swap_in_spare(image);
    return 0;
}

void ps_image_free(struct ps_image *image)
{
    ps_buffer_free(&image->pixels);
    ps_buffer_free(&image->spare);
    ps_buffer_free(&image->scratch);
}
