/* NumPy's .npz: a zip archive with a .npy file for each array. It needs libarchive, and so is the
 * symbol `ps_npz` of the importers' module. */
#pragma once

#include "convert/packer.h"

struct ps_npz {
    /* Unpacks a seekable file into an empty scratch file, where the arrays then lie. */
    int (*list)(struct ps_arrays *arrays, struct ps_arena *arena, const struct ps_file *file,
                const struct ps_file *scratch, struct ps_error *err);
    ps_packer *pack; /* of any element but BF16, which NumPy lacks */
};
