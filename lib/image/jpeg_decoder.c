#include "image/jpeg_decoder.h"

#include "image/exif.h"
#include "image/image_file.h"
#include "image/jpeg_errors.h"

#include <math.h>

enum {
    DIVISOR_MAX = 8,
    /* The decoder's own shrinking blurs and aliases, which the filter hides if it has to shrink
     * by this much more. */
    FILTERED_SHRINK = 2,
    /* At the edge of a crop, colours lack the neighbours that they are interpolated from. */
    MARGIN = 4,
};

static void divide(struct ps_resize_axis *axis, unsigned divisor, enum ps_resize_filter filter)
{
    axis->start /= divisor;
    axis->step /= divisor;
    axis->first /= divisor;
    axis->end = ps_divide_up(axis->end, divisor);
    ps_resize_axis_trim(axis, filter);
}

static void choose_scale(struct jpeg_decompress_struct *codec, struct ps_resize_plan *r)
{
    /* Before 3.0, libjpeg-turbo garbles a scaled part if colours are sampled so sparsely. */
    bool is_sparse = codec->max_h_samp_factor > 2 || codec->max_v_samp_factor > 2;
    unsigned divisor = is_sparse ? 1 : DIVISOR_MAX;
    while (divisor > 1 && fmin(r->down.step, r->across.step) < FILTERED_SHRINK * divisor)
        divisor /= 2;
    codec->scale_num = 1;
    codec->scale_denom = divisor;
    divide(&r->down, divisor, r->filter);
    divide(&r->across, divisor, r->filter);
}

static int read_crop(struct jpeg_decompress_struct *codec, struct ps_jpeg_request *q,
                     struct ps_error *err)
{
    const struct ps_resize_axis *down = &q->plan.down, *across = &q->plan.across;
    jpeg_start_decompress(codec);
    JDIMENSION left = (JDIMENSION)(PS_MAX(across->first, MARGIN) - MARGIN);
    JDIMENSION width = (JDIMENSION)PS_MIN(across->end + MARGIN, codec->output_width) - left;
    jpeg_crop_scanline(codec, &left, &width); /* it moves the left edge to a block's */
    size_t channels = (size_t)codec->output_components, row_size = width * channels;
    uint8_t *row = ps_pixels_reserve(q->buffer, (down->end - down->first) * row_size, err);
    if (!row)
        return -1;
    q->pixels = (struct ps_pixels){
        .data = row, .channels = channels, .row_size = row_size, .top = down->first, .left = left};
    jpeg_skip_scanlines(codec, (JDIMENSION)down->first);
    for (size_t y = down->first; y < down->end; y++, row += row_size)
        jpeg_read_scanlines(codec, &row, 1);
    return 0;
}

/* The crop is defined on the upright image, so the whole image is decoded. */
static int read_rotated(struct jpeg_decompress_struct *codec, unsigned orientation,
                        struct ps_jpeg_request *q, struct ps_error *err)
{
    jpeg_start_decompress(codec);
    size_t channels = (size_t)codec->output_components, row_size = codec->output_width * channels;
    size_t size = codec->output_height * row_size;
    uint8_t *upright = ps_pixels_reserve(q->buffer, 2 * size, err);
    if (!upright)
        return -1;
    uint8_t *stored = upright + size;
    for (uint8_t *row = stored; row < stored + size; row += row_size)
        jpeg_read_scanlines(codec, &row, 1);
    bool swaps = ps_exif_swaps_sides(orientation);
    size_t height = swaps ? codec->output_width : codec->output_height;
    size_t width = swaps ? codec->output_height : codec->output_width;
    ps_exif_rotate_upright(upright, stored, height, width, channels, orientation);
    q->pixels = (struct ps_pixels){upright, channels, width * channels};
    q->plan = ps_image_choose_crop(q->transform, height, width, q->key);
    return 0;
}

static int read_file(struct jpeg_decompress_struct *codec, struct ps_jpeg_guard *guard,
                     struct ps_jpeg_request *q)
{
    if (setjmp(guard->exit))
        return -1;
    unsigned orientation = ps_jpeg_open(codec, q->file->bytes, q->file->may_need_rotation);
    codec->out_color_space =
        codec->num_components == 1 || q->transform->channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    if (orientation != PS_EXIF_UPRIGHT)
        return read_rotated(codec, orientation, q, guard->err);
    q->plan = ps_image_choose_crop(q->transform, codec->image_height, codec->image_width, q->key);
    choose_scale(codec, &q->plan);
    return read_crop(codec, q, guard->err);
}

/* A shard holds only JPEG files, but a caller of the C API may pass the others that an import
 * reads. */
static int read_other_format(struct ps_jpeg_request *q, struct ps_error *err)
{
    struct ps_image image = {.pixels = *q->buffer};
    int result = ps_image_read(&image, q->file->bytes, true, err);
    *q->buffer = image.pixels;
    image.pixels = (struct ps_buffer){0};
    ps_image_free(&image);
    if (result < 0)
        return -1;
    q->pixels = (struct ps_pixels){q->buffer->data, image.channels, image.width * image.channels};
    q->plan = ps_image_choose_crop(q->transform, image.height, image.width, q->key);
    return 0;
}

static int decode(struct ps_jpeg_request *request, struct ps_error *err)
{
    const char *format = ps_image_format(request->file->bytes);
    if (format && strcmp(format, "JPEG") != 0)
        return read_other_format(request, err);
    struct ps_jpeg_guard guard;
    struct jpeg_decompress_struct codec = {.err = ps_jpeg_guard_init(&guard, err)};
    int result = read_file(&codec, &guard, request);
    jpeg_destroy_decompress(&codec);
    return result;
}

#define QUOTE(words) #words
#define EXPAND_AND_QUOTE(words) QUOTE(words)

const struct ps_jpeg_decoder ps_jpeg_decoder = {
    "libjpeg-turbo " EXPAND_AND_QUOTE(LIBJPEG_TURBO_VERSION), decode};
