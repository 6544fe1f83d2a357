#include "runtime/server/hooks.h"

#include "os/clock.h"
#include "os/shell_command.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

/* Of the events that wait for one command. */
enum { BACKLOG_SIZE_MAX = 16 << 20 };

enum { POLL_MS = 5 };

static const char *const names[PS_HOOK_EVENT_COUNT] = {"start",      "epoch",       "checkpoint",
                                                       "evaluation", "worker-loss", "end"};

struct hook {
    enum ps_hook_event event;
    const char *text, *command;
    pid_t pid;       /* or 0 */
    json_t *backlog; /* an array with a line of JSON, as a string, for each event */
    size_t backlog_size;
    bool has_dropped;
};

struct ps_hooks {
    const struct ps_log *log;
    struct ps_reaper reaper; /* from the first event on */
    size_t count;
    struct hook items[];
};

static int parse(struct hook *hook, const char *text, struct ps_error *err)
{
    size_t size = strcspn(text, "=");
    for (size_t i = 0; i < PS_HOOK_EVENT_COUNT && text[size] && text[size + 1]; i++) {
        if (strlen(names[i]) == size && strncmp(names[i], text, size) == 0) {
            *hook = (struct hook){(enum ps_hook_event)i, text, text + size + 1,
                                  .backlog = json_array()};
            return 0;
        }
    }
    return ps_fail_usage(err, "--on %s: expected EVENT=COMMAND, where EVENT is " PS_HOOK_EVENTS,
                         text);
}

struct ps_hooks *ps_hooks_new(const struct ps_texts *texts, const struct ps_log *log,
                              struct ps_error *err)
{
    struct ps_hooks *h = ps_allocate(1, sizeof *h + texts->count * sizeof *h->items, err);
    if (!h)
        return NULL;
    h->log = log;
    for (; h->count < texts->count; h->count++) {
        if (parse(&h->items[h->count], texts->items[h->count], err) < 0) {
            ps_hooks_free(h, 0);
            return NULL;
        }
    }
    return h;
}

static void reap(const struct ps_hooks *h, struct hook *hook)
{
    int status = 0;
    if (hook->pid == 0 || waitpid(hook->pid, &status, WNOHANG) == 0)
        return;
    hook->pid = 0;
    if (WIFSIGNALED(status))
        ps_log_printf(h->log, PS_LOG_WARNING, "--on %s: it was killed by signal %d", hook->text,
                      WTERMSIG(status));
    else if (WEXITSTATUS(status) != 0)
        ps_log_printf(h->log, PS_LOG_WARNING, "--on %s: it ended with status %d", hook->text,
                      WEXITSTATUS(status));
}

static void start_next(const struct ps_hooks *h, struct hook *hook)
{
    struct ps_span input = ps_text_span(json_string_value(json_array_get(hook->backlog, 0)));
    struct ps_error err;
    pid_t pid = ps_shell_start(&h->reaper, hook->command, input, &err);
    if (pid < 0)
        ps_log_printf(h->log, PS_LOG_WARNING, "--on %s: %s", hook->text, err.text);
    hook->pid = PS_MAX(pid, 0);
    hook->backlog_size -= input.size;
    json_array_remove(hook->backlog, 0);
}

void ps_hooks_advance(struct ps_hooks *h)
{
    for (struct hook *hook = h->items; hook < h->items + h->count; hook++) {
        reap(h, hook);
        while (hook->pid == 0 && hook->backlog_size > 0)
            start_next(h, hook);
    }
}

static void enqueue(const struct ps_hooks *h, struct hook *hook, json_t *line)
{
    if (hook->backlog_size <= BACKLOG_SIZE_MAX && json_array_append(hook->backlog, line) == 0) {
        hook->backlog_size += json_string_length(line);
    } else if (!hook->has_dropped) {
        hook->has_dropped = true;
        ps_log_printf(h->log, PS_LOG_WARNING, "--on %s: it is too far behind, and misses events",
                      hook->text);
    }
}

void ps_hooks_fire(struct ps_hooks *h, enum ps_hook_event event, json_t *details)
{
    if (h->count == 0)
        return;
    struct ps_error err;
    if (h->reaper.pid == 0 && ps_reaper_start(&h->reaper, &err) < 0) {
        ps_log_printf(h->log, PS_LOG_WARNING, "--on misses the event %s: %s", names[event],
                      err.text);
        return;
    }
    struct ps_buffer line = {0};
    json_object_set_new(details, "event", json_string(names[event]));
    ps_json_put_line(&line, json_incref(details));
    json_t *text = line.failed ? NULL : json_stringn((const char *)line.data, line.size);
    for (size_t i = 0; i < h->count; i++)
        if (h->items[i].event == event)
            enqueue(h, &h->items[i], text);
    json_decref(text);
    ps_buffer_free(&line);
    ps_hooks_advance(h);
}

static bool is_any_running(const struct ps_hooks *h)
{
    for (size_t i = 0; i < h->count; i++)
        if (h->items[i].pid)
            return true;
    return false;
}

void ps_hooks_free(struct ps_hooks *h, double wait_ms)
{
    if (!h)
        return;
    double deadline_ms = ps_clock_ms() + wait_ms;
    for (; is_any_running(h) && ps_clock_ms() < deadline_ms; ps_hooks_advance(h))
        poll(NULL, 0, POLL_MS);
    bool is_any_late = is_any_running(h);
    for (struct hook *hook = h->items; hook < h->items + h->count; hook++) {
        if (hook->pid && kill(-hook->pid, SIGKILL) == 0) {
            waitpid(hook->pid, NULL, 0);
            ps_log_printf(
                h->log, PS_LOG_WARNING,
                "--on %s: killed %g s after the job's end (--on-wait), with %zu more events "
                "to go",
                hook->text, wait_ms / 1e3, json_array_size(hook->backlog));
        }
        json_decref(hook->backlog);
    }
    if (!ps_reaper_stop(&h->reaper, deadline_ms - ps_clock_ms()) && !is_any_late)
        ps_log_printf(h->log, PS_LOG_WARNING,
                      "--on: killed a command's background processes %g s after the job's end "
                      "(--on-wait)",
                      wait_ms / 1e3);
    free(h);
}
