/* Paths that start at an open folder, so that they lead to the same files when that folder is
 * renamed, and to none when it is deleted or replaced. */
#pragma once

#include "os/file.h"

#include <fcntl.h>

/* It owns nothing. A NULL path stands for a failure to make it, which `err` has been told of: each
 * call that takes an `err` then fails without another word. */
struct ps_location {
    int base;         /* a folder's descriptor, or AT_FDCWD */
    const char *path; /* from there */
    const char *name; /* for messages */
};

static inline struct ps_location ps_location_of(const char *path)
{
    return (struct ps_location){AT_FDCWD, path, path};
}

/* The folder's entry of that name. */
PS_PRINTF(4, 5)
struct ps_location ps_location_in(struct ps_location folder, struct ps_arena *arena,
                                  struct ps_error *err, const char *format, ...);

bool ps_location_exists(struct ps_location location);
bool ps_location_is_folder(struct ps_location location);

/* Whether that is the file or folder that the descriptor has open. */
bool ps_location_leads_to(struct ps_location location, int descriptor);

/* A path that leads to an open folder now: `name` while that does. NULL once it is deleted. */
PS_MUST_CHECK const char *ps_folder_current_path(int descriptor, const char *name,
                                                 struct ps_arena *arena, struct ps_error *err);

/* flags are those of open(2). A new file gets the permissions that the umask allows. */
PS_MUST_CHECK int ps_location_open(struct ps_file *file, struct ps_location location, int flags,
                                   struct ps_error *err);

/* Likewise, but a new file is for its owner alone. */
PS_MUST_CHECK int ps_location_open_private(struct ps_file *file, struct ps_location location,
                                           int flags, struct ps_error *err);

/* Reads a whole regular file of at most size_max bytes. A zero byte follows them. */
PS_MUST_CHECK int ps_location_read(struct ps_span *bytes, struct ps_arena *arena,
                                   struct ps_location location, size_t size_max,
                                   struct ps_error *err);

/* Both return -1 with errno, as do the calls that they wrap. */
int ps_location_rename(struct ps_location from, struct ps_location to);
int ps_location_unlink(struct ps_location file);

/* One that is there already is fine. */
PS_MUST_CHECK int ps_location_make_folder(struct ps_location folder, mode_t mode,
                                          struct ps_error *err);

/* Adds the names of the folder's entries, sorted. */
PS_MUST_CHECK int ps_location_list(struct ps_texts *names, struct ps_arena *arena,
                                   struct ps_location folder, struct ps_error *err);

/* As ps_folder_remove and ps_folder_sync. */
PS_MUST_CHECK int ps_location_remove_folder(struct ps_location folder, struct ps_error *err);
PS_MUST_CHECK int ps_location_sync(struct ps_location folder, struct ps_error *err);

/* A file that takes the place of a folder's entry once it is whole, with that entry's permissions.
 * Its draft has a fixed name, so an entry may have only one writer, as in a locked folder. */
struct ps_replacement {
    struct ps_file file;
    struct ps_arena arena;
    struct ps_location folder, draft, target;
};

enum ps_durability { PS_UNSYNCED, PS_SYNCED };

PS_MUST_CHECK int ps_replacement_open(struct ps_replacement *replacement, struct ps_location folder,
                                      const char *name, struct ps_error *err);

/* Publishes the file if result is 0, and else discards it. Returns the outcome of both. */
PS_MUST_CHECK int ps_replacement_close(struct ps_replacement *replacement, int result,
                                       enum ps_durability durability, struct ps_error *err);

/* Both at once. */
PS_MUST_CHECK int ps_location_replace(struct ps_location folder, const char *name,
                                      struct ps_span bytes, enum ps_durability durability,
                                      struct ps_error *err);
