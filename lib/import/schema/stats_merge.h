/* Merges the statistics of a column that another thread has collected from one block. */
#pragma once

#include "import/schema/column_stats.h"

/* `copy` was a copy of `stats`, when the counts were `start`, and has since scanned a block.
 * Returns whether scanning that block now would change `stats` by just the same counts. */
bool ps_column_stats_may_merge(const struct ps_column_stats *stats,
                               const struct ps_column_stats *copy,
                               const struct ps_column_counts *start);
void ps_column_stats_merge_counts(struct ps_column_stats *stats, const struct ps_column_stats *copy,
                                  const struct ps_column_counts *start);
