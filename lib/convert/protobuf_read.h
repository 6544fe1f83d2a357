/* Reads Protocol Buffers' wire format in place. A message is a cursor, which fails at bad bytes. */
#pragma once

#include "base/bytes.h"

enum ps_protobuf_type {
    PS_WIRE_VARINT = 0,
    PS_WIRE_FIXED64 = 1,
    PS_WIRE_SIZED = 2,
    PS_WIRE_FIXED32 = 5
};

struct ps_protobuf_item {
    uint64_t number, type;
    struct ps_span bytes; /* its value, without any size */
};

static inline uint64_t ps_get_varint(struct ps_cursor *cursor)
{
    uint64_t value = 0;
    for (size_t i = 0; i < PS_MIN(cursor->rest.size, 10); i++) {
        value |= (uint64_t)(cursor->rest.data[i] & 0x7f) << (7 * i);
        if (cursor->rest.data[i] < 0x80) {
            ps_get_bytes(cursor, i + 1);
            return value;
        }
    }
    cursor->failed = true;
    return 0;
}

/* False at the end of the message, and if it has failed. */
static inline bool ps_protobuf_next(struct ps_cursor *message, struct ps_protobuf_item *item)
{
    if (message->rest.size == 0 || message->failed)
        return false;
    uint64_t tag = ps_get_varint(message);
    *item = (struct ps_protobuf_item){tag >> 3, tag & 7, message->rest};
    if (item->type == PS_WIRE_VARINT) {
        ps_get_varint(message);
        item->bytes.size -= message->rest.size;
    } else if (ps_cursor_require(message, item->type == PS_WIRE_SIZED ||
                                              item->type == PS_WIRE_FIXED32 ||
                                              item->type == PS_WIRE_FIXED64)) {
        item->bytes = ps_get_bytes(message, item->type == PS_WIRE_SIZED     ? ps_get_varint(message)
                                            : item->type == PS_WIRE_FIXED32 ? 4
                                                                            : 8);
    }
    return ps_cursor_require(message, item->number > 0);
}
