/* Saving and loading checkpoints, chunk by chunk, so that none has to fit into memory.
 *
 * On disk a checkpoint is a folder with a manifest, a part of the dense tensors for each server,
 * and the embedding tables' rows. Those files, one after the other, are the same checkpoint as a
 * stream, unless it is incremental. writer.c, reader.c and digest.c implement this header. An open
 * checkpoint belongs to one thread. */
#pragma once

#include "checkpoint/manifest.h"
#include "os/dirfd_path.h"

/* Returns a chunk's floats, which are valid until the next call, or NULL. */
typedef const float *ps_dense_chunk_source(void *context, const struct ps_dense_chunk *chunk,
                                           struct ps_error *err);

/* Where a writer gets the numbers from. */
struct ps_checkpoint_source {
    ps_dense_chunk_source *chunk;
    void *context;
    /* For a model with tables, after the last chunk. It may leave out entries last used before
     * the given step. */
    int (*rows)(void *context, uint32_t version_min, struct ps_entry_stream *rows,
                struct ps_error *err);
    struct ps_entry_stream all_rows; /* used if `rows` is NULL */
};

/* A stream has all the rows, whatever the manifest's row_files say. */
PS_MUST_CHECK int ps_checkpoint_write_stream(const struct ps_file *file,
                                             const struct ps_manifest *manifest,
                                             struct ps_checkpoint_source source,
                                             struct ps_error *err);

/* Adds a checkpoint to a run folder, atomically and durably.
 *
 * If the manifest's row_files are those of an earlier checkpoint of the run, and can be
 * hard-linked, the checkpoint is incremental: it stores only the rows used since. On return
 * row_files are its own. retention.h says what an interim checkpoint is. */
PS_MUST_CHECK int ps_checkpoint_write_folder(struct ps_dirfd_path run, struct ps_manifest *manifest,
                                             struct ps_checkpoint_source source, bool is_interim,
                                             struct ps_error *err);

struct ps_checkpoint;

/* name is a run folder, RUN@VERSION, a checkpoint's folder, a stream file, or "-". All of its
 * files are opened at once, so it can be read to the end even if it is pruned. */
PS_MUST_CHECK struct ps_checkpoint *ps_checkpoint_open(const char *name, struct ps_error *err);

/* Likewise for a checkpoint's folder or a stream file. */
PS_MUST_CHECK struct ps_checkpoint *ps_checkpoint_open_at(struct ps_dirfd_path location,
                                                          struct ps_error *err);

/* Likewise for the newest in a run folder. */
PS_MUST_CHECK struct ps_checkpoint *ps_checkpoint_open_newest(struct ps_dirfd_path run,
                                                              struct ps_error *err);
void ps_checkpoint_close(struct ps_checkpoint *checkpoint);

const struct ps_manifest *ps_checkpoint_manifest(const struct ps_checkpoint *checkpoint);

/* The folder or file that the name resolved to. */
const char *ps_checkpoint_path(const struct ps_checkpoint *checkpoint);

/* The bytes of all its files, or -1 for a pipe. */
int64_t ps_checkpoint_stored_size(const struct ps_checkpoint *checkpoint);

/* A ps_dense_chunk_source whose context is a ps_checkpoint. Chunks must be read in order, each
 * once. */
PS_MUST_CHECK const float *ps_checkpoint_read(void *checkpoint, const struct ps_dense_chunk *chunk,
                                              struct ps_error *err);

/* Reads all the dense chunks, and keeps the weights. `weights` has the layout's size, or is NULL.
 */
PS_MUST_CHECK int ps_checkpoint_read_weights(struct ps_checkpoint *checkpoint, float *weights,
                                             struct ps_error *err);

/* The embedding tables, which follow the last dense chunk. Each must be read to its end before the
 * next begins. */
PS_MUST_CHECK int ps_checkpoint_rows(struct ps_checkpoint *checkpoint, struct ps_entry_stream *rows,
                                     struct ps_error *err);

/* Likewise for rows that nobody is likely to read again, which then do not fill the page cache. */
PS_MUST_CHECK int ps_checkpoint_rows_once(struct ps_checkpoint *checkpoint,
                                          struct ps_entry_stream *rows, struct ps_error *err);

/* Call this where ps_checkpoint_rows would come first, and then any number of those calls may
 * follow. A pipe is copied to a temporary file. */
PS_MUST_CHECK int ps_checkpoint_hold_rows(struct ps_checkpoint *checkpoint, struct ps_error *err);

/* ps_checkpoint_allow_rewind, before anything is read, lets ps_checkpoint_rewind return to the
 * start. A pipe is copied to a temporary file. */
PS_MUST_CHECK int ps_checkpoint_allow_rewind(struct ps_checkpoint *checkpoint,
                                             struct ps_error *err);
PS_MUST_CHECK int ps_checkpoint_rewind(struct ps_checkpoint *checkpoint, struct ps_error *err);

/* Each of the functions below reads and verifies the whole checkpoint. */

PS_MUST_CHECK int ps_checkpoint_copy(struct ps_checkpoint *checkpoint, const struct ps_file *stream,
                                     struct ps_error *err);

struct ps_table_counts {
    uint64_t row_count, candidate_count;
};

/* counts has room for each table, or is NULL. */
PS_MUST_CHECK int ps_checkpoint_verify(struct ps_checkpoint *checkpoint,
                                       struct ps_table_counts *counts, struct ps_error *err);

struct ps_state_hash {
    char text[65];
};

/* A digest of tensors, rows and optimizer state. It depends neither on the number of servers nor on
 * whether the checkpoint is incremental. */
PS_MUST_CHECK int ps_checkpoint_hash(struct ps_checkpoint *checkpoint, struct ps_state_hash *hash,
                                     struct ps_error *err);
