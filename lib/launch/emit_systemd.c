/* The files that make the installed systemd units run a job: its job file, its key and drop-ins. */
#include "launch/emit.h"

#include "base/text.h"
#include "launch/absolute_paths.h"
#include "launch/emit_systemd_unit.h"
#include "launch/quote.h"
#include "os/atomic_file.h"
#include "os/thread_pool.h"
#include "runtime/setup/model_zoo.h"

#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define DROP_IN_FILE "systemd/system/%s.d/50-job.conf"
#define NOTICE "# Written by ps-run --emit systemd; see pskit-systemd(7).\n"

struct file {
    const char *name; /* within the output folder */
    const char *path; /* with that folder */
    struct ps_buffer text;
    bool is_key; /* then the text is unused, so that no ordinary buffer holds the key */
};

struct emitter {
    struct ps_deployment *deployment;
    const struct ps_emit_config *config;
    struct ps_systemd_job job;
    struct file *files;
    size_t file_count;
    bool is_for_other_user; /* the job's user is not the one who runs ps-run */
};

static int check_path(const char *path, struct ps_error *err)
{
    char clean[PATH_MAX];
    ps_text_sanitize(clean, sizeof clean, ps_text_span(path));
    if (strcmp(clean, path) == 0)
        return 0;
    return ps_fail_usage(err, "a unit cannot name %s: it is not one line of UTF-8", clean);
}

/* Symbolic links are resolved, as their targets may be invisible in the unit's sandbox. */
static const char *resolve(const struct emitter *e, const char *path, struct ps_error *err)
{
    char resolved[PATH_MAX];
    if (!e->deployment->hosts && realpath(path, resolved))
        path = ps_arena_print(e->deployment->arena, err, "%s", resolved);
    return path && check_path(path, err) == 0 ? path : NULL;
}

static const char *add_input(struct emitter *e, const char *given, struct ps_error *err)
{
    const char *path = given ? resolve(e, given, err) : NULL;
    if (!path || ps_texts_has(&e->job.inputs, path))
        return path;
    struct stat status;
    if (!e->job.user && !e->deployment->hosts && stat(path, &status) == 0 &&
        !(status.st_mode & S_IROTH))
        ps_log_printf(
            e->deployment->log, PS_LOG_WARNING,
            "the job's user cannot read %s; `chmod o+r` it, or give a --dir of its owner's", path);
    return ps_texts_add(&e->job.inputs, e->deployment->arena, path, err) == 0 ? path : NULL;
}

/* Notes the paths in one job option. A list of folders is not rewritten, and RUN@VERSION keeps its
 * version. */
static int add_inputs_of(struct emitter *e, struct ps_setting *item, struct ps_error *err)
{
    struct ps_arena *arena = e->deployment->arena;
    const char *value = item->value, *version = strrchr(ps_path_base(value), '@');
    if (strcmp(item->key, "model-path") == 0) {
        for (value += strspn(value, ":"); *value; value += strspn(value, ":")) {
            size_t size = strcspn(value, ":");
            if (!add_input(e, ps_arena_copy(arena, value, size, err), err))
                return -1;
            value += size;
        }
        return 0;
    }
    if (*value != '/' || !(ps_job_option_is_input(item->key) || strcmp(item->key, "model") == 0))
        return 0;
    if (strcmp(item->key, "init") != 0 || !version || ps_path_exists(value))
        version = value + strlen(value);
    const char *path =
        add_input(e, ps_arena_copy(arena, value, (size_t)(version - value), err), err);
    item->value = path ? ps_arena_print(arena, err, "%s%s", path, version) : NULL;
    return item->value ? 0 : -1;
}

/* Server 0 runs as the run folder's owner, or else as the caller, but never as root. */
static int choose_user(struct emitter *e, struct ps_error *err)
{
    const char *run = e->deployment->options.dir;
    struct stat status;
    uid_t uid = run && !e->deployment->hosts && stat(run, &status) == 0 ? status.st_uid : geteuid();
    if (uid == 0 && run)
        return ps_fail_usage(err,
                             "no job runs as root: give a --dir that another user owns, or none "
                             "for /var/lib/pskit/%s",
                             e->deployment->slug);
    e->is_for_other_user = uid != geteuid();
    if (uid == 0)
        return 0;
    const struct passwd *entry = getpwuid(uid);
    e->job.user = entry ? ps_arena_print(e->deployment->arena, err, "%s", entry->pw_name)
                        : ps_arena_print(e->deployment->arena, err, "%ju", (uintmax_t)uid);
    return e->job.user ? 0 : -1;
}

static bool is_listing(const struct emitter *e)
{
    return strcmp(e->deployment->output, "-") == 0;
}

/* systemd can bind-mount only a folder that exists. */
static const char *make_folder(const struct emitter *e, const char *path, struct ps_error *err)
{
    if (check_path(path, err) < 0 ||
        (!e->deployment->hosts && !is_listing(e) && ps_folder_make(path, err) < 0))
        return NULL;
    return resolve(e, path, err);
}

