#include "import/input/stream.h"

#include <poll.h>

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

ssize_t ps_stream_read(struct ps_stream *s, uint8_t *out, size_t size, struct ps_error *err)
{
    ssize_t got = s->pull(s->context, out, size, err);
    s->offset += (uint64_t)PS_MAX(got, 0);
    s->has_ended = got == 0;
    return got;
}

bool ps_stream_is_ready(const struct ps_stream *s)
{
    if (!s->pipe || s->ahead.size > 0 || s->has_ended)
        return true;
    return poll(&(struct pollfd){.fd = s->pipe->descriptor, .events = POLLIN}, 1, 0) > 0;
}

static void exchange(struct ps_buffer *a, struct ps_buffer *b)
{
    struct ps_buffer held = *a;
    *a = *b;
    *b = held;
}

/* It mostly copies the smaller of the two parts. */
struct ps_span ps_stream_take(struct ps_stream *s, size_t size, size_t padding,
                              struct ps_buffer *buffer)
{
    size_t start = (size_t)(s->ahead.data - s->buffer.data), rest_size = s->ahead.size - size;
    bool exchanges = rest_size < size && start + size + padding <= s->buffer.capacity;
    buffer->size = 0;
    if (!ps_buffer_extend(buffer, exchanges ? rest_size : size + padding))
        return (struct ps_span){0};
    ps_stream_skip(s, size);
    if (exchanges) {
        s->ahead.data = memcpy(buffer->data, s->ahead.data, rest_size);
        exchange(&s->buffer, buffer);
    } else {
        memcpy(buffer->data, s->buffer.data + start, size);
        start = 0;
    }
    memset(buffer->data + start + size, 0, padding);
    return (struct ps_span){buffer->data + start, size};
}

uint8_t *ps_stream_rewind(struct ps_stream *s, size_t size)
{
    size_t start = s->ahead.size > 0 ? (size_t)(s->ahead.data - s->buffer.data) : 0;
    s->buffer.size = start + s->ahead.size;
    if (!ps_buffer_extend(&s->buffer, size))
        return NULL;
    memmove(s->buffer.data + size, s->buffer.data + start, s->ahead.size);
    s->ahead = (struct ps_span){s->buffer.data, size + s->ahead.size};
    s->offset -= size;
    return s->buffer.data;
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
