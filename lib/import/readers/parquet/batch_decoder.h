/* Decodes a Parquet file into batches of rows. The leaves of a batch are decoded side by side, on
 * the threads of the sink. A batch's size depends only on the file, and is a few MiB unless its
 * rows are larger. The functions belong to the sink's thread. */
#pragma once

#include "import/parallel/cell_batches.h"
#include "import/readers/parquet/footer.h"
#include "import/readers/parquet/table_columns.h"

struct ps_parquet_batch_decoder;

/* Borrows its arguments. */
PS_MUST_CHECK struct ps_parquet_batch_decoder *
ps_parquet_batch_decoder_new(struct ps_sink *sink, const struct ps_file *file,
                             struct ps_parquet_footer *footer, struct ps_parquet_table *table);

/* Its context is the decoder. */
PS_MUST_CHECK ps_batch_filler ps_parquet_decode_batch;

void ps_parquet_batch_decoder_free(struct ps_parquet_batch_decoder *decoder);
