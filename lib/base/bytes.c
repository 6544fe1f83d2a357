#include "base/bytes.h"

#include <stdlib.h>

uint64_t ps_load_integer(const uint8_t *bytes, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value |= (uint64_t)bytes[i] << (8 * i);
    return value;
}

void ps_store_integer(uint8_t *bytes, uint64_t value, size_t size)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)(value >> (8 * i));
}

uint8_t *ps_buffer_extend(struct ps_buffer *buffer, size_t size)
{
    if (buffer->failed || size > PTRDIFF_MAX / 4) {
        buffer->failed = true;
        return NULL;
    }
    if (!buffer->data || size > buffer->capacity - buffer->size) {
        size_t capacity = PS_MAX(buffer->size + size, buffer->capacity * 2 + 64);
        uint8_t *data = realloc(buffer->data, capacity);
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    buffer->size += size;
    return buffer->data + buffer->size - size;
}

void ps_put_bytes(struct ps_buffer *buffer, const void *bytes, size_t size)
{
    uint8_t *out = ps_buffer_extend(buffer, size);
    if (out && size)
        memcpy(out, bytes, size);
}

static void put_integer(struct ps_buffer *buffer, uint64_t value, size_t size)
{
    uint8_t *out = ps_buffer_extend(buffer, size);
    if (out)
        ps_store_integer(out, value, size);
}

void ps_put_u8(struct ps_buffer *buffer, uint64_t value)
{
    put_integer(buffer, value, 1);
}

void ps_put_u32(struct ps_buffer *buffer, uint64_t value)
{
    put_integer(buffer, value, 4);
}

void ps_put_u64(struct ps_buffer *buffer, uint64_t value)
{
    put_integer(buffer, value, 8);
}

void ps_put_f64(struct ps_buffer *buffer, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    ps_put_u64(buffer, bits);
}

void ps_put_span(struct ps_buffer *buffer, struct ps_span span)
{
    buffer->failed |= span.size > UINT32_MAX;
    ps_put_u32(buffer, span.size);
    ps_put_bytes(buffer, span.data, span.size);
}

void ps_put_text(struct ps_buffer *buffer, const char *text)
{
    ps_put_span(buffer, ps_text_span(text));
}

int ps_buffer_check(const struct ps_buffer *buffer, struct ps_error *err)
{
    return buffer->failed ? ps_fail(err, "out of memory") : 0;
}

void ps_buffer_free(struct ps_buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct ps_buffer){0};
}

struct ps_span ps_text_span(const char *text)
{
    return (struct ps_span){(const uint8_t *)text, strlen(text)};
}

bool ps_cursor_require(struct ps_cursor *cursor, bool condition)
{
    cursor->failed |= !condition;
    return !cursor->failed;
}

struct ps_span ps_get_bytes(struct ps_cursor *cursor, size_t size)
{
    if (!ps_cursor_require(cursor, size <= cursor->rest.size) || size == 0)
        return ps_text_span("");
    struct ps_span span = {cursor->rest.data, size};
    cursor->rest.data += size;
    cursor->rest.size -= size;
    return span;
}

static uint64_t get_integer(struct ps_cursor *cursor, size_t size)
{
    struct ps_span span = ps_get_bytes(cursor, size);
    return ps_load_integer(span.data, span.size);
}

uint8_t ps_get_u8(struct ps_cursor *cursor)
{
    return (uint8_t)get_integer(cursor, 1);
}

uint32_t ps_get_u32(struct ps_cursor *cursor)
{
    return (uint32_t)get_integer(cursor, 4);
}

uint64_t ps_get_u64(struct ps_cursor *cursor)
{
    return get_integer(cursor, 8);
}

double ps_get_f64(struct ps_cursor *cursor)
{
    uint64_t bits = ps_get_u64(cursor);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

struct ps_span ps_get_span(struct ps_cursor *cursor)
{
    return ps_get_bytes(cursor, ps_get_u32(cursor));
}

const char *ps_get_text(struct ps_cursor *cursor, struct ps_arena *arena)
{
    struct ps_span span = ps_get_span(cursor);
    if (!ps_cursor_require(cursor, !memchr(span.data, 0, span.size)))
        return "";
    struct ps_error ignored;
    const char *text = ps_arena_copy(arena, span.data, span.size, &ignored);
    ps_cursor_require(cursor, text != NULL);
    return text ? text : "";
}

void *ps_get_array(struct ps_cursor *cursor, struct ps_arena *arena, size_t *count,
                   size_t element_size, size_t stored_size_min)
{
    size_t claimed = ps_get_u32(cursor);
    struct ps_error ignored;
    void *array = NULL;
    if (ps_cursor_require(cursor, claimed <= cursor->rest.size / stored_size_min))
        array = ps_arena_allocate(arena, claimed, element_size, &ignored);
    ps_cursor_require(cursor, array != NULL);
    *count = array ? claimed : 0;
    return array;
}

bool ps_span_starts_with(struct ps_span span, const char *start, size_t size)
{
    return span.size >= size && memcmp(span.data, start, size) == 0;
}
