/* A TFRecord is a u64 size, its checksum, the data, and the data's checksum. */
#include "base/crc32c.h"
#include "import/detect/file_format.h"
#include "import/source.h"

enum { HEADER_SIZE = 12, TRAILER_SIZE = 4 };

static bool is_followed_by_checksum(const uint8_t *bytes, size_t size)
{
    return ps_crc32c_masked((struct ps_span){bytes, size}) == ps_load_integer(bytes + size, 4);
}

bool ps_tfrecord_has_header(struct ps_span head)
{
    return head.size >= HEADER_SIZE && is_followed_by_checksum(head.data, 8);
}

/* Without a size to trust, the next record cannot be found, so this cannot be skipped. */
static int check_header(const struct ps_intake *sink, struct ps_span head, struct ps_error *err)
{
    if (!ps_tfrecord_has_header(head))
        ps_error_set(err, PS_ERROR_FAILED,
                     "its size fails its checksum: the file is damaged, or no TFRecord");
    else if (ps_load_integer(head.data, 8) > PS_RECORD_SIZE_MAX)
        ps_error_set(err, PS_ERROR_FAILED,
                     "it declares %ju bytes, which is over the limit of 64 MiB",
                     (uintmax_t)ps_load_integer(head.data, 8));
    else
        return 0;
    ps_intake_locate(sink, err);
    return -1;
}

int ps_tfrecord_read(struct ps_source *source, const struct ps_walk_entry *entry,
                     struct ps_error *err)
{
    struct ps_intake *sink = &source->intake;
    struct ps_stream *stream = entry->stream;
    for (uint64_t number = 0; ps_stream_peek(stream, HEADER_SIZE, err) == 0; number++) {
        if (stream->ahead.size == 0)
            return 0;
        sink->place = (struct ps_place){stream->name, "record", number, true, stream->offset};
        if (stream->ahead.size >= HEADER_SIZE && check_header(sink, stream->ahead, err) < 0)
            return -1;
        size_t size =
            stream->ahead.size >= HEADER_SIZE ? ps_load_integer(stream->ahead.data, 8) : 0;
        if (ps_stream_peek(stream, HEADER_SIZE + size + TRAILER_SIZE, err) < 0)
            return -1;
        if (stream->ahead.size < HEADER_SIZE + size + TRAILER_SIZE)
            return ps_intake_record(sink, ps_fail(err, "the file is truncated within it"), err);
        struct ps_span record = {stream->ahead.data + HEADER_SIZE, size};
        if (is_followed_by_checksum(record.data, size)
                ? ps_example_take(source, record, err) < 0
                : ps_intake_record(sink, ps_fail(err, "it is damaged: it fails its checksum"),
                                   err) < 0)
            return -1;
        ps_stream_skip(stream, HEADER_SIZE + size + TRAILER_SIZE);
    }
    return -1;
}
