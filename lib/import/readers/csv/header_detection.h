/* Evidence on whether a row of a table's sample is its header.
 *
 * A record that is taken for a header is lost, and nothing shows it. So a header needs a sign in
 * its favour, and none against. */
#pragma once

#include "import/readers/csv/sample_rows.h"
#include "import/sink/record_sink.h"

/* A cell that shows the row to be no header: a number, or a text that comes again in its column. */
const struct ps_span *ps_csv_data_evidence(const struct ps_csv_sample *sample,
                                           const struct ps_csv_sample_row *row);

/* A cell that shows the row to be no data: a text, in a row without numbers, above only numbers. */
const struct ps_span *ps_csv_header_evidence(const struct ps_intake *intake,
                                             const struct ps_csv_sample *sample,
                                             const struct ps_csv_sample_row *row);

/* Whether the column holds numbers from that row on, and nothing else but gaps and comments. */
bool ps_csv_column_is_numeric(const struct ps_intake *intake, const struct ps_csv_sample *sample,
                              const struct ps_csv_sample_row *first, size_t column);

/* Fails, with the likeliest cause, unless the row is the header. */
PS_MUST_CHECK int ps_csv_check_header(const struct ps_intake *intake,
                                      const struct ps_csv_sample *sample,
                                      const struct ps_csv_sample_row *row, char separator,
                                      struct ps_error *err);
