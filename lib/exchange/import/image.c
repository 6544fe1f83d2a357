#include "exchange/import/image.h"

#include "exchange/import/stream.h"

#include <libexif/exif-data.h>
#include <math.h>
#include <stdlib.h>

const char *ps_image_kind(struct ps_span head)
{
    static const struct {
        const char *name, *mark;
        size_t offset, size;
    } kinds[] = {
        {"JPEG", "\xff\xd8\xff", 0, 3},    {"PNG", "\x89PNG\r\n\x1a\n", 0, 8},
        {"GIF", "GIF87a", 0, 6},           {"GIF", "GIF89a", 0, 6},
        {"WebP", "WEBPVP8", 8, 7},         {"TIFF", "II*\0\x08\0\0\0", 0, 8},
        {"TIFF", "MM\0*\0\0\0\x08", 0, 8}, {"HEIC", "ftypheic", 4, 8},
        {"AVIF", "ftypavif", 4, 8},
    };
    for (size_t i = 0; i < PS_COUNT_OF(kinds); i++)
        if (head.size >= kinds[i].offset + kinds[i].size &&
            memcmp(head.data + kinds[i].offset, kinds[i].mark, kinds[i].size) == 0)
            return kinds[i].name;
    return NULL;
}

int ps_image_set_size(struct ps_image *image, size_t height, size_t width, size_t channels,
                      struct ps_error *err)
{
    if (height > PS_IMAGE_SIDE_MAX || width > PS_IMAGE_SIDE_MAX ||
        height * width > PS_IMAGE_PIXELS_MAX)
        return ps_fail(err, "an image of %zux%zu is over the limit of %d pixels, or %d a side",
                       width, height, PS_IMAGE_PIXELS_MAX, PS_IMAGE_SIDE_MAX);
    image->height = height;
    image->width = width;
    image->channels = channels;
    return 0;
}

uint8_t *ps_image_room(struct ps_buffer *buffer, size_t size, struct ps_error *err)
{
    if (size > buffer->capacity) /* a buffer that grows would double */
        ps_buffer_free(buffer);
    buffer->size = 0;
    uint8_t *room = ps_buffer_extend(buffer, size);
    return ps_buffer_check(buffer, err) < 0 ? NULL : room;
}

void ps_image_take_exif(struct ps_image *image, struct ps_span tiff)
{
    struct ps_buffer block = {0};
    ps_put_bytes(&block, "Exif\0", 6);
    ps_put_bytes(&block, tiff.data, PS_MIN(tiff.size, UINT16_MAX));
    ExifData *exif =
        block.failed ? NULL : exif_data_new_from_data(block.data, (unsigned)block.size);
    ps_buffer_free(&block);
    if (!exif)
        return;
    const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    unsigned value = entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2
                         ? exif_get_short(entry->data, exif_data_get_byte_order(exif))
                         : 1;
    image->orientation = value >= 1 && value <= 8 ? value : 1;
    exif_data_unref(exif);
}

static void take_spare(struct ps_image *image)
{
    struct ps_buffer old = image->pixels;
    image->pixels = image->spare;
    image->spare = old;
    image->is_changed = true;
}

/* The image has its upright sizes already. */
static int turn_upright(struct ps_image *image, struct ps_error *err)
{
    unsigned o = image->orientation;
    bool transposes = o >= 5, mirrors_x = o == 2 || o == 3 || o == 6 || o == 7,
         mirrors_y = o == 3 || o == 4 || o == 7 || o == 8;
    size_t height = image->height, width = image->width, channels = image->channels;
    uint8_t *out = ps_image_room(&image->spare, height * width * channels, err);
    if (!out)
        return -1;
    for (size_t y = 0; y < height; y++) {
        for (size_t x = 0; x < width; x++, out += channels) {
            size_t row = mirrors_y ? height - 1 - y : y, column = mirrors_x ? width - 1 - x : x;
            size_t from = transposes ? column * height + row : row * width + column;
            memcpy(out, image->pixels.data + from * channels, channels);
        }
    }
    take_spare(image);
    return 0;
}

