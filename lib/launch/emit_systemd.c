#include "launch/emit_systemd.h"

#include "base/text.h"
#include "launch/emit.h"
#include "launch/emit_systemd_unit.h"
#include "launch/quote.h"
#include "os/output.h"
#include "os/pool.h"
#include "runtime/setup/model_zoo.h"

#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define NOTICE "# Written by ps-run --emit systemd; see pskit-systemd(7).\n"

struct file {
    const char *path; /* within the output */
    const char *text; /* NULL for the key */
};

struct emitter {
    struct ps_deployment *deployment;
    struct ps_systemd_config config;
    struct ps_systemd_job job;
    struct file *files;
    size_t file_count;
    bool is_for_another; /* user than the one who asks */
};

static int check_path(const char *path, struct ps_error *err)
{
    char clean[PATH_MAX];
    ps_text_scrub(clean, sizeof clean, ps_text_span(path));
    return strcmp(clean, path) == 0
               ? 0
               : ps_fail_usage(err, "a unit cannot name %s: it is not one line of UTF-8", clean);
}

/* In the sandbox, a link may lead to where nothing can be seen. */
static const char *resolve(const struct emitter *e, const char *path, struct ps_error *err)
{
    char real[PATH_MAX];
    if (!e->config.hosts && realpath(path, real))
        path = ps_arena_print(e->deployment->arena, err, "%s", real);
    return path && check_path(path, err) == 0 ? path : NULL;
}

static const char *add_input(struct emitter *e, const char *given, struct ps_error *err)
{
    struct ps_texts *inputs = &e->job.inputs;
    const char *path = given ? resolve(e, given, err) : NULL;
    if (path && ps_texts_has(inputs, path))
        return path;
    struct stat status;
    if (path && !e->job.user && !e->config.hosts && stat(path, &status) == 0 &&
        !(status.st_mode & S_IROTH))
        ps_log_say(e->deployment->config->log, PS_LOG_WARNING,
                   "the job's user cannot read %s; `chmod o+r` it, or give a --dir of its owner's",
                   path);
    return path && ps_texts_add(inputs, e->deployment->arena, path, err) == 0 ? path : NULL;
}

/* A list of folders, and a RUN@VERSION, stay as they are written. */
static int add_inputs_of(struct emitter *e, struct ps_setting *item, struct ps_error *err)
{
    struct ps_arena *arena = e->deployment->arena;
    const char *value = item->value, *version = strrchr(ps_path_base(value), '@');
    if (strcmp(item->key, "model-path") == 0) {
        for (size_t size; *value; value += size + (value[size] == ':'))
            if ((size = strcspn(value, ":")) > 0 &&
                !add_input(e, ps_arena_copy(arena, value, size, err), err))
                return -1;
        return 0;
    }
    bool is_init = strcmp(item->key, "init") == 0;
    if (*value != '/' || !(is_init || strcmp(item->key, "train") == 0 ||
                           strcmp(item->key, "valid") == 0 || strcmp(item->key, "model") == 0))
        return 0;
    if (!is_init || !version || ps_path_exists(value))
        return (item->value = add_input(e, value, err)) ? 0 : -1;
    const char *run =
        add_input(e, ps_arena_copy(arena, value, (size_t)(version - value), err), err);
    return run && (item->value = ps_arena_print(arena, err, "%s%s", run, version)) ? 0 : -1;
}

/* Server 0 is whoever owns the run folder, or else whoever asks, but never root. */
static int choose_user(struct emitter *e, struct ps_error *err)
{
    const char *run = e->deployment->options.dir;
    struct stat status;
    uid_t uid = run && !e->config.hosts && stat(run, &status) == 0 ? status.st_uid : geteuid();
    if (uid == 0 && run)
        return ps_fail_usage(err,
                             "no job runs as root: give a --dir that another user owns, or none "
                             "for /var/lib/pskit/%s",
                             e->deployment->slug);
    e->is_for_another = uid != geteuid();
    const struct passwd *entry = uid ? getpwuid(uid) : NULL;
    if (uid != 0)
        e->job.user = entry ? ps_arena_print(e->deployment->arena, err, "%s", entry->pw_name)
                            : ps_arena_print(e->deployment->arena, err, "%ju", (uintmax_t)uid);
    return uid == 0 || e->job.user ? 0 : -1;
}

static bool is_listing(const struct emitter *e)
{
    return strcmp(e->deployment->output, "-") == 0;
}

/* systemd binds only a folder that is there. */
static const char *make_folder(const struct emitter *e, const char *path, struct ps_error *err)
{
    if (check_path(path, err) < 0 ||
        (!e->config.hosts && !is_listing(e) && ps_folder_make(path, err) < 0))
        return NULL;
    return resolve(e, path, err);
}

