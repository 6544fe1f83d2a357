/* Detects the layout of a CSV file from its first rows: the separator, the header, and where the
 * data starts. Spreadsheets and database exports often put titles above the header. */
#pragma once

#include "import/input/line_reader.h"
#include "import/readers/csv/sample_rows.h"
#include "import/sink/record_sink.h"

/* One file, while it is read. Starts zeroed but for its first two members, which are borrowed. The
 * owner frees the arena. */
struct ps_csv_file {
    struct ps_sink *sink;
    struct ps_lines *lines;
    struct ps_arena arena;
    struct ps_csv_sample sample; /* valid only during detection */

    struct ps_csv_dialect dialect;
    struct ps_texts names;      /* "" for a column that has none */
    struct ps_column **columns; /* [names.count] */
    bool *is_numeric;           /* [names.count]: whether the first rows hold only numbers */
    bool has_header;            /* the names are the file's own */
    uint64_t header_line;       /* counted from 1, or 0 */
    uint64_t data_line;         /* no row before this line is data */
    size_t preamble_count;      /* of titles and other non-blank lines above the table */
};

/* Fills the layout, except `columns`, from the start of the text, which it does not consume. */
PS_MUST_CHECK int ps_csv_layout_detect(struct ps_csv_file *file);
