/* File and folder operations whose errors name the file. Reads and writes retry after EINTR and
 * short counts. The path "-" is standard input. A ps_file owns its descriptor. */
#pragma once

#include "base/option.h"

#include <sys/stat.h>
#include <sys/types.h>

/* The name is borrowed, and only used in messages. */
struct ps_file {
    int descriptor;
    const char *name;
};

#define PS_FILE_CLOSED ((struct ps_file){.descriptor = -1})

PS_MUST_CHECK int ps_file_open(struct ps_file *file, const char *path, struct ps_error *err);

/* Creates an unnamed temporary file in $TMPDIR, which disappears when it is closed. */
PS_MUST_CHECK int ps_file_open_temporary(struct ps_file *file, struct ps_error *err);

/* If the file is a pipe, copies all of it to a temporary file, which takes its place. */
PS_MUST_CHECK int ps_file_make_seekable(struct ps_file *file, struct ps_error *err);

void ps_file_close(struct ps_file *file);

/* The size of a regular file, or -1 for anything else. */
int64_t ps_file_size(const struct ps_file *file);

/* Gives the file the permissions, owner and group of a file that it will replace, as far as we may
 * and the file system can. If the group cannot be kept, it gets no more access than others had. */
void ps_file_copy_permissions(const struct ps_file *file, const struct stat *old);

/* Returns the size read, which is less than `size` only at the end of the file; or -1. */
PS_MUST_CHECK ssize_t ps_file_read(const struct ps_file *file, void *out, size_t size,
                                   struct ps_error *err);

/* Fails if the file ends early. */
PS_MUST_CHECK int ps_file_read_at(const struct ps_file *file, void *out, size_t size,
                                  uint64_t offset, struct ps_error *err);

PS_MUST_CHECK int ps_file_write(const struct ps_file *file, const void *bytes, size_t size,
                                struct ps_error *err);

/* Writes and empties the buffer if it holds at least size_min bytes. A buffer that has failed is an
 * error whatever its size. */
PS_MUST_CHECK int ps_file_flush_buffer(const struct ps_file *file, struct ps_buffer *buffer,
                                       size_t size_min, struct ps_error *err);

/* Reads a whole text file of at most size_max bytes, as ps_text_decode does. */
PS_MUST_CHECK char *ps_file_read_text(struct ps_arena *arena, const char *path, size_t size_max,
                                      struct ps_error *err);

#define PS_URL_START "ps://"
bool ps_path_is_url(const char *path);

bool ps_path_exists(const char *path);
bool ps_path_is_file(const char *path); /* a regular one */
bool ps_path_is_folder(const char *path);

/* An input's name in messages: the path itself, or "standard input" for "-". */
const char *ps_path_display_name(const char *path);

/* What follows the last slash. */
const char *ps_path_base(const char *path);

/* Puts the working folder in front of a relative path other than "-" or a URL. */
PS_MUST_CHECK const char *ps_path_absolute(struct ps_arena *arena, const char *path,
                                           struct ps_error *err);

/* Makes the folder and its missing parents. */
PS_MUST_CHECK int ps_folder_make(const char *path, struct ps_error *err);

/* Appends the paths of the folder's entries, sorted by name. */
PS_MUST_CHECK int ps_folder_list(struct ps_texts *paths, struct ps_arena *arena, const char *path,
                                 struct ps_error *err);
