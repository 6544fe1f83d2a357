#include "launch/local_launcher.h"

#include "launch/roles.h"
#include "launch/supervisor.h"
#include "os/clock.h"
#include "os/location.h"
#include "os/process.h"
#include "runtime/server/hooks.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

struct cluster {
    const struct ps_local_config *config;
    struct ps_roles roles;
    struct ps_supervisor supervisor;
    pid_t *pids; /* by child */
    int key, address_pipe;
    int run_folder; /* once server 0 has made it */
    bool has_address_event;
};

/* If the folder was moved, its old path may be another job's by the time that server 0 restarts. */
static int find_run_folder(struct cluster *c, struct ps_error *err)
{
    const char *path = ps_folder_current_path(c->run_folder, c->roles.run, c->roles.arena, err);
    if (!path)
        return ps_fail_within(err, "cannot start server 0 again");
    c->roles.run = path;
    return 0;
}

static int start(void *context, size_t child, struct ps_error *err)
{
    struct cluster *c = context;
    const char *address = c->supervisor.address.text;
    const struct ps_child *who = &c->supervisor.children[child];
    size_t turn = who->role == PS_ROLE_EVALUATOR ? c->roles.counts[PS_ROLE_WORKER] : who->index;
    if (who->role == PS_ROLE_FIRST_SERVER && c->run_folder >= 0 && find_run_folder(c, err) < 0)
        return -1;
    int ends[2] = {-1, -1};
    if (!*address && pipe2(ends, O_CLOEXEC) < 0)
        return ps_fail_errno(err, "cannot make a pipe");
    char address_file[32];
    snprintf(address_file, sizeof address_file, "/proc/self/fd/%d", ends[1]);
    const char *const *command =
        ps_roles_command(&c->roles, who->role, turn, address, *address ? NULL : address_file, err);
    c->pids[child] =
        command ? ps_process_start(command, (const int[]){c->key, ends[1], -1}, err) : -1;
    if (!*address) {
        c->address_pipe = ends[0];
        close(ends[1]);
    }
    return c->pids[child] < 0 ? -1 : 0;
}

static void send_signal(void *context, size_t child, int signal_number)
{
    const struct cluster *c = context;
    ps_process_signal(c->pids[child], signal_number);
}

static void await(void *context, int descriptor, double deadline_ms)
{
    struct cluster *c = context;
    struct pollfd watched[] = {{descriptor, POLLIN}, {c->address_pipe, POLLIN}};
    poll(watched, PS_COUNT_OF(watched), ps_clock_timeout(deadline_ms));
    c->has_address_event = watched[1].revents != 0;
}

/* Server 0 writes its address at once, and only when the job is sound. */
static int take_address(struct cluster *c, struct ps_error *err)
{
    struct ps_address address = {0};
    ssize_t size = read(c->address_pipe, address.text, sizeof address.text - 1);
    close(c->address_pipe);
    c->address_pipe = -1;
    c->run_folder = open(c->roles.run, O_PATH | O_DIRECTORY | O_CLOEXEC);
    address.text[strcspn(address.text, "\n")] = '\0';
    return size <= 0 ? 0 : ps_supervisor_take_address(&c->supervisor, address.text, err);
}

static int collect(void *context, struct ps_error *err)
{
    struct cluster *c = context;
    int result = c->has_address_event ? take_address(c, err) : 0;
    for (size_t i = 0; i < c->supervisor.child_count; i++) {
        int wait_status;
        if (c->supervisor.children[i].is_running &&
            waitpid(c->pids[i], &wait_status, WNOHANG) > 0 &&
            ps_supervisor_take_exit(&c->supervisor, i, wait_status, "", err) < 0)
            result = -1;
    }
    return result;
}

int ps_local_share_key(const struct ps_key *key, struct ps_error *err)
{
    struct ps_file file = {memfd_create("ps.key", MFD_CLOEXEC), "the key for the roles"};
    int result = file.descriptor < 0 || fchmod(file.descriptor, 0600) < 0
                     ? ps_fail_errno(err, "cannot pass the key on")
                     : ps_key_write(key, &file, err);
    if (result < 0)
        ps_file_close(&file);
    return file.descriptor;
}

static int share_key(struct cluster *c, struct ps_error *err)
{
    if ((c->key = ps_local_share_key(c->config->key, err)) < 0)
        return -1;
    c->roles.key_file = ps_arena_print(c->roles.arena, err, "/proc/self/fd/%d", c->key);
    return c->roles.key_file ? 0 : -1;
}

static int prepare(struct cluster *c, struct ps_error *err)
{
    struct ps_supervisor *s = &c->supervisor;
    struct ps_arena *arena = c->roles.arena;
    if (ps_roles_plan(&c->roles, err) < 0 || share_key(c, err) < 0)
        return -1;
    *s = (struct ps_supervisor){
        c->config, {c, start, send_signal, await, collect}, c->roles.reads_pipe};
    if (ps_children_list(&s->children, &s->child_count, arena, c->roles.counts, err) < 0)
        return -1;
    return (c->pids = ps_arena_allocate(arena, s->child_count, sizeof *c->pids, err)) ? 0 : -1;
}

int ps_local_config_check(const struct ps_local_config *config, struct ps_error *err)
{
    struct ps_address_parts parts;
    if (config->listen && ps_address_split(&parts, config->listen, err) < 0)
        return ps_fail_within(err, "--listen");
    struct ps_hooks *hooks = ps_hooks_new(&config->on, config->log, err);
    if (!hooks)
        return -1;
    ps_hooks_free(hooks, 0);
    return 0;
}

int ps_local_launcher_run(const struct ps_local_config *config, struct ps_error *err)
{
    struct ps_arena arena = {0};
    struct cluster c = {config, {config, &arena}, .key = -1, .address_pipe = -1, .run_folder = -1};
    int status = prepare(&c, err) < 0 ? -1 : ps_supervisor_run(&c.supervisor, err);
    if (c.key >= 0)
        close(c.key);
    if (c.address_pipe >= 0)
        close(c.address_pipe);
    if (c.run_folder >= 0)
        close(c.run_folder);
    ps_arena_free(&arena);
    return status;
}
