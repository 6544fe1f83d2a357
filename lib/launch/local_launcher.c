#include "launch/local_launcher.h"

#include "checkpoint/run_folder.h"
#include "launch/role_spawner.h"
#include "launch/supervisor.h"
#include "os/clock.h"
#include "os/process.h"
#include "os/thread_pool.h"
#include "runtime/role_process.h"
#include "runtime/setup/setup.h"
#include "runtime/setup/stored_job.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

struct launcher {
    struct ps_deployment *deployment;
    struct ps_supervisor supervisor;
    struct ps_spawner spawner;
    pid_t *pids;               /* by child */
    struct ps_file run_folder; /* open once server 0 has created the folder */
};

/* If the folder was moved, its old path may be another job's by the time that server 0 restarts. */
static int follow_run_folder(struct launcher *l, struct ps_error *err)
{
    struct ps_deployment *d = l->deployment;
    const char *path =
        ps_folder_current_path(l->run_folder.descriptor, d->options.dir, d->arena, err);
    return path ? ps_deployment_set(d, "dir", path, err)
                : ps_fail_prefix(err, "cannot restart server 0");
}

static int start(void *context, size_t number, struct ps_error *err)
{
    struct launcher *l = context;
    const struct ps_deployment *d = l->deployment;
    const struct ps_child *child = &l->supervisor.assignment.children[number];
    const char *address = l->supervisor.address.text;
    if (number == 0 && l->run_folder.descriptor >= 0 && follow_run_folder(l, err) < 0)
        return -1;
    struct ps_command c = {d->arena, err};
    if (number == 0)
        ps_command_add_option(&c, "listen", *address ? address : d->listen);
    else
        ps_command_add_option(&c, "connect", ps_role_process_local_address(address).text);
    if (child->role == PS_ROLE_SERVER)
        ps_command_add_option(&c, "listen", ps_address_complete(":0", address).text);
    ps_supervisor_add_options(&c, &l->supervisor, child, ps_core_count());
    l->pids[number] = ps_spawner_start(&l->spawner, child->role, &c);
    return l->pids[number] < 0 ? -1 : 0;
}

static void send_signal(void *context, size_t child, int signal_number)
{
    const struct launcher *l = context;
    ps_process_signal(l->pids[child], signal_number);
}

static void await(void *context, int descriptor, double deadline_ms)
{
    const struct launcher *l = context;
    struct pollfd watched[] = {{descriptor, POLLIN}, {l->spawner.address_pipe.descriptor, POLLIN}};
    poll(watched, PS_COUNT_OF(watched), ps_clock_timeout(deadline_ms));
}

static int collect(void *context, struct ps_error *err)
{
    struct launcher *l = context;
    struct ps_supervisor *s = &l->supervisor;
    struct ps_address address;
    int result = 0;
    if (ps_spawner_read_address(&l->spawner, &address) && !*s->address.text) {
        l->run_folder.descriptor =
            open(l->deployment->options.dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
        result = ps_supervisor_on_address(s, address.text, err);
    }
    for (size_t i = 0; i < s->assignment.child_count; i++) {
        int status;
        if (s->assignment.children[i].is_running && waitpid(l->pids[i], &status, WNOHANG) > 0)
            result |= ps_supervisor_on_exit(s, i, status, "", err);
    }
    return result;
}

static bool has_pipe(const struct ps_texts *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        if (!ps_path_is_file(paths->items[i]) && !ps_path_is_folder(paths->items[i]) &&
            !ps_path_is_url(paths->items[i]))
            return true;
    return false;
}

/* Without a model, server 0 would wait for the user's own workers, which we cannot start. */
static int check_model(const struct ps_job_options *o, struct ps_arena *arena, struct ps_error *err)
{
    struct ps_versions versions = {0};
    struct ps_stored_job first = {0};
    if (o->model || o->init)
        return 0;
    bool has_folder = o->dir && ps_path_is_folder(o->dir);
    if (has_folder && ps_run_folder_list(&versions, arena, o->dir, err) < 0)
        return -1;
    if (versions.count > 0)
        return 0;
    if (has_folder && ps_stored_job_read(&first, arena, ps_dirfd_path_of(o->dir), err) < 0)
        return -1;
    bool has_model = ps_stored_job_is_complete(&first) && *first.model_text;
    return has_model ? 0 : ps_fail_usage(err, "a new job needs --model");
}

static int supervise(struct launcher *l, struct ps_error *err)
{
    struct ps_deployment *d = l->deployment;
    struct ps_supervisor *s = &l->supervisor;
    struct ps_job_options *o = &d->options;
    if (check_model(o, d->arena, err) < 0 ||
        (!o->dir && ps_deployment_set(d, "dir", ps_setup_name_run(d->arena, err), err) < 0))
        return -1;
    /* Only the assignment reads these counts. Server 0 gets the job's own. */
    if (d->has_remote_roles) {
        o->servers = o->workers = 1;
        o->evaluator = false;
    }
    s->deployment = d;
    s->callbacks = (struct ps_supervisor_callbacks){l, start, send_signal, await, collect};
    s->reads_pipe = o->stream || has_pipe(&o->train) || has_pipe(&o->valid);
    if (ps_host_assignment_make(&s->assignment, d, err) < 0)
        return -1;
    l->pids = ps_arena_allocate(d->arena, s->assignment.child_count, sizeof *l->pids, err);
    return l->pids ? ps_supervisor_run(s, err) : -1;
}

int ps_local_launcher_run(struct ps_deployment *deployment, struct ps_error *err)
{
    struct launcher l = {.deployment = deployment, .run_folder = PS_FILE_CLOSED};
    int status = ps_spawner_open(&l.spawner, deployment->key, err) < 0 ? -1 : supervise(&l, err);
    ps_spawner_close(&l.spawner);
    ps_file_close(&l.run_folder);
    return status;
}
