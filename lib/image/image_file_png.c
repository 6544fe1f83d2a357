/* Reads PNG files with libpng, as 8-bit grey or RGB. */
#include "image/image_file.h"

#include "image/exif.h"

#include <png.h>

static void on_error(png_structp codec, const char *cause)
{
    ps_error_set(png_get_error_ptr(codec), PS_ERROR_FAILED, "the PNG cannot be read: %s", cause);
    png_longjmp(codec, 1);
}

/* libpng's warnings are about chunks that do not affect the pixels. */
static void ignore_warning(png_structp codec, const char *text)
{
}

static void read_bytes(png_structp codec, png_bytep out, size_t size)
{
    struct ps_cursor *cursor = png_get_io_ptr(codec);
    struct ps_span bytes = ps_get_bytes(cursor, size);
    if (cursor->failed)
        png_error(codec, "it is truncated");
    memcpy(out, bytes.data, size);
}

static int read_pixels(png_structp codec, png_infop info, struct ps_image *image,
                       struct ps_error *err)
{
    enum { DEFLATE_RATIO_MAX = 1032 };
    const struct ps_cursor *file = png_get_io_ptr(codec);
    if (image->height * png_get_rowbytes(codec, info) / DEFLATE_RATIO_MAX > file->rest.size)
        png_error(codec, "it is truncated, or too short for its size");
    size_t row_size = image->width * image->channels;
    uint8_t *pixels = ps_pixels_reserve(&image->pixels, image->height * row_size, err);
    if (!pixels)
        return -1;
    png_set_expand(codec);
    png_set_scale_16(codec);
    png_set_strip_alpha(codec);
    int pass_count = png_set_interlace_handling(codec);
    png_read_update_info(codec, info);
    if (png_get_rowbytes(codec, info) != row_size)
        png_error(codec, "its rows have an unexpected size");
    for (int pass = 0; pass < pass_count; pass++)
        for (size_t y = 0; y < image->height; y++)
            png_read_row(codec, pixels + y * row_size, NULL);
    return 0;
}

/* Inlined, its variables would share a frame with setjmp. */
__attribute__((noinline)) static int read_file(png_structp codec, png_infop info,
                                               struct ps_image *image, bool decodes,
                                               struct ps_error *err)
{
    /* Our own size limit has the clearer message. Texts and colour profiles, which may be
     * decompression bombs, are skipped. */
    png_set_user_limits(codec, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_keep_unknown_chunks(codec, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(codec, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
    png_read_info(codec, info);
    png_uint_32 exif_size;
    png_bytep exif;
    if (png_get_eXIf_1(codec, info, &exif_size, &exif))
        image->orientation = ps_exif_orientation((struct ps_span){exif, exif_size}, err);
    if (image->orientation == 0 ||
        ps_image_set_size(image, png_get_image_height(codec, info),
                          png_get_image_width(codec, info),
                          png_get_color_type(codec, info) & PNG_COLOR_MASK_COLOR ? 3 : 1, err) < 0)
        return -1;
    return decodes ? read_pixels(codec, info, image, err) : 0;
}

static int try_file(png_structp codec, png_infop info, struct ps_image *image, bool decodes,
                    struct ps_error *err)
{
    if (setjmp(png_jmpbuf(codec)))
        return -1;
    return read_file(codec, info, image, decodes, err);
}

int ps_png_read(struct ps_image *image, struct ps_span file, bool decodes, struct ps_error *err)
{
    struct ps_cursor cursor = {file};
    png_structp codec =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, err, on_error, ignore_warning);
    png_infop info = codec ? png_create_info_struct(codec) : NULL;
    if (info)
        png_set_read_fn(codec, &cursor, read_bytes);
    int result = info ? try_file(codec, info, image, decodes, err) : ps_fail(err, "out of memory");
    png_destroy_read_struct(&codec, &info, NULL);
    return result;
}
