#include "runtime/setup/model_zoo.h"

#include "os/install_paths.h"

#include <stdlib.h>

const char *ps_zoo_find(struct ps_arena *arena, const char *name, const struct ps_texts *folders,
                        struct ps_error *err)
{
    struct ps_texts all = {0};
    const char *more = getenv("PS_MODEL_PATH");
    for (size_t i = 0; i < folders->count; i++)
        if (ps_texts_add(&all, arena, folders->items[i], err) < 0)
            return NULL;
    if (more && ps_texts_add(&all, arena, more, err) < 0)
        return NULL;
    return ps_install_find_file(arena, "model", name, &all, err);
}

int ps_zoo_read(struct ps_model_source *source, struct ps_arena *arena, const char *name,
                const struct ps_texts *folders, struct ps_error *err)
{
    const char *path = ps_zoo_find(arena, name, folders, err);
    if (!path)
        return -1;
    /* Checkpoints keep this name, and should not tell where pskit is installed. */
    source->name = path == name ? name : ps_path_base(path);
    source->text = ps_file_read_text(arena, path, PS_MODEL_TEXT_MAX, err);
    return source->text ? 0 : -1;
}

bool ps_zoo_is_shipped(struct ps_arena *arena, const char *name, const struct ps_texts *folders)
{
    struct ps_error ignored;
    const char *found = ps_zoo_find(arena, name, folders, &ignored);
    const char *shipped =
        ps_install_find_file(arena, "model", name, &(struct ps_texts){0}, &ignored);
    return found && shipped && found != name && strcmp(found, shipped) == 0;
}

struct ps_model_source ps_manifest_model(const struct ps_manifest *manifest)
{
    return (struct ps_model_source){manifest->model_name, manifest->model_text,
                                    manifest->model_parameters};
}
