/* Atomic output files: a file gets its name only once it is complete and synced, so a crash never
 * leaves a partial one. Standard output ("-"), pipes and devices are written directly. */
#pragma once

#include "os/file.h"

#include <limits.h>

struct ps_atomic_file {
    struct ps_file file;
    char target[PATH_MAX]; /* empty when written directly */
    char folder[PATH_MAX]; /* the target's, with a final slash */
    char temporary[PATH_MAX + 32];
    bool is_temporary_named;
};

/* A replaced file keeps its permissions, and its owner and group if we may set them. Binary output
 * to a terminal is refused. The path is borrowed. */
PS_MUST_CHECK int ps_atomic_file_open(struct ps_atomic_file *output, const char *path,
                                      bool is_binary, struct ps_error *err);

/* For text, such as a key, whose file must get `mode` less the umask, whatever it replaces. */
PS_MUST_CHECK int ps_atomic_file_open_with_mode(struct ps_atomic_file *output, const char *path,
                                                mode_t mode, struct ps_error *err);

/* Renames the file into place if `result` is 0, and else discards it. Returns 0 if it is in
 * place. */
PS_MUST_CHECK int ps_atomic_file_close(struct ps_atomic_file *output, int result,
                                       struct ps_error *err);

/* Writes a file of one line. */
PS_MUST_CHECK int ps_atomic_file_write_line(const char *path, const char *text,
                                            struct ps_error *err);
