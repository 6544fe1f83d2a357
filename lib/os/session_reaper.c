#include "os/session_reaper.h"

#include "base/text.h"
#include "os/clock.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    /* The id of an empty session is free for reuse, so it is forgotten within this time. */
    PRUNE_MS = 500,
    POLL_MS = 5,
    KILL_ROUNDS_MAX = 200,
};

/* In place of a session id: no more will come, so exit once all sessions have ended. */
static const char drain_request[] = "0\n";

struct session {
    pid_t id;
    bool has_member;
};

struct registry {
    struct session *sessions;
    size_t count, capacity;
    pid_t partial_id; /* the digits of a line that is not yet whole */
    bool is_draining;
};

/* A zombie may never be reaped, as in a container without an init. */
static bool is_running(pid_t pid)
{
    char path[32], status[128] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    ssize_t size = read(file, status, sizeof status - 1);
    close(file);
    const char *name_end = strrchr(status, ')');
    return size > 0 && name_end && strncmp(name_end, ") Z", 3) != 0;
}

/* Sends the signal, which may be 0, to every member of the sessions, and forgets the empty ones.
 * Linux has no call that signals a session. A process group would miss whatever timeout(1) or a
 * shell with job control starts. */
static void signal_sessions(struct registry *r, int signal_number)
{
    DIR *processes = r->count > 0 ? opendir("/proc") : NULL;
    if (!processes)
        return;
    for (struct dirent *entry = readdir(processes); entry; entry = readdir(processes)) {
        uint64_t pid = 0;
        pid_t id = ps_text_to_u64(entry->d_name, &pid) ? getsid((pid_t)pid) : -1;
        for (size_t i = 0; i < r->count; i++)
            if (r->sessions[i].id == id && kill((pid_t)pid, signal_number) == 0 &&
                is_running((pid_t)pid))
                r->sessions[i].has_member = true;
    }
    closedir(processes);
    size_t kept_count = 0;
    for (size_t i = 0; i < r->count; i++)
        if (r->sessions[i].has_member)
            r->sessions[kept_count++] = (struct session){.id = r->sessions[i].id};
    r->count = kept_count;
}

/* Returns false at the end of the pipe. */
static bool read_lines(struct registry *r)
{
    char text[4096];
    ssize_t size = read(STDIN_FILENO, text, sizeof text);
    struct ps_error ignored;
    for (ssize_t i = 0; i < size; i++) {
        if (text[i] != '\n') {
            r->partial_id = 10 * r->partial_id + (text[i] - '0');
            continue;
        }
        if (r->partial_id == 0)
            r->is_draining = true;
        else if (ps_grow(&r->sessions, &r->capacity, r->count + 1, sizeof *r->sessions, &ignored) ==
                 0)
            r->sessions[r->count++] = (struct session){.id = r->partial_id};
        r->partial_id = 0;
    }
    return size > 0;
}

/* The reaper's main function, with the pipe as its standard input. Returns its exit status: whether
 * there was anything to kill. */
static int watch_parent(void)
{
    struct registry r = {0};
    while (!r.is_draining || r.count > 0) {
        struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
        if (poll(&input, 1, r.is_draining ? POLL_MS : PRUNE_MS) > 0 && !read_lines(&r))
            break;
        signal_sessions(&r, 0);
    }

    signal_sessions(&r, 0);
    bool has_killed = r.count > 0;
    /* A member may fork just before it is killed. */
    for (int round = 0; r.count > 0 && round < KILL_ROUNDS_MAX; round++) {
        signal_sessions(&r, SIGKILL);
        poll(NULL, 0, POLL_MS);
    }
    free(r.sessions);
    return has_killed;
}

/* What ends the parent, its process group or its terminal must not end the reaper. */
static void detach(int input)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    prctl(PR_SET_NAME, "pskit-reaper");
    dup2(input, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
}

int ps_reaper_start(struct ps_reaper *reaper, struct ps_error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return ps_fail_errno(err, "cannot make a pipe");
    pid_t pid = fork();
    if (pid == 0) {
        detach(ends[0]);
        _exit(watch_parent());
    }
    int result = pid < 0 ? ps_fail_errno(err, "cannot start a process") : 0;
    close(ends[0]);
    if (pid < 0)
        close(ends[1]);
    else
        *reaper = (struct ps_reaper){.pid = pid, .registry = ends[1]};
    return result;
}

bool ps_reaper_stop(struct ps_reaper *reaper, double wait_ms)
{
    if (reaper->pid == 0)
        return true;
    /* The pipe reports an error once it has no reader. */
    struct pollfd reader_gone = {.fd = reaper->registry};
    if (write(reaper->registry, drain_request, strlen(drain_request)) > 0)
        poll(&reader_gone, 1, ps_clock_timeout(ps_clock_ms() + wait_ms));
    close(reaper->registry);
    int status = 0;
    waitpid(reaper->pid, &status, 0);
    *reaper = (struct ps_reaper){0};
    return status == 0;
}
