/* The entries of a checkpoint's tables, in one file, or in a base and its increments.
 *
 * A file stands alone, so that later checkpoints can link to it. An increment has the entries that
 * were used since the file before it, and its floors tell which older ones have been evicted. */
#pragma once

#include "checkpoint/manifest.h"
#include "container/section.h"

/* Writes the manifest's newest file, starting a new row of sections. */
PS_MUST_CHECK int ps_row_file_write(struct ps_sections *sections,
                                    const struct ps_manifest *manifest, struct ps_entry_stream rows,
                                    struct ps_error *err);

struct ps_row_reader;

/* files are the manifest's, each at the place where it starts, which messages call byte `start`.
 * All is borrowed. */
PS_MUST_CHECK struct ps_row_reader *ps_row_reader_new(const struct ps_manifest *manifest,
                                                      const struct ps_file *files, uint64_t start,
                                                      struct ps_error *err);
void ps_row_reader_free(struct ps_row_reader *reader);

/* The tables as of the manifest's version. Each must be read to its end before the next begins. */
struct ps_entry_stream ps_row_reader_stream(struct ps_row_reader *reader);
