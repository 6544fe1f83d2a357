/* The plain files within whatever a user names: folders, archives and compression, nested too.
 *
 * Importers need sizes, and members in an order of their own choosing, so what comes out of an
 * archive or a pipe is spooled to nameless temporary files. */
#pragma once

#include "os/file.h"

struct ps_member {
    struct ps_file file; /* seekable; named like "archive.tar: folder/file" */
    const char *base;    /* its own name, without any folder */
    uint64_t size;
    bool is_named; /* by the user, rather than found in a folder or an archive */
    int kind;      /* for the caller */
};

/* Starts zeroed but for its arena and `wants`, which may set the member's kind. */
struct ps_members {
    struct ps_arena *arena;
    int (*wants)(void *context, struct ps_member *member, struct ps_error *err); /* 1, 0 or -1 */
    void *context;
    struct ps_member *items;
    size_t count;
};

/* Adds what path holds, sorted by name. Hidden files within it are passed over. */
PS_MUST_CHECK int ps_members_add(struct ps_members *members, const char *path,
                                 struct ps_error *err);

void ps_members_close(struct ps_members *members);
