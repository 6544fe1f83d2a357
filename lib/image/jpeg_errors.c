#include "image/jpeg_errors.h"

#include "image/exif.h"
#include "image/transform.h"

#include <jerror.h>

/* Each scan of a progressive file costs a pass over the image, however few bytes it has. */
enum { SCANS_MAX = 100, MEMORY_MAX = 512 << 20 };

static void on_error(j_common_ptr codec)
{
    struct ps_jpeg_guard *guard = (struct ps_jpeg_guard *)codec->err;
    char cause[JMSG_LENGTH_MAX];
    codec->err->format_message(codec, cause);
    ps_error_set(guard->err, PS_ERROR_FAILED, "the JPEG cannot be read: %s", cause);
    longjmp(guard->exit, 1);
}

/* After most of its warnings, libjpeg would invent pixels. */
static void on_warning(j_common_ptr codec, int level)
{
    int code = codec->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR &&
        code != JWRN_ADOBE_XFORM && code != JWRN_NOT_SEQUENTIAL)
        on_error(codec);
}

static void count_scans(j_common_ptr codec)
{
    struct ps_jpeg_guard *guard = (struct ps_jpeg_guard *)codec->err;
    if (((j_decompress_ptr)codec)->input_scan_number <= SCANS_MAX)
        return;
    ps_error_set(guard->err, PS_ERROR_FAILED, "the JPEG is over the limit of %d scans", SCANS_MAX);
    longjmp(guard->exit, 1);
}

struct jpeg_error_mgr *ps_jpeg_guard_init(struct ps_jpeg_guard *guard, struct ps_error *err)
{
    jpeg_std_error(&guard->errors);
    guard->errors.error_exit = on_error;
    guard->errors.emit_message = on_warning;
    guard->progress = (struct jpeg_progress_mgr){count_scans};
    guard->err = err;
    return &guard->errors;
}

static struct ps_span find_exif_block(const struct jpeg_decompress_struct *codec)
{
    for (jpeg_saved_marker_ptr marker = codec->marker_list; marker; marker = marker->next) {
        struct ps_span bytes = {marker->data, marker->data_length};
        if (PS_STARTS_WITH(bytes, PS_EXIF_MAGIC))
            return (struct ps_span){bytes.data + PS_EXIF_MAGIC_SIZE,
                                    bytes.size - PS_EXIF_MAGIC_SIZE};
    }
    return (struct ps_span){0};
}

unsigned ps_jpeg_open(struct jpeg_decompress_struct *codec, struct ps_span file, bool reads_exif)
{
    struct ps_jpeg_guard *guard = (struct ps_jpeg_guard *)codec->err;
    jpeg_create_decompress(codec);
    codec->progress = &guard->progress;
    codec->mem->max_memory_to_use = MEMORY_MAX;
    jpeg_mem_src(codec, file.data, file.size);
    if (reads_exif)
        jpeg_save_markers(codec, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_read_header(codec, TRUE);
    if (ps_image_check_size(codec->image_height, codec->image_width, guard->err) < 0)
        longjmp(guard->exit, 1);
    /* The first scan has a Huffman code, of at least one bit, for each block of its components. */
    const jpeg_component_info *first = codec->cur_comp_info[0];
    if (!codec->arith_code && (size_t)first->width_in_blocks * first->height_in_blocks / 8 >
                                  codec->src->bytes_in_buffer) {
        ps_error_set(guard->err, PS_ERROR_FAILED,
                     "the JPEG cannot be read: it is truncated, or too short for %ux%u pixels",
                     codec->image_width, codec->image_height);
        longjmp(guard->exit, 1);
    }
    unsigned orientation = ps_exif_orientation(find_exif_block(codec), guard->err);
    if (orientation == 0)
        longjmp(guard->exit, 1);
    return orientation;
}
