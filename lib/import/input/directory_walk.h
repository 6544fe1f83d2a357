/* The plain files within whatever a user names: folders, archives and compression, nested too.
 *
 * A walk can be made again. For that, what it reads of a pipe goes to a nameless temporary file. */
#pragma once

#include "import/import.h"
#include "import/input/file_name.h"
#include "import/input/stream.h"

/* It holds during its visit. */
struct ps_walk_entry {
    struct ps_stream *stream; /* named like "archive.tar: folder/file", with its head ahead */
    const char *path;         /* within what the user named, without an ending such as .gz */
    const char *base;         /* the last part of that */
    bool is_named;            /* by the user, rather than found in a folder or an archive */
    bool is_in_archive;
    bool is_beside_tar; /* its folder holds a file that is named as one */
    size_t path_number; /* of what the user named */
};

/* Starts zeroed but for its import. */
struct ps_walk {
    const struct ps_import *import;
    bool is_last;       /* so pipes need not be kept */
    bool reads_samples; /* within an archive, only further tar files are opened */

    size_t hidden_count; /* of hidden files and links, in the latest walk */
    uint64_t input_size, unpacked_size;
    int (*visit)(void *context, const struct ps_walk_entry *entry, struct ps_error *err);
    void *context;
    size_t path_number;
    struct ps_walk_input *inputs;
};

/* A folder is taken in order of name, and an archive in its own. `visit` returns 0, or 1 to end the
 * walk, or -1. */
PS_MUST_CHECK int ps_walk_run(struct ps_walk *walk,
                              int (*visit)(void *, const struct ps_walk_entry *, struct ps_error *),
                              void *context, struct ps_error *err);
void ps_walk_close(struct ps_walk *walk);
