/* Writes the rows that eval/row_encoder.h has made to a file, which may be a pipe. It belongs to
 * one thread at a time. */
#pragma once

#include "eval/row_encoder.h"

struct ps_row_writer {
    const struct ps_file *file;
    const struct ps_row_schema *schema;
    struct ps_parquet_writer *parquet; /* NULL for text */
    struct ps_parquet_value *values;   /* of one row */
};

/* Borrows the file and the schema. It must be closed even after a failure. */
PS_MUST_CHECK int ps_row_writer_open(struct ps_row_writer *rows, const struct ps_file *file,
                                     const struct ps_row_schema *schema, struct ps_error *err);

/* Takes whole rows, which may have come from another process. */
PS_MUST_CHECK int ps_row_writer_write(struct ps_row_writer *rows, struct ps_span bytes,
                                      struct ps_error *err);

/* Completes the file if `result` is 0. Returns 0 if the file is complete. A zeroed struct may be
 * closed too. */
PS_MUST_CHECK int ps_row_writer_close(struct ps_row_writer *rows, int result, struct ps_error *err);
