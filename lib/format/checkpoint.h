/* Checkpoints, written and read piece by piece.
 *
 * On disk one is a folder with a manifest and its parts. Those files, one after the other, are
 * the same checkpoint as a stream. */
#pragma once

#include "format/manifest.h"
#include "os/file.h"

/* Gives the floats of a piece, which hold until the next call, or NULL. */
typedef const float *ps_piece_source(void *context, const struct ps_piece *piece,
                                     struct ps_error *err);

PS_MUST_CHECK int ps_checkpoint_write_stream(const struct ps_file *file,
                                             const struct ps_manifest *manifest,
                                             ps_piece_source *source, void *context,
                                             struct ps_error *err);

/* Adds a checkpoint to a run folder. It appears whole and durable, or not at all. */
PS_MUST_CHECK int ps_checkpoint_write_folder(const char *run, const struct ps_manifest *manifest,
                                             ps_piece_source *source, void *context,
                                             struct ps_error *err);

struct ps_checkpoint;

/* name is a run folder, RUN@VERSION, a checkpoint's folder, a stream file, or "-". All of its
 * files are opened at once, so it can be read to the end even if it is pruned. */
PS_MUST_CHECK struct ps_checkpoint *ps_checkpoint_open(const char *name, struct ps_error *err);
void ps_checkpoint_close(struct ps_checkpoint *checkpoint);

const struct ps_manifest *ps_checkpoint_manifest(const struct ps_checkpoint *checkpoint);

/* The folder or file that the name led to. */
const char *ps_checkpoint_path(const struct ps_checkpoint *checkpoint);

/* A ps_piece_source over a ps_checkpoint. Pieces must be asked for in order, each once. */
PS_MUST_CHECK const float *ps_checkpoint_read(void *checkpoint, const struct ps_piece *piece,
                                              struct ps_error *err);

/* Each of these reads and checks all the pieces. */

/* weights has room for the layout, or is NULL to only check. */
PS_MUST_CHECK int ps_checkpoint_read_weights(struct ps_checkpoint *checkpoint, float *weights,
                                             struct ps_error *err);

struct ps_state_hash {
    char text[65];
};

/* A digest of tensors and optimizer state that does not depend on the parts. */
PS_MUST_CHECK int ps_checkpoint_hash(struct ps_checkpoint *checkpoint, struct ps_state_hash *hash,
                                     struct ps_error *err);
