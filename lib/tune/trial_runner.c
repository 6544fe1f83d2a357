#include "tune/trial_runner.h"

#include "base/json_parse.h"
#include "eval/model_runner.h"
#include "executor/metrics_update.h"
#include "job/options.h"
#include "launch/command_line.h"
#include "model/metric_request.h"
#include "monitor/json_access.h"
#include "os/atomic_file.h"
#include "os/install_paths.h"
#include "os/process.h"
#include "os/signals.h"

#include <math.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define SUMMARY_FILE "%s/rung-%zu.json"
#define LOG_FILE "%s/rung-%zu.log"

enum { TRIES_MAX = 2, TAIL_SIZE = 1 << 20 };

/* Returns the end of a file as text. A file that cannot be read counts as empty. */
static char *read_tail(struct ps_arena *arena, const char *path, struct ps_error *err)
{
    struct ps_error ignored;
    struct ps_file file = PS_FILE_CLOSED;
    uint64_t size = 0;
    if (path && ps_file_open(&file, path, &ignored) == 0)
        size = (uint64_t)PS_MAX(ps_file_size(&file), 0);
    size_t count = PS_MIN(size, TAIL_SIZE);
    char *text = ps_arena_allocate(arena, count + 1, 1, err);
    if (text && count > 0 && ps_file_read_at(&file, text, count, size - count, &ignored) < 0)
        *text = '\0';
    ps_file_close(&file);
    return text;
}

/* A launcher may print lines of its own, and prefix ps-run's lines with a label. */
static json_t *find_summary(char *text)
{
    json_t *summary = NULL;
    while (text) {
        const char *start = strchr(strsep(&text, "\n"), '{');
        json_t *object =
            start ? ps_json_parse(ps_text_span(start), JSON_DISABLE_EOF_CHECK, NULL) : NULL;
        bool is_summary = json_is_object(json_object_get(object, "valid"));
        json_decref(is_summary ? summary : object);
        summary = is_summary ? object : summary;
    }
    return summary;
}

static int add_job_metrics(struct ps_model *model, struct ps_arena *arena,
                           const struct ps_checkpoint *checkpoint, struct ps_error *err)
{
    struct ps_job_options options;
    if (ps_job_options_read(&options, arena, &ps_checkpoint_manifest(checkpoint)->settings, err) <
        0)
        return -1;
    return ps_model_add_metrics(model, arena, &(struct ps_metric_request){options.metric}, NULL,
                                err);
}

/* Only the model knows whether higher or lower is better for its own metrics. */
static int check_metric(struct ps_trial_runner *r, const struct ps_trial_run *trial,
                        struct ps_arena *arena, struct ps_error *err)
{
    struct ps_model model;
    const char *run = ps_arena_print(arena, err, "%s/run", trial->folder);
    struct ps_eval_member candidate = {run ? ps_checkpoint_open(run, err) : NULL, run};
    int result = candidate.checkpoint ? ps_eval_member_model(&model, arena, candidate, err) : -1;
    if (result == 0)
        result = add_job_metrics(&model, arena, candidate.checkpoint, err);
    if (result == 0 && ps_metrics_update_check_metric(&model, r->metric, &r->direction, err) < 0)
        result = ps_fail_prefix(err, "--best");
    ps_checkpoint_close(candidate.checkpoint);
    return result;
}

/* Returns 1 if the trial's next rung has its result, 0 if not, or -1. */
static int read_result(struct ps_trial_runner *r, size_t number, struct ps_error *err)
{
    struct ps_trial_run *trial = &r->trials[number];
    struct ps_halving_trial *progress = &r->halving.trials[number];
    struct ps_arena arena = {0};
    char *text = read_tail(
        &arena, ps_arena_print(&arena, err, SUMMARY_FILE, trial->folder, progress->done_count + 1),
        err);
    json_t *summary = find_summary(text);
    int result = text ? 0 : -1;
    if (summary) {
        const json_t *valid = json_object_get(summary, "valid");
        result = 1;
        json_decref(trial->summary);
        trial->summary = summary;
        if (r->direction == PS_METRIC_NO_DIRECTION || !json_object_get(valid, r->metric))
            result = check_metric(r, trial, &arena, err) < 0 ? -1 : 1;
        trial->value = ps_json_get_f64(valid, r->metric);
        double cost = ps_metric_cost(r->direction, trial->value);
        progress->costs[progress->done_count++] = isnan(cost) ? INFINITY : cost;
    }
    ps_arena_free(&arena);
    return result;
}

