/* Reads TensorFlow's TFRecord. A record is a u64 size, the size's checksum, the data, and the
 * data's checksum. */
#include "base/crc32c.h"
#include "import/readers/reader.h"

enum { HEADER_SIZE = 12, TRAILER_SIZE = 4 };

static bool is_followed_by_checksum(const uint8_t *bytes, size_t size)
{
    return ps_crc32c_masked((struct ps_span){bytes, size}) == ps_load_integer(bytes + size, 4);
}

bool ps_tfrecord_has_header(struct ps_span head)
{
    return head.size >= HEADER_SIZE && is_followed_by_checksum(head.data, 8);
}

int ps_tfrecord_read(struct ps_source *source, const struct ps_walk_entry *entry)
{
    struct ps_sink *sink = &source->sink;
    struct ps_stream *stream = entry->stream;
    sink->place = (struct ps_place){stream->name, "record", .has_offset = true};
    for (; ps_stream_peek(stream, HEADER_SIZE, sink->err) == 0; sink->place.number++) {
        if (stream->ahead.size == 0)
            return 0;
        sink->place.offset = stream->offset;
        bool has_header = stream->ahead.size >= HEADER_SIZE;
        size_t size = has_header ? ps_load_integer(stream->ahead.data, 8) : 0;
        /* Without a size to trust the next record cannot be found, so --skip-bad does not apply. */
        if (has_header && !ps_tfrecord_has_header(stream->ahead))
            return ps_sink_fail(
                sink, sink->err,
                "its size fails its checksum: the file is damaged, or not TFRecord");
        if (size > PS_RECORD_SIZE_MAX)
            return ps_sink_fail(sink, sink->err,
                                "it declares %zu bytes, which is over the limit of 64 MiB", size);
        if (ps_stream_peek(stream, HEADER_SIZE + size + TRAILER_SIZE, sink->err) < 0)
            return -1;
        if (stream->ahead.size < HEADER_SIZE + size + TRAILER_SIZE)
            return ps_sink_end_record(sink, ps_fail(sink->err, "the file is truncated within it"));
        struct ps_span record = {stream->ahead.data + HEADER_SIZE, size};
        int result = is_followed_by_checksum(record.data, size)
                         ? ps_tf_example_read(source, record)
                         : ps_sink_end_record(
                               sink, ps_fail(sink->err, "it is damaged: it fails its checksum"));
        if (result < 0)
            return -1;
        ps_stream_skip(stream, HEADER_SIZE + size + TRAILER_SIZE);
    }
    return -1;
}
