/* Paths relative to an open folder, as openat(2) takes them. Such a path reaches the same file
 * after the folder is renamed, and no file after the folder is deleted or replaced. So a job never
 * writes into another job's run folder. */
#pragma once

#include "os/file.h"

#include <fcntl.h>

/* Owns nothing. A NULL path means that building it failed and `err` says why: every function that
 * takes an `err` then fails and leaves that message. */
struct ps_dirfd_path {
    int base;         /* a folder's descriptor, or AT_FDCWD */
    const char *path; /* relative to `base` */
    const char *name; /* for messages */
};

static inline struct ps_dirfd_path ps_dirfd_path_of(const char *path)
{
    return (struct ps_dirfd_path){AT_FDCWD, path, path};
}

/* The path of the folder's entry with the formatted name. */
PS_PRINTF(4, 5)
struct ps_dirfd_path ps_dirfd_path_join(struct ps_dirfd_path folder, struct ps_arena *arena,
                                        struct ps_error *err, const char *format, ...);

bool ps_dirfd_path_exists(struct ps_dirfd_path at);
bool ps_dirfd_path_is_folder(struct ps_dirfd_path at);

/* Whether the path leads to the file or folder that the descriptor has open. */
bool ps_dirfd_path_is_same_file(struct ps_dirfd_path at, int descriptor);

/* The current path of an open folder: `name`, unless the folder was moved. Fails if the folder has
 * been deleted. */
PS_MUST_CHECK const char *ps_folder_current_path(int descriptor, const char *name,
                                                 struct ps_arena *arena, struct ps_error *err);

/* flags are those of open(2). A new file gets the permissions that the umask allows. */
PS_MUST_CHECK int ps_dirfd_path_open(struct ps_file *file, struct ps_dirfd_path at, int flags,
                                     struct ps_error *err);

/* The same, but only its owner can access a new file. */
PS_MUST_CHECK int ps_dirfd_path_open_private(struct ps_file *file, struct ps_dirfd_path at,
                                             int flags, struct ps_error *err);

/* Reads a whole regular file of at most size_max bytes. A zero byte follows them. */
PS_MUST_CHECK int ps_dirfd_path_read(struct ps_span *bytes, struct ps_arena *arena,
                                     struct ps_dirfd_path at, size_t size_max,
                                     struct ps_error *err);

/* Both return -1 with errno, as do the calls that they wrap. */
int ps_dirfd_path_rename(struct ps_dirfd_path from, struct ps_dirfd_path to);
int ps_dirfd_path_unlink(struct ps_dirfd_path file);

/* Succeeds if the folder exists already. */
PS_MUST_CHECK int ps_dirfd_path_make_folder(struct ps_dirfd_path folder, mode_t mode,
                                            struct ps_error *err);

/* Appends the names of the folder's entries, sorted. */
PS_MUST_CHECK int ps_dirfd_path_list(struct ps_texts *names, struct ps_arena *arena,
                                     struct ps_dirfd_path folder, struct ps_error *err);

/* Removes a folder that holds only files. */
PS_MUST_CHECK int ps_dirfd_path_remove_folder(struct ps_dirfd_path folder, struct ps_error *err);

/* Makes the folder's entries durable, with fsync. */
PS_MUST_CHECK int ps_dirfd_path_sync(struct ps_dirfd_path folder, struct ps_error *err);

/* Atomically replaces a folder's entry, keeping its permissions. The temporary file has a fixed
 * name, so an entry may have only one writer, as in a locked folder. */
struct ps_replacement {
    struct ps_file file;
    struct ps_arena arena;
    struct ps_dirfd_path folder, temporary, target;
};

enum ps_durability { PS_UNSYNCED, PS_SYNCED };

PS_MUST_CHECK int ps_replacement_open(struct ps_replacement *replacement,
                                      struct ps_dirfd_path folder, const char *name,
                                      struct ps_error *err);

/* Renames the file into place if `result` is 0, and else discards it. Returns 0 if it is in
 * place. */
PS_MUST_CHECK int ps_replacement_close(struct ps_replacement *replacement, int result,
                                       enum ps_durability durability, struct ps_error *err);

/* Opens, writes and closes a replacement. */
PS_MUST_CHECK int ps_dirfd_path_replace(struct ps_dirfd_path folder, const char *name,
                                        struct ps_span bytes, enum ps_durability durability,
                                        struct ps_error *err);
