#include "convert/protobuf_read.h"

#if __has_include(<nanopb/pb_decode.h>)
#include <nanopb/pb_decode.h>
#else
#include <pb_decode.h>
#endif

/* Nearly every tag, length and integer of a tf.Example is one byte, so that case does not call
 * nanopb. Without the shortcut, an import of Criteo's click logs from TFRecord takes 1.7 times the
 * instructions. */
enum { ONE_BYTE_MAX = 0x7f };

/* nanopb would skip a varint of any length. */
enum { VARINT_SIZE_MAX = 10 };

static struct ps_span advance(struct ps_cursor *cursor, size_t size)
{
    struct ps_span passed = {cursor->rest.data, size};
    cursor->rest = (struct ps_span){passed.data + size, cursor->rest.size - size};
    return passed;
}

uint64_t ps_get_varint(struct ps_cursor *cursor)
{
    if (cursor->rest.size > 0 && cursor->rest.data[0] <= ONE_BYTE_MAX)
        return advance(cursor, 1).data[0];
    pb_istream_t stream = pb_istream_from_buffer(cursor->rest.data, cursor->rest.size);
    uint64_t value;
    if (!ps_cursor_require(cursor, pb_decode_varint(&stream, &value)))
        return 0;
    advance(cursor, cursor->rest.size - stream.bytes_left);
    return value;
}

bool ps_protobuf_next(struct ps_cursor *message, struct ps_protobuf_item *item)
{
    if (message->rest.size == 0 || message->failed)
        return false;
    uint64_t tag = ps_get_varint(message), size;
    item->number = tag >> 3;
    item->type = tag & 7;
    if (item->type == PS_PROTOBUF_LEN) {
        size = ps_get_varint(message);
    } else {
        pb_istream_t stream =
            pb_istream_from_buffer(message->rest.data, PS_MIN(message->rest.size, VARINT_SIZE_MAX));
        size = stream.bytes_left;
        message->failed |= !pb_skip_field(&stream, (pb_wire_type_t)item->type);
        size -= stream.bytes_left;
    }
    message->failed |= item->number == 0 || size > message->rest.size;
    item->bytes = advance(message, message->failed ? 0 : size);
    return !message->failed;
}
