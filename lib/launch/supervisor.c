#include "launch/supervisor.h"

#include "launch/exit_status.h"
#include "os/atomic_file.h"
#include "os/clock.h"
#include "os/signals.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum {
    EXIT_TIMEOUT_MS = 3000,         /* for the children to exit unasked, and again after SIGTERM */
    CHECKPOINT_TIMEOUT_MS = 600000, /* for server 0 after SIGTERM; a second Ctrl-C ends the wait */
};

/* Server 0 reports for the whole job, so the other roles are quiet. */
void ps_supervisor_add_options(struct ps_command *c, const struct ps_supervisor *s,
                               const struct ps_child *child, size_t core_count)
{
    struct ps_role_options options =
        ps_host_assignment_options(&s->assignment, child, s->deployment->role_options, core_count);
    options.is_quiet |= child->role != PS_ROLE_CHIEF;
    ps_command_add_role(c, child->role, &options, &s->deployment->job);
}

static int start(struct ps_supervisor *s, size_t child, struct ps_error *err)
{
    if (s->callbacks.start(s->callbacks.context, child, err) < 0)
        return -1;
    s->assignment.children[child].is_running = true;
    s->running_count++;
    return 0;
}

static void signal_child(const struct ps_supervisor *s, size_t child, int signal_number)
{
    if (s->assignment.children[child].is_running)
        s->callbacks.signal(s->callbacks.context, child, signal_number);
}

static void escalate(struct ps_supervisor *s)
{
    bool kills = s->phase != PS_SUPERVISOR_DRAINING;
    s->phase = kills ? PS_SUPERVISOR_KILLED : PS_SUPERVISOR_TERMINATED;
    s->deadline_ms = kills ? INFINITY : ps_clock_ms() + EXIT_TIMEOUT_MS;
    for (size_t i = 0; i < s->assignment.child_count; i++)
        signal_child(s, i, kills ? SIGKILL : SIGTERM);
}

/* Server 0 stops first, since its last checkpoint needs the other servers. */
static void stop(struct ps_supervisor *s, int status)
{
    s->status = s->status ? s->status : status;
    if (s->phase != PS_SUPERVISOR_RUNNING)
        return;
    s->phase = PS_SUPERVISOR_STOPPING;
    s->deadline_ms = ps_clock_ms() + CHECKPOINT_TIMEOUT_MS;
    signal_child(s, 0, SIGTERM);
}

int ps_supervisor_allow_restart(struct ps_supervisor *s, const char *fault, bool is_of_first_server,
                                struct ps_error *err)
{
    if (is_of_first_server && s->reads_pipe)
        return ps_fail(err, "%s, and cannot be restarted, as its data came from a pipe", fault);
    if (is_of_first_server && !*s->address.text)
        return ps_fail(err, "%s before the job had started", fault);
    if (s->restart_count == s->deployment->restart_count)
        return ps_fail(err, "%s, after %zu restarts (--restarts)", fault, s->restart_count);
    s->restart_count++;
    ps_log_printf(s->deployment->log, PS_LOG_WARNING, "%s; starting it again", fault);
    return 0;
}

static int restart(struct ps_supervisor *s, size_t child, const struct ps_exit *end,
                   const char *where, struct ps_error *err)
{
    static const char *const names[PS_ROLE_COUNT] = {"a worker", "the evaluator", "a server",
                                                     "server 0"};
    char fault[400];
    snprintf(fault, sizeof fault, "%s%s %s", names[s->assignment.children[child].role], where,
             end->description);
    if (ps_supervisor_allow_restart(s, fault, child == 0, err) == 0)
        return start(s, child, err);
    err->kind = end->error_kind;
    return -1;
}

/* One machine's dead GPU or broken link need not stop the workers that are left. */
static bool is_dispensable(const struct ps_host_assignment *a, size_t child, int status)
{
    if (status != PS_EXIT_UNAVAILABLE || a->children[child].role != PS_ROLE_WORKER)
        return false;
    for (size_t i = 0; i < a->child_count; i++)
        if (a->children[i].role == PS_ROLE_WORKER && a->children[i].is_running)
            return true;
    return false;
}

int ps_supervisor_on_exit(struct ps_supervisor *s, size_t child, int wait_status, const char *where,
                          struct ps_error *err)
{
    struct ps_exit end = ps_exit_read(wait_status, child == 0);
    s->assignment.children[child].is_running = false;
    s->running_count--;
    bool needs_restart = s->phase == PS_SUPERVISOR_RUNNING && end.is_restartable;
    if (needs_restart && restart(s, child, &end, where, err) == 0)
        return 0;
    int status = needs_restart ? 1 : end.status;
    if (child == 0) {
        /* A job that finished or failed while it was being stopped keeps that outcome. */
        if (s->status == 0 || (s->was_signalled && status < 128))
            s->status = status;
        s->phase = PS_MAX(s->phase, PS_SUPERVISOR_DRAINING);
        s->deadline_ms = ps_clock_ms() + (status == 0 ? EXIT_TIMEOUT_MS : 0);
    } else if (status != 0 && s->phase < PS_SUPERVISOR_DRAINING &&
               !is_dispensable(&s->assignment, child, status)) {
        stop(s, status == 2 || status == PS_EXIT_UNAVAILABLE ? status : 1);
    }
    return needs_restart ? -1 : 0;
}

static void handle_signals(struct ps_supervisor *s, int signals)
{
    for (int number = ps_signals_next(signals); number != 0; number = ps_signals_next(signals)) {
        if (number == SIGUSR1 && *s->address.text)
            signal_child(s, 0, SIGUSR1);
        if (!ps_signal_means_stop(number) || s->phase > PS_SUPERVISOR_STOPPING)
            continue;
        /* `timeout` signals both its child and its group, so only a later Ctrl-C counts twice. */
        if (s->was_signalled && number == SIGINT &&
            s->deadline_ms - ps_clock_ms() < CHECKPOINT_TIMEOUT_MS - 200)
            escalate(s);
        s->was_signalled |= s->status == 0;
        stop(s, 128 + number);
    }
}

int ps_supervisor_on_address(struct ps_supervisor *s, const char *address, struct ps_error *err)
{
    snprintf(s->address.text, sizeof s->address.text, "%s", address);
    if (s->phase != PS_SUPERVISOR_RUNNING)
        return 0;
    for (size_t i = 1; i < s->assignment.child_count; i++)
        if (start(s, i, err) < 0)
            return -1;
    const char *path = s->deployment->address_file;
    return path ? ps_atomic_file_write_line(path, address, err) : 0;
}

int ps_supervisor_run(struct ps_supervisor *s, struct ps_error *err)
{
    int signals = ps_signals_open(err);
    if (signals < 0)
        return -1;
    s->deadline_ms = INFINITY;
    int result = start(s, 0, err);
    while (s->running_count > 0) {
        s->callbacks.await(s->callbacks.context, signals, s->deadline_ms);
        handle_signals(s, signals);
        if (s->callbacks.collect(s->callbacks.context, err) < 0) {
            result = -1;
            stop(s, 1);
        }
        if (ps_clock_ms() >= s->deadline_ms)
            escalate(s);
    }
    close(signals);
    return result < 0 ? -1 : s->status;
}
