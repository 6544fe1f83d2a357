#include "convert/protobuf_write.h"

#if __has_include(<nanopb/pb_encode.h>)
#include <nanopb/pb_encode.h>
#else
#include <pb_encode.h>
#endif

static bool append(pb_ostream_t *stream, const pb_byte_t *bytes, size_t size)
{
    ps_put_bytes_fast(stream->state, bytes, size);
    return true;
}

/* Writes a tag, and returns a stream for the value. Failures go to the buffer. */
static pb_ostream_t begin_field(struct ps_buffer *out, unsigned field, pb_wire_type_t type)
{
    pb_ostream_t stream = {.callback = append, .state = out, .max_size = SIZE_MAX};
    pb_encode_tag(&stream, type, field);
    return stream;
}

void ps_protobuf_put_integer(struct ps_buffer *out, unsigned field, uint64_t value)
{
    pb_ostream_t stream = begin_field(out, field, PB_WT_VARINT);
    pb_encode_varint(&stream, value);
}

void ps_protobuf_put_float(struct ps_buffer *out, unsigned field, float value)
{
    begin_field(out, field, PB_WT_32BIT);
    ps_put_bytes(out, &value, sizeof value);
}

void ps_protobuf_put_double(struct ps_buffer *out, unsigned field, double value)
{
    begin_field(out, field, PB_WT_64BIT);
    ps_put_f64(out, value);
}

void ps_protobuf_put_length(struct ps_buffer *out, unsigned field, uint64_t size)
{
    pb_ostream_t stream = begin_field(out, field, PB_WT_STRING);
    pb_encode_varint(&stream, size);
}

void ps_protobuf_put_string(struct ps_buffer *out, unsigned field, const char *text)
{
    ps_protobuf_put_length(out, field, strlen(text));
    ps_put_bytes(out, text, strlen(text));
}

void ps_protobuf_put_message(struct ps_buffer *out, unsigned field, struct ps_buffer *message,
                             uint64_t rest_size)
{
    ps_protobuf_put_length(out, field, message->size + rest_size);
    ps_put_bytes(out, message->data, message->size);
    out->failed |= message->failed;
    ps_buffer_free(message);
}