static int choose_folders(struct emitter *e, struct ps_error *err)
{
    struct ps_deployment *d = e->deployment;
    const char *run = d->options.dir, *tensorboard = ps_settings_find(&d->job, "tensorboard");
    bool has_tensorboard = tensorboard && strcmp(tensorboard, "none") != 0;
    if (has_tensorboard && !e->job.user)
        return ps_fail_usage(err, "a dynamic user cannot write to the folder of --tensorboard; "
                                  "leave that out, or give a --dir of its owner's");
    if (has_tensorboard && e->is_for_other_user && !ps_path_exists(tensorboard))
        return ps_fail_usage(err,
                             "--tensorboard: make %s as %s first; that user could not write to a "
                             "folder that you create",
                             tensorboard, e->job.user);
    ps_settings_remove(&d->job, "dir");
    e->job.run_folder = run ? make_folder(e, run, err) : NULL;
    if (run && !e->job.run_folder)
        return -1;
    if (!has_tensorboard)
        return 0;
    e->job.tensorboard = make_folder(e, tensorboard, err);
    return ps_deployment_set(d, "tensorboard", e->job.tensorboard, err);
}

static int choose_addresses(struct emitter *e, struct ps_error *err)
{
    const char *fallback = e->deployment->hosts ? ":2222" : "127.0.0.1:2222";
    const char *first = e->job.assignment.hosts->name, *at = strrchr(first, '@');
    struct ps_address_parts parts;
    e->job.listen = e->deployment->listen ? e->deployment->listen : fallback;
    if (ps_address_split(&parts, e->job.listen, err) < 0)
        return ps_fail_prefix(err, "--listen");
    if (parts.port == 0)
        return ps_fail_usage(
            err, "--listen needs a port other than 0, so that the other roles can find server 0");
    const char *first_host = at ? at + 1 : first;
    const char *host = ps_host_is_wildcard(parts.host) ? first_host : parts.host;
    e->job.connect =
        ps_arena_print(e->deployment->arena, err, "%s", ps_address_join(host, parts.port).text);
    return e->job.connect ? 0 : -1;
}

/* `name` is within /etc, or NULL after a failure. The text stays in place until the next call. */
static struct ps_buffer *add_file(struct emitter *e, size_t host, const char *name,
                                  struct ps_error *err)
{
    struct ps_arena *arena = e->deployment->arena;
    if (name && e->deployment->hosts)
        name = ps_arena_print(arena, err, "%s/%s", e->job.assignment.hosts[host].name, name);
    const char *path =
        name ? ps_arena_print(arena, err, "%s/%s", e->deployment->output, name) : NULL;
    if (!path || !ps_arena_push(arena, &e->files, &e->file_count, sizeof *e->files, err))
        return NULL;
    struct file *file = &e->files[e->file_count - 1];
    *file = (struct file){name, path, .is_key = ps_text_ends_with(name, ".key")};
    ps_put_print(&file->text, NOTICE);
    return &file->text;
}

static int add_job_file(struct emitter *e, struct ps_error *err)
{
    const struct ps_deployment *d = e->deployment;
    const char *lines = ps_settings_text(&d->job, d->arena, err);
    struct ps_buffer *text =
        add_file(e, 0, ps_arena_print(d->arena, err, "pskit/%s.job", d->slug), err);
    if (!lines || !text)
        return -1;
    ps_put_print(text, "%s\n", lines);
    return ps_buffer_check(text, err);
}

static struct ps_buffer *add_drop_in(struct emitter *e, size_t host, const char *unit,
                                     struct ps_error *err)
{
    const char *name = unit ? ps_arena_print(e->deployment->arena, err, DROP_IN_FILE, unit) : NULL;
    return add_file(e, host, name, err);
}

static int add_host(struct emitter *e, size_t host, struct ps_error *err)
{
    const struct ps_deployment *d = e->deployment;
    struct ps_texts units = {0};
    if (!add_file(e, host, ps_arena_print(d->arena, err, "pskit/%s.key", d->slug), err))
        return -1;
    for (size_t i = 0; i < e->job.assignment.child_count; i++) {
        const struct ps_child *child = &e->job.assignment.children[i];
        if (child->host != host)
            continue;
        const char *tool = ps_role_tool(child->role);
        const char *unit =
            child->index
                ? ps_arena_print(d->arena, err, "%s@%s.%zu.service", tool, d->slug, child->index)
                : ps_arena_print(d->arena, err, "%s@%s.service", tool, d->slug);
        struct ps_buffer *text = add_drop_in(e, host, unit, err);
        if (!text || ps_texts_add(&units, d->arena, unit, err) < 0 ||
            ps_systemd_put_drop_in(text, &e->job, child, err) < 0 || ps_buffer_check(text, err) < 0)
            return -1;
    }
    struct ps_buffer *target =
        add_drop_in(e, host, ps_arena_print(d->arena, err, "pskit@%s.target", d->slug), err);
    if (!target)
        return -1;
    ps_put_print(target, "[Unit]\n");
    for (size_t i = 0; i < units.count; i++)
        ps_put_print(target, "Wants=%s\n", units.items[i]);
    return ps_buffer_check(target, err);
}

