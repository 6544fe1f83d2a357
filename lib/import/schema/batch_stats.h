/* Adds a batch to the column statistics of a fork of the sink, a column at a time.
 *
 * The rules stay in column_stats.c. Cells that those rules cannot tell apart are scanned once, and
 * what that scan adds to the counts is multiplied. */
#pragma once

#include "import/sink/cell_batch.h"
#include "import/sink/state.h"

/* After a failure the statistics are useless. */
PS_MUST_CHECK int ps_column_stats_update_batch(struct ps_sink *sink,
                                               const struct ps_cell_batch *batch);

/* Whether no plain string can change the column's statistics. */
bool ps_column_stats_ignore_plain_strings(const struct ps_column *column);
