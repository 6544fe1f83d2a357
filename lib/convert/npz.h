/* NumPy's .npz: a zip archive with a .npy file for each array.
 *
 * The code needs libarchive, so it is in the import module, as the symbol `ps_npz`. */
#pragma once

#include "convert/array_writer.h"

struct ps_npz {
    /* Lists the arrays of a seekable file, and unpacks their values into an empty scratch file. */
    int (*list)(struct ps_arrays *arrays, struct ps_arena *arena, const struct ps_file *file,
                const struct ps_file *scratch, struct ps_error *err);
    ps_array_writer *write; /* for any element type but BF16, which NumPy lacks */
};
