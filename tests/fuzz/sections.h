/* Shards and checkpoints in a form that can be mutated: without checksums and compression.
 *
 * A section is two parts of the input. The first has a byte of flags, the tag, a u32 size to which
 * zeros fill the contents up, and the metadata. The second has the contents; those of a chunk
 * of format 4 stay as they are, as its short byte planes are not compressed. */
#pragma once

#include "os/file.h"

void fuzz_unfold_sections(struct ps_buffer *out, const struct ps_file *file);

/* Writes the sections with sound checksums, and gives the path of their file; or, if is_folder,
 * that of a checkpoint's folder with a file for each part. A shard's index is computed, and the
 * input's metadata for it says which of its bits to flip. */
const char *fuzz_fold_sections(struct ps_span input, bool is_folder, struct ps_arena *arena);
