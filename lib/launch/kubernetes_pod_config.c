#include "launch/kubernetes_pod.h"

#include "launch/quote.h"
#include "os/file.h"
#include "runtime/setup/model_zoo.h"

#include <stdlib.h>

#define USUAL_IMAGE "pskit:" PS_VERSION
#define GIB ((uint64_t)1 << 30)

enum { OBJECT_NAME_SIZE_MAX = 253, CONFIG_MAP_SIZE_MAX = 1000000 };

static int check_object_name(const char *option, const char *name, struct ps_error *err)
{
    bool is_sound = strlen(name) <= OBJECT_NAME_SIZE_MAX;
    for (const char *part = name; is_sound; part++) {
        size_t size = strspn(part, "abcdefghijklmnopqrstuvwxyz0123456789-");
        is_sound = size > 0 && part[0] != '-' && part[size - 1] != '-';
        if (*(part += size) != '.')
            is_sound = is_sound && !*part;
        if (is_sound && !*part)
            return 0;
    }
    return ps_fail_usage(err,
                         "--%s: `%s` is no name in Kubernetes, which takes small letters and "
                         "digits, with - or . between them",
                         option, name);
}

static int check_image(const char *option, const char *image, struct ps_error *err)
{
    return *image && !strpbrk(image, " \t\r\n") && ps_text_is_utf8(image)
               ? 0
               : ps_fail_usage(err, "--%s: `%s` is no image's name", option, image);
}

static int fill_in_config(struct ps_pods *p, struct ps_error *err)
{
    const struct ps_deployment *d = p->deployment;
    struct ps_emit_config *t = &p->config;
    if (t->secret && t->key)
        return ps_fail_usage(err, "--secret names a Secret that exists, and --key-file makes one");
    if (t->volume && t->volume_size)
        return ps_fail_usage(
            err, "--volume names a claim that exists, and --volume-size is for a new one");
    const char *ours = t->image ? t->image : d->gpu_count ? USUAL_IMAGE "-cuda" : USUAL_IMAGE;
    t->worker_image = t->worker_image ? t->worker_image : ours;
    /* The side-car is ours even where the workers are not. */
    p->evaluator_image = t->worker_command ? ours : t->worker_image;
    t->image = t->image ? t->image : USUAL_IMAGE;
    t->server_memory_size = t->server_memory_size ? t->server_memory_size : 2 * GIB;
    t->worker_memory_size = t->worker_memory_size ? t->worker_memory_size : 4 * GIB;
    if (!t->volume && !t->volume_size)
        t->volume_size = 10 * GIB;
    if ((!t->secret && !(t->secret = ps_arena_print(d->arena, err, "%s-key", d->slug))) ||
        (!t->volume && !(t->volume = ps_arena_print(d->arena, err, "%s-run", d->slug))))
        return -1;
    return check_image("image", t->image, err) < 0 ||
                   check_image("worker-image", t->worker_image, err) < 0 ||
                   check_object_name("secret", t->secret, err) < 0
               ? -1
               : check_object_name("volume", t->volume, err);
}

static bool is_within(const char *path, const char *folder)
{
    size_t size = strlen(folder);
    while (size > 0 && folder[size - 1] == '/')
        size--;
    return strncmp(path, folder, size) == 0 && (!path[size] || path[size] == '/');
}

static const struct ps_volume_mount *find_mount(const struct ps_pods *p, const char *path)
{
    for (size_t i = 0; i < p->mount_count; i++)
        if (is_within(path, p->mounts[i].folder))
            return &p->mounts[i];
    return NULL;
}

/* A volume at such a place would hide what the pod needs. */
static int check_mount_point(const char *option, const char *folder, struct ps_error *err)
{
    static const char *const needed[] = {PS_POD_WORK_FOLDER, PS_POD_MODEL_FOLDER, "/tmp",
                                         "/usr/bin", "/run/secrets"};
    if (*folder != '/' || !ps_text_is_utf8(folder))
        return ps_fail_usage(err, "--%s: expected a folder from /, in UTF-8", option);
    for (size_t i = 0; i < PS_COUNT_OF(needed); i++)
        if (is_within(needed[i], folder))
            return ps_fail_usage(err, "--%s: a volume at %s would hide the pod's %s", option,
                                 folder, needed[i]);
    return 0;
}

