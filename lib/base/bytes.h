/* Binary serialisation: little-endian fields are appended to a growing buffer, and read back
 * through a cursor. Files and messages use it so that no struct is ever cast from outside bytes.
 *
 * A buffer and a cursor both remember their first failure, so a codec checks once, at its end. A
 * buffer owns its bytes; spans and cursors borrow theirs. Nothing here locks. */
#pragma once

#include "base/memory.h"

#include <string.h>

struct ps_span {
    const uint8_t *data;
    size_t size;
};

/* Starts zeroed. */
struct ps_buffer {
    uint8_t *data;
    size_t size, capacity;
    bool failed;
};

/* After a failure, every read gives zeros. */
struct ps_cursor {
    struct ps_span rest;
    bool failed;
};

uint64_t ps_load_integer(const uint8_t *bytes, size_t size);
void ps_store_integer(uint8_t *bytes, uint64_t value, size_t size);

/* Appends `size` uninitialised bytes and returns their start, or NULL. */
uint8_t *ps_buffer_extend(struct ps_buffer *buffer, size_t size);
void ps_put_bytes(struct ps_buffer *buffer, const void *bytes, size_t size);
void ps_put_u8(struct ps_buffer *buffer, uint64_t value);
void ps_put_u32(struct ps_buffer *buffer, uint64_t value);
void ps_put_u64(struct ps_buffer *buffer, uint64_t value);
void ps_put_f64(struct ps_buffer *buffer, double value);
/* A u32 size, then the bytes. */
void ps_put_span(struct ps_buffer *buffer, struct ps_span span);
void ps_put_text(struct ps_buffer *buffer, const char *text);
PS_MUST_CHECK int ps_buffer_check(const struct ps_buffer *buffer, struct ps_error *err);
void ps_buffer_free(struct ps_buffer *buffer);

static inline struct ps_span ps_buffer_span(const struct ps_buffer *buffer)
{
    return (struct ps_span){buffer->data, buffer->size};
}

/* ps_put_bytes for inner loops, where most values are short. */
static inline void ps_put_bytes_fast(struct ps_buffer *buffer, const void *bytes, size_t size)
{
    if (size >= buffer->capacity - buffer->size) {
        ps_put_bytes(buffer, bytes, size);
        return;
    }
    uint8_t *out = buffer->data + buffer->size;
    buffer->size += size;
    if (size == 8)
        memcpy(out, bytes, 8);
    else if (size > 0)
        memcpy(out, bytes, size);
}

struct ps_span ps_text_span(const char *text);

struct ps_span ps_get_bytes(struct ps_cursor *cursor, size_t size);
uint8_t ps_get_u8(struct ps_cursor *cursor);
uint32_t ps_get_u32(struct ps_cursor *cursor);
uint64_t ps_get_u64(struct ps_cursor *cursor);
double ps_get_f64(struct ps_cursor *cursor);
struct ps_span ps_get_span(struct ps_cursor *cursor);
/* Gives "" on failure. */
const char *ps_get_text(struct ps_cursor *cursor, struct ps_arena *arena);

/* Reads a u32 count, and allocates that many elements. Fails, with *count 0, unless the remaining
 * bytes can hold the elements at stored_size_min each, so a forged count allocates nothing. */
void *ps_get_array(struct ps_cursor *cursor, struct ps_arena *arena, size_t *count,
                   size_t element_size, size_t stored_size_min);

/* Marks the cursor as failed unless the condition holds. Returns whether the cursor is still
 * good. */
bool ps_cursor_require(struct ps_cursor *cursor, bool condition);

static inline bool ps_cursor_finished(const struct ps_cursor *cursor)
{
    return !cursor->failed && cursor->rest.size == 0;
}

bool ps_span_starts_with(struct ps_span span, const char *start, size_t size);
#define PS_STARTS_WITH(span, literal) ps_span_starts_with(span, literal, sizeof(literal) - 1)
