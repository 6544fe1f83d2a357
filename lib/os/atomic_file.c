#include "os/atomic_file.h"

#include "os/clock.h"
#include "os/dirfd_path.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Gives the temporary file a unique name, since other processes, perhaps on other machines, may be
 * writing in its folder. With `unnamed`, links that file and returns 0. Without, creates a file of
 * that mode and returns its descriptor. */
static int name_temporary(struct ps_atomic_file *output, const char *unnamed, mode_t mode)
{
    for (uintmax_t number = (uintmax_t)(ps_clock_wall_ms() * 1000);; number++) {
        snprintf(output->temporary, sizeof output->temporary, "%s.draft-%ju", output->folder,
                 number);
        int result = unnamed
                         ? linkat(AT_FDCWD, unnamed, AT_FDCWD, output->temporary, AT_SYMLINK_FOLLOW)
                         : open(output->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
        output->is_temporary_named = result >= 0;
        if (result >= 0 || errno != EEXIST)
            return result;
    }
}

static int open_temporary(struct ps_atomic_file *output, const char *path, mode_t mode)
{
    /* Through a symbolic link, it is the file behind it that gets replaced. */
    if (!realpath(path, output->target))
        snprintf(output->target, sizeof output->target, "%s", path);
    int size = (int)(ps_path_base(output->target) - output->target);
    snprintf(output->folder, sizeof output->folder, "%.*s", size ? size : 2,
             size ? output->target : "./");

    /* An unnamed file leaves nothing behind, even after SIGKILL. But naming it later needs /proc,
     * and NFS has no O_TMPFILE. */
    int flags = O_TMPFILE | O_WRONLY | O_CLOEXEC;
    int descriptor = ps_path_exists("/proc/self/fd") ? open(output->folder, flags, mode) : -1;
    return descriptor >= 0 ? descriptor : name_temporary(output, NULL, mode);
}

int ps_atomic_file_open_with_mode(struct ps_atomic_file *output, const char *path, mode_t mode,
                                  struct ps_error *err)
{
    *output = (struct ps_atomic_file){.file.name = path};
    struct ps_file *file = &output->file;
    struct stat status;
    if (strcmp(path, "-") == 0)
        *file = (struct ps_file){fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3), "standard output"};
    else if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        file->descriptor = open(path, O_WRONLY | O_CLOEXEC);
    else
        file->descriptor = open_temporary(output, path, mode);
    return file->descriptor < 0 ? ps_fail_errno(err, "cannot write %s", file->name) : 0;
}

int ps_atomic_file_open(struct ps_atomic_file *output, const char *path, bool is_binary,
                        struct ps_error *err)
{
    /* The file starts private: whoever opened it under looser permissions could go on reading. */
    struct stat old;
    bool replaces = stat(path, &old) == 0;
    if (ps_atomic_file_open_with_mode(output, path, replaces ? 0600 : 0666, err) < 0)
        return -1;
    if (replaces && *output->target)
        ps_file_copy_permissions(&output->file, &old);
    if (is_binary && isatty(output->file.descriptor)) {
        ps_file_close(&output->file);
        return ps_fail_usage(err, "refusing to write binary data to a terminal; "
                                  "redirect it, or use -o FILE");
    }
    return 0;
}

static int publish(struct ps_atomic_file *output, struct ps_error *err)
{
    char self[64];
    snprintf(self, sizeof self, "/proc/self/fd/%d", output->file.descriptor);
    if (fsync(output->file.descriptor) < 0 ||
        (!output->is_temporary_named && name_temporary(output, self, 0) < 0) ||
        rename(output->temporary, output->target) < 0)
        return ps_fail_errno(err, "cannot write %s", output->file.name);
    output->is_temporary_named = false;
    return ps_dirfd_path_sync(ps_dirfd_path_of(output->folder), err);
}

int ps_atomic_file_close(struct ps_atomic_file *output, int result, struct ps_error *err)
{
    if (result == 0 && *output->target)
        result = publish(output, err);
    if (output->is_temporary_named)
        unlink(output->temporary);
    ps_file_close(&output->file);
    return result;
}

int ps_atomic_file_write_line(const char *path, const char *text, struct ps_error *err)
{
    struct ps_atomic_file output;
    if (ps_atomic_file_open(&output, path, false, err) < 0)
        return -1;
    int result = 0;
    if (dprintf(output.file.descriptor, "%s\n", text) < 0)
        result = ps_fail_errno(err, "cannot write %s", output.file.name);
    return ps_atomic_file_close(&output, result, err);
}
