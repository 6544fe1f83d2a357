/* The files in which a checkpoint stores its embedding tables.
 *
 * Each file stands alone, so that later checkpoints can hard-link to it. An incremental file has
 * the entries that were used since the previous file, and its watermarks tell which older entries
 * have been evicted. The reader merges the files by hash, and belongs to one thread. */
#pragma once

#include "checkpoint/manifest.h"
#include "container/section.h"

/* Writes the last of the manifest's row_files, as a new sequence of sections. */
PS_MUST_CHECK int ps_table_file_write(struct ps_sections *sections,
                                      const struct ps_manifest *manifest,
                                      struct ps_entry_stream rows, struct ps_error *err);

struct ps_table_reader;

/* Makes `rows` give the tables as of the manifest's global step. Each must be read to its end
 * before the next begins.
 *
 * `files` are the manifest's row_files, each positioned at its start, which messages call byte
 * `start`. The manifest and the files are borrowed, and nothing else may read or seek those until
 * the reader is freed, as it reads ahead. */
PS_MUST_CHECK struct ps_table_reader *ps_table_reader_new(struct ps_entry_stream *rows,
                                                          const struct ps_manifest *manifest,
                                                          const struct ps_file *files,
                                                          uint64_t start, struct ps_error *err);
void ps_table_reader_free(struct ps_table_reader *reader);

/* Before the first table: what has been read is not to stay in the page cache. */
void ps_table_reader_drop_behind(struct ps_table_reader *reader);
