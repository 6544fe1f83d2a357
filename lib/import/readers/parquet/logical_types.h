/* Turns a leaf's physical values into what the sink's cells hold.
 *
 * Integers of every width become i64, as they do in CSV and JSON Lines. If one of them is too wide
 * for that, as an unsigned hash may be, all become tokens of their digits, and keep their keys. */
#pragma once

#include "import/readers/parquet/values.h"
#include "import/sink/cell.h"

/* Replaces the items with numbers of cell->dtype, or with padded spans if cell->kind is a string or
 * a token, and fills in what their cells share. It may exchange the items' buffer for `spare`. */
PS_MUST_CHECK int ps_parquet_convert(const struct ps_parquet_leaf *leaf,
                                     struct ps_parquet_values *values, struct ps_buffer *spare,
                                     struct ps_cell *cell, struct ps_error *err);
