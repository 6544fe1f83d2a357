/* Matches the leaves of a Parquet file, and the partitions in its path, with the sink's columns.
 * Files may differ in their columns; one that a file lacks is missing in its rows. */
#pragma once

#include "import/input/directory_walk.h"
#include "import/readers/parquet/schema.h"
#include "import/sink/cell_batch.h"
#include "import/sink/state.h"

struct ps_parquet_leaf_columns {
    struct ps_column *columns[PS_RANK_MAX]; /* as the vectors of struct ps_parquet_cells */
    size_t count;
};

/* Points into an arena. */
struct ps_parquet_table {
    struct ps_parquet_leaf_columns *leaves; /* [leaf_count] */
    struct ps_cell_vector *partitions;      /* by the column's index; absent for other columns */
    bool *is_needed;                        /* likewise */
    bool are_needs_final;
};

/* Adds any new columns to the sink. */
PS_MUST_CHECK int ps_parquet_table_bind(struct ps_parquet_table *table, struct ps_sink *sink,
                                        const struct ps_parquet_schema *schema,
                                        const struct ps_walk_entry *entry, struct ps_arena *arena);

/* Finds the columns that this pass can use, so that no other is decoded. Under --like that is
 * known only after a record. A column that was not needed is never needed later. */
void ps_parquet_table_update_needs(struct ps_parquet_table *table, const struct ps_sink *sink);
