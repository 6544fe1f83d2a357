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

/* For a column that ignores plain strings. Returns whether the first pass may take all of its other
 * strings to be plain, without reading them. The last pass must then check that, and if it is wrong
 * set sink->has_assumed_wrongly and fail, so that the import starts again without assumptions. */
bool ps_column_stats_assume_plain(const struct ps_sink *sink, struct ps_column *column);
