#include "os/output.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void folder_of(const char *path, char folder[PATH_MAX])
{
    int size = (int)(ps_path_base(path) - path);
    snprintf(folder, PATH_MAX, "%.*s", size ? size : 2, size ? path : "./");
}

static int open_draft(struct ps_output *output, const char *path)
{
    /* Through a symbolic link, it is the file behind it that gets replaced. */
    if (!realpath(path, output->target))
        snprintf(output->target, sizeof output->target, "%s", path);
    char folder[PATH_MAX];
    folder_of(output->target, folder);
    snprintf(output->draft, sizeof output->draft, "%s.draft-%d", folder, (int)gettid());

    /* Without a name, not even SIGKILL leaves anything behind. Naming it needs /proc. */
    int descriptor =
        ps_path_exists("/proc/self/fd") ? open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666) : -1;
    if (descriptor >= 0)
        return descriptor;
    unlink(output->draft);
    output->is_draft_linked = true;
    return open(output->draft, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
}

int ps_output_open(struct ps_output *output, const char *path, bool is_binary, struct ps_error *err)
{
    *output = (struct ps_output){.file.name = path};
    struct ps_file *file = &output->file;
    struct stat status;
    if (strcmp(path, "-") == 0)
        *file = (struct ps_file){fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3), "standard output"};
    else if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        file->descriptor = open(path, O_WRONLY | O_CLOEXEC);
    else
        file->descriptor = open_draft(output, path);
    if (file->descriptor < 0)
        return ps_fail_errno(err, "cannot write %s", file->name);
    if (is_binary && isatty(file->descriptor)) {
        ps_file_close(file);
        return ps_fail_usage(err, "refusing to write binary data to a terminal; "
                                  "redirect it, or use -o FILE");
    }
    return 0;
}

static int publish(struct ps_output *output, struct ps_error *err)
{
    const char *name = output->file.name;
    if (fsync(output->file.descriptor) < 0)
        return ps_fail_errno(err, "cannot write %s", name);
    if (!output->is_draft_linked) {
        char self[64];
        snprintf(self, sizeof self, "/proc/self/fd/%d", output->file.descriptor);
        unlink(output->draft);
        if (linkat(AT_FDCWD, self, AT_FDCWD, output->draft, AT_SYMLINK_FOLLOW) < 0)
            return ps_fail_errno(err, "cannot write %s", name);
        output->is_draft_linked = true;
    }
    if (rename(output->draft, output->target) < 0)
        return ps_fail_errno(err, "cannot write %s", name);
    output->is_draft_linked = false;
    char folder[PATH_MAX];
    folder_of(output->target, folder);
    return ps_folder_sync(folder, err);
}

int ps_output_close(struct ps_output *output, int result, struct ps_error *err)
{
    if (result == 0 && *output->target)
        result = publish(output, err);
    if (output->is_draft_linked)
        unlink(output->draft);
    ps_file_close(&output->file);
    return result;
}

int ps_output_line(const char *path, const char *text, struct ps_error *err)
{
    struct ps_output output;
    if (ps_output_open(&output, path, false, err) < 0)
        return -1;
    int result = dprintf(output.file.descriptor, "%s\n", text) < 0
                     ? ps_fail_errno(err, "cannot write %s", output.file.name)
                     : 0;
    return ps_output_close(&output, result, err);
}
