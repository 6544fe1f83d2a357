#include "data/byte_planes.h"

#include "data/column.h"

/* The numbers are stored in files. */
enum plane_kind { PLANE_CONSTANT, PLANE_VERBATIM, PLANE_COMPRESSED };

/* A frame's header and entropy tables would outweigh the gain. */
enum { VERBATIM_SIZE_MAX = 64 };

enum { RUN_SIZE_MIN = 12, BLOCK_SIZE = 192 };

/* How many bytes differ from the one before. */
PS_FOR_EACH_ISA static size_t count_changes(const uint8_t *plane, size_t size)
{
    size_t count = 0;
    for (size_t first = 1; first < size; first += BLOCK_SIZE) {
        uint8_t part = 0; /* narrow, so that a vector holds many */
        for (size_t i = first; i < PS_MIN(first + BLOCK_SIZE, size); i++)
            part = (uint8_t)(part + (plane[i] != plane[i - 1]));
        count += part;
    }
    return count;
}

static int write_plane(struct ps_plane_writer *w, struct ps_span plane,
                       enum ps_compression_effort effort, struct ps_error *err)
{
    if (memcmp(plane.data, plane.data + 1, plane.size - 1) == 0) {
        ps_put_u8(&w->descriptors, PLANE_CONSTANT);
        ps_put_u8(&w->descriptors, plane.data[0]);
        return 0;
    }
    if (plane.size <= VERBATIM_SIZE_MAX) {
        ps_put_u8(&w->descriptors, PLANE_VERBATIM);
        ps_put_bytes(&w->descriptors, plane.data, plane.size);
        return 0;
    }
    /* A Huffman code has at least one bit for each byte, where a run needs far less. */
    if (effort != PS_EFFORT_MATCH &&
        count_changes(plane.data, plane.size) < plane.size / RUN_SIZE_MIN)
        effort = PS_EFFORT_MATCH;
    size_t start = w->frames.size;
    if (ps_compress_with(&w->compressor, &w->frames, plane, effort, err) < 0)
        return -1;
    ps_put_u8(&w->descriptors, PLANE_COMPRESSED);
    ps_put_u32(&w->descriptors, w->frames.size - start);
    return 0;
}

int ps_planes_write(struct ps_plane_writer *w, const void *elements, size_t count, size_t width,
                    enum ps_compression_effort effort, struct ps_error *err)
{
    const uint8_t *planes = elements;
    if (width > 1) {
        uint8_t *room = ps_room_reserve(&w->planes, count, width, err);
        if (!room)
            return -1;
        ps_bytes_shuffle(room, elements, count, width);
        planes = room;
    }
    for (size_t k = 0; count > 0 && k < width; k++)
        if (write_plane(w, (struct ps_span){planes + k * count, count}, effort, err) < 0)
            return -1;
    return ps_buffer_check(&w->descriptors, err);
}

void ps_plane_writer_free(struct ps_plane_writer *w)
{
    ps_buffer_free(&w->descriptors);
    ps_buffer_free(&w->frames);
    ps_buffer_free(&w->planes);
    ps_compressor_free(&w->compressor);
}

static int read_plane(struct ps_plane_reader *r, uint8_t *plane, size_t size, struct ps_error *err)
{
    uint8_t kind = ps_get_u8(&r->descriptors);
    if (kind == PLANE_CONSTANT) {
        memset(plane, ps_get_u8(&r->descriptors), size);
    } else if (kind == PLANE_VERBATIM) {
        struct ps_span bytes = ps_get_bytes(&r->descriptors, size);
        if (!r->descriptors.failed)
            memcpy(plane, bytes.data, size);
    } else if (ps_cursor_require(&r->descriptors, kind == PLANE_COMPRESSED)) {
        struct ps_span frame = ps_get_bytes(&r->frames, ps_get_u32(&r->descriptors));
        if (ps_cursor_require(&r->descriptors, !r->frames.failed))
            return ps_zstd_decompress_to(&r->decompressor, frame, plane, size, err);
    }
    return r->descriptors.failed ? ps_fail_damaged(err, "a byte plane is malformed") : 0;
}

int ps_planes_read(struct ps_plane_reader *r, void *elements, size_t count, size_t width,
                   struct ps_error *err)
{
    uint8_t *planes = width > 1 ? ps_room_reserve(&r->planes, count, width, err) : elements;
    if (!planes)
        return -1;
    for (size_t k = 0; count > 0 && k < width; k++)
        if (read_plane(r, planes + k * count, count, err) < 0)
            return -1;
    if (width > 1)
        ps_bytes_unshuffle(elements, planes, count, width);
    return 0;
}

void ps_plane_reader_free(struct ps_plane_reader *r)
{
    ps_buffer_free(&r->planes);
    ps_decompressor_free(&r->decompressor);
}
