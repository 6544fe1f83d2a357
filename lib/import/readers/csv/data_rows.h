/* Reads the rows of a CSV file whose layout and columns are known. Each row becomes a record or an
 * error, unless it cannot be a record: a blank line, a comment, or a repeated header. */
#pragma once

#include "import/input/line_reader.h"
#include "import/readers/csv/layout.h"

/* There is a column for each of the layout's names. */
PS_MUST_CHECK int ps_csv_read_rows(struct ps_intake *sink, struct ps_lines *lines,
                                   const struct ps_csv_layout *layout,
                                   struct ps_column *const *columns, struct ps_error *err);
