/* Bytes from front to back, with a look ahead. Files, pipes, decompressors and the members of an
 * archive all take this form. */
#pragma once

#include "os/file.h"

/* Gives at least one byte, or 0 at the end, or -1. */
typedef ssize_t ps_stream_pull(void *context, uint8_t *out, size_t size, struct ps_error *err);

/* Starts zeroed but for its first four members. */
struct ps_stream {
    const char *name;
    ps_stream_pull *pull;
    void *context;
    const struct ps_file *file; /* a seekable one with just these bytes, or NULL */

    struct ps_span ahead; /* what has been pulled and not yet passed */
    uint64_t offset;      /* of that */
    bool has_ended;       /* nothing follows it */
    struct ps_buffer buffer;
};

/* Makes `ahead` at least that long, unless the stream ends. Room grows only as bytes arrive. */
PS_MUST_CHECK int ps_stream_peek(struct ps_stream *stream, size_t size, struct ps_error *err);

/* Within `ahead`. The bytes hold until the next peek. */
static inline void ps_stream_skip(struct ps_stream *stream, size_t size)
{
    stream->ahead.data += size;
    stream->ahead.size -= size;
    stream->offset += size;
}

/* Writes the rest to a new scratch file, named like the stream. */
PS_MUST_CHECK int ps_stream_spool(struct ps_stream *stream, struct ps_file *copy,
                                  struct ps_error *err);

void ps_stream_free(struct ps_stream *stream);
