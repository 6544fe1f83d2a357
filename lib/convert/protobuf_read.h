/* Reads the fields of a Protocol Buffers message in place, with nanopb's wire-format decoder.
 *
 * There is no generated code, as unpacking a whole message would copy every tensor, and would
 * allocate before any limit could be checked. Nothing here recurses or allocates. A message is a
 * ps_cursor, which is marked as failed at malformed bytes. */
#pragma once

#include "base/bytes.h"

/* The wire types. */
enum ps_protobuf_type {
    PS_PROTOBUF_VARINT = 0,
    PS_PROTOBUF_FIXED64 = 1,
    PS_PROTOBUF_LEN = 2,
    PS_PROTOBUF_FIXED32 = 5
};

struct ps_protobuf_item {
    uint64_t number, type;
    struct ps_span bytes; /* the value, without the tag and any length prefix */
};

/* Gives 0 on failure. */
uint64_t ps_get_varint(struct ps_cursor *cursor);

/* Reads the next field. Returns false at the end of the message, and once the cursor has failed. */
bool ps_protobuf_next(struct ps_cursor *message, struct ps_protobuf_item *item);
