/* Reads a text file on all threads, with the result of reading it on one.
 *
 * The text is cut into blocks at likely ends of records. Each block is parsed by a copy of the
 * format's parser into a fork of the sink, and the forks are joined in order. A block that cannot
 * be joined, because it was cut within a record or for a reason in sink_fork.h, goes back into the
 * stream with the blocks after it, and the original parser reads it. */
#pragma once

#include "import/input/line_reader.h"
#include "import/sink/record_sink.h"

/* The methods of a format's parser, which is a struct of `size` bytes. */
struct ps_parser_methods {
    size_t size;

    /* Consumes at least one line, and ends any record that it begins. Returns 1, 0 at the end of
     * the text, or -1. */
    int (*next)(void *parser);

    /* Makes `copy` go on as the parser would, but from and to other places. The copy is zeroed, or
     * has read an earlier block. */
    void (*fork)(void *copy, const void *parser, struct ps_lines *lines, struct ps_sink *sink);

    /* Whether the parser can be forked before its next line. NULL means always. */
    bool (*may_fork)(const void *parser);

    /* For a copy that has read the next block. Returns false, and changes nothing, unless the
     * parser would have read the same and learnt nothing. NULL for a parser without state. */
    bool (*join)(void *parser, const void *copy);

    /* Frees what a copy owns. */
    void (*free)(void *parser);
};

/* For a `next` whose records are single lines: as ps_lines_next, and the sink's messages then name
 * that line. */
static inline int ps_parser_next_line(struct ps_lines *lines, struct ps_sink *sink,
                                      struct ps_span *line)
{
    int found = ps_lines_next(lines, line, sink->err);
    if (found > 0)
        sink->place = (struct ps_place){lines->text.name, "line", lines->number};
    return found;
}

/* Reads to the end of the text. has_quotes says that a line feed between quotes ends no record. */
PS_MUST_CHECK int ps_text_blocks_read(const struct ps_parser_methods *methods, void *parser,
                                      struct ps_lines *lines, struct ps_sink *sink,
                                      bool has_quotes);
