#include "os/install_paths.h"

#include "os/dirfd_path.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

/* libtool keeps what it links in such a folder until it is installed. */
#define BUILD_FOLDER "/.libs"

/* The paths here are absolute, so dirname shortens each in place. */
static void find_library_folder(char folder[PATH_MAX])
{
    static const char anchor = 0;
    Dl_info library;
    if (dladdr(&anchor, &library) && realpath(library.dli_fname, folder))
        dirname(folder);
    else
        snprintf(folder, PATH_MAX, "%s", PS_LIBRARY_FOLDER);
}

const char *ps_install_tool_path(struct ps_arena *arena, const char *name, struct ps_error *err)
{
    char folder[PATH_MAX];
    if (!realpath("/proc/self/exe", folder))
        return ps_arena_print(arena, err, "%s/%s", PS_TOOL_FOLDER, name);
    if (ps_text_ends_with(dirname(folder), BUILD_FOLDER))
        dirname(folder);
    return ps_arena_print(arena, err, "%s/%s", folder, name);
}

static const char *shipped_folder(struct ps_arena *arena, const char *kind, struct ps_error *err)
{
    char folder[PATH_MAX];
    find_library_folder(folder);
    if (!ps_text_ends_with(folder, BUILD_FOLDER))
        return ps_arena_print(arena, err, "%s/%ss", PS_DATA_FOLDER, kind);
    return ps_arena_print(arena, err, "%s/share/%ss", dirname(dirname(folder)), kind);
}

static int add_folders(struct ps_texts *all, struct ps_arena *arena, const char *list,
                       struct ps_error *err)
{
    char *rest = ps_arena_print(arena, err, "%s", list);
    if (!rest)
        return -1;
    while (rest) {
        const char *folder = strsep(&rest, ":");
        if (*folder && !ps_path_is_folder(folder))
            return ps_fail(err, "%s, on the search path, is not a folder", folder);
        if (*folder && ps_texts_add(all, arena, folder, err) < 0)
            return -1;
    }
    return 0;
}

static void list_names(struct ps_arena *arena, const struct ps_texts *folders,
                       const char *extension, struct ps_error *err)
{
    struct ps_texts names = {0};
    struct ps_error ignored;
    for (size_t i = 0; i < folders->count; i++)
        if (ps_dirfd_path_list(&names, arena, ps_dirfd_path_of(folders->items[i]), &ignored) < 0)
            break;
    const char *separator = "; known are ";
    for (size_t i = 0; i < names.count; i++) {
        int size = (int)strlen(names.items[i]) - (int)strlen(extension);
        if (ps_text_ends_with(names.items[i], extension)) {
            ps_error_append(err, "%s%.*s", separator, size, names.items[i]);
            separator = ", ";
        }
    }
}

const char *ps_install_find_file(struct ps_arena *arena, const char *kind, const char *name,
                                 const struct ps_texts *folders, struct ps_error *err)
{
    const char *extension = ps_arena_print(arena, err, ".%s", kind);
    const char *shipped = extension ? shipped_folder(arena, kind, err) : NULL;
    if (!shipped)
        return NULL;
    if (strchr(name, '/') || ps_text_ends_with(name, extension))
        return name;
    struct ps_texts all = {0};
    for (size_t i = 0; i < folders->count; i++)
        if (add_folders(&all, arena, folders->items[i], err) < 0)
            return NULL;
    if (ps_texts_add(&all, arena, shipped, err) < 0)
        return NULL;
    for (size_t i = 0; i < all.count; i++) {
        const char *path = ps_arena_print(arena, err, "%s/%s%s", all.items[i], name, extension);
        if (!path || ps_path_exists(path))
            return path;
    }
    if (ps_path_exists(name) && !ps_path_is_folder(name))
        return name;
    ps_error_set(err, PS_ERROR_FAILED, "there is no %s or file named `%s`", kind, name);
    list_names(arena, &all, extension, err);
    return NULL;
}

static const char *find_module(char path[PATH_MAX], const char *name)
{
    find_library_folder(path);
    snprintf(path + strlen(path), PATH_MAX - strlen(path), "/%s.so", name);
    return path;
}

bool ps_install_has_module(const char *name)
{
    char path[PATH_MAX];
    return ps_path_exists(find_module(path, name));
}

const void *ps_install_load_module(const char *name, const char *symbol, struct ps_error *err)
{
    char path[PATH_MAX];
    void *module = dlopen(find_module(path, name), RTLD_NOW | RTLD_LOCAL);
    const void *found = module ? dlsym(module, symbol) : NULL;
    if (!found)
        ps_error_set(err, PS_ERROR_FAILED, "cannot load the %s module: %s", name, dlerror());
    return found;
}
