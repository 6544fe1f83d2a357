#include "os/dirfd_path.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char *join(const char *folder, const char *entry, struct ps_arena *arena,
                        struct ps_error *err)
{
    return ps_arena_print(arena, err, "%s%s%s", folder, ps_text_ends_with(folder, "/") ? "" : "/",
                          entry);
}

struct ps_dirfd_path ps_dirfd_path_join(struct ps_dirfd_path folder, struct ps_arena *arena,
                                        struct ps_error *err, const char *format, ...)
{
    char entry[NAME_MAX + 1];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(entry, sizeof entry, format, arguments);
    va_end(arguments);
    const char *name = folder.path ? join(folder.name, entry, arena, err) : NULL;
    const char *path = name ? join(folder.path, entry, arena, err) : NULL;
    return (struct ps_dirfd_path){.base = folder.base, .path = path, .name = name};
}

static bool get_status(struct ps_dirfd_path at, struct stat *status)
{
    return at.path && fstatat(at.base, at.path, status, 0) == 0;
}

bool ps_dirfd_path_exists(struct ps_dirfd_path at)
{
    return get_status(at, &(struct stat){0});
}

bool ps_dirfd_path_is_folder(struct ps_dirfd_path at)
{
    struct stat status;
    return get_status(at, &status) && S_ISDIR(status.st_mode);
}

