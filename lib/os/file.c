#include "os/file.h"

#include "os/dirfd_path.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int ps_file_open(struct ps_file *file, const char *path, struct ps_error *err)
{
    bool is_standard = strcmp(path, "-") == 0;
    file->name = ps_path_display_name(path);
    file->descriptor =
        is_standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3) : open(path, O_RDONLY | O_CLOEXEC);
    if (file->descriptor < 0 && ps_path_is_url(path))
        return ps_fail_usage(err, "%s: only --train, --valid and --data take such a source", path);
    return file->descriptor < 0 ? ps_fail_errno(err, "%s", file->name) : 0;
}

int ps_file_open_temporary(struct ps_file *file, struct ps_error *err)
{
    const char *folder = getenv("TMPDIR");
    folder = folder && *folder ? folder : "/tmp";
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/pskit-XXXXXX", folder);
    *file = (struct ps_file){mkostemp(path, O_CLOEXEC), "a temporary file (TMPDIR says where)"};
    if (file->descriptor < 0)
        return ps_fail_errno(err, "cannot make a temporary file in %s (TMPDIR says where)", folder);
    unlink(path);
    return 0;
}

int ps_file_make_seekable(struct ps_file *file, struct ps_error *err)
{
    if (ps_file_size(file) >= 0)
        return 0;
    struct ps_file copy;
    if (ps_file_open_temporary(&copy, err) < 0)
        return -1;
    char block[1 << 16];
    for (ssize_t size; (size = ps_file_read(file, block, sizeof block, err)) != 0;) {
        if (size < 0 || ps_file_write(&copy, block, (size_t)size, err) < 0) {
            ps_file_close(&copy);
            return -1;
        }
    }
    lseek(copy.descriptor, 0, SEEK_SET);
    ps_file_close(file);
    file->descriptor = copy.descriptor;
    return 0;
}

void ps_file_close(struct ps_file *file)
{
    if (file->descriptor >= 0)
        close(file->descriptor);
    file->descriptor = -1;
}

int64_t ps_file_size(const struct ps_file *file)
{
    struct stat status;
    return fstat(file->descriptor, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : -1;
}

void ps_file_copy_permissions(const struct ps_file *file, const struct stat *old)
{
    mode_t mode = old->st_mode & ACCESSPERMS;
    if (fchown(file->descriptor, old->st_uid, old->st_gid) < 0 &&
        fchown(file->descriptor, (uid_t)-1, old->st_gid) < 0)
        mode &= S_IRWXU | (mode & S_IRWXO) << 3 | S_IRWXO;
    fchmod(file->descriptor, mode);
}

static int fail_reading(const struct ps_file *file, struct ps_error *err)
{
    bool is_damaged = errno == EIO;
    ps_error_set_errno(err, "cannot read %s", file->name);
    err->kind = is_damaged ? PS_ERROR_DAMAGED : err->kind;
    return -1;
}

ssize_t ps_file_read(const struct ps_file *file, void *out, size_t size, struct ps_error *err)
{
    size_t done = 0;
    while (done < size) {
        ssize_t count = read(file->descriptor, (char *)out + done, size - done);
        if (count == 0)
            break;
        if (count < 0 && errno != EINTR)
            return fail_reading(file, err);
        done += (size_t)PS_MAX(count, 0);
    }
    return (ssize_t)done;
}

int ps_file_read_at(const struct ps_file *file, void *out, size_t size, uint64_t offset,
                    struct ps_error *err)
{
    for (size_t done = 0; done < size;) {
        uint64_t at = offset + done;
        ssize_t count = pread(file->descriptor, (char *)out + done, size - done, (off_t)at);
        if (count == 0)
            return ps_fail(err, "%s is truncated: it ends before byte %ju", file->name,
                           (uintmax_t)(offset + size));
        if (count < 0 && errno != EINTR)
            return fail_reading(file, err);
        done += (size_t)PS_MAX(count, 0);
    }
    return 0;
}

int ps_file_write(const struct ps_file *file, const void *bytes, size_t size, struct ps_error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(file->descriptor, (const char *)bytes + done, size - done);
        if (count < 0 && errno != EINTR)
            return ps_fail_errno(err, "cannot write %s", file->name);
        done += (size_t)PS_MAX(count, 0);
    }
    return 0;
}

int ps_file_flush_buffer(const struct ps_file *file, struct ps_buffer *buffer, size_t size_min,
                         struct ps_error *err)
{
    if (ps_buffer_check(buffer, err) < 0)
        return -1;
    if (buffer->size < size_min)
        return 0;
    size_t size = buffer->size;
    buffer->size = 0;
    return ps_file_write(file, buffer->data, size, err);
}

char *ps_file_read_text(struct ps_arena *arena, const char *path, size_t size_max,
                        struct ps_error *err)
{
    struct ps_file file;
    if (ps_file_open(&file, path, err) < 0)
        return NULL;
    uint8_t *bytes = ps_allocate(size_max + 1, 1, err);
    ssize_t size = bytes ? ps_file_read(&file, bytes, size_max + 1, err) : -1;
    if (size > (ssize_t)size_max)
        size = ps_fail(err, "%s is over the limit of %zu bytes", file.name, size_max);
    char *text =
        size < 0 ? NULL : ps_text_decode(arena, (struct ps_span){bytes, (size_t)size}, err);
    if (size >= 0 && !text)
        ps_error_prefix(err, "%s", file.name);
    free(bytes);
    ps_file_close(&file);
    return text;
}

bool ps_path_is_url(const char *path)
{
    return strncmp(path, PS_URL_START, strlen(PS_URL_START)) == 0;
}

bool ps_path_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool ps_path_is_file(const char *path)
{
    struct stat status;
    return strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool ps_path_is_folder(const char *path)
{
    struct stat status;
    return strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

const char *ps_path_display_name(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

const char *ps_path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *ps_path_absolute(struct ps_arena *arena, const char *path, struct ps_error *err)
{
    if (*path == '/' || strcmp(path, "-") == 0 || ps_path_is_url(path))
        return path;
    char folder[PATH_MAX];
    if (getcwd(folder, sizeof folder))
        return ps_arena_print(arena, err, "%s/%s", folder, path);
    ps_error_set_errno(err, "cannot find the working folder");
    return NULL;
}

int ps_folder_make(const char *path, struct ps_error *err)
{
    char part[PATH_MAX];
    size_t size = strlen(path);
    if (size >= sizeof part)
        return ps_fail(err, "the path %.60s... is too long", path);
    for (size_t end = 1; end <= size; end++) {
        if (path[end] != '/' && end < size)
            continue;
        memcpy(part, path, end);
        part[end] = '\0';
        if (mkdir(part, 0777) < 0 && errno != EEXIST)
            return ps_fail_errno(err, "cannot make the folder %s", part);
    }
    return ps_path_is_folder(path) ? 0 : ps_fail(err, "%s exists and is not a folder", path);
}

int ps_folder_list(struct ps_texts *paths, struct ps_arena *arena, const char *path,
                   struct ps_error *err)
{
    struct ps_texts names = {0};
    struct ps_dirfd_path folder = ps_dirfd_path_of(path);
    if (ps_dirfd_path_list(&names, arena, folder, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        const char *entry = ps_dirfd_path_join(folder, arena, err, "%s", names.items[i]).path;
        if (!entry || ps_texts_add(paths, arena, entry, err) < 0)
            return -1;
    }
    return 0;
}
