/* Decides whether a row of the sample is the header.
 *
 * A record that is mistaken for a header is lost, and nothing shows the loss. So a header needs
 * evidence in its favour, and none against. */
#pragma once

#include "import/readers/csv/layout.h"

/* Returns a cell that shows the row to be data: a number, or a text that recurs in its column. Or
 * NULL. */
const struct ps_span *ps_csv_data_evidence(const struct ps_csv_file *file,
                                           const struct ps_csv_sample_row *row);

/* Fails if the first row of data is a second header, such as a row of units. Under --like the
 * encoder refuses its texts instead. */
PS_MUST_CHECK int ps_csv_check_data_start(const struct ps_csv_file *file,
                                          const struct ps_csv_sample_row *row);

/* Whether the column holds only numbers from row `first` on, missing values and comments aside. */
bool ps_csv_column_is_numeric(const struct ps_csv_file *file, const struct ps_csv_sample_row *first,
                              size_t column);

/* Fails, with the likeliest cause, unless the row is the header. */
PS_MUST_CHECK int ps_csv_check_header(const struct ps_csv_file *file,
                                      const struct ps_csv_sample_row *row);
