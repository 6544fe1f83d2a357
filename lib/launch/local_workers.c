#include "launch/local_workers.h"

#include "launch/exit_status.h"
#include "os/thread_pool.h"

#include <signal.h>
#include <sys/wait.h>

static int start(struct ps_local_workers *pool, size_t worker, struct ps_error *err)
{
    struct ps_role_options options = pool->config.options;
    options.is_quiet = true;
    options.wait = "forever"; /* a worker needs no timeout, as it dies with its parent */
    options.gpu_turn = worker;
    ps_role_options_divide_cores(&options, ps_core_count(), 0, pool->config.count);
    struct ps_command c = {&pool->arena, err};
    ps_command_add_option(&c, "connect", pool->address);
    ps_command_add_role(&c, PS_ROLE_WORKER, &options, NULL);
    pid_t pid = ps_spawner_start(&pool->spawner, PS_ROLE_WORKER, &c);
    if (pid < 0)
        return -1;
    pool->pids[worker] = pid;
    pool->running_count++;
    return 0;
}

int ps_local_workers_start(struct ps_local_workers *pool, struct ps_local_workers_config config,
                           const char *address, struct ps_error *err)
{
    pool->config = config;
    if (config.count == 0)
        return 0;
    signal(SIGCHLD, SIG_DFL); /* were SIGCHLD ignored, the workers would leave no exit status */
    pool->address = ps_arena_print(&pool->arena, err, "%s", address);
    pool->pids = ps_arena_allocate(&pool->arena, config.count, sizeof *pool->pids, err);
    if (!pool->pids || ps_spawner_open(&pool->spawner, config.key, err) < 0 || !pool->address)
        return -1;
    for (size_t i = 0; i < config.count; i++)
        if (start(pool, i, err) < 0)
            return -1;
    return 0;
}

/* Returns whether the worker has exited since the last call. */
static bool reap(struct ps_local_workers *pool, size_t worker, int *wait_status)
{
    if (pool->pids[worker] == 0 || waitpid(pool->pids[worker], wait_status, WNOHANG) == 0)
        return false;
    pool->pids[worker] = 0;
    pool->running_count--;
    return true;
}

static int handle_exit(struct ps_local_workers *pool, size_t worker, int wait_status,
                       struct ps_error *err)
{
    struct ps_exit end = ps_exit_read(wait_status, false);
    if (end.status == PS_EXIT_UNAVAILABLE && pool->running_count > 0)
        return 0;
    ps_error_set(err, end.error_kind, "a worker %s", end.description);
    if (!end.is_restartable)
        return -1;
    if (pool->restart_count == pool->config.restart_count) {
        ps_error_append(err, ", after %zu restarts (--restarts)", pool->restart_count);
        return -1;
    }
    pool->restart_count++;
    ps_log_printf(pool->config.log, PS_LOG_WARNING, "%s; starting it again", err->text);
    return start(pool, worker, err);
}

int ps_local_workers_supervise(struct ps_local_workers *pool, struct ps_error *err)
{
    for (size_t i = 0; pool->pids && i < pool->config.count; i++) {
        int status = 0;
        if (reap(pool, i, &status) && handle_exit(pool, i, status, err) < 0)
            return -1;
    }
    return 0;
}

bool ps_local_workers_have_exited(struct ps_local_workers *pool)
{
    for (size_t i = 0; pool->pids && i < pool->config.count; i++)
        reap(pool, i, NULL);
    return pool->running_count == 0;
}

void ps_local_workers_close(struct ps_local_workers *pool)
{
    for (size_t i = 0; pool->pids && i < pool->config.count; i++)
        if (pool->pids[i] > 0 && kill(pool->pids[i], SIGKILL) == 0)
            waitpid(pool->pids[i], NULL, 0);
    if (pool->pids)
        ps_spawner_close(&pool->spawner);
    ps_arena_free(&pool->arena);
}
