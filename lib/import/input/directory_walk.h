/* Visits every plain file under the paths that a user names, through folders, archives and
 * compression, nested too.
 *
 * An import walks several times, so whatever a walk reads from a pipe is spooled to an unlinked
 * temporary file for the next walk. */
#pragma once

#include "import/import.h"
#include "import/input/file_name.h"
#include "import/input/stream.h"

/* One file. Valid only during its visit. */
struct ps_walk_entry {
    struct ps_stream *stream; /* named like "archive.tar: folder/file"; its head has been peeked */
    const char *path;         /* below the path that the user named, without .gz or the like */
    struct ps_span root;      /* the folders that the user named in front of `path` */
    const char *base;         /* the last component of `path` */
    bool is_named;            /* by the user, rather than found in a folder or an archive */
    size_t depth;             /* how many archives and layers of compression enclose the file */
    bool is_in_archive;
    bool is_beside_tar; /* the folder also holds a file that is named like a tar */
};

/* Returns 0, or 1 to end the walk, or -1. */
typedef int ps_walk_visitor(void *context, const struct ps_walk_entry *entry);

/* Starts zeroed but for its first two members. */
struct ps_walk {
    const struct ps_import *import;
    struct ps_error *err; /* for the failures of the walk and of its visitor */
    bool is_last;         /* no walk follows, so pipes need not be spooled */
    bool reads_samples;   /* for WebDataset: open only tar and compression within an archive */

    size_t hidden_count; /* of hidden files and links, in the latest walk */
    uint64_t input_size, unpacked_size;
    ps_walk_visitor *visit;
    void *context;
    size_t path_number; /* among the paths that the user named, of the one being visited */
    struct ps_walk_input *inputs;
};

/* Visits a folder in order of name, and an archive in its stored order. */
PS_MUST_CHECK int ps_walk_run(struct ps_walk *walk, ps_walk_visitor *visit, void *context);
void ps_walk_close(struct ps_walk *walk);

/* Whether --unpack-ratio allows an input to expand so far. */
bool ps_walk_may_unpack(const struct ps_import *import, uint64_t input_size,
                        uint64_t unpacked_size);
