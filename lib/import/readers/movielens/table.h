/* One file of MovieLens, or of any table with :: between its cells: which table it is, the names of
 * its columns, and its rows. The files have no header, so their rows' shape tells them apart. */
#pragma once

#include "import/input/line_reader.h"
#include "import/input/seekable_files.h"
#include "import/sink/state.h"

enum { PS_MOVIELENS_WIDTH_MAX = 256 };

/* In the order in which they are chosen to give the records. */
enum ps_movielens_kind {
    PS_MOVIELENS_RATINGS,
    PS_MOVIELENS_TAGS,
    PS_MOVIELENS_OTHER,
    PS_MOVIELENS_MOVIES,
    PS_MOVIELENS_USERS,
};

/* Must not move while open. */
struct ps_movielens_table {
    enum ps_movielens_kind kind;
    size_t width;
    struct ps_texts names; /* of the header, or else MovieLens's; none for another table */
    bool has_header, is_latin1;
    size_t text_position; /* of a title or tag, which may start or end with a colon; or width */

    struct ps_lines lines; /* after the header */
    struct ps_stream raw;
    const struct ps_seekable *input;
    uint64_t offset;
    struct ps_arena arena;
};

/* Reads the start of the file. The table must be closed even if this fails. */
PS_MUST_CHECK int ps_movielens_table_open(struct ps_movielens_table *table,
                                          const struct ps_seekable *input,
                                          const struct ps_sink *sink);
void ps_movielens_table_close(struct ps_movielens_table *table);

/* Splits a line into cells[table->width]. Any thread may call it. */
PS_MUST_CHECK int ps_movielens_table_split(const struct ps_movielens_table *table,
                                           struct ps_span line, struct ps_span *cells,
                                           struct ps_error *err);
