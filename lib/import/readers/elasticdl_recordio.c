/* Reads RecordIO, a sequence of chunks. A chunk is five u32, and then records that each start with
 * a u32 size. The Python and Go libraries order the five differently, and a chunk's checksum tells
 * which dialect wrote it. */
#include "base/crc32c.h"
#include "import/readers/reader.h"

#include <snappy-c.h>

#define ZLIB_CONST
#include <zlib.h>

enum { HEADER_SIZE = 20, MAGIC = 0x01020304, BLOCK_SIZE = 1 << 20 };
enum { SNAPPY_RATIO_MAX = 22 }; /* three bytes can copy 64 */
#define CHUNK_SIZE_MAX ((size_t)256 << 20)

enum codec { PLAIN, SNAPPY, GZIP, CODEC_COUNT };

/* The positions of the header's numbers. */
static const struct dialect {
    size_t checksum, codec, size, count;
    uint32_t first_codec;
    bool is_go;
} dialects[] = {{.count = 1, .checksum = 2, .codec = 3, .size = 4, .first_codec = 1},
                {.checksum = 1, .codec = 2, .size = 3, .count = 4, .is_go = true}};

struct chunk {
    const struct dialect *dialect;
    uint32_t numbers[5];
    struct ps_span stored;
};

bool ps_recordio_has_magic(struct ps_span head)
{
    return head.size >= 4 && ps_load_integer(head.data, 4) == MAGIC;
}

static uint8_t *grow(struct ps_buffer *out, size_t size, struct ps_error *err)
{
    if (out->size + size > CHUNK_SIZE_MAX) {
        ps_error_set(err, PS_ERROR_FAILED, "its chunk unpacks to over 256 MiB, which is the limit");
        return NULL;
    }
    uint8_t *room = ps_buffer_extend(out, size);
    return ps_buffer_check(out, err) < 0 ? NULL : room;
}

static int unpack_snappy(struct ps_buffer *out, struct ps_span in, struct ps_error *err)
{
    size_t size;
    if (snappy_uncompressed_length((const char *)in.data, in.size, &size) != SNAPPY_OK ||
        size / SNAPPY_RATIO_MAX > in.size)
        return ps_fail(err, "its chunk is not valid Snappy data");
    char *room = (char *)grow(out, size, err);
    if (room && snappy_uncompress((const char *)in.data, in.size, room, &size) != SNAPPY_OK)
        return ps_fail(err, "its chunk is not valid Snappy data");
    return room ? 0 : -1;
}

/* A frame is a type, a size of three bytes and, for types 0 and 1, a checksum and the data. The
 * chunk's checksum has covered those already. */
static int unpack_snappy_frames(struct ps_buffer *out, struct ps_span in, struct ps_error *err)
{
    for (struct ps_cursor frames = {in}; frames.rest.size > 0;) {
        uint32_t head = ps_get_u32(&frames), type = head & 0xff;
        struct ps_cursor frame = {ps_get_bytes(&frames, head >> 8)};
        if (type < 0x80)
            ps_get_u32(&frame);
        if (frames.failed || frame.failed || (type > 1 && type < 0x80))
            return ps_fail(err, "its chunk is not valid framed Snappy data");
        if (type == 0 && unpack_snappy(out, frame.rest, err) < 0)
            return -1;
        if (type != 1)
            continue;
        uint8_t *room = grow(out, frame.rest.size, err);
        if (!room)
            return -1;
        memcpy(room, frame.rest.data, frame.rest.size);
    }
    return 0;
}

static int unpack_gzip(struct ps_buffer *out, struct ps_span in, struct ps_error *err)
{
    z_stream z = {in.data, (uInt)in.size};
    int status = inflateInit2(&z, MAX_WBITS + 32);
    while (status == Z_OK) {
        z.next_out = grow(out, BLOCK_SIZE, err);
        if (!z.next_out)
            break;
        z.avail_out = BLOCK_SIZE;
        status = inflate(&z, Z_NO_FLUSH);
        out->size -= z.avail_out;
    }
    inflateEnd(&z);
    if (status == Z_OK)
        return -1;
    return status == Z_STREAM_END ? 0 : ps_fail(err, "its chunk is not valid gzip data");
}