bool ps_dirfd_path_is_same_file(struct ps_dirfd_path at, int descriptor)
{
    struct stat named, opened;
    return get_status(at, &named) && fstat(descriptor, &opened) == 0 &&
           named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

const char *ps_folder_current_path(int descriptor, const char *name, struct ps_arena *arena,
                                   struct ps_error *err)
{
    if (ps_dirfd_path_is_same_file(ps_dirfd_path_of(name), descriptor))
        return name;
    char link[32], path[PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if (realpath(link, path) && ps_dirfd_path_is_same_file(ps_dirfd_path_of(path), descriptor))
        return ps_arena_print(arena, err, "%s", path);
    ps_error_set(err, PS_ERROR_FAILED, "the folder %s has been deleted", name);
    return NULL;
}

static int open_with_mode(struct ps_file *file, struct ps_dirfd_path at, int flags, mode_t mode,
                          struct ps_error *err)
{
    *file = (struct ps_file){-1, at.name};
    if (!at.path)
        return -1;
    file->descriptor = openat(at.base, at.path, flags | O_CLOEXEC, mode);
    if (file->descriptor >= 0)
        return 0;
    return ps_fail_errno(err, "%s%s", (flags & O_ACCMODE) == O_RDONLY ? "" : "cannot write ",
                         at.name);
}

int ps_dirfd_path_open(struct ps_file *file, struct ps_dirfd_path at, int flags,
                       struct ps_error *err)
{
    return open_with_mode(file, at, flags, 0666, err);
}

int ps_dirfd_path_open_private(struct ps_file *file, struct ps_dirfd_path at, int flags,
                               struct ps_error *err)
{
    return open_with_mode(file, at, flags, 0600, err);
}

int ps_dirfd_path_read(struct ps_span *bytes, struct ps_arena *arena, struct ps_dirfd_path at,
                       size_t size_max, struct ps_error *err)
{
    struct ps_file file;
    if (ps_dirfd_path_open(&file, at, O_RDONLY | O_NONBLOCK, err) < 0)
        return -1;
    int64_t size = ps_file_size(&file);
    uint8_t *data = NULL;
    if (size < 0 || (uint64_t)size > size_max)
        ps_error_set(err, PS_ERROR_DAMAGED, "%s is damaged: it is not a file of up to %zu bytes",
                     at.name, size_max);
    else
        data = ps_arena_allocate(arena, (size_t)size + 1, 1, err);
    int result = data ? ps_file_read_at(&file, data, (size_t)size, 0, err) : -1;
    ps_file_close(&file);
    *bytes = (struct ps_span){data, (size_t)size};
    return result;
}

int ps_dirfd_path_rename(struct ps_dirfd_path from, struct ps_dirfd_path to)
{
    errno = ENOMEM;
    return from.path && to.path ? renameat(from.base, from.path, to.base, to.path) : -1;
}

int ps_dirfd_path_unlink(struct ps_dirfd_path file)
{
    errno = ENOMEM;
    return file.path ? unlinkat(file.base, file.path, 0) : -1;
}

int ps_dirfd_path_make_folder(struct ps_dirfd_path folder, mode_t mode, struct ps_error *err)
{
    if (!folder.path)
        return -1;
    if (mkdirat(folder.base, folder.path, mode) < 0 && errno != EEXIST)
        return ps_fail_errno(err, "cannot make the folder %s", folder.name);
    return 0;
}

/* By their bytes, where alphasort would follow the locale. */
static int compare_names(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

int ps_dirfd_path_list(struct ps_texts *names, struct ps_arena *arena, struct ps_dirfd_path folder,
                       struct ps_error *err)
{
    if (!folder.path)
        return -1;
    struct dirent **entries;
    int count = scandirat(folder.base, folder.path, &entries, NULL, compare_names), result = 0;
    if (count < 0)
        return ps_fail_errno(err, "%s", folder.name);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (result == 0 && strcmp(name, ".") != 0 && strcmp(name, "..") != 0) {
            name = ps_arena_print(arena, err, "%s", name);
            result = name ? ps_texts_add(names, arena, name, err) : -1;
        }
        free(entries[i]);
    }
    free(entries);
    return result;
}

int ps_dirfd_path_remove_folder(struct ps_dirfd_path folder, struct ps_error *err)
{
    struct ps_arena arena = {0};
    struct ps_texts names = {0};
    int result = ps_dirfd_path_list(&names, &arena, folder, err);
    for (size_t i = 0; result == 0 && i < names.count; i++)
        if (ps_dirfd_path_unlink(ps_dirfd_path_join(folder, &arena, err, "%s", names.items[i])) < 0)
            result = ps_fail_errno(err, "cannot remove %s/%s", folder.name, names.items[i]);
    ps_arena_free(&arena);
    if (result == 0 && unlinkat(folder.base, folder.path, AT_REMOVEDIR) < 0)
        return ps_fail_errno(err, "cannot remove %s", folder.name);
    return result;
}

int ps_dirfd_path_sync(struct ps_dirfd_path folder, struct ps_error *err)
{
    /* It is no error if we may write the folder but not read it, or its file system cannot sync. */
    int descriptor = openat(folder.base, folder.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0)
        return errno == EACCES ? 0 : ps_fail_errno(err, "%s", folder.name);
    bool has_failed = fsync(descriptor) < 0 && errno != EINVAL;
    int result = has_failed ? ps_fail_errno(err, "cannot write %s", folder.name) : 0;
    close(descriptor);
    return result;
}

int ps_replacement_open(struct ps_replacement *r, struct ps_dirfd_path folder, const char *name,
                        struct ps_error *err)
{
    *r = (struct ps_replacement){.file = PS_FILE_CLOSED, .folder = folder};
    r->target = ps_dirfd_path_join(folder, &r->arena, err, "%s", name);
    r->temporary = ps_dirfd_path_join(folder, &r->arena, err, ".%s", name);
    r->temporary.name = r->target.name;
    ps_dirfd_path_unlink(r->temporary);

    /* The file starts private: whoever opened it under looser permissions could go on reading. */
    struct stat old;
    bool replaces = get_status(r->target, &old);
    int flags = O_WRONLY | O_CREAT | O_EXCL;
    if (!r->target.path ||
        open_with_mode(&r->file, r->temporary, flags, replaces ? 0600 : 0666, err) < 0) {
        ps_arena_free(&r->arena);
        return -1;
    }
    if (replaces)
        ps_file_copy_permissions(&r->file, &old);
    return 0;
}

int ps_replacement_close(struct ps_replacement *r, int result, enum ps_durability durability,
                         struct ps_error *err)
{
    if (result == 0 && durability == PS_SYNCED && fsync(r->file.descriptor) < 0)
        result = ps_fail_errno(err, "cannot write %s", r->target.name);
    ps_file_close(&r->file);
    if (result == 0 && ps_dirfd_path_rename(r->temporary, r->target) < 0)
        result = ps_fail_errno(err, "cannot write %s", r->target.name);
    if (result < 0)
        ps_dirfd_path_unlink(r->temporary);
    else if (durability == PS_SYNCED)
        result = ps_dirfd_path_sync(r->folder, err);
    ps_arena_free(&r->arena);
    return result;
}

int ps_dirfd_path_replace(struct ps_dirfd_path folder, const char *name, struct ps_span bytes,
                          enum ps_durability durability, struct ps_error *err)
{
    struct ps_replacement r;
    if (ps_replacement_open(&r, folder, name, err) < 0)
        return -1;
    int result = ps_file_write(&r.file, bytes.data, bytes.size, err);
    return ps_replacement_close(&r, result, durability, err);
}
