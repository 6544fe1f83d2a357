/* A buffered byte stream with look-ahead. Files, pipes, decompressors and the members of an archive
 * all take this form, so that a reader need not know where its bytes come from. */
#pragma once

#include "os/file.h"

/* Reads up to `size` bytes. Returns their count, which is 0 only at the end, or -1. */
typedef ssize_t ps_stream_pull(void *context, uint8_t *out, size_t size, struct ps_error *err);

/* Starts zeroed but for its first five members. The owner frees the buffer. */
struct ps_stream {
    const char *name;
    ps_stream_pull *pull;
    void *context;
    const struct ps_file *file; /* a seekable file with exactly these bytes, or NULL */
    const struct ps_file *pipe; /* the pipe that the bytes come from in the end, or NULL */

    struct ps_span ahead; /* pulled and not yet skipped */
    uint64_t offset;      /* of `ahead` in the stream */
    bool has_ended;       /* nothing follows `ahead` */
    struct ps_buffer buffer;
};

/* Makes `ahead` at least `size` bytes long, unless the stream ends. The buffer grows only as bytes
 * arrive, so a false size in a file costs no memory. */
PS_MUST_CHECK int ps_stream_peek(struct ps_stream *stream, size_t size, struct ps_error *err);

/* Consumes bytes of `ahead`. They stay valid until the next peek. */
static inline void ps_stream_skip(struct ps_stream *stream, size_t size)
{
    stream->ahead.data += size;
    stream->ahead.size -= size;
    stream->offset += size;
}

/* Pulls and consumes bytes without buffering them. `ahead` must be empty, before the end. */
PS_MUST_CHECK ssize_t ps_stream_read(struct ps_stream *stream, uint8_t *out, size_t size,
                                     struct ps_error *err);

/* Whether more bytes, or the end, can be had without waiting for the writer of a pipe. */
bool ps_stream_is_ready(const struct ps_stream *stream);

/* Consumes the first `size` bytes of `ahead`, and returns them in the caller's buffer, followed by
 * `padding` zeros. It may exchange that buffer for its own. Without memory it consumes nothing, and
 * returns an empty span. */
struct ps_span ps_stream_take(struct ps_stream *stream, size_t size, size_t padding,
                              struct ps_buffer *buffer);

/* Goes back by `size` bytes. Returns the room into which the caller must put them again, or NULL
 * without memory. */
PS_MUST_CHECK uint8_t *ps_stream_rewind(struct ps_stream *stream, size_t size);

/* Copies the rest of the stream to a new temporary file, which gets the stream's name. */
PS_MUST_CHECK int ps_stream_spool(struct ps_stream *stream, struct ps_file *copy,
                                  struct ps_error *err);
