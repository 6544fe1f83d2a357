/* Takes a columnar format's batches on all threads, with the result of taking their rows on one.
 *
 * Each batch goes into a fork of the sink, and the forks are joined in order. If a fork cannot be
 * joined, for a reason in sink_fork.h, the sink itself takes the batch row by row. */
#pragma once

#include "import/sink/cell_batch.h"
#include "import/sink/record_sink.h"

enum { PS_BATCH_SLOTS_MAX = 16 };

/* Gives the next batch, on the sink's thread, while other threads take the earlier ones. The batch
 * must last until its slot is filled again, by when all batches up to it have been taken. Returns
 * 1, 0 at the end, or -1. */
typedef int ps_batch_filler(void *context, size_t slot, struct ps_cell_batch *batch,
                            struct ps_error *err);

/* Reads to the end, and counts the rows in sink->place.number. No column may be added meanwhile. */
PS_MUST_CHECK int ps_cell_batches_read(struct ps_sink *sink, ps_batch_filler *fill, void *context);