/* A rung that was begun and has no result is due again, also if it had failed. */
static int restore_trial(struct ps_trial_runner *r, size_t number, struct ps_error *err)
{
    struct ps_trial_run *trial = &r->trials[number];
    struct ps_halving_trial *progress = &r->halving.trials[number];
    trial->folder =
        ps_arena_print(&r->arena, err, "%s/trial-%03zu", r->experiment->folder, number + 1);
    trial->job_text = ps_experiment_trial(r->experiment, number, &trial->values, &r->arena, err);
    trial->value = NAN;
    int found = trial->folder && trial->job_text ? 1 : -1;
    while (found > 0 && progress->done_count < r->halving.rung_count)
        found = read_result(r, number, err);
    if (found != 0)
        return PS_MIN(found, 0);
    const char *path =
        ps_arena_print(&r->arena, err, SUMMARY_FILE, trial->folder, progress->done_count + 1);
    if (path && ps_path_exists(path))
        progress->state = PS_TRIAL_DUE;
    return path ? 0 : -1;
}

/* The shell parses only the launcher. Everything else is passed as arguments, unquoted. */
static const char *const *command_of(const struct ps_trial_runner *r, size_t number,
                                     struct ps_arena *a, struct ps_error *err)
{
    const char *launcher = r->experiment->config.launcher;
    const char *folder = ps_path_absolute(a, r->trials[number].folder, err);
    size_t rung = r->halving.trials[number].done_count;
    if (!folder)
        return NULL;
    struct ps_command c = {a, err};
    ps_command_add(&c, "/bin/sh");
    ps_command_add(&c, "-c");
    ps_command_print(&c, "exec </dev/null >\"$1\" 2>\"$2\"; shift 2; exec %s \"$@\"",
                     launcher ? launcher : "");
    ps_command_add(&c, "launcher");
    ps_command_print(&c, SUMMARY_FILE, folder, rung + 1);
    ps_command_print(&c, LOG_FILE, folder, rung + 1);
    ps_command_add(&c, ps_install_tool_path(a, "ps-run", err));
    ps_command_add(&c, "--json");
    ps_command_print(&c, "--job=%s/job", folder);
    ps_command_print(&c, "--dir=%s/run", folder);
    ps_command_print(&c, "--pause-at=%.17g%%", 100 * ps_halving_share(&r->halving, rung));
    ps_command_add_settings(&c, &r->passed);
    return ps_command_finish(&c);
}

static int start(struct ps_trial_runner *r, size_t number, struct ps_error *err)
{
    struct ps_trial_run *trial = &r->trials[number];
    struct ps_arena arena = {0};
    const char *job = ps_arena_print(&arena, err, "%s/job", trial->folder);
    const char *const *command = job ? command_of(r, number, &arena, err) : NULL;
    pid_t pid = -1;
    if (command && ps_folder_make(trial->folder, err) == 0 &&
        ps_atomic_file_write_line(job, trial->job_text, err) == 0)
        pid = ps_process_start(command, NULL, (const int[]){-1}, err);
    ps_arena_free(&arena);
    if (pid < 0)
        return -1;
    trial->pid = pid;
    trial->try_count++;
    r->halving.trials[number].state = PS_TRIAL_RUNNING;
    r->running_count++;
    return 0;
}

/* The first error in the trial's log, or else the log's last line. */
static const char *cause_of(struct ps_trial_runner *r, size_t number, int wait_status,
                            struct ps_error *err)
{
    if (WIFSIGNALED(wait_status))
        return ps_arena_print(&r->arena, err, "it died of SIG%s",
                              ps_signal_abbreviation(WTERMSIG(wait_status)));
    struct ps_arena arena = {0};
    size_t rung = r->halving.trials[number].done_count + 1;
    char *log = read_tail(
        &arena, ps_arena_print(&arena, err, LOG_FILE, r->trials[number].folder, rung), err);
    const char *cause = "it printed no summary", *error = NULL;
    while (log && !error) {
        const char *line = strsep(&log, "\n");
        error = strstr(line, ": error: ");
        cause = *line ? line : cause;
    }
    cause = ps_arena_print(&r->arena, err, "%.1000s", error ? error + strlen(": error: ") : cause);
    ps_arena_free(&arena);
    return cause;
}

static void log_result(const struct ps_trial_runner *r, size_t number)
{
    const struct ps_settings *values = &r->trials[number].values;
    struct ps_error line = {0};
    for (size_t i = 0; i < values->count; i++)
        ps_error_append(&line, " %s=%s", values->items[i].key, values->items[i].value);
    ps_log_printf(r->log, PS_LOG_NOTE, "trial %zu, rung %zu of %zu: %s %.6g with%s", number + 1,
                  r->halving.trials[number].done_count, r->halving.rung_count, r->metric,
                  r->trials[number].value, line.text);
}

