/* Reads a checkpoint's weights and embedding rows from front to back, skipping the optimizer state.
 *
 * It is for exporting, averaging and comparing in little memory, and belongs to one thread. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "embedding/entry_converter.h"

/* Starts zeroed but for its first two members, and must be freed. */
struct ps_weights_reader {
    struct ps_checkpoint *checkpoint; /* of which nothing has been read */
    bool may_go_back; /* to an earlier table; a pipe's rows then go to a temporary file */

    /* The current row, or NULL after a table's last. Rows come in the order of `hash`. */
    const float *row;
    uint64_t key, hash;

    struct ps_dense_chunk chunk;
    const float *values;
    size_t value_count;
    bool is_at_rows;
    size_t next_table;
    struct ps_entry_converter converter;
};

/* Reads the next dense weights, in the order of the layout. If `out` is NULL they are skipped. */
PS_MUST_CHECK int ps_weights_reader_read(struct ps_weights_reader *reader, float *out, size_t count,
                                         struct ps_error *err);

/* Writes all the dense weights to a file instead. */
PS_MUST_CHECK int ps_weights_reader_copy(struct ps_weights_reader *reader,
                                         const struct ps_file *file, struct ps_error *err);

/* Moves to a table's first row. No dense weights can be read afterwards. */
PS_MUST_CHECK int ps_weights_reader_seek_table(struct ps_weights_reader *reader, size_t table,
                                               struct ps_error *err);
PS_MUST_CHECK int ps_weights_reader_next_row(struct ps_weights_reader *reader,
                                             struct ps_error *err);

/* Reads and verifies the rest of the checkpoint. */
PS_MUST_CHECK int ps_weights_reader_finish(struct ps_weights_reader *reader, struct ps_error *err);
void ps_weights_reader_free(struct ps_weights_reader *reader);