static int choose_folders(struct emitter *e, struct ps_error *err)
{
    struct ps_deployment *d = e->deployment;
    const char *run = d->options.dir, *board = ps_settings_find(&d->job, "tensorboard");
    bool has_board = board && strcmp(board, "none") != 0;
    if (has_board && !e->job.user)
        return ps_fail_usage(err, "a dynamic user cannot write to the folder of --tensorboard; "
                                  "leave that out, or give a --dir of its owner's");
    if (has_board && e->is_for_another && !ps_path_exists(board))
        return ps_fail_usage(
            err, "--tensorboard: make %s as %s, who could not write to a folder that is made now",
            board, e->job.user);
    ps_settings_remove(&d->job, "dir");
    if (run && !(e->job.run = make_folder(e, run, err)))
        return -1;
    return has_board
               ? ps_deployment_set(d, "tensorboard", e->job.board = make_folder(e, board, err), err)
               : 0;
}

static int choose_addresses(struct emitter *e, struct ps_error *err)
{
    const char *given = e->deployment->config->listen;
    const char *first = e->job.plan.hosts->name, *at = strrchr(first, '@');
    struct ps_address_parts parts;
    e->job.listen = given ? given : e->config.hosts ? ":2222" : "127.0.0.1:2222";
    if (ps_address_split(&parts, e->job.listen, err) < 0)
        return ps_fail_within(err, "--listen");
    if (parts.port == 0)
        return ps_fail_usage(err, "--listen needs a port other than 0, for the roles to find");
    const char *host = ps_host_is_wildcard(parts.host) ? (at ? at + 1 : first) : parts.host;
    e->job.connect =
        ps_arena_print(e->deployment->arena, err, "%s", ps_address_join(host, parts.port).text);
    return e->job.connect ? 0 : -1;
}

/* It takes the text over. path is within /etc, and NULL after a failure. */
static int add_file(struct emitter *e, size_t host, const char *path, struct ps_buffer *text,
                    struct ps_error *err)
{
    struct ps_arena *arena = e->deployment->arena;
    struct file file = {path};
    if (path && e->config.hosts)
        file.path = ps_arena_print(arena, err, "%s/%s", e->job.plan.hosts[host].name, path);
    if (text && file.path && ps_buffer_check(text, err) == 0)
        file.text = ps_arena_copy(arena, text->data, text->size, err);
    if (text)
        ps_buffer_free(text);
    if (!file.path || (text && !file.text) ||
        !ps_arena_push(arena, &e->files, &e->file_count, sizeof file, err))
        return -1;
    e->files[e->file_count - 1] = file;
    return 0;
}

static int add_job_file(struct emitter *e, struct ps_error *err)
{
    const struct ps_deployment *d = e->deployment;
    const char *lines = ps_settings_text(&d->job, d->arena, err);
    struct ps_buffer text = {0};
    if (!lines)
        return -1;
    ps_put_print(&text, NOTICE "%s\n", lines);
    return add_file(e, 0, ps_arena_print(d->arena, err, "pskit/%s.job", d->slug), &text, err);
}

static const char *drop_in_path(const struct emitter *e, const char *unit, struct ps_error *err)
{
    return unit ? ps_arena_print(e->deployment->arena, err, "systemd/system/%s.d/50-job.conf", unit)
                : NULL;
}

static int add_host(struct emitter *e, size_t host, struct ps_error *err)
{
    const struct ps_deployment *d = e->deployment;
    struct ps_buffer target = {0};
    int result =
        add_file(e, host, ps_arena_print(d->arena, err, "pskit/%s.key", d->slug), NULL, err);
    ps_put_print(&target, NOTICE "[Unit]\n");
    for (size_t i = 0; result == 0 && i < e->job.plan.child_count; i++) {
        if (e->job.plan.seats[i].host != host)
            continue;
        struct ps_buffer text = {0};
        const char *unit = ps_systemd_unit_name(&e->job, i, err);
        ps_put_print(&text, NOTICE);
        bool is_whole = unit && ps_systemd_put_drop_in(&text, &e->job, i, err) == 0;
        ps_put_print(&target, "Wants=%s\n", is_whole ? unit : "");
        result = add_file(e, host, is_whole ? drop_in_path(e, unit, err) : NULL, &text, err);
    }
    const char *unit =
        result == 0 ? ps_arena_print(d->arena, err, "pskit@%s.target", d->slug) : NULL;
    return add_file(e, host, drop_in_path(e, unit, err), &target, err);
}

/* A unit has none of our environment. With hosts, the model is the first one's to find. */
static int find_model(const struct emitter *e, struct ps_error *err)
{
    struct ps_deployment *d = e->deployment;
    struct ps_setting folders = {"model-path", getenv("PS_MODEL_PATH")};
    struct ps_model_source model;
    if (e->config.hosts || !d->options.model)
        return 0;
    if (folders.value && *folders.value && ps_settings_add(&d->job, d->arena, folders, err) < 0)
        return -1;
    return ps_zoo_read(&model, d->arena, d->options.model, &d->options.model_path, err);
}

