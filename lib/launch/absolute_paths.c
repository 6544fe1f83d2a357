#include "launch/absolute_paths.h"

#include "base/text.h"
#include "runtime/setup/model_zoo.h"

bool ps_job_option_is_input(const char *key)
{
    return strcmp(key, "train") == 0 || strcmp(key, "valid") == 0 || strcmp(key, "init") == 0;
}

const char *ps_absolute_path(const char *path, const char *folder, struct ps_arena *arena,
                             struct ps_error *err)
{
    bool is_relative = *path != '/' && strcmp(path, "-") != 0 && !ps_path_is_url(path);
    return folder && is_relative ? ps_arena_print(arena, err, "%s/%s", folder, path)
                                 : ps_path_absolute(arena, path, err);
}

static const char *absolute_list(const char *list, const char *folder, struct ps_arena *arena,
                                 struct ps_error *err)
{
    char *rest = ps_arena_print(arena, err, "%s", list);
    const char *all = rest ? "" : NULL;
    while (all && rest) {
        const char *path = strsep(&rest, ":");
        path = *path ? ps_absolute_path(path, folder, arena, err) : path;
        if (!path)
            return NULL;
        all = ps_arena_print(arena, err, "%s%s%s", all, path, rest ? ":" : "");
    }
    return all;
}

/* As in ps_install_find_file, a bare name means a file only if the search path has no such model.
 */
static const char *absolute_model(const char *name, const struct ps_texts *model_path,
                                  const char *folder, struct ps_arena *arena, struct ps_error *err)
{
    const char *path = ps_absolute_path(name, folder, arena, err);
    if (!path || strchr(name, '/') || ps_text_ends_with(name, ".model"))
        return path;
    if (!ps_path_is_file(path))
        return name;
    struct ps_model_source found;
    bool is_known = ps_zoo_read(&found, arena, name, model_path, &(struct ps_error){0}) == 0 &&
                    strcmp(found.name, name) != 0;
    return is_known ? name : path;
}

int ps_absolute_job_paths(struct ps_settings *job, const char *folder, struct ps_arena *arena,
                          struct ps_error *err)
{
    struct ps_texts model_path = {0};
    for (size_t i = 0; i < job->count; i++) {
        struct ps_setting *item = &job->items[i];
        if (strcmp(item->key, "model-path") != 0)
            continue;
        item->value = absolute_list(item->value, folder, arena, err);
        if (!item->value || ps_texts_add(&model_path, arena, item->value, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < job->count; i++) {
        struct ps_setting *item = &job->items[i];
        if (strcmp(item->key, "model") == 0)
            item->value = absolute_model(item->value, &model_path, folder, arena, err);
        else if (ps_job_option_is_input(item->key) || strcmp(item->key, "dir") == 0 ||
                 (strcmp(item->key, "tensorboard") == 0 && strcmp(item->value, "none") != 0))
            item->value = ps_absolute_path(item->value, folder, arena, err);
        if (!item->value)
            return -1;
    }
    return 0;
}
