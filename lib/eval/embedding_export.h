/* Exports one field's embeddings under the field's own values. A table holds only hashed keys, so
 * the values come from a data set or a list.
 *
 * The values are in memory. The table is read once, and the rows that are wanted wait in a
 * temporary file. Nothing is written until the whole checkpoint is verified. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "data/dataset.h"
#include "eval/row_encoder.h"

/* Everything is borrowed. */
struct ps_embedding_export_config {
    const char *field;            /* or NULL, if the model embeds only one */
    const char *table;            /* or NULL, for the widest that has the field */
    struct ps_dataset *data;      /* or NULL */
    const struct ps_file *values; /* or NULL; it has a value on each line */
    enum ps_row_format format;
};

/* The names point into the arena or the checkpoint. */
struct ps_embedding_export_summary {
    const char *field, *table;
    uint64_t value_count, row_count; /* distinct values, and those of them that have a row */
};

/* Writes a row for each value that has one, in the order of the values' first appearance. Nothing
 * of the checkpoint may have been read. */
PS_MUST_CHECK int ps_embedding_export(const struct ps_file *out, struct ps_checkpoint *checkpoint,
                                      const struct ps_embedding_export_config *config,
                                      struct ps_arena *arena,
                                      struct ps_embedding_export_summary *summary,
                                      struct ps_error *err);
