#include "os/process.h"

#include "os/systemd_notify.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Returns only if it fails. */
static void exec_child(const char *const *arguments, char *const *environment, const int *streams,
                       const int *descriptors, pid_t parent)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        return;
    if (streams && (dup2(streams[0], STDIN_FILENO) < 0 || dup2(streams[1], STDOUT_FILENO) < 0))
        return;
    signal(SIGINT, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1); /* until the child listens for it */
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    for (; *descriptors >= 0; descriptors++)
        fcntl(*descriptors, F_SETFD, 0);
    execve(arguments[0], (char *const *)arguments, environment);
}

pid_t ps_process_start(const char *const *arguments, const int *streams, const int *descriptors,
                       struct ps_error *err)
{
    /* The pipe closes on a successful exec, and else carries errno. */
    int exec_pipe[2], cause = 0;
    char **environment = ps_child_environment(err);
    if (!environment || pipe2(exec_pipe, O_CLOEXEC) < 0) {
        free(environment);
        return ps_fail_errno(err, "cannot start %s", arguments[0]);
    }
    pid_t parent = getpid(), child = fork();
    if (child == 0) {
        exec_child(arguments, environment, streams, descriptors, parent);
        cause = errno;
        _exit(write(exec_pipe[1], &cause, sizeof cause) > 0 ? 127 : 126);
    }
    cause = child < 0 ? errno : 0;
    free(environment);
    close(exec_pipe[1]);
    if (child > 0 && read(exec_pipe[0], &cause, sizeof cause) > 0)
        waitpid(child, NULL, 0);
    close(exec_pipe[0]);
    errno = cause;
    return cause ? ps_fail_errno(err, "cannot start %s", arguments[0]) : child;
}

/* SIGCONT to a child that runs would cancel the stop that a tracer is waiting for, and so hang a
 * debugger, or LeakSanitizer at the child's exit. */
void ps_process_signal(pid_t child, int signal_number)
{
    siginfo_t state = {0};
    kill(child, signal_number);
    if (waitid(P_PID, (id_t)child, &state, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
        state.si_pid == child)
        kill(child, SIGCONT);
}
