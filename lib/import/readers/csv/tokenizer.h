/* Splits one row of CSV into cells, quoted as RFC 4180 says or as Spark writes. Spaces around a
 * cell are dropped. A line without quotes takes a vectorised fast path. */
#pragma once

#include "import/import.h"

struct ps_csv_dialect {
    char separator; /* a space stands for any run of spaces and tabs */
    bool has_no_quotes;
    enum ps_import_quotes quotes; /* the first row that tells resolves PS_QUOTES_AUTO */
};

/* Starts zeroed but for its first three members. */
struct ps_csv_row {
    struct ps_csv_dialect dialect;
    size_t width;         /* the usual count of cells, or 0 if that is not known */
    struct ps_error *err; /* for a failed allocation */

    struct ps_span *cells; /* they point into the text, or into `unquoted` */
    size_t count, capacity;
    size_t size, line_count; /* how much of the text the row takes up */
    const char *error;       /* why the row is malformed, or NULL; it then takes up one line */
    struct ps_buffer unquoted;

    /* While the dialect's quotes are PS_QUOTES_AUTO. */
    bool has_doubled_quote, has_backslash_quote; /* in this row */
    bool has_met_doubled_backslash;              /* within the quotes of any row */
};

/* An `error` that callers recognise by its address. */
extern const char PS_CSV_TOO_WIDE[];

/* Splits the first row of the text. Returns 1, 0 if the text has no complete row, or -1. If
 * is_last, nothing follows the text, and an open quote makes the row malformed. */
PS_MUST_CHECK int ps_csv_row_split(struct ps_csv_row *row, struct ps_span text, bool is_last);

/* Marks the first row of the text as malformed. Returns 1, as a split of such a row does. */
int ps_csv_row_reject(struct ps_csv_row *row, struct ps_span text, const char *error);

static inline bool ps_csv_starts_comment(struct ps_span text)
{
    return text.size > 1 && text.data[0] == '#' && text.data[1] == ' ';
}

/* As ps_csv_row_split, but a line that starts with "# " is one row even with an open quote. */
PS_MUST_CHECK int ps_csv_row_split_comment(struct ps_csv_row *row, struct ps_span text,
                                           bool is_last);

/* The number of non-empty cells, and the number of cells up to the last non-empty one. */
size_t ps_csv_row_filled_count(const struct ps_csv_row *row);
static inline size_t ps_csv_row_used_count(const struct ps_csv_row *row)
{
    size_t count = row->count;
    while (count > 0 && row->cells[count - 1].size == 0)
        count--;
    return count;
}

/* Whether the row has `width` cells, and only empty cells beyond. */
static inline bool ps_csv_row_fits(const struct ps_csv_row *row)
{
    return !row->error && (row->count == row->width ||
                           (row->count > row->width && ps_csv_row_used_count(row) <= row->width));
}

void ps_csv_row_free(struct ps_csv_row *row);
