/* Reads and writes whole JPEG files with libjpeg. CMYK files become RGB. */
#include "image/image_file.h"

#include "image/jpeg_errors.h"

#include <stdlib.h>

enum { QUALITY = 95 };

/* Files with Adobe's marker store each ink inverted. */
static void cmyk_to_rgb(uint8_t *rgb, const uint8_t *cmyk, size_t count, bool is_inverted)
{
    unsigned flip = is_inverted ? 0 : 255;
    for (size_t i = 0; i < count; i++)
        for (size_t c = 0; c < 3; c++)
            rgb[3 * i + c] =
                (uint8_t)(((cmyk[4 * i + c] ^ flip) * (cmyk[4 * i + 3] ^ flip) + 127) / 255);
}

static int read_pixels(struct jpeg_decompress_struct *codec, struct ps_image *image,
                       struct ps_error *err)
{
    bool is_cmyk = codec->num_components == 4;
    size_t row_size = image->width * image->channels;
    uint8_t *pixels = ps_pixels_reserve(&image->pixels, image->height * row_size, err);
    uint8_t *cmyk = pixels ? ps_pixels_reserve(&image->spare, 4 * image->width, err) : NULL;
    if (!cmyk)
        return -1;
    J_COLOR_SPACE color_space = image->channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    codec->out_color_space = is_cmyk ? JCS_CMYK : color_space;
    jpeg_start_decompress(codec);
    for (size_t y = 0; y < image->height; y++, pixels += row_size) {
        jpeg_read_scanlines(codec, is_cmyk ? &cmyk : &pixels, 1);
        if (is_cmyk)
            cmyk_to_rgb(pixels, cmyk, image->width, codec->saw_Adobe_marker);
    }
    image->is_changed = is_cmyk;
    return 0;
}

static int read_file(struct jpeg_decompress_struct *codec, struct ps_jpeg_guard *guard,
                     struct ps_image *image, struct ps_span file, bool decodes)
{
    if (setjmp(guard->exit))
        return -1;
    image->orientation = ps_jpeg_open(codec, file, true);
    if (ps_image_set_size(image, codec->image_height, codec->image_width,
                          codec->num_components == 1 ? 1 : 3, guard->err) < 0)
        return -1;
    return decodes ? read_pixels(codec, image, guard->err) : 0;
}

int ps_jpeg_read(struct ps_image *image, struct ps_span file, bool decodes, struct ps_error *err)
{
    struct ps_jpeg_guard guard;
    struct jpeg_decompress_struct codec = {.err = ps_jpeg_guard_init(&guard, err)};
    int result = read_file(&codec, &guard, image, file, decodes);
    jpeg_destroy_decompress(&codec);
    return result;
}

static int write_file(struct jpeg_compress_struct *codec, struct ps_jpeg_guard *guard,
                      const struct ps_image *image, uint8_t **bytes, unsigned long *size)
{
    if (setjmp(guard->exit))
        return -1;
    jpeg_create_compress(codec);
    jpeg_mem_dest(codec, bytes, size);
    codec->image_width = (JDIMENSION)image->width;
    codec->image_height = (JDIMENSION)image->height;
    codec->input_components = (int)image->channels;
    codec->in_color_space = image->channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(codec);
    jpeg_set_quality(codec, QUALITY, TRUE);
    codec->comp_info[0].h_samp_factor = codec->comp_info[0].v_samp_factor = 1; /* 4:4:4 */
    jpeg_start_compress(codec, TRUE);
    while (codec->next_scanline < image->height) {
        uint8_t *row = image->pixels.data + codec->next_scanline * image->width * image->channels;
        jpeg_write_scanlines(codec, &row, 1);
    }
    jpeg_finish_compress(codec);
    return 0;
}

int ps_jpeg_write(const struct ps_image *image, struct ps_buffer *file, struct ps_error *err)
{
    struct ps_jpeg_guard guard;
    struct jpeg_compress_struct codec = {.err = ps_jpeg_guard_init(&guard, err)};
    uint8_t *bytes = NULL;
    unsigned long size = 0;
    int result = write_file(&codec, &guard, image, &bytes, &size);
    if (result < 0 && bytes) /* only then is `bytes` the buffer as it has grown */
        codec.dest->term_destination(&codec);
    jpeg_destroy_compress(&codec);
    if (result == 0)
        ps_put_bytes(file, bytes, size);
    free(bytes);
    return result < 0 ? -1 : ps_buffer_check(file, err);
}
