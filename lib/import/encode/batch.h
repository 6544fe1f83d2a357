/* Encodes a batch in a fork of the sink, a field at a time. Where a vector already holds a field's
 * values, they are copied. All other cells take the encoders of encode/record.h. */
#pragma once

#include "import/sink/cell_batch.h"
#include "import/sink/state.h"

/* Whether the first pass has shown that each of the column's strings is its own value, so that a
 * reader need not find out which are plain. */
bool ps_encode_trusts_strings(const struct ps_sink *sink, const struct ps_column *column);

/* Puts the rows into `records`, which is open and empty. Returns 0, or 1 and leaves it empty if
 * some row is bad or the rows are large, or -1. */
PS_MUST_CHECK int ps_encode_batch(struct ps_sink *sink, const struct ps_cell_batch *batch,
                                  struct ps_chunk_builder *records);
