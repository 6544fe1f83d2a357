/* A stream of text, as UTF-8 in which every line ends with a line feed. */
#pragma once

#include "base/decoder.h"
#include "import/input/stream.h"

#define PS_TEXT_LINE_SIZE_MAX ((size_t)8 << 20)

/* It must not move. */
struct ps_lines {
    struct ps_stream text;
    uint64_t number;      /* of the lines that have been passed */
    uint64_t blank_count; /* between the last line of ps_lines_next and any line before it */

    struct ps_stream *raw;
    struct ps_decoder *decoder;
    bool is_within_line, is_drained;
};

/* raw is borrowed, and has its head ahead. The other arguments are ps_decoder_new's. Whether it
 * fails or not, the lines must be closed. */
PS_MUST_CHECK int ps_lines_open(struct ps_lines *lines, struct ps_stream *raw, const char *encoding,
                                bool is_lenient, struct ps_error *err);
void ps_lines_close(struct ps_lines *lines);

/* Looks further ahead, as what is there is not a whole line or row. Fails at the limit. */
PS_MUST_CHECK int ps_lines_extend(struct ps_lines *lines, struct ps_error *err);

/* The next line that is not blank and no comment, trimmed. Returns 1, 0 at the end, or -1. */
PS_MUST_CHECK int ps_lines_next(struct ps_lines *lines, struct ps_span *line, struct ps_error *err);

/* Starts with #, // or the ``` of a code fence. */
bool ps_lines_is_comment(struct ps_span line);
