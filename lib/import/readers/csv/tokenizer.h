/* One row of a table, cut into cells as RFC 4180 says or as Spark writes. Spaces around a cell are
 * dropped. */
#pragma once

#include "import/import.h"

struct ps_csv_dialect {
    char separator; /* a space stands for any run of spaces and tabs */
    bool has_no_quotes;
    enum ps_import_quotes quotes; /* the first row that tells settles PS_QUOTES_AUTO */
};

/* Starts zeroed but for its first two members. */
struct ps_csv_row {
    struct ps_csv_dialect dialect;
    size_t width; /* the usual count of cells, or 0 if that is not known */

    struct ps_span *cells; /* they point into the text, or into `unquoted` */
    size_t count, capacity;
    size_t size, line_count; /* that it takes up of the text */
    const char *error;       /* why it is no row, or NULL. Then it takes up one line */
    struct ps_buffer unquoted;

    /* While the dialect's quotes are unsettled. */
    bool has_doubled_quote, has_backslash_quote; /* in this row */
    bool has_met_doubled_backslash;              /* within the quotes of any row */
};

extern const char PS_CSV_TOO_WIDE[];

/* Cuts the row that the text starts with. Returns 1, 0 if the text has no whole row, or -1. Where
 * nothing follows the text, an open quote is a fault. */
PS_MUST_CHECK int ps_csv_row_split(struct ps_csv_row *row, struct ps_span text, bool is_last,
                                   struct ps_error *err);

/* Makes the row that the text starts with a faulty one. */
void ps_csv_row_reject(struct ps_csv_row *row, struct ps_span text, const char *error);

/* How many cells are not empty, and how many there are up to the last such. */
size_t ps_csv_row_filled_count(const struct ps_csv_row *row);
size_t ps_csv_row_used_count(const struct ps_csv_row *row);

/* Whether it has the usual count of cells, and only empty ones beyond. */
bool ps_csv_row_fits(const struct ps_csv_row *row);

void ps_csv_row_free(struct ps_csv_row *row);