static int draft(struct emitter *e, struct ps_error *err)
{
    struct ps_deployment *d = e->deployment;
    if (!d->options.model && !d->options.init && !d->options.dir)
        return ps_fail_usage(err, "a new job needs --model");
    if (ps_emit_check(d, &(struct ps_emit_config){0}, err) < 0 || find_model(e, err) < 0 ||
        ps_deployment_make_paths_absolute(d, err) < 0 ||
        ps_host_assignment_make(&e->job.plan, d, e->config.hosts, err) < 0 ||
        choose_addresses(e, err) < 0 || choose_user(e, err) < 0)
        return -1;
    for (size_t i = 0; i < d->job.count; i++)
        if (add_inputs_of(e, &d->job.items[i], err) < 0)
            return -1;
    if (choose_folders(e, err) < 0 || add_job_file(e, err) < 0)
        return -1;
    if (!d->config->thread_count && e->config.hosts && d->options.workers > e->job.plan.host_count)
        ps_log_say(d->config->log, PS_LOG_WARNING,
                   "workers that share a host will each take all its cores; give --threads");
    for (size_t host = 0; host < e->job.plan.host_count; host++)
        if (add_host(e, host, err) < 0)
            return -1;
    return 0;
}

static int list_files(const struct emitter *e, struct ps_error *err)
{
    struct ps_buffer all = {0};
    for (const struct file *file = e->files; file < e->files + e->file_count; file++)
        if (file->text)
            ps_put_print(&all, "%s# %s\n%s", all.size ? "\n" : "", file->path, file->text);
    return ps_deployment_write(e->deployment, &all, err);
}

/* The sandbox's user must be able to read the job file, whatever our umask is. */
static int write_file(const struct emitter *e, const struct file *file, const struct ps_key *key,
                      struct ps_error *err)
{
    struct ps_arena *arena = e->deployment->arena;
    const char *path = ps_arena_print(arena, err, "%s/%s", e->deployment->output, file->path);
    const char *folder =
        path ? ps_arena_copy(arena, path, (size_t)(ps_path_base(path) - path - 1), err) : NULL;
    struct ps_output output;
    mode_t mask = umask(022);
    int result = folder ? ps_folder_make(folder, err) : -1;
    result = result < 0 ? -1 : ps_output_open_anew(&output, path, file->text ? 0644 : 0600, err);
    umask(mask);
    if (result < 0)
        return -1;
    if (!file->text && fchmod(output.file.descriptor, 0600) < 0)
        result = ps_fail_errno(err, "cannot write %s", path);
    else
        result = file->text ? ps_file_write(&output.file, file->text, strlen(file->text), err)
                            : ps_key_write(key, &output.file, err);
    return ps_output_close(&output, result, err);
}

/* The first key among the files is the first host's. */
static int recall_key(const struct emitter *e, struct ps_key *key, struct ps_error *err)
{
    const struct ps_deployment *d = e->deployment;
    const struct file *file = e->files;
    while (file->text)
        file++;
    const char *path = ps_arena_print(d->arena, err, "%s/%s", d->output, file->path);
    if (!path || !e->config.is_key_fresh || !ps_path_exists(path))
        return path ? 0 : -1;
    return ps_key_load(key, path, d->config->log, err);
}

static int check_outputs(const struct emitter *e, struct ps_error *err)
{
    const struct ps_deployment *d = e->deployment;
    for (const struct file *file = e->files; file < e->files + e->file_count; file++) {
        const char *path = ps_arena_print(d->arena, err, "%s/%s", d->output, file->path);
        if (!path || (file->text && e->config.check_output(e->config.context, path) < 0))
            return -1;
    }
    return 0;
}

int ps_emit_systemd(struct ps_deployment *d, struct ps_systemd_config config, struct ps_error *err)
{
    struct emitter e = {d, config, {d, .core_count = config.hosts ? 0 : ps_core_count()}};
    struct ps_key kept = {0};
    if (draft(&e, err) < 0)
        return -1;
    if (is_listing(&e))
        return list_files(&e, err);
    if (check_outputs(&e, err) < 0)
        return -1;
    int result = recall_key(&e, &kept, err);
    for (size_t i = 0; result == 0 && i < e.file_count; i++)
        result = write_file(&e, &e.files[i], kept.bytes ? &kept : config.key, err);
    ps_key_free(&kept);
    if (result == 0)
        ps_log_say(d->config->log, PS_LOG_NOTE,
                   "with these files in %s/etc, run `systemctl daemon-reload` and `systemctl start "
                   "pskit@%s.target`",
                   config.hosts ? "each host's " : "", d->slug);
    return result;
}
