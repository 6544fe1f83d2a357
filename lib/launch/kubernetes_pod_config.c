/* Validates the Kubernetes options, and chooses the pods' images, volumes and ports. */
#include "launch/kubernetes_pod.h"

#include "launch/quote.h"
#include "os/file.h"
#include "runtime/setup/model_zoo.h"

#include <fnmatch.h>
#include <stdlib.h>

#define DEFAULT_IMAGE "pskit:" PS_VERSION
#define GIB ((uint64_t)1 << 30)

enum { OBJECT_NAME_SIZE_MAX = 253, CONFIG_MAP_SIZE_MAX = 1000000 };

/* A DNS subdomain, as RFC 1123 defines it. */
static int check_object_name(const char *option, const char *name, struct ps_error *err)
{
    bool is_plain = !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-.")];
    bool has_bad_label = fnmatch("@(|[-.]*|*[-.]|*.[-.]*|*-.*)", name, FNM_EXTMATCH) == 0;
    if (is_plain && !has_bad_label && strlen(name) <= OBJECT_NAME_SIZE_MAX)
        return 0;
    return ps_fail_usage(err,
                         "--%s: `%s` is not a valid Kubernetes name; use lowercase letters and "
                         "digits, with - or . between them",
                         option, name);
}

static int check_image(const char *option, const char *image, struct ps_error *err)
{
    if (*image && !strpbrk(image, " \t\r\n") && ps_text_is_utf8(image))
        return 0;
    return ps_fail_usage(err, "--%s: `%s` is not a valid image name", option, image);
}

static int fill_in_config(struct ps_pods *p, struct ps_error *err)
{
    const struct ps_deployment *d = p->deployment;
    struct ps_emit_config *c = &p->config;
    if (c->secret && d->key_file)
        return ps_fail_usage(err, "--secret names a Secret that exists, and --key-file makes one");
    if (c->volume && c->volume_size)
        return ps_fail_usage(
            err, "--volume names a claim that exists, and --volume-size is for a new one");
    const char *default_image = d->gpu_count ? DEFAULT_IMAGE "-cuda" : DEFAULT_IMAGE;
    const char *compute_image = c->image ? c->image : default_image;
    const char *server_image = c->image ? c->image : DEFAULT_IMAGE;
    const char *worker_image = c->worker_image ? c->worker_image : compute_image;
    p->images[PS_ROLE_CHIEF] = p->images[PS_ROLE_SERVER] = server_image;
    p->images[PS_ROLE_WORKER] = worker_image;
    /* The evaluator runs ps-eval, which the image of a custom worker may lack. */
    p->images[PS_ROLE_EVALUATOR] = d->worker_command ? compute_image : worker_image;
    c->server_memory_size = c->server_memory_size ? c->server_memory_size : 2 * GIB;
    c->worker_memory_size = c->worker_memory_size ? c->worker_memory_size : 4 * GIB;
    if (!c->volume && !c->volume_size)
        c->volume_size = 10 * GIB;
    c->secret = c->secret ? c->secret : ps_arena_print(d->arena, err, "%s-key", d->slug);
    c->volume = c->volume ? c->volume : ps_arena_print(d->arena, err, "%s-run", d->slug);
    if (!c->secret || !c->volume || check_image("image", server_image, err) < 0 ||
        check_image("worker-image", worker_image, err) < 0 ||
        check_object_name("secret", c->secret, err) < 0)
        return -1;
    return check_object_name("volume", c->volume, err);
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

/* A volume must not hide a folder that the pod needs. */
static int check_mount_point(const char *option, const char *folder, struct ps_error *err)
{
    static const char *const needed[] = {PS_POD_WORK_FOLDER, PS_POD_MODEL_FOLDER, "/tmp",
                                         "/usr/bin", "/run/secrets"};
    if (*folder != '/' || !ps_text_is_utf8(folder))
        return ps_fail_usage(err, "--%s: expected an absolute path, in UTF-8", option);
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
            return ps_fail_usage(err, "--mount: %s is within an earlier mount point", mount.folder);
        if (strcmp(mount.claim, p->config.volume) == 0)
            return ps_fail_usage(err, "--mount: %s is the run's volume, which is at %s",
                                 mount.claim, PS_POD_WORK_FOLDER);
        if (PS_ARENA_APPEND(arena, p->mounts, p->mount_count, mount, err) < 0)
            return -1;
    }
    return 0;
}

/* Wherever the run folder is, it is on the run's volume. */
static int place_run_folder(struct ps_pods *p, struct ps_error *err)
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

static void warn_if_unmounted(const struct ps_pods *p, const char *option, const char *path)
{
    if (!path || ps_path_is_url(path) || find_mount(p, path))
        return;
    const struct ps_log *log = p->deployment->log;
    if (*path == '/' && !is_within(path, PS_POD_WORK_FOLDER))
        ps_log_printf(log, PS_LOG_WARNING, "--%s %s is on no --mount, so it must be in the image",
                      option, path);
    else if (p->config.volume_size)
        ps_log_printf(
            log, PS_LOG_WARNING,
            "--%s %s is on the run's volume, which starts empty; see --volume and --mount", option,
            path);
}

/* A user's model file goes into a ConfigMap, so that the user need not build an image. */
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
        return ps_fail_prefix(err, "--prometheus");
    if (parts.port == PS_POD_PORT)
        return ps_fail_usage(err, "--prometheus: port %d is already used by the parameter servers",
                             PS_POD_PORT);
    p->metrics_port = ps_host_is_wildcard(parts.host) ? parts.port : 0;
    return 0;
}

int ps_pods_plan(struct ps_pods *p, struct ps_error *err)
{
    const struct ps_job_options *o = &p->deployment->options;
    if (ps_emit_prepare(p->deployment, err) < 0 || fill_in_config(p, err) < 0 ||
        read_mounts(p, err) < 0 || place_run_folder(p, err) < 0 || pack_model(p, err) < 0 ||
        find_metrics_port(p, err) < 0)
        return -1;
    for (size_t i = 0; i < o->train.count; i++)
        warn_if_unmounted(p, "train", o->train.items[i]);
    for (size_t i = 0; i < o->valid.count; i++)
        warn_if_unmounted(p, "valid", o->valid.items[i]);
    warn_if_unmounted(p, "init", o->init);
    return 0;
}
