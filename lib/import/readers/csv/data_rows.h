/* Reads the rows of a CSV file whose layout and columns are known. Each row becomes a record or an
 * error, unless it cannot be a record: a blank line, a comment, or a repeated header. */
#pragma once

#include "import/readers/csv/layout.h"

/* Reads to the end of the file. */
PS_MUST_CHECK int ps_csv_read_rows(const struct ps_csv_file *file);
