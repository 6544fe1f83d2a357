/* The public struct ps_snapshot: a loaded checkpoint with its manifest and a reference count. */
#pragma once

#include "infer/loaded_checkpoint.h"

#include <stdatomic.h>

/* All but the count is read-only once it is open, so threads may share it. */
struct ps_snapshot {
    atomic_size_t reference_count; /* ps_snapshot_close takes one off, and frees it at 0 */
    struct ps_arena arena;
    struct ps_manifest manifest;
    struct ps_loaded_checkpoint *loaded;
};
