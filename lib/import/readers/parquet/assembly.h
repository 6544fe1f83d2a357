/* Assembles a leaf's levels and values into one cell for each row.
 *
 * A null within a list is a missing item, so the lists of one list of structs stay aligned. Lists
 * of numbers within lists, all of one length, make an array, as in JSON Lines. Any other nested
 * lists are flattened, and the lengths of the inner lists say where each ends. */
#pragma once

#include "import/readers/parquet/column_reader.h"
#include "import/sink/cell_batch.h"

/* Starts zeroed. The vectors point into the rows. */
struct ps_parquet_cells {
    struct ps_parquet_rows rows;
    struct ps_buffer spare;
    struct ps_cell_vector vectors[PS_RANK_MAX]; /* the values, then each inner depth's lengths */
    bool is_flattened;                          /* some row needs the lengths */
};

/* Makes the vectors from the rows, which have just been read. */
PS_MUST_CHECK int ps_parquet_assemble(struct ps_parquet_cells *cells,
                                      const struct ps_parquet_leaf *leaf, size_t row_count,
                                      struct ps_error *err);

void ps_parquet_cells_free(struct ps_parquet_cells *cells);