static int handle_exit(struct ps_trial_runner *r, size_t number, int wait_status,
                       struct ps_error *err)
{
    struct ps_trial_run *trial = &r->trials[number];
    struct ps_halving_trial *progress = &r->halving.trials[number];
    int found = read_result(r, number, err);
    if (found < 0)
        return -1;
    if (found > 0) {
        progress->state = PS_TRIAL_IDLE;
        trial->try_count = 0;
        log_result(r, number);
        return 0;
    }
    trial->cause = cause_of(r, number, wait_status, err);
    if (!trial->cause)
        return -1;
    /* Status 2 is a usage error, which a retry would only repeat. */
    bool gives_up =
        trial->try_count == TRIES_MAX || (WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == 2);
    progress->state = gives_up ? PS_TRIAL_FAILED : PS_TRIAL_DUE;
    if (gives_up)
        ps_log_printf(r->log, PS_LOG_WARNING, "trial %zu failed: %s", number + 1, trial->cause);
    return 0;
}

/* outcome is what the search will return. Once the outcome is not 0, the search only waits for its
 * children. */
static void reap(struct ps_trial_runner *r, int *outcome, struct ps_error *err)
{
    for (size_t i = 0; i < r->halving.trial_count; i++) {
        int wait_status;
        if (r->trials[i].pid <= 0 || waitpid(r->trials[i].pid, &wait_status, WNOHANG) <= 0)
            continue;
        r->trials[i].pid = 0;
        r->running_count--;
        if (*outcome == 0)
            *outcome = handle_exit(r, i, wait_status, err);
    }
}

static void signal_trials(const struct ps_trial_runner *r, int signal_number)
{
    for (size_t i = 0; i < r->halving.trial_count; i++)
        if (r->trials[i].pid > 0)
            kill(r->trials[i].pid, signal_number);
}

static int supervise(struct ps_trial_runner *r, int signals, struct ps_error *err)
{
    const struct ps_experiment *e = r->experiment;
    int outcome = 0;
    for (bool is_stopping = false;;) {
        while (outcome == 0 && r->running_count < e->config.parallel_count) {
            size_t next = ps_halving_next(&r->halving);
            if (next == PS_NO_TRIAL)
                break;
            outcome = start(r, next, err);
        }
        if (outcome != 0 && !is_stopping)
            signal_trials(r, SIGTERM);
        is_stopping = outcome != 0;
        if (r->running_count == 0)
            return outcome;
        poll(&(struct pollfd){signals, POLLIN}, 1, -1);
        for (int number = ps_signals_next(signals); number; number = ps_signals_next(signals)) {
            if (is_stopping && number == SIGINT)
                signal_trials(r, SIGKILL);
            outcome = outcome == 0 && ps_signal_means_stop(number) ? number : outcome;
        }
        /* Trials find the search's folder by its path. */
        if (outcome == 0 &&
            !ps_dirfd_path_is_same_file(ps_dirfd_path_of(e->folder), e->claim.folder.base))
            outcome = ps_fail(err,
                              "the search's folder %s has been moved or deleted; give --dir where "
                              "it is now to go on",
                              e->folder);
        reap(r, &outcome, err);
    }
}

int ps_trial_runner_run(struct ps_trial_runner *r, struct ps_error *err)
{
    const struct ps_experiment_config *t = &r->experiment->config;
    r->metric = ps_metric_parse_direction(t->metric, &r->direction);
    struct ps_halving_trial *progress =
        ps_arena_allocate(&r->arena, t->trial_count, sizeof *progress, err);
    r->trials = ps_arena_allocate(&r->arena, t->trial_count, sizeof *r->trials, err);
    if (!progress || !r->trials)
        return -1;
    r->halving = (struct ps_halving){progress, t->trial_count, t->rung_count, t->reduction};
    for (size_t i = 0; i < t->trial_count; i++)
        if (restore_trial(r, i, err) < 0)
            return -1;
    int signals = ps_signals_open(err);
    if (signals < 0)
        return -1;
    int outcome = supervise(r, signals, err);
    close(signals);
    return outcome;
}

void ps_trial_runner_close(struct ps_trial_runner *r)
{
    for (size_t i = 0; i < r->halving.trial_count; i++)
        json_decref(r->trials[i].summary);
    ps_arena_free(&r->arena);
}
