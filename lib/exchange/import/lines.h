/* A stream of text as people save it, as UTF-8 in which every line ends with a line feed.
 *
 * UTF-16 is found by its start. Elsewhere a byte that is no UTF-8 counts as Windows-1252, which
 * has all of Latin-1's letters. Byte-order marks are dropped. */
#pragma once

#include "exchange/import/stream.h"

#include <iconv.h>

#define PS_LINE_SIZE_MAX ((size_t)8 << 20)

/* It must not move. */
struct ps_lines {
    struct ps_stream text;
    uint64_t number;        /* of the line that ps_lines_next gave last */
    bool has_guessed_bytes; /* some were no UTF-8 */

    struct ps_stream *raw, recoded, *in;
    iconv_t recoder, western;
    bool has_recoder, has_western;
    uint8_t last; /* the byte that was taken last */
};

/* "UTF-16LE" or "UTF-16BE" if head looks like it, or else NULL. */
const char *ps_lines_wide_encoding(struct ps_span head);

/* raw is borrowed, and has its head ahead. encoding is iconv's name for it, or NULL. Whether it
 * fails or not, the lines must be closed. */
PS_MUST_CHECK int ps_lines_open(struct ps_lines *lines, struct ps_stream *raw, const char *encoding,
                                struct ps_error *err);
void ps_lines_close(struct ps_lines *lines);

/* Looks further ahead, as what is there is not a whole line or row. Fails at the limit. */
PS_MUST_CHECK int ps_lines_extend(struct ps_lines *lines, struct ps_error *err);

/* The next line that is not blank and no comment, trimmed. Returns 1, 0 at the end, or -1. */
PS_MUST_CHECK int ps_lines_next(struct ps_lines *lines, struct ps_span *line, struct ps_error *err);

/* Starts with #, // or the ``` of a code fence. */
bool ps_line_is_comment(struct ps_span line);
