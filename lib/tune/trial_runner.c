#include "tune/trial_runner.h"

#include "eval/evaluator.h"
#include "executor/metrics_update.h"
#include "launch/command_line.h"
#include "os/home.h"
#include "os/output.h"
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

/* The end of a file as text, which is empty if it cannot be read. */
static char *read_tail(struct ps_arena *arena, const char *path, struct ps_error *err)
{
    struct ps_error ignored;
    struct ps_file file = PS_FILE_CLOSED;
    uint64_t size = path && ps_file_open(&file, path, &ignored) == 0
                        ? (uint64_t)PS_MAX(ps_file_size(&file), 0)
                        : 0;
    size_t count = PS_MIN(size, TAIL_SIZE);
    char *text = ps_arena_allocate(arena, count + 1, 1, err);
    if (text && count > 0 && ps_file_read_at(&file, text, count, size - count, &ignored) < 0)
        *text = '\0';
    ps_file_close(&file);
    return text;
}

/* A launcher may print lines of its own, and put a label before ours. */
static json_t *find_summary(char *text)
{
    json_t *summary = NULL;
    while (text) {
        const char *start = strchr(strsep(&text, "\n"), '{');
        json_t *object = start ? json_loads(start, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
        bool is_summary = json_is_object(json_object_get(object, "valid"));
        json_decref(is_summary ? summary : object);
        summary = is_summary ? object : summary;
    }
    return summary;
}

/* Only a model knows which way its own metrics point. */
static int check_metric(struct ps_trial_runner *s, const struct ps_trial_run *trial,
                        struct ps_arena *arena, struct ps_error *err)
{
    struct ps_model model;
    const char *run = ps_arena_print(arena, err, "%s/run", trial->folder);
    struct ps_candidate candidate = {run ? ps_checkpoint_open(run, err) : NULL, run};
    int result = candidate.checkpoint ? ps_candidate_model(&model, arena, candidate, err) : -1;
    if (result == 0 && ps_metrics_update_check_metric(&model, s->metric, &s->sense, err) < 0)
        result = ps_fail_within(err, "--best");
    ps_checkpoint_close(candidate.checkpoint);
    return result;
}

double ps_trial_runner_value(const struct ps_trial_runner *s, size_t trial)
{
    const json_t *value =
        json_object_get(json_object_get(s->trials[trial].summary, "valid"), s->metric);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

/* Returns 1 if the trial's next rung has its result, 0 if not, or -1. */
static int take_result(struct ps_trial_runner *s, size_t number, struct ps_error *err)
{
    struct ps_trial_run *trial = &s->trials[number];
    struct ps_halving_trial *standing = &s->halving.trials[number];
    struct ps_arena arena = {0};
    char *text = read_tail(
        &arena, ps_arena_print(&arena, err, SUMMARY_FILE, trial->folder, standing->done_count + 1),
        err);
    json_t *summary = find_summary(text);
    int result = !text ? -1 : summary != NULL;
    if (summary) {
        json_decref(trial->summary);
        trial->summary = summary;
        if (s->sense == PS_SENSE_UNKNOWN ||
            !json_object_get(json_object_get(summary, "valid"), s->metric))
            result = check_metric(s, trial, &arena, err) < 0 ? -1 : 1;
        double value = ps_trial_runner_value(s, number);
        standing->costs[standing->done_count++] = isnan(value)                  ? INFINITY
                                                  : s->sense == PS_SENSE_HIGHER ? -value
                                                                                : value;
    }
    ps_arena_free(&arena);
    return result;
}

/* A rung that was begun and has no result is due again, also if it had failed. */
static int recall(struct ps_trial_runner *s, size_t number, struct ps_error *err)
{
    struct ps_trial_run *trial = &s->trials[number];
    struct ps_halving_trial *standing = &s->halving.trials[number];
    if (!(trial->folder =
              ps_arena_print(&s->arena, err, "%s/trial-%03zu", s->plan->folder, number + 1)) ||
        !(trial->job_text = ps_experiment_trial(s->plan, number, &trial->values, &s->arena, err)))
        return -1;
    int got = 1;
    while (standing->done_count < s->halving.rung_count && (got = take_result(s, number, err)) > 0)
        continue;
    const char *begun = got < 0 ? NULL
                                : ps_arena_print(&s->arena, err, SUMMARY_FILE, trial->folder,
                                                 standing->done_count + 1);
    if (begun && got == 0 && ps_path_exists(begun))
        standing->state = PS_TRIAL_DUE;
    return begun ? 0 : -1;
}

/* Only the launcher is the shell's to read; all else is passed as arguments. */
static const char *const *command_of(const struct ps_trial_runner *s, size_t number,
                                     struct ps_arena *a, struct ps_error *err)
{
    const char *folder = ps_path_absolute(a, s->trials[number].folder, err);
    size_t rung = s->halving.trials[number].done_count;
    if (!folder)
        return NULL;
    struct ps_command c = {a, err};
    ps_command_add(&c, "/bin/sh");
    ps_command_add(&c, "-c");
    ps_command_add(&c, ps_arena_print(a, err,
                                      "exec </dev/null >\"$1\" 2>\"$2\"; shift 2; exec %s \"$@\"",
                                      s->config.launcher ? s->config.launcher : ""));
    ps_command_add(&c, "launcher");
    ps_command_add(&c, ps_arena_print(a, err, SUMMARY_FILE, folder, rung + 1));
    ps_command_add(&c, ps_arena_print(a, err, LOG_FILE, folder, rung + 1));
    ps_command_add(&c, ps_home_tool(a, "ps-run", err));
    ps_command_add(&c, "--json");
    ps_command_add(&c, ps_arena_print(a, err, "--job=%s/job", folder));
    ps_command_add(&c, ps_arena_print(a, err, "--dir=%s/run", folder));
    ps_command_add(&c, ps_arena_print(a, err, "--pause-at=%.17g%%",
                                      100 * ps_halving_share(&s->halving, rung)));
    ps_command_add_settings(&c, &s->config.passed);
    return ps_command_finish(&c);
}

static int start(struct ps_trial_runner *s, size_t number, struct ps_error *err)
{
    struct ps_trial_run *trial = &s->trials[number];
    struct ps_arena arena = {0};
    const char *job = ps_arena_print(&arena, err, "%s/job", trial->folder);
    const char *const *command = job ? command_of(s, number, &arena, err) : NULL;
    pid_t pid = command && ps_folder_make(trial->folder, err) == 0 &&
                        ps_output_line(job, trial->job_text, err) == 0
                    ? ps_process_start(command, (const int[]){-1}, err)
                    : -1;
    ps_arena_free(&arena);
    if (pid < 0)
        return -1;
    trial->pid = pid;
    trial->try_count++;
    s->halving.trials[number].state = PS_TRIAL_RUNNING;
    s->running_count++;
    return 0;
}

/* The first error of its log, or else its last line. */
static const char *cause_of(struct ps_trial_runner *s, size_t number, int wait_status,
                            struct ps_error *err)
{
    struct ps_arena arena = {0};
    char *log = read_tail(&arena,
                          ps_arena_print(&arena, err, LOG_FILE, s->trials[number].folder,
                                         s->halving.trials[number].done_count + 1),
                          err);
    const char *said = "it gave no summary", *error = NULL;
    for (char *line; log && !error; said = *line ? line : said)
        error = strstr(line = strsep(&log, "\n"), ": error: ");
    const char *cause =
        WIFSIGNALED(wait_status)
            ? ps_arena_print(&s->arena, err, "it died of SIG%s",
                             ps_signal_abbreviation(WTERMSIG(wait_status)))
            : ps_arena_print(&s->arena, err, "%.1000s", error ? error + strlen(": error: ") : said);
    ps_arena_free(&arena);
    return cause;
}

static void report_result(const struct ps_trial_runner *s, size_t number)
{
    const struct ps_settings *values = &s->trials[number].values;
    struct ps_error line = {0};
    for (size_t i = 0; i < values->count; i++)
        ps_error_append(&line, " %s=%s", values->items[i].key, values->items[i].value);
    ps_log_say(s->config.log, PS_LOG_NOTE, "trial %zu, rung %zu of %zu: %s %.6g with%s", number + 1,
               s->halving.trials[number].done_count, s->halving.rung_count, s->metric,
               ps_trial_runner_value(s, number), line.text);
}

static int take_exit(struct ps_trial_runner *s, size_t number, int wait_status,
                     struct ps_error *err)
{
    struct ps_trial_run *trial = &s->trials[number];
    int got = take_result(s, number, err);
    if (got < 0 || (got == 0 && !(trial->cause = cause_of(s, number, wait_status, err))))
        return -1;
    bool is_hopeless =
        trial->try_count == TRIES_MAX || (WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == 2);
    s->halving.trials[number].state = got           ? PS_TRIAL_IDLE
                                      : is_hopeless ? PS_TRIAL_FAILED
                                                    : PS_TRIAL_DUE;
    if (got) {
        trial->try_count = 0;
        report_result(s, number);
    } else if (is_hopeless) {
        ps_log_say(s->config.log, PS_LOG_WARNING, "trial %zu failed: %s", number + 1, trial->cause);
    }
    return 0;
}

/* outcome is what the search will return. Once that is not 0, it only waits for its children. */
static void reap(struct ps_trial_runner *s, int *outcome, struct ps_error *err)
{
    for (size_t i = 0; i < s->halving.trial_count; i++) {
        int wait_status;
        if (s->trials[i].pid <= 0 || waitpid(s->trials[i].pid, &wait_status, WNOHANG) <= 0)
            continue;
        s->trials[i].pid = 0;
        s->running_count--;
        if (*outcome == 0)
            *outcome = take_exit(s, i, wait_status, err);
    }
}

static void signal_trials(const struct ps_trial_runner *s, int signal_number)
{
    for (size_t i = 0; i < s->halving.trial_count; i++)
        if (s->trials[i].pid > 0)
            kill(s->trials[i].pid, signal_number);
}

static int supervise(struct ps_trial_runner *s, int signals, struct ps_error *err)
{
    int outcome = 0;
    for (bool has_told = false;;) {
        for (size_t next; outcome == 0 && s->running_count < s->config.parallel_count &&
                          (next = ps_halving_next(&s->halving)) != PS_NO_TRIAL;)
            outcome = start(s, next, err);
        if (outcome != 0 && !has_told)
            signal_trials(s, SIGTERM);
        has_told = outcome != 0;
        if (s->running_count == 0)
            return outcome;
        poll(&(struct pollfd){signals, POLLIN}, 1, -1);
        for (int number; (number = ps_signals_next(signals)) != 0;) {
            if (has_told && number == SIGINT)
                signal_trials(s, SIGKILL);
            outcome = outcome == 0 && ps_signal_means_stop(number) ? number : outcome;
        }
        if (outcome == 0)
            outcome = ps_experiment_check_folder(s->plan, err);
        reap(s, &outcome, err);
    }
}

int ps_trial_runner_run(struct ps_trial_runner *s, const struct ps_experiment *plan,
                        struct ps_trial_runner_config config, struct ps_error *err)
{
    const struct ps_experiment_config *t = &plan->config;
    *s = (struct ps_trial_runner){plan, config};
    s->metric = ps_metric_split(t->metric, &s->sense);
    struct ps_halving_trial *standings =
        ps_arena_allocate(&s->arena, t->trial_count, sizeof *standings, err);
    if (!standings ||
        !(s->trials = ps_arena_allocate(&s->arena, t->trial_count, sizeof *s->trials, err)))
        return -1;
    s->halving = (struct ps_halving){standings, t->trial_count, t->rung_count, t->reduction};
    for (size_t i = 0; i < t->trial_count; i++)
        if (recall(s, i, err) < 0)
            return -1;
    int signals = ps_signals_open(err);
    if (signals < 0)
        return -1;
    int outcome = supervise(s, signals, err);
    close(signals);
    return outcome;
}

void ps_trial_runner_close(struct ps_trial_runner *s)
{
    for (size_t i = 0; i < s->halving.trial_count; i++)
        json_decref(s->trials[i].summary);
    ps_arena_free(&s->arena);
}
