/* Tells a quoted cell with line breaks from records that lie between two stray quotes.
 *
 * A quote that starts one text and a quote that ends a later one, as in 12", make one well-formed
 * cell of everything between them. Only the look of its lines shows that records would be lost. */
#pragma once

#include "import/readers/csv/layout.h"

/* `text` is one row of several lines. `scratch` has the table's separator and width, and no quotes.
 * Returns 1 if the lines look like records, 0 if not, or -1. */
PS_MUST_CHECK int ps_csv_has_stray_quotes(const struct ps_csv_file *file,
                                          struct ps_csv_row *scratch, struct ps_span text,
                                          struct ps_error *err);