static int unpack(const struct chunk *c, struct ps_buffer *out, struct ps_span *records,
                  struct ps_error *err)
{
    enum codec codec = c->numbers[c->dialect->codec] - c->dialect->first_codec;
    out->size = 0;
    bool is_framed = c->dialect->is_go;
    if ((codec == GZIP && unpack_gzip(out, c->stored, err) < 0) ||
        (codec == SNAPPY && is_framed && unpack_snappy_frames(out, c->stored, err) < 0) ||
        (codec == SNAPPY && !is_framed && unpack_snappy(out, c->stored, err) < 0))
        return -1;
    *records = codec == PLAIN ? c->stored : ps_buffer_span(out);
    struct ps_cursor cursor = {*records};
    for (uint32_t i = 0; i < c->numbers[c->dialect->count] && !cursor.failed; i++)
        ps_get_span(&cursor);
    if (!ps_cursor_finished(&cursor))
        return ps_fail(err, "its chunk does not hold the records that it declares");
    return 0;
}

/* Returns 1 if the chunk is valid in the dialect, 0 if not, or -1. */
static int try_dialect(struct chunk *c, const struct dialect *d, struct ps_stream *stream,
                       struct ps_error *err)
{
    size_t size = c->numbers[d->size];
    if (c->numbers[d->codec] - d->first_codec >= CODEC_COUNT || size > CHUNK_SIZE_MAX)
        return 0;
    if (ps_stream_peek(stream, HEADER_SIZE + size, err) < 0)
        return -1;
    c->stored = (struct ps_span){stream->ahead.data + HEADER_SIZE,
                                 PS_MIN(size, stream->ahead.size - HEADER_SIZE)};
    uint32_t checksum =
        d->is_go ? (uint32_t)crc32(0, c->stored.data, (uInt)c->stored.size) : ps_crc32c(c->stored);
    return c->stored.size == size && checksum == c->numbers[d->checksum];
}

/* Whether a header with a known codec lies within the chunk's bytes. */
static bool covers_chunk(const struct chunk *c)
{
    const struct dialect *d = c->dialect;
    for (size_t at = 0; at + HEADER_SIZE <= c->stored.size; at++) {
        const uint8_t *header = c->stored.data + at;
        if (*header == (MAGIC & 0xff) && ps_load_integer(header, 4) == MAGIC &&
            ps_load_integer(header + 4 * d->codec, 4) - d->first_codec < CODEC_COUNT)
            return true;
    }
    return false;
}

/* Returns 1 for a valid chunk, 0 for a bad chunk that can be skipped, or -1. */
static int find_chunk(struct chunk *c, struct ps_sink *sink, struct ps_stream *stream)
{
    struct ps_cursor header = {stream->ahead};
    for (size_t i = 0; i < PS_COUNT_OF(c->numbers); i++)
        c->numbers[i] = ps_get_u32(&header);
    if (header.failed || c->numbers[0] != MAGIC)
        return ps_sink_fail(
            sink, sink->err,
            "no chunk starts there: the file is truncated, damaged, or not RecordIO");
    c->stored.size = 0;
    for (const struct dialect *d = dialects; d < dialects + PS_COUNT_OF(dialects); d++) {
        int found = !c->dialect || d == c->dialect ? try_dialect(c, d, stream, sink->err) : 0;
        c->dialect = found > 0 ? d : c->dialect;
        if (found != 0)
            return found;
    }
    ps_error_set(sink->err, PS_ERROR_FAILED,
                 "its chunk is truncated, fails its checksum, or is over the limit of 256 MiB");
    /* A damaged size may reach over valid chunks, which would be lost without being counted. */
    return c->dialect && c->stored.size > 0 && !covers_chunk(c) ? 0
                                                                : ps_sink_locate(sink, sink->err);
}

int ps_recordio_read(struct ps_source *source, const struct ps_walk_entry *entry)
{
    struct ps_sink *sink = &source->sink;
    struct ps_stream *stream = entry->stream;
    struct chunk c = {0};
    for (uint64_t first = 0; ps_stream_peek(stream, HEADER_SIZE, sink->err) == 0;) {
        if (stream->ahead.size == 0)
            return 0;
        sink->place = (struct ps_place){stream->name, "record", first, .has_offset = true,
                                        .offset = stream->offset};
        struct ps_cursor records = {0};
        int found = find_chunk(&c, sink, stream);
        if (found < 0)
            return -1;
        uint32_t count = c.numbers[c.dialect->count];
        bool is_valid = found > 0 && unpack(&c, &source->chunk, &records.rest, sink->err) == 0;
        if (!is_valid && ps_sink_reject(sink, PS_MAX(count, 1)) < 0)
            return -1;
        for (uint32_t i = 0; is_valid && i < count; i++, sink->place.number++)
            if (ps_tf_example_read(source, ps_get_span(&records)) < 0)
                return -1;
        first += count;
        ps_stream_skip(stream, HEADER_SIZE + c.stored.size);
    }
    return -1;
}
