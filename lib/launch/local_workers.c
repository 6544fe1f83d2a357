#include "launch/local_workers.h"

#include "launch/command_line.h"
#include "launch/exit_status.h"
#include "os/home.h"
#include "os/pool.h"
#include "os/process.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

/* They need no deadline, as they die with us. */
static int start(struct ps_local_workers *s, pid_t *place, struct ps_error *err)
{
    const struct ps_local_workers_config *t = &s->config;
    struct ps_command c = {&s->arena, err};
    char room[PS_TURN_SIZE];
    ps_command_add(&c, ps_home_tool(c.arena, "ps-work", err));
    ps_command_add(&c, "--quiet");
    ps_command_add(&c, "--wait=forever");
    ps_command_add(&c, ps_arena_print(c.arena, err, "--key-file=/proc/self/fd/%d", s->key));
    ps_command_add_option(&c, "connect", s->address);
    ps_command_add_count(&c, "threads",
                         t->thread_count ? t->thread_count : PS_MAX(ps_core_count() / t->count, 1));
    for (size_t i = 0; i < t->options.count; i++) {
        struct ps_setting option = t->options.items[i];
        if (strcmp(option.key, "device") == 0)
            option.value = ps_device_in_turn(option.value, (size_t)(place - s->pids), room);
        ps_command_add_option(&c, option.key, option.value);
    }
    const char *const *command = ps_command_finish(&c);
    pid_t pid = command ? ps_process_start(command, (const int[]){s->key, -1}, err) : -1;
    *place = PS_MAX(pid, 0);
    return pid < 0 ? -1 : 0;
}

int ps_local_workers_start(struct ps_local_workers *s, struct ps_local_workers_config config,
                           const char *address, struct ps_error *err)
{
    s->config = config;
    if (config.count == 0)
        return 0;
    signal(SIGCHLD, SIG_DFL); /* were it ignored, they would leave no status */
    if (!(s->pids = ps_arena_allocate(&s->arena, config.count, sizeof *s->pids, err)) ||
        (s->key = ps_local_share_key(config.key, err)) < 0 ||
        !(s->address = ps_arena_print(&s->arena, err, "%s", address)))
        return -1;
    for (size_t i = 0; i < config.count; i++)
        if (start(s, &s->pids[i], err) < 0)
            return -1;
    return 0;
}

static bool has_just_ended(pid_t *pid, int *wait_status)
{
    if (*pid == 0 || waitpid(*pid, wait_status, WNOHANG) == 0)
        return false;
    *pid = 0;
    return true;
}

static bool has_member(const struct ps_local_workers *s)
{
    for (size_t i = 0; i < s->config.count; i++)
        if (s->pids[i] != 0)
            return true;
    return false;
}

static int take_exit(struct ps_local_workers *s, pid_t *place, int wait_status,
                     struct ps_error *err)
{
    struct ps_exit end = ps_exit_read(wait_status, false);
    if (end.status == PS_EXIT_UNAVAILABLE && has_member(s))
        return 0;
    ps_error_set(err, ps_exit_error_kind(&end), "a worker %s", end.words);
    if (!end.is_restartable)
        return -1;
    if (s->restart_count == s->config.restart_count) {
        ps_error_append(err, ", after %zu restarts (--restarts)", s->restart_count);
        return -1;
    }
    s->restart_count++;
    ps_log_say(s->config.log, PS_LOG_WARNING, "%s; starting it again", err->text);
    return start(s, place, err);
}

int ps_local_workers_look_after(struct ps_local_workers *s, struct ps_error *err)
{
    for (size_t i = 0; s->pids && i < s->config.count; i++) {
        int status = 0;
        if (has_just_ended(&s->pids[i], &status) && take_exit(s, &s->pids[i], status, err) < 0)
            return -1;
    }
    return 0;
}

bool ps_local_workers_is_gone(struct ps_local_workers *s)
{
    bool is_gone = true;
    for (size_t i = 0; s->pids && i < s->config.count; i++)
        is_gone &= s->pids[i] == 0 || has_just_ended(&s->pids[i], &(int){0});
    return is_gone;
}

void ps_local_workers_close(struct ps_local_workers *s)
{
    for (size_t i = 0; s->pids && i < s->config.count; i++)
        if (s->pids[i] > 0 && kill(s->pids[i], SIGKILL) == 0)
            waitpid(s->pids[i], NULL, 0);
    if (s->pids && s->key >= 0)
        close(s->key);
    ps_arena_free(&s->arena);
}
