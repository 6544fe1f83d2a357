/* Detects the layout of a CSV file from its first rows: the separator, the header, and where the
 * data starts. Spreadsheets and database exports often put titles above the header. */
#pragma once

#include "import/readers/csv/tokenizer.h"
#include "import/sink/state.h"

struct ps_csv_layout {
    struct ps_csv_dialect dialect;
    struct ps_texts names; /* "" for a column that has none */
    bool *is_numeric;      /* by column: whether its first rows hold only numbers */
    bool has_header;       /* the names are the file's own */
    uint64_t header_line;  /* counted from 1, or 0 */
    uint64_t data_line;    /* no row before it is data */
    size_t preamble_count; /* of titles and other non-blank lines above the table */
};

/* `text` is the start of the file, or all of it if is_complete. The layout points into the arena.
 */
PS_MUST_CHECK int ps_csv_layout_detect(struct ps_csv_layout *layout, struct ps_intake *sink,
                                       struct ps_arena *arena, struct ps_span text,
                                       bool is_complete, struct ps_error *err);