/* A unit does not inherit our environment, so PS_MODEL_PATH goes into the job file. With --hosts,
 * only the first host can look for the model. */
static int find_model(const struct emitter *e, struct ps_error *err)
{
    struct ps_deployment *d = e->deployment;
    struct ps_setting folders = {"model-path", getenv("PS_MODEL_PATH")};
    struct ps_model_source model;
    if (d->hosts || !d->options.model)
        return 0;
    if (folders.value && *folders.value && ps_settings_add(&d->job, d->arena, folders, err) < 0)
        return -1;
    return ps_zoo_read(&model, d->arena, d->options.model, &d->options.model_path, err);
}

static int generate(struct emitter *e, struct ps_error *err)
{
    struct ps_deployment *d = e->deployment;
    if (!d->options.model && !d->options.init && !d->options.dir)
        return ps_fail_usage(err, "a new job needs --model");
    if (ps_emit_check(d, err) < 0 || find_model(e, err) < 0 ||
        ps_deployment_make_paths_absolute(d, err) < 0 ||
        ps_host_assignment_make(&e->job.assignment, d, err) < 0 || choose_addresses(e, err) < 0 ||
        choose_user(e, err) < 0)
        return -1;
    for (size_t i = 0; i < d->job.count; i++)
        if (add_inputs_of(e, &d->job.items[i], err) < 0)
            return -1;
    if (choose_folders(e, err) < 0 || add_job_file(e, err) < 0)
        return -1;
    if (!d->role_options.thread_count && d->hosts &&
        d->options.workers > e->job.assignment.host_count)
        ps_log_printf(d->log, PS_LOG_WARNING,
                      "workers that share a host will each take all its cores; give --threads");
    for (size_t host = 0; host < e->job.assignment.host_count; host++)
        if (add_host(e, host, err) < 0)
            return -1;
    return 0;
}

static int list_files(const struct emitter *e, struct ps_error *err)
{
    struct ps_buffer all = {0};
    for (const struct file *file = e->files; file < e->files + e->file_count; file++)
        if (!file->is_key)
            ps_put_print(&all, "%s# %s\n%.*s", all.size ? "\n" : "", file->name,
                         (int)file->text.size, (const char *)file->text.data);
    int result = ps_emit_write(e->deployment, &all, err);
    ps_buffer_free(&all);
    return result;
}

/* The sandbox's user must be able to read the job file, whatever our umask is. */
static int write_file(const struct emitter *e, const struct file *file,
                      const struct ps_shared_key *key, struct ps_error *err)
{
    const char *path = file->path;
    size_t folder_size = (size_t)(ps_path_base(path) - path - 1);
    const char *folder = ps_arena_copy(e->deployment->arena, path, folder_size, err);
    struct ps_atomic_file output;
    mode_t mask = umask(022);
    int result = folder ? ps_folder_make(folder, err) : -1;
    if (result == 0)
        result = ps_atomic_file_open_with_mode(&output, path, file->is_key ? 0600 : 0644, err);
    umask(mask);
    if (result != 0)
        return -1;
    if (!file->is_key)
        result = ps_file_write(&output.file, file->text.data, file->text.size, err);
    else if (fchmod(output.file.descriptor, 0600) < 0)
        result = ps_fail_errno(err, "cannot write %s", path);
    else
        result = ps_shared_key_write(key, &output.file, err);
    return ps_atomic_file_close(&output, result, err);
}

static int write_files(const struct emitter *e, struct ps_error *err)
{
    const struct ps_deployment *d = e->deployment;
    for (const struct file *file = e->files; file < e->files + e->file_count; file++)
        if (!file->is_key && e->config->check_output(e->config->context, file->path) < 0)
            return -1;
    /* Running roles may use the key of an earlier emission, so the first host's key is kept. */
    const struct file *first_key = e->files;
    while (!first_key->is_key)
        first_key++;
    struct ps_shared_key kept = {0};
    bool keeps_key = !ps_deployment_needs_users_key(d) && ps_path_exists(first_key->path);
    int result = keeps_key ? ps_shared_key_load(&kept, first_key->path, d->log, err) : 0;
    for (size_t i = 0; result == 0 && i < e->file_count; i++)
        result = write_file(e, &e->files[i], keeps_key ? &kept : d->key, err);
    ps_shared_key_free(&kept);
    if (result == 0)
        ps_log_printf(
            d->log, PS_LOG_NOTE,
            "with these files in %s/etc, run `systemctl daemon-reload` and `systemctl start "
            "pskit@%s.target`",
            d->hosts ? "each host's " : "", d->slug);
    return result;
}

int ps_emit_systemd(struct ps_deployment *d, const struct ps_emit_config *config,
                    struct ps_error *err)
{
    struct emitter e = {d, config, {d, .core_count = d->hosts ? 0 : ps_core_count()}};
    int result = generate(&e, err);
    if (result == 0)
        result = is_listing(&e) ? list_files(&e, err) : write_files(&e, err);
    for (size_t i = 0; i < e.file_count; i++)
        ps_buffer_free(&e.files[i].text);
    return result;
}
