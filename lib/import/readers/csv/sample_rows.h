/* The first non-blank rows of a CSV file, from which its separator and layout are detected. */
#pragma once

#include "import/readers/csv/tokenizer.h"

enum { PS_CSV_SAMPLE_ROWS_MAX = 200 };

struct ps_csv_sample_row {
    struct ps_span *cells; /* a zero byte follows each */
    size_t count, filled_count, used_count;
    uint64_t line;
    bool is_comment;
    const char *error; /* as in struct ps_csv_row; such a row has no cells */
};

/* Starts zeroed, and must not move. The caller frees the arena. */
struct ps_csv_sample {
    struct ps_arena arena;
    struct ps_csv_sample_row rows[PS_CSV_SAMPLE_ROWS_MAX], *end;
    size_t width, width_count; /* the usual count of cells, and the rows that have it */
    size_t filled_max;         /* the most non-empty cells among rows of that width */
    size_t plain_count;        /* of rows that are not comments */
};

/* The start of a file, or all of it if is_complete. Rows before first_line are skipped. */
struct ps_csv_head {
    struct ps_span text;
    bool is_complete;
    uint64_t first_line;
};

/* Fills the sample. If the dialect has no separator, it gets the one that suits the rows best. */
PS_MUST_CHECK int ps_csv_sample_take(struct ps_csv_sample *sample, struct ps_csv_dialect *dialect,
                                     const struct ps_csv_head *head, struct ps_error *err);

/* Whether nearly all of several rows have the same number of cells, above one. */
bool ps_csv_is_regular(struct ps_span text);
