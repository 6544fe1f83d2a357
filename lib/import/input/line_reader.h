/* Reads a stream as lines of text. Whatever the encoding and the line endings, `text` is UTF-8 in
 * which every line, even the last, ends with a line feed. */
#pragma once

#include "base/charset_decoder.h"
#include "base/text.h"
#include "import/input/stream.h"

#define PS_TEXT_LINE_SIZE_MAX ((size_t)8 << 20)

/* Must not move while open, as `text` points back to it. */
struct ps_lines {
    struct ps_stream text;
    uint64_t number;      /* of the lines that have been consumed */
    uint64_t blank_count; /* of blank lines just before the line that ps_lines_next gave */

    struct ps_stream *raw; /* NULL if the text is one block of a file, which cannot be extended */
    struct ps_charset_decoder *decoder;
    bool is_within_line, is_drained;
    bool has_failed; /* while reading ahead; `failure` waits until the text before it is consumed */
    struct ps_error failure;
};

/* `raw` is borrowed, and its head has been peeked. The other arguments are
 * ps_charset_decoder_new's. The lines must be closed even if opening fails. */
PS_MUST_CHECK int ps_lines_open(struct ps_lines *lines, struct ps_stream *raw, const char *encoding,
                                bool is_lenient, struct ps_error *err);
void ps_lines_close(struct ps_lines *lines);

/* Peeks further, when `text` does not hold a complete line or row. Fails at the size limit. */
PS_MUST_CHECK int ps_lines_extend(struct ps_lines *lines, struct ps_error *err);

/* Peeks up to `size` bytes, as far as it can without waiting for a pipe and without failing. */
void ps_lines_read_ahead(struct ps_lines *lines, size_t size);

/* Gives the next line, trimmed, that is neither blank nor a comment. Returns 1, 0 at the end, or
 * -1. */
PS_MUST_CHECK int ps_lines_next(struct ps_lines *lines, struct ps_span *line, struct ps_error *err);

#define PS_COMMENT_STARTS "#/`\x1a" /* the first byte of each form below */

/* Whether a line starts with #, // or the ``` of a code fence, or is DOS's end-of-file byte. */
static inline bool ps_lines_is_comment(struct ps_span line)
{
    if (line.size == 0)
        return false;
    uint8_t first = line.data[0];
    return first == '#' || (first == '/' && PS_STARTS_WITH(line, "//")) ||
           (first == '`' && PS_STARTS_WITH(line, "```")) || (first == PS_DOS_EOF && line.size == 1);
}