static int read_mounts(struct ps_pods *p, struct ps_error *err)
{
    struct ps_arena *arena = p->deployment->arena;
    for (size_t i = 0; i < p->config.mounts.count; i++) {
        const char *given = p->config.mounts.items[i], *equals = strchr(given, '=');
        if (!equals)
            return ps_fail_usage(err, "--mount: expected CLAIM=FOLDER, not `%s`", given);
        struct ps_volume_mount mount = {ps_arena_copy(arena, given, (size_t)(equals - given), err),
                                        equals + 1};
        if (!mount.claim || check_object_name("mount", mount.claim, err) < 0 ||
            check_mount_point("mount", mount.folder, err) < 0)
            return -1;
        if (find_mount(p, mount.folder))
            return ps_fail_usage(err, "--mount: %s is within an earlier one", mount.folder);
        if (strcmp(mount.claim, p->config.volume) == 0)
            return ps_fail_usage(err, "--mount: %s is the run's volume, which is at %s",
                                 mount.claim, PS_POD_WORK_FOLDER);
        if (!ps_arena_push(arena, &p->mounts, &p->mount_count, sizeof mount, err))
            return -1;
        p->mounts[p->mount_count - 1] = mount;
    }
    return 0;
}

/* Wherever the run folder is, it is on the run's volume. */
static int place_run(struct ps_pods *p, struct ps_error *err)
{
    struct ps_deployment *d = p->deployment;
    if (!d->options.dir && ps_deployment_set(d, "dir", d->slug, err) < 0)
        return -1;
    const char *run = d->options.dir;
    const char *marked = ps_arena_print(d->arena, err, "/%s/", run);
    if (!marked)
        return -1;
    if (strstr(marked, "/../"))
        return ps_fail_usage(err, "--dir %s: `..` may lead off the run's volume", run);
    if (find_mount(p, run))
        return ps_fail_usage(err, "--dir %s is on a --mount, which is read-only; see --volume",
                             run);
    p->mounts_run = *run == '/' && !is_within(run, PS_POD_WORK_FOLDER);
    return p->mounts_run ? check_mount_point("dir", run, err) : 0;
}

static void warn_of_unseen(const struct ps_pods *p, const char *option, const char *path)
{
    if (!path || ps_path_is_url(path) || find_mount(p, path))
        return;
    const struct ps_log *log = p->settled.log;
    if (*path == '/' && !is_within(path, PS_POD_WORK_FOLDER))
        ps_log_say(log, PS_LOG_WARNING, "--%s %s is on no --mount, so it must be in the image",
                   option, path);
    else if (p->config.volume_size)
        ps_log_say(log, PS_LOG_WARNING,
                   "--%s %s is on the run's volume, which starts empty; see --volume and --mount",
                   option, path);
}

/* A model of the user's travels as a ConfigMap, so that it takes no image of the user's. */
static int pack_model(struct ps_pods *p, struct ps_error *err)
{
    struct ps_deployment *d = p->deployment;
    const struct ps_job_options *o = &d->options;
    struct ps_model_source model;
    bool has_own_folders = o->model_path.count > 0 || getenv("PS_MODEL_PATH");
    ps_settings_remove(&d->job, "model-path");
    if (!o->model)
        return 0;
    if (ps_zoo_read(&model, d->arena, o->model, &o->model_path, err) < 0)
        return -1;
    if (model.name != o->model && !has_own_folders)
        return 0;
    if (strlen(model.text) > CONFIG_MAP_SIZE_MAX)
        return ps_fail(err, "%s has more than the %d bytes that fit a ConfigMap", o->model,
                       CONFIG_MAP_SIZE_MAX);
    p->model_text = model.text;
    return ps_deployment_set(
        d, "model", ps_arena_print(d->arena, err, PS_POD_MODEL_FOLDER "/%s.model", d->slug), err);
}

static int find_metrics_port(struct ps_pods *p, struct ps_error *err)
{
    struct ps_address address = ps_job_options_prometheus(&p->deployment->options);
    struct ps_address_parts parts;
    if (!*address.text)
        return 0;
    if (ps_address_split(&parts, address.text, err) < 0)
        return ps_fail_within(err, "--prometheus");
    if (parts.port == PS_POD_PORT)
        return ps_fail_usage(err, "--prometheus: port %d is the servers' own", PS_POD_PORT);
    p->metrics_port = ps_host_is_wildcard(parts.host) ? parts.port : 0;
    return 0;
}

int ps_pods_plan(struct ps_pods *p, struct ps_error *err)
{
    const struct ps_job_options *o = &p->deployment->options;
    if (ps_emit_prepare(&p->settled, p->deployment, &p->config, err) < 0 ||
        fill_in_config(p, err) < 0 || read_mounts(p, err) < 0 || place_run(p, err) < 0 ||
        pack_model(p, err) < 0 || find_metrics_port(p, err) < 0)
        return -1;
    for (size_t i = 0; i < o->train.count; i++)
        warn_of_unseen(p, "train", o->train.items[i]);
    for (size_t i = 0; i < o->valid.count; i++)
        warn_of_unseen(p, "valid", o->valid.items[i]);
    warn_of_unseen(p, "init", o->init);
    return 0;
}
