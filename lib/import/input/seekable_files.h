/* Keeps files open for the formats that read them side by side or out of order: CIFAR, IDX and
 * NumPy. A file from an archive or a pipe is spooled to an unlinked temporary file. */
#pragma once

#include "import/input/directory_walk.h"

struct ps_seekable {
    struct ps_file file; /* seekable; named as its entry */
    const char *base;
    uint64_t size;

    /* Set by the caller. */
    int kind;           /* the detected format */
    size_t path_number; /* as in struct ps_walk */
};

enum { PS_SEEKABLES_MAX = 512 };

/* Starts zeroed. */
struct ps_seekables {
    struct ps_arena arena;
    struct ps_seekable items[PS_SEEKABLES_MAX];
    size_t count;
};

/* Appends the entry's file, and returns it. */
PS_MUST_CHECK struct ps_seekable *ps_seekables_add(struct ps_seekables *files,
                                                   const struct ps_walk_entry *entry,
                                                   struct ps_error *err);
void ps_seekables_drop_last(struct ps_seekables *files);

/* Sorts by name, within each of the user's paths. */
void ps_seekables_sort(struct ps_seekables *files);

void ps_seekables_close(struct ps_seekables *files);