int ps_image_read(struct ps_image *image, struct ps_span file, bool decodes, struct ps_error *err)
{
    const char *kind = ps_image_kind(file);
    if (!kind)
        return ps_fail(err, file.size ? "it is no JPEG or PNG image"
                                      : "it is empty, where an image is expected");
    image->is_jpeg = strcmp(kind, "JPEG") == 0;
    image->is_changed = false;
    image->orientation = 1;
    if (!image->is_jpeg && strcmp(kind, "PNG") != 0)
        return ps_fail(err, "it is a %s image; convert it to JPEG or PNG", kind);
    if ((image->is_jpeg ? ps_jpeg_read : ps_png_read)(image, file, decodes, err) < 0)
        return -1;
    if (image->orientation >= 5) {
        size_t height = image->height;
        image->height = image->width;
        image->width = height;
    }
    return decodes && image->orientation > 1 ? turn_upright(image, err) : 0;
}

int ps_image_set_channels(struct ps_image *image, size_t channels, struct ps_error *err)
{
    if (channels == image->channels)
        return 0;
    size_t count = image->height * image->width;
    const uint8_t *in = image->pixels.data;
    uint8_t *out = ps_image_room(&image->spare, count * channels, err);
    if (!out)
        return -1;
    for (size_t i = 0; i < count; i++) {
        if (channels == 3)
            memset(out + 3 * i, in[i], 3);
        else /* BT.601, as JPEG has it */
            out[i] = (uint8_t)((299 * in[3 * i] + 587 * in[3 * i + 1] + 114 * in[3 * i + 2] + 500) /
                               1000);
    }
    image->channels = channels;
    take_spare(image);
    return 0;
}

/* Resamples the middle axis of [outer, from, inner]. weights has room for `from`. */
static void resample(uint8_t *out, const uint8_t *in, float *weights, const size_t sizes[3],
                     size_t to)
{
    size_t outer = sizes[0], from = sizes[1], inner = sizes[2];
    double scale = (double)from / (double)to, reach = fmax(scale, 1);
    for (size_t i = 0; i < to; i++) {
        double centre = ((double)i + 0.5) * scale;
        size_t first = (size_t)fmax(centre - reach + 0.5, 0);
        size_t count = (size_t)fmin(centre + reach + 0.5, (double)from) - first;
        float total = 0;
        for (size_t k = 0; k < count; k++)
            total += weights[k] =
                (float)fmax(1 - fabs((double)(first + k) + 0.5 - centre) / reach, 0);
        for (size_t a = 0; a < outer; a++) {
            const uint8_t *window = in + (a * from + first) * inner;
            for (size_t b = 0; b < inner; b++) {
                float sum = 0;
                for (size_t k = 0; k < count; k++)
                    sum += weights[k] * (float)window[k * inner + b];
                out[(a * to + i) * inner + b] =
                    (uint8_t)(sum / total + 0.5F); // NOLINT: it is not negative
            }
        }
    }
}

static int resize_axis(struct ps_image *image, bool is_width, size_t to, struct ps_error *err)
{
    size_t height = image->height, width = image->width, channels = image->channels;
    const size_t sizes[] = {is_width ? height : 1, is_width ? width : height,
                            is_width ? channels : width * channels};
    if (sizes[1] == to)
        return 0;
    if (ps_image_set_size(image, is_width ? height : to, is_width ? to : width, channels, err) < 0)
        return -1;
    uint8_t *out = ps_image_room(&image->spare, sizes[0] * to * sizes[2], err);
    float *weights = out ? ps_allocate(sizes[1], sizeof *weights, err) : NULL;
    if (!weights)
        return -1;
    resample(out, image->pixels.data, weights, sizes, to);
    free(weights);
    take_spare(image);
    return 0;
}

int ps_image_resize(struct ps_image *image, size_t height, size_t width, struct ps_error *err)
{
    return resize_axis(image, true, width, err) < 0 ? -1 : resize_axis(image, false, height, err);
}

void ps_image_free(struct ps_image *image)
{
    ps_buffer_free(&image->pixels);
    ps_buffer_free(&image->spare);
}
