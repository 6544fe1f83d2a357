/* Checkpoints, written and read piece by piece.
 *
 * On disk one is a folder with a manifest, its parts, and its tables' rows. Those files, one after
 * the other, are the same checkpoint as a stream, unless the rows have increments. */
#pragma once

#include "checkpoint/manifest.h"
#include "os/location.h"

/* Gives the floats of a piece, which hold until the next call, or NULL. */
typedef const float *ps_piece_source(void *context, const struct ps_piece *piece,
                                     struct ps_error *err);

struct ps_checkpoint_source {
    ps_piece_source *piece;
    void *context;
    /* With tables. It is called after the last piece, and may leave out what has a lower stamp. */
    int (*rows)(void *context, uint32_t stamp_min, struct ps_entry_stream *rows,
                struct ps_error *err);
};

/* It has all the rows in one file, whatever the manifest's row_files. */
PS_MUST_CHECK int ps_checkpoint_write_stream(const struct ps_file *file,
                                             const struct ps_manifest *manifest,
                                             struct ps_checkpoint_source source,
                                             struct ps_error *err);

/* Adds a checkpoint to a run folder. It appears whole and durable, or not at all.
 *
 * If the manifest comes with the row_files of an earlier checkpoint of the run, and they can be
 * linked to, it adds an increment to them. It leaves with its own. retention.h says what an
 * interim checkpoint is. */
PS_MUST_CHECK int ps_checkpoint_write_folder(struct ps_location run, struct ps_manifest *manifest,
                                             struct ps_checkpoint_source source, bool is_interim,
                                             struct ps_error *err);

struct ps_checkpoint;

/* name is a run folder, RUN@VERSION, a checkpoint's folder, a stream file, or "-". All of its
 * files are opened at once, so it can be read to the end even if it is pruned. */
PS_MUST_CHECK struct ps_checkpoint *ps_checkpoint_open(const char *name, struct ps_error *err);

/* Likewise for a checkpoint's folder or a stream file. */
PS_MUST_CHECK struct ps_checkpoint *ps_checkpoint_open_at(struct ps_location location,
                                                          struct ps_error *err);

/* Likewise for the newest in a run folder. */
PS_MUST_CHECK struct ps_checkpoint *ps_checkpoint_open_newest(struct ps_location run,
                                                              struct ps_error *err);
void ps_checkpoint_close(struct ps_checkpoint *checkpoint);

const struct ps_manifest *ps_checkpoint_manifest(const struct ps_checkpoint *checkpoint);

/* The folder or file that the name led to. */
const char *ps_checkpoint_path(const struct ps_checkpoint *checkpoint);

/* The bytes of all its files, or -1 for a pipe. */
int64_t ps_checkpoint_stored_size(const struct ps_checkpoint *checkpoint);

/* A ps_piece_source over a ps_checkpoint. Pieces must be asked for in order, each once. */
PS_MUST_CHECK const float *ps_checkpoint_read(void *checkpoint, const struct ps_piece *piece,
                                              struct ps_error *err);

/* Reads all the pieces. weights has room for the layout, or is NULL. */
PS_MUST_CHECK int ps_checkpoint_read_weights(struct ps_checkpoint *checkpoint, float *weights,
                                             struct ps_error *err);

/* The tables, which come after the last piece. Each must be read to its end before the next. */
PS_MUST_CHECK int ps_checkpoint_rows(struct ps_checkpoint *checkpoint, struct ps_entry_stream *rows,
                                     struct ps_error *err);

/* Called in its place, this lets any number of those calls follow. A pipe is spooled. */
PS_MUST_CHECK int ps_checkpoint_hold_rows(struct ps_checkpoint *checkpoint, struct ps_error *err);

/* The first, before anything is read, lets the second take it back to that state. A pipe is
 * spooled. */
PS_MUST_CHECK int ps_checkpoint_allow_rewind(struct ps_checkpoint *checkpoint,
                                             struct ps_error *err);
PS_MUST_CHECK int ps_checkpoint_rewind(struct ps_checkpoint *checkpoint, struct ps_error *err);

/* Each of the rest reads and checks all of it. */

PS_MUST_CHECK int ps_checkpoint_copy(struct ps_checkpoint *checkpoint, const struct ps_file *stream,
                                     struct ps_error *err);

struct ps_table_census {
    uint64_t row_count, candidate_count;
};

/* censuses has room for the tables, or is NULL. */
PS_MUST_CHECK int ps_checkpoint_verify(struct ps_checkpoint *checkpoint,
                                       struct ps_table_census *censuses, struct ps_error *err);

struct ps_state_hash {
    char text[65];
};

/* A digest of tensors, rows and optimizer state that does not depend on the parts or increments. */
PS_MUST_CHECK int ps_checkpoint_hash(struct ps_checkpoint *checkpoint, struct ps_state_hash *hash,
                                     struct ps_error *err);
