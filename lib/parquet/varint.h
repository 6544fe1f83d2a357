/* ULEB128 integers, and the zigzag form that keeps small negative ones short. Thrift and Parquet's
 * encodings both use them, in inner loops. */
#pragma once

#include "base/bytes.h"

static inline void ps_put_uleb128(struct ps_buffer *out, uint64_t value)
{
    uint8_t bytes[10];
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (uint8_t)(value | 0x80);
    bytes[size++] = (uint8_t)value;
    ps_put_bytes(out, bytes, size);
}

/* Gives 0 on failure. */
static inline uint64_t ps_get_uleb128(struct ps_cursor *in)
{
    uint64_t value = 0;
    for (size_t i = 0; !in->failed && i < PS_MIN(in->rest.size, 10); i++) {
        value |= (uint64_t)(in->rest.data[i] & 0x7f) << 7 * i;
        if (in->rest.data[i] < 0x80) {
            in->rest = (struct ps_span){in->rest.data + i + 1, in->rest.size - i - 1};
            return value;
        }
    }
    in->failed = true;
    return 0;
}

static inline void ps_put_zigzag(struct ps_buffer *out, int64_t value)
{
    ps_put_uleb128(out, (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0));
}

static inline int64_t ps_get_zigzag(struct ps_cursor *in)
{
    uint64_t value = ps_get_uleb128(in);
    return (int64_t)(value >> 1 ^ -(value & 1));
}
