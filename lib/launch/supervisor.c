#include "launch/supervisor.h"

#include "launch/exit_status.h"
#include "os/clock.h"
#include "os/output.h"
#include "os/signals.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum {
    LEAVING_MS = 3000,  /* for the others, to go by themselves and then after SIGTERM */
    SAVING_MS = 600000, /* for server 0 after SIGTERM; a second signal ends that wait */
};

int ps_children_list(struct ps_child **children, size_t *child_count, struct ps_arena *arena,
                     const size_t *counts, struct ps_error *err)
{
    for (size_t role = PS_ROLE_COUNT; role-- > 0;) {
        for (size_t i = 0; i < counts[role]; i++) {
            struct ps_child *child =
                ps_arena_push(arena, children, child_count, sizeof *child, err);
            if (!child)
                return -1;
            *child = (struct ps_child){(enum ps_role)role, i + (role == PS_ROLE_SERVER)};
        }
    }
    return 0;
}

static int start(struct ps_supervisor *s, size_t child, struct ps_error *err)
{
    if (s->host.start(s->host.context, child, err) < 0)
        return -1;
    s->children[child].is_running = true;
    s->running_count++;
    return 0;
}

static void signal_children(const struct ps_supervisor *s, size_t count, int signal_number)
{
    for (size_t i = 0; i < count; i++)
        if (s->children[i].is_running)
            s->host.signal(s->host.context, i, signal_number);
}

static void escalate(struct ps_supervisor *s)
{
    s->phase = s->phase == PS_LEAVING ? PS_TERMINATED : PS_KILLED;
    s->deadline_ms = s->phase == PS_KILLED ? INFINITY : ps_clock_ms() + LEAVING_MS;
    signal_children(s, s->child_count, s->phase == PS_KILLED ? SIGKILL : SIGTERM);
}

/* Server 0 goes first, since its last checkpoint needs the others. */
static void stop(struct ps_supervisor *s, int status)
{
    s->status = s->status ? s->status : status;
    if (s->phase != PS_SUPERVISING)
        return;
    s->phase = PS_STOPPING;
    s->deadline_ms = ps_clock_ms() + SAVING_MS;
    signal_children(s, 1, SIGTERM);
}

int ps_supervisor_allow_restart(struct ps_supervisor *s, const char *loss, bool is_of_first_server,
                                struct ps_error *err)
{
    if (is_of_first_server && s->reads_pipe)
        return ps_fail(err, "%s, and cannot be started again, as its data came from a pipe", loss);
    if (is_of_first_server && !*s->address.text)
        return ps_fail(err, "%s before the job had started", loss);
    if (s->restart_count == s->config->restart_count)
        return ps_fail(err, "%s, after %zu restarts (--restarts)", loss, s->restart_count);
    s->restart_count++;
    ps_log_say(s->config->log, PS_LOG_WARNING, "%s; starting it again", loss);
    return 0;
}

static int start_again(struct ps_supervisor *s, size_t child, const struct ps_exit *end,
                       const char *place, struct ps_error *err)
{
    static const char *const names[PS_ROLE_COUNT] = {"a worker", "the side-car", "a server",
                                                     "server 0"};
    char loss[400];
    snprintf(loss, sizeof loss, "%s%s %s", names[s->children[child].role], place, end->words);
    if (ps_supervisor_allow_restart(s, loss, child == 0, err) == 0)
        return start(s, child, err);
    err->kind = ps_exit_error_kind(end);
    return -1;
}

/* One machine's dead GPU or broken link need not stop the workers that are left. */
static bool can_do_without(const struct ps_supervisor *s, size_t child, int status)
{
    if (status != PS_EXIT_UNAVAILABLE || s->children[child].role != PS_ROLE_WORKER)
        return false;
    for (size_t i = 0; i < s->child_count; i++)
        if (s->children[i].role == PS_ROLE_WORKER && s->children[i].is_running)
            return true;
    return false;
}

int ps_supervisor_take_exit(struct ps_supervisor *s, size_t child, int wait_status,
                            const char *place, struct ps_error *err)
{
    bool is_first = child == 0;
    struct ps_exit end = ps_exit_read(wait_status, is_first);
    int status = end.status;
    s->children[child].is_running = false;
    s->running_count--;
    int result = 0;
    if (s->phase == PS_SUPERVISING && end.is_restartable) {
        if ((result = start_again(s, child, &end, place, err)) == 0)
            return 0;
        status = 1;
    }
    if (is_first) {
        /* A job that got done, or failed, while it was being stopped, counts as that. */
        s->status = s->status == 0 || (s->was_signalled && status < 128) ? status : s->status;
        s->phase = s->phase < PS_LEAVING ? PS_LEAVING : s->phase;
        s->deadline_ms = ps_clock_ms() + (status == 0 ? LEAVING_MS : 0);
    } else if (status != 0 && s->phase < PS_LEAVING && !can_do_without(s, child, status)) {
        stop(s, status == 2 || status == PS_EXIT_UNAVAILABLE ? status : 1);
    }
    return result;
}

static void take_signals(struct ps_supervisor *s, int signals)
{
    for (int number; (number = ps_signals_next(signals)) != 0;) {
        if (number == SIGUSR1 && *s->address.text)
            signal_children(s, 1, SIGUSR1);
        if (!ps_signal_means_stop(number) || s->phase > PS_STOPPING)
            continue;
        /* `timeout` signals both its child and its group, so only Ctrl-C counts twice. */
        if (s->was_signalled && number == SIGINT &&
            s->deadline_ms - ps_clock_ms() < SAVING_MS - 200)
            escalate(s);
        s->was_signalled |= s->status == 0;
        stop(s, 128 + number);
    }
}

int ps_supervisor_take_address(struct ps_supervisor *s, const char *address, struct ps_error *err)
{
    snprintf(s->address.text, sizeof s->address.text, "%s", address);
    if (s->phase != PS_SUPERVISING)
        return 0;
    for (size_t i = 1; i < s->child_count; i++)
        if (start(s, i, err) < 0)
            return -1;
    return s->config->address_file ? ps_output_line(s->config->address_file, address, err) : 0;
}

int ps_supervisor_run(struct ps_supervisor *s, struct ps_error *err)
{
    int signals = ps_signals_open(err);
    if (signals < 0)
        return -1;
    s->deadline_ms = INFINITY;
    int result = start(s, 0, err);
    while (s->running_count > 0) {
        s->host.await(s->host.context, signals, s->deadline_ms);
        take_signals(s, signals);
        if (s->host.collect(s->host.context, err) < 0) {
            result = -1;
            stop(s, 1);
        }
        if (ps_clock_ms() >= s->deadline_ms)
            escalate(s);
    }
    close(signals);
    return result < 0 ? -1 : s->status;
}
