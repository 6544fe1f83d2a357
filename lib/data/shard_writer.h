/* Writes a shard in one pass, so that it can go to a pipe. The same records always give the same
 * chunks. A writer belongs to one thread. */
#pragma once

#include "os/file.h"
#include "schema/schema.h"

struct ps_shard_writer;

/* The file and the schema are borrowed. */
PS_MUST_CHECK struct ps_shard_writer *ps_shard_writer_open(const struct ps_file *file,
                                                           const struct ps_schema *schema,
                                                           struct ps_error *err);

/* values[f] is the record's field f, and has the size of that field unless it varies. */
PS_MUST_CHECK int ps_shard_writer_add(struct ps_shard_writer *writer, const struct ps_span *values,
                                      struct ps_error *err);

/* Appends a chunk that data/chunk_encoder.h has made, after any records that were added. */
PS_MUST_CHECK int ps_shard_writer_append(struct ps_shard_writer *writer, struct ps_span packed,
                                         size_t record_count, struct ps_error *err);

/* Completes the shard if result is 0, and frees the writer. Returns the outcome of both. */
PS_MUST_CHECK int ps_shard_writer_close(struct ps_shard_writer *writer, int result,
                                        struct ps_error *err);
