/* Reads WebP files with libwebp, as RGB. */
#include "image/image_file.h"

#include "image/exif.h"

#include <errno.h>
#include <webp/decode.h>
#include <webp/demux.h>

enum { FORMAT_LOSSLESS = 2 };

static int fail(VP8StatusCode status, struct ps_error *err)
{
    if (status == VP8_STATUS_OUT_OF_MEMORY) {
        errno = ENOMEM;
        return ps_fail(err, "out of memory");
    }
    return ps_fail(err, "the WebP cannot be read: it is %s",
                   status == VP8_STATUS_NOT_ENOUGH_DATA ? "truncated" : "damaged");
}

/* The EXIF chunk follows the pixels, so this also finds a file that is cut after them. */
static int read_orientation(struct ps_image *image, struct ps_span file, struct ps_error *err)
{
    WebPDemuxState state = WEBP_DEMUX_PARSE_ERROR;
    errno = 0;
    WebPDemuxer *demuxer = WebPDemuxPartial(&(WebPData){file.data, file.size}, &state);
    WebPChunkIterator chunk;
    if (demuxer && state == WEBP_DEMUX_DONE && WebPDemuxGetChunk(demuxer, "EXIF", 1, &chunk)) {
        struct ps_cursor block = {{chunk.chunk.bytes, chunk.chunk.size}};
        if (PS_STARTS_WITH(block.rest, PS_EXIF_MAGIC)) /* as some writers copy it from a JPEG */
            ps_get_bytes(&block, PS_EXIF_MAGIC_SIZE);
        image->orientation = ps_exif_orientation(block.rest, err);
        WebPDemuxReleaseChunkIterator(&chunk);
    }
    WebPDemuxDelete(demuxer);
    if (!demuxer && errno == ENOMEM)
        return fail(VP8_STATUS_OUT_OF_MEMORY, err);
    if (state == WEBP_DEMUX_PARSE_ERROR)
        return fail(VP8_STATUS_BITSTREAM_ERROR, err);
    if (!demuxer || state != WEBP_DEMUX_DONE)
        return fail(VP8_STATUS_NOT_ENOUGH_DATA, err);
    return image->orientation == 0 ? -1 : 0;
}

static int read_pixels(struct ps_image *image, struct ps_span file, WebPDecoderConfig *config,
                       struct ps_error *err)
{
    size_t row_size = image->width * image->channels, size = image->height * row_size;
    uint8_t *pixels = ps_pixels_reserve(&image->pixels, size, err);
    if (!pixels)
        return -1;
    config->output.colorspace = MODE_RGB;
    config->output.is_external_memory = 1;
    config->output.u.RGBA = (WebPRGBABuffer){.rgba = pixels, .stride = (int)row_size, .size = size};
    VP8StatusCode status = WebPDecode(file.data, file.size, config);
    WebPFreeDecBuffer(&config->output);
    return status == VP8_STATUS_OK ? 0 : fail(status, err);
}

int ps_webp_read(struct ps_image *image, struct ps_span file, bool decodes, struct ps_error *err)
{
    WebPDecoderConfig config;
    if (!WebPInitDecoderConfig(&config))
        return ps_fail(err, "libwebp is not the version that pskit was built with");
    VP8StatusCode status = WebPGetFeatures(file.data, file.size, &config.input);
    if (status != VP8_STATUS_OK)
        return fail(status, err);
    if (config.input.has_animation)
        return ps_fail(err, "it is an animated WebP; convert one frame to a still image");
    image->is_lossless = config.input.format == FORMAT_LOSSLESS;
    if (ps_image_set_size(image, (size_t)config.input.height, (size_t)config.input.width, 3, err) <
            0 ||
        read_orientation(image, file, err) < 0)
        return -1;
    return decodes ? read_pixels(image, file, &config, err) : 0;
}
