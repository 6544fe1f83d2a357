/* How a table is laid out, judged by its first rows: its separator, its header, and where its data
 * starts. */
#pragma once

#include "import/readers/csv/tokenizer.h"
#include "import/sink/record_sink.h"

struct ps_csv_layout {
    struct ps_csv_dialect dialect;
    struct ps_texts names; /* "" for a column that has none */
    bool *is_numeric;      /* by column: whether its first rows hold only numbers */
    bool has_header;       /* the names are the file's own */
    uint64_t header_line;  /* counted from 1, or 0 */
    uint64_t data_line;    /* no row before it is data */
    size_t preamble_count; /* of titles and other lines with text before the table */
};

/* The text is the table's start, and all of it if is_complete. The names point into the arena. */
PS_MUST_CHECK int ps_csv_layout_detect(struct ps_csv_layout *layout, struct ps_intake *intake,
                                       struct ps_arena *arena, struct ps_span text,
                                       bool is_complete, struct ps_error *err);
