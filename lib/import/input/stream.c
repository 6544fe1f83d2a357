#include "import/input/stream.h"

enum { BLOCK_SIZE = 64 << 10 };

int ps_stream_peek(struct ps_stream *s, size_t size, struct ps_error *err)
{
    struct ps_buffer *buffer = &s->buffer;
    while (s->ahead.size < size && !s->has_ended) {
        if (s->ahead.size > 0 && s->ahead.data != buffer->data)
            memmove(buffer->data, s->ahead.data, s->ahead.size);
        buffer->size = s->ahead.size;
        uint8_t *room = ps_buffer_extend(buffer, BLOCK_SIZE);
        s->ahead.data = buffer->data;
        ssize_t got =
            room ? s->pull(s->context, room, BLOCK_SIZE, err) : ps_fail(err, "out of memory");
        if (got < 0)
            return -1;
        s->ahead.size += (size_t)got;
        s->has_ended = got == 0;
    }
    return 0;
}

int ps_stream_spool(struct ps_stream *s, struct ps_file *copy, struct ps_error *err)
{
    int result = ps_file_open_temporary(copy, err);
    while (result == 0 && (s->ahead.size > 0 || !s->has_ended)) {
        result = ps_stream_peek(s, 1, err);
        if (result == 0)
            result = ps_file_write(copy, s->ahead.data, s->ahead.size, err);
        ps_stream_skip(s, s->ahead.size);
    }
    if (result < 0)
        ps_file_close(copy);
    copy->name = s->name;
    return result;
}
