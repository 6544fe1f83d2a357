#include "os/shell_command.h"

#include "os/file.h"
#include "os/systemd_notify.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* The shell registers its own session, and holds the reaper's pipe open until it has. So there is
 * no moment at which our death would leave it running. */
enum { REGISTRY_DESCRIPTOR = 3 };
static const char register_and_run[] = "(echo $$ >&3); exec /bin/sh -c -- \"$1\" sh 3>&-";

/* Returns an errno. The child inherits neither our signal handling nor the key's descriptor. */
static int spawn(pid_t *pid, const char *command, int input, int registry)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSID);
    const char *const arguments[] = {"sh", "-c", register_and_run, "sh", command, NULL};
    char **environment = ps_child_environment(&(struct ps_error){0});
    int cause = ENOMEM;
    if (environment && posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO) == 0 &&
        posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO) == 0 &&
        posix_spawn_file_actions_adddup2(&actions, registry, REGISTRY_DESCRIPTOR) == 0 &&
        posix_spawn_file_actions_addclosefrom_np(&actions, REGISTRY_DESCRIPTOR + 1) == 0)
        cause = posix_spawn(pid, "/bin/sh", &actions, &attributes, (char *const *)arguments,
                            environment);
    free(environment);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return cause;
}

/* The input is a file and not a pipe, so that a command that never reads it holds nothing up. */
pid_t ps_shell_start(const struct ps_reaper *reaper, const char *command, struct ps_span input,
                     struct ps_error *err)
{
    struct ps_file file = {memfd_create("input", MFD_CLOEXEC), "the command's input"};
    pid_t pid = -1;
    if (file.descriptor < 0)
        return ps_fail_errno(err, "cannot make %s", file.name);
    if (ps_file_write(&file, input.data, input.size, err) == 0) {
        if (lseek(file.descriptor, 0, SEEK_SET) == 0)
            errno = spawn(&pid, command, file.descriptor, reaper->registry);
        if (errno != 0)
            pid = ps_fail_errno(err, "cannot start /bin/sh");
    }
    ps_file_close(&file);
    return pid;
}
