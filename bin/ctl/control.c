/* ps-ctl status, checkpoint and stop. */
#include "commands.h"

#include "monitor/json_access.h"
#include "monitor/status_file.h"
#include "os/clock.h"
#include "rpc/control_client.h"

#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { POLL_MS = 100 };

struct job {
    struct cli *cli;
    const char *run; /* or NULL, to ask server 0 */
    struct ps_controller controller;
    json_t *status;
};

static int take(struct job *job, json_t *status)
{
    json_decref(job->status);
    job->status = status;
    return status ? 0 : -1;
}

static int ask(struct job *job, double pause_ms, enum ps_control control, uint64_t version)
{
    struct ps_error *err = &job->cli->err;
    struct ps_span text;
    if (ps_controller_ask(&job->controller, pause_ms, control, version, &text, err) < 0)
        return -1;
    return take(job, ps_status_parse(text, err)) < 0
               ? ps_fail_within(err, "%s", job->cli->options.connect)
               : 0;
}

static bool is_late(const struct job *job, double since_ms)
{
    return ps_clock_ms() - since_ms >= job->cli->options.wait_ms;
}

static int give_up(const struct job *job, const char *why)
{
    return ps_fail_timeout(&job->cli->err, job->cli->options.wait_ms, "%s", why);
}

/* Only --watch waits for a job to begin. */
static int read_folder(struct job *job, double pause_ms)
{
    struct cli *cli = job->cli;
    poll(NULL, 0, ps_clock_timeout(ps_clock_ms() + pause_ms));
    double since_ms = ps_clock_ms();
    for (bool is_first = true; take(job, ps_status_file_read(job->run, &cli->err)) < 0;
         is_first = false) {
        if (!cli->options.watch || cli->err.kind != PS_ERROR_PASSING)
            return ps_fail(&cli->err, "%s", cli->err.text);
        if (is_late(job, since_ms))
            return give_up(job, cli->err.text);
        if (is_first)
            ps_log_say(&cli->log, PS_LOG_NOTE, "%s; waiting", cli->err.text);
        poll(NULL, 0, POLL_MS);
    }
    return 0;
}

static int show(const struct job *job, bool is_first)
{
    struct cli *cli = job->cli;
    struct winsize window = {0};
    if (cli->options.json)
        return cli_print_json(cli, json_incref(job->status)) < 0 ? -1 : cli_flush(cli);
    if (cli->options.watch && ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0)
        printf("\033[H\033[J");
    else if (!is_first)
        printf("\n");
    ctl_print_status(job->status, window.ws_row);
    return cli_flush(cli);
}

static int fail_with_job(const struct job *job)
{
    return ps_fail(&job->cli->err, "the job failed: %s", ps_text_in(job->status, "text"));
}

static int follow(struct job *job)
{
    const struct cli_options *o = &job->cli->options;
    double heard_at_ms = ps_clock_ms();
    for (bool is_first = true;; is_first = false) {
        double pause_ms = is_first ? 0 : o->interval_ms;
        if ((job->run ? read_folder(job, pause_ms) : ask(job, pause_ms, PS_CONTROL_STATUS, 0)) <
                0 ||
            show(job, is_first) < 0)
            return -1;
        if (o->watch && ps_says(job->status, "state", "failed"))
            return fail_with_job(job);
        if (!o->watch || ps_status_has_ended(job->status))
            return 0;
        if (!ps_says(job->status, "state", "silent"))
            heard_at_ms = ps_clock_ms();
        else if (is_late(job, heard_at_ms))
            return give_up(job, "server 0 no longer writes its status");
    }
}

static int tell_outcome(const struct job *job, bool has_stopped)
{
    uint64_t saved = ps_count_in(job->status, "checkpoint");
    if (job->cli->options.json)
        return cli_print_json(job->cli, json_incref(job->status));
    if (has_stopped)
        printf("%s at version %ju; ", ps_says(job->status, "state", "done") ? "done" : "stopped",
               (uintmax_t)ps_count_in(job->status, "version"));
    if (saved > 0)
        printf("version %ju is saved in ", (uintmax_t)saved);
    else
        printf("nothing is saved in ");
    cli_print_text(ps_text_in(job->status, "dir"));
    printf("\n");
    return 0;
}

static int save(struct job *job)
{
    double since_ms = ps_clock_ms();
    for (uint64_t wanted = 0; ask(job, job->status ? POLL_MS : 0, PS_CONTROL_SAVE, wanted) == 0;) {
        /* A recovery may go back behind the version that was wanted. */
        uint64_t version = ps_count_in(job->status, "version");
        wanted = wanted ? PS_MIN(wanted, version) : version;
        if (wanted > 0 && ps_count_in(job->status, "checkpoint") >= wanted)
            return tell_outcome(job, false);
        if (ps_says(job->status, "state", "failed"))
            return fail_with_job(job);
        if (ps_status_has_ended(job->status))
            return ps_fail(&job->cli->err, "the job was stopped before it could save");
        if (is_late(job, since_ms))
            return give_up(job, version ? "the job has not saved its present version"
                                        : "the job has not taken its first step");
    }
    return -1;
}

static int stop(struct job *job)
{
    double since_ms = ps_clock_ms();
    while (ask(job, job->status ? POLL_MS : 0, PS_CONTROL_STOP, 0) == 0) {
        if (ps_says(job->status, "state", "failed"))
            return fail_with_job(job);
        if (ps_status_has_ended(job->status))
            return tell_outcome(job, true);
        if (is_late(job, since_ms))
            return give_up(job, "the job is still stopping");
    }
    return -1;
}

static int with_job(struct cli *cli, int (*act)(struct job *job))
{
    const struct cli_options *o = &cli->options;
    struct job job = {cli, cli->operands.count ? cli->operands.items[0] : NULL};
    if (job.run && o->connect)
        return ps_fail_usage(&cli->err, "expected a run folder or --connect, and not both");
    if (!job.run && !o->connect)
        return ps_fail_usage(&cli->err, "expected %s--connect with the address of server 0",
                             cli->command->operand_max ? "a run folder, or " : "");
    int result = job.run || (cli_prepare_network(cli) == 0 &&
                             ps_controller_open(&job.controller, &cli->key, o->connect, o->wait_ms,
                                                &cli->log, &cli->err) == 0)
                     ? act(&job)
                     : -1;
    ps_blocking_client_close(&job.controller.client);
    json_decref(job.status);
    return result;
}

int ctl_status(struct cli *cli)
{
    return with_job(cli, follow);
}

int ctl_checkpoint(struct cli *cli)
{
    return with_job(cli, save);
}

int ctl_stop(struct cli *cli)
{
    return with_job(cli, stop);
}
