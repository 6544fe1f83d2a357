/* A Slurm batch script: the job's directives and variables, which are generated here, followed by
 * the `slurm` script from share/scripts, which is the same for all jobs. */
#include "launch/emit.h"

#include "launch/quote.h"
#include "os/file.h"
#include "os/install_paths.h"
#include "runtime/setup/model_zoo.h"

#include <limits.h>
#include <unistd.h>

enum { SHARED_PART_SIZE_MAX = 1 << 20, WARNING_SECONDS = 120 };

/* sbatch splits a directive as a shell would, but expands nothing in it. The text goes between
 * double quotes. Each `doubled` character is written twice. */
static void put_directive_text(struct ps_buffer *text, const char *value, char doubled)
{
    for (const char *at = value; *at; at++)
        for (int left = *at == doubled ? 2 : 1; left > 0; left--)
            ps_put_print(text, "%s%c", strchr("\"\\", *at) ? "\\" : "", *at);
}

/* Slurm expands % in all of the log's path, the working folder included, unless a backslash is in
 * it. */
static int put_paths(struct ps_buffer *text, const struct ps_deployment *d, struct ps_error *err)
{
    char folder[PATH_MAX];
    if (!getcwd(folder, sizeof folder))
        return ps_fail_errno(err, "cannot find the working folder");
    if (strpbrk(folder, "\r\n"))
        return ps_fail(err, "the working folder's path has a line break, which sbatch cannot read");
    bool has_patterns = !strchr(folder, '\\');
    ps_put_print(text, "#SBATCH --job-name=\"");
    put_directive_text(text, d->name, 0);
    ps_put_print(text, "\"\n#SBATCH --chdir=\"");
    put_directive_text(text, folder, 0);
    ps_put_print(text, "\"\n#SBATCH --output=\"");
    put_directive_text(text, folder, has_patterns ? '%' : '\\');
    ps_put_print(text, "/%s%s.log\"\n#SBATCH --open-mode=append\n", d->slug,
                 has_patterns ? "-%j" : "");
    return 0;
}

/* The servers share the workers' nodes, and so need no nodes or GPUs of their own. */
static int put_directives(struct ps_buffer *text, const struct ps_deployment *d,
                          struct ps_error *err)
{
    size_t task_count = d->options.workers + ps_job_role_count(&d->options, PS_ROLE_EVALUATOR);
    size_t server_cores = d->options.servers * d->role_options.server_thread_count;
    ps_put_print(text,
                 "#!/bin/bash\n"
                 "# From ps-run, of pskit " PS_VERSION ". Submit it with sbatch, and give that\n"
                 "# what your site needs, such as --partition, --time and --mem.\n");
    if (put_paths(text, d, err) < 0)
        return -1;
    ps_put_print(text, "#SBATCH --ntasks=%zu\n#SBATCH --cpus-per-task=%zu\n", task_count,
                 d->role_options.thread_count + ps_divide_up(server_cores, task_count));
    if (d->gpu_count > 0)
        ps_put_print(text, "#SBATCH --gpus-per-task=%zu\n", d->gpu_count);
    ps_put_print(text, "#SBATCH --requeue\n#SBATCH --signal=B:USR1@%d\n\n", WARNING_SECONDS);
    return 0;
}

static void put_variable(struct ps_buffer *text, const char *name, const char *value)
{
    ps_put_print(text, "%s=", name);
    ps_put_shell_word(text, value ? value : "");
    ps_put_u8(text, '\n');
}

static int put_command(struct ps_buffer *text, const struct ps_deployment *d, enum ps_role role,
                       struct ps_error *err)
{
    static const char *const names[PS_ROLE_COUNT] = {"worker", "evaluator", "server", "head"};
    bool is_first = role == PS_ROLE_CHIEF;
    struct ps_command c = {d->arena, err};
    ps_command_add(&c, ps_install_tool_path(d->arena, ps_role_tool(role), err));
    struct ps_role_options options = d->role_options;
    options.is_quiet |= !is_first;
    ps_command_add_role(&c, role, &options, &d->job);
    if (c.has_failed)
        return -1;
    ps_put_print(text, "%s=(", names[role]);
    const char *separator = is_first ? "\n    " : " ";
    for (size_t i = 0; ps_job_role_count(&d->options, role) > 0 && i < c.words.count; i++) {
        ps_put_print(text, "%s", i ? separator : "");
        ps_put_shell_word(text, c.words.items[i]);
    }
    /* A requeued job keeps its job id, and so resumes from the same folder. */
    if (is_first && !d->options.dir)
        ps_put_print(text, "\n    --dir=\"$name-$SLURM_JOB_ID\"");
    ps_put_print(text, ")\n");
    return 0;
}

static int put_job(struct ps_buffer *text, const struct ps_deployment *d, struct ps_error *err)
{
    const char *key_file = d->key_file ? ps_path_absolute(d->arena, d->key_file, err) : "";
    const char *control = key_file ? ps_install_tool_path(d->arena, "ps-ctl", err) : NULL;
    if (!control)
        return -1;
    put_variable(text, "name", d->slug);
    put_variable(text, "key_file", key_file);
    put_variable(text, "ps_ctl", control);
    put_variable(text, "worker_command", d->worker_command);
    ps_put_print(text, "servers=%ju\nworkers=%ju\nrestarts=%zu\n", (uintmax_t)d->options.servers,
                 (uintmax_t)d->options.workers, d->restart_count);
    for (enum ps_role role = PS_ROLE_COUNT; role-- > 0;)
        if (put_command(text, d, role, err) < 0)
            return -1;
    return 0;
}

/* Leaves out the script's own heading, which ends at the first empty line. */
static int put_shared_part(struct ps_buffer *text, struct ps_arena *arena, struct ps_error *err)
{
    const char *path = ps_install_find_file(arena, "script", "slurm", &(struct ps_texts){0}, err);
    const char *script = path ? ps_file_read_text(arena, path, SHARED_PART_SIZE_MAX, err) : NULL;
    if (!script)
        return -1;
    const char *gap = strstr(script, "\n\n");
    ps_put_print(text, "%s", gap ? gap + 1 : script);
    return 0;
}

int ps_emit_slurm(struct ps_deployment *d, struct ps_error *err)
{
    struct ps_model_source model;
    const struct ps_job_options *o = &d->options;
    if (!d->key_file && ps_deployment_needs_users_key(d))
        return ps_fail_usage(
            err, "a ps:// source needs its --key-file, as a fresh key would not open it");
    if (ps_deployment_refuse_pipe("key-file", d->key_file, err) < 0 ||
        ps_emit_prepare(d, err) < 0 ||
        (o->model && ps_zoo_read(&model, d->arena, o->model, &o->model_path, err) < 0) ||
        ps_deployment_make_paths_absolute(d, err) < 0)
        return -1;
    struct ps_buffer text = {0};
    bool is_complete = put_directives(&text, d, err) == 0 && put_job(&text, d, err) == 0 &&
                       put_shared_part(&text, d->arena, err) == 0;
    int result = is_complete ? ps_emit_write(d, &text, err) : -1;
    ps_buffer_free(&text);
    return result;
}
