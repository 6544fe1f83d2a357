#include "launch/from_env.h"

#include "launch/cluster_resolver.h"
#include "os/install_paths.h"
#include "runtime/server/server_process.h"

#include <stdlib.h>
#include <unistd.h>

enum { THREADS_MAX = 1024 };

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static int read_slurm(struct ps_resolved_task *task, struct ps_deployment *d, struct ps_error *err)
{
    const struct ps_slurm_variables v = {.procid = variable("SLURM_PROCID"),
                                         .localid = variable("SLURM_LOCALID"),
                                         .ntasks = variable("SLURM_NTASKS"),
                                         .cpus_per_task = variable("SLURM_CPUS_PER_TASK"),
                                         .job_id = variable("SLURM_JOB_ID"),
                                         .step_id = variable("SLURM_STEP_ID"),
                                         .step_nodelist = variable("SLURM_STEP_NODELIST"),
                                         .job_nodelist = variable("SLURM_JOB_NODELIST")};
    if (ps_deployment_read(d, err) < 0 ||
        ps_cluster_resolver_read_slurm(task, &v, d->options.servers, d->options.evaluator, err) < 0)
        return -1;
    if (!task->is_alone && task->role == PS_ROLE_CHIEF && !v.step_nodelist)
        ps_log_printf(d->log, PS_LOG_WARNING,
                      "this is task 0 of %s, but not in a job step; is srun missing before ps-run?",
                      v.ntasks);
    return 0;
}

/* The job's own counts win, so that its results do not depend on where it runs. */
static int complete_job(struct ps_deployment *d, const struct ps_resolved_task *task,
                        struct ps_error *err)
{
    if (d->flags->count == 0)
        return ps_fail_usage(err, "this task is server 0, and needs the job's options");
    if (ps_deployment_read(d, err) < 0 ||
        ps_deployment_set_default(d, "servers", task->server_count, err) < 0 ||
        ps_deployment_set_default(d, "workers", task->worker_count, err) < 0 ||
        (task->has_evaluator && ps_deployment_set(d, "evaluator", "true", err) < 0))
        return -1;
    if (task->server_count > 0 && d->options.servers > task->server_count)
        return ps_fail_usage(err, "--servers is %ju, but TF_CONFIG lists only %zu",
                             (uintmax_t)d->options.servers, task->server_count);
    return 0;
}

/* A server that is known by a loopback address stays off the network. */
static struct ps_address choose_listen(const struct ps_resolved_task *task)
{
    struct ps_address_parts parts = {0};
    const char *address =
        task->role == PS_ROLE_CHIEF && !*task->own.text ? task->first.text : task->own.text;
    bool is_local = ps_address_split(&parts, address, &(struct ps_error){0}) == 0 &&
                    ps_host_is_loopback(parts.host);
    return ps_address_join(is_local ? parts.host : "", parts.port);
}

static int choose_addresses(struct ps_deployment *d, struct ps_resolved_task *task,
                            const char *connect, struct ps_error *err)
{
    struct ps_address_parts parts;
    if (connect && ps_address_split(&parts, connect, err) < 0)
        return ps_fail_prefix(err, "--connect");
    if (connect)
        task->first = ps_address_complete(connect, task->first.text);
    if (!*task->first.text || *task->first.text == ':')
        return ps_fail_usage(err, "the scheduler's variables do not tell this task where server 0 "
                                  "is, as with dynamic workers; give --connect HOST:PORT");
    d->listen = ps_arena_print(d->arena, err, "%s", choose_listen(task).text);
    return d->listen ? 0 : -1;
}

static int exec_role(const struct ps_deployment *d, const struct ps_resolved_task *task,
                     struct ps_error *err)
{
    struct ps_command c = {d->arena, err};
    ps_command_add(&c, ps_install_tool_path(d->arena, ps_role_tool(task->role), err));
    ps_command_add_option(&c, "key-file", d->key_file);
    if (task->role == PS_ROLE_CHIEF)
        ps_command_add_option(&c, "address-file", d->address_file);
    else
        ps_command_add_option(&c, "connect", task->first.text);
    if (!ps_role_computes(task->role))
        ps_command_add_option(&c, "listen", d->listen);
    if (task->role == PS_ROLE_SERVER && *task->own.text)
        ps_command_add_option(&c, "advertise", task->own.text);
    ps_command_add_role(&c, task->role, &d->role_options, &d->job);
    const char *const *words = ps_command_finish(&c);
    if (!words)
        return -1;
    execv(words[0], (char *const *)words);
    return ps_fail_errno(err, "cannot run %s", words[0]);
}

int ps_from_env_exec(struct ps_deployment *d, const char *connect, struct ps_error *err)
{
    struct ps_resolved_task task = {.is_alone = true};
    const char *tf_config = variable("TF_CONFIG");
    if (ps_job_options_read(&d->options, d->arena, d->flags, err) < 0 ||
        (tf_config && ps_cluster_resolver_read_tf_config(&task, tf_config, err) < 0) ||
        (!tf_config && variable("SLURM_PROCID") && read_slurm(&task, d, err) < 0))
        return -1;
    if (task.is_alone) {
        ps_log_printf(d->log, PS_LOG_NOTE,
                      "neither TF_CONFIG nor Slurm names another task, so the whole job runs here");
        return 0;
    }
    struct ps_role_options *options = &d->role_options;
    options->gpu_turn = task.local_index;
    if (options->thread_count == 0)
        options->thread_count = PS_MIN(task.thread_count, THREADS_MAX);
    if (options->server_thread_count == 0)
        options->server_thread_count = PS_MIN(task.thread_count, PS_SERVER_THREADS_DEFAULT);
    if (choose_addresses(d, &task, connect, err) < 0 ||
        (task.role == PS_ROLE_CHIEF && complete_job(d, &task, err) < 0))
        return -1;
    d->has_remote_roles = task.also_works;
    return task.also_works ? 0 : exec_role(d, &task, err);
}
