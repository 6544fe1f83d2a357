/* ps-ctl status, checkpoint and stop. Each polls the job's status until it has the answer. */
#include "commands.h"

#include "monitor/json_access.h"
#include "monitor/status_file.h"
#include "os/clock.h"
#include "rpc/control_client.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { POLL_MS = 100 };

struct status_options {
    bool watch;
    double interval_ms;
};

// clang-format off
static const struct ps_option status_options[] = {
    {"watch", PS_OPTION_FLAG, offsetof(struct status_options, watch), NULL,
     "keep updating until the job ends"},
    {"interval", PS_OPTION_DURATION, offsetof(struct status_options, interval_ms), "TIME",
     "the time between the updates of --watch", "2s", 100},
    {0},
};
// clang-format on

struct job {
    struct cli *cli;
    const char *run; /* or NULL, to ask server 0 */
    struct ps_control_client client;
    json_t *status;
};

static int set_status(struct job *job, json_t *status)
{
    json_decref(job->status);
    job->status = status;
    return status ? 0 : -1;
}

/* The pause lies between requests, so the first has none. */
static int request(struct job *job, double pause_ms, enum ps_control control, uint64_t version)
{
    struct ps_error *err = &job->cli->err;
    struct ps_span text;
    pause_ms = job->status ? pause_ms : 0;
    if (ps_control_client_ask(&job->client, pause_ms, control, version, &text, err) < 0)
        return -1;
    if (set_status(job, ps_status_parse(text, err)) < 0)
        return ps_fail_prefix(err, "%s", job->cli->connection.connect);
    return 0;
}

static int check_timeout(const struct job *job, double since_ms, const char *cause)
{
    double wait_ms = job->cli->connection.wait_ms;
    if (ps_clock_ms() - since_ms >= wait_ms)
        return ps_fail_timeout(&job->cli->err, wait_ms, "%s", cause);
    return 0;
}

/* Only --watch waits for a job to begin. */
static int read_folder(struct job *job, const struct status_options *o)
{
    struct cli *cli = job->cli;
    if (job->status)
        poll(NULL, 0, ps_clock_timeout(ps_clock_ms() + o->interval_ms));
    double since_ms = ps_clock_ms();
    for (bool is_first = true; set_status(job, ps_status_file_read(job->run, &cli->err)) < 0;
         is_first = false) {
        if (!o->watch || cli->err.kind != PS_ERROR_PASSING)
            return ps_fail(&cli->err, "%s", cli->err.text);
        if (check_timeout(job, since_ms, cli->err.text) < 0)
            return -1;
        if (is_first)
            ps_log_printf(&cli->log, PS_LOG_NOTE, "%s; waiting", cli->err.text);
        poll(NULL, 0, POLL_MS);
    }
    return 0;
}

static int show(const struct job *job, bool is_first, bool watches)
{
    struct cli *cli = job->cli;
    struct winsize window = {0};
    if (cli->common.json)
        return cli_print_json(cli, json_incref(job->status)) < 0 ? -1 : cli_flush(cli);
    if (watches && ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0)
        printf("\033[H\033[J");
    else if (!is_first)
        printf("\n");
    ctl_print_status(job->status, window.ws_row);
    return cli_flush(cli);
}

static int fail_with_job(const struct job *job)
{
    return ps_fail(&job->cli->err, "the job failed: %s", ps_json_get_text(job->status, "text"));
}

static int follow(struct job *job)
{
    const struct status_options *o = job->cli->options;
    double updated_at_ms = ps_clock_ms();
    for (bool is_first = true;; is_first = false) {
        int result =
            job->run ? read_folder(job, o) : request(job, o->interval_ms, PS_CONTROL_STATUS, 0);
        if (result < 0 || show(job, is_first, o->watch) < 0)
            return -1;
        if (o->watch && ps_json_has(job->status, "state", "failed"))
            return fail_with_job(job);
        if (!o->watch || ps_status_has_ended(job->status))
            return 0;
        if (!ps_json_has(job->status, "state", "silent"))
            updated_at_ms = ps_clock_ms();
        else if (check_timeout(job, updated_at_ms, "server 0 no longer writes its status") < 0)
            return -1;
    }
}

static int print_outcome(const struct job *job, bool has_stopped)
{
    uint64_t saved = ps_json_get_u64(job->status, "checkpoint");
    if (job->cli->common.json)
        return cli_print_json(job->cli, json_incref(job->status));
    if (has_stopped)
        printf("%s at step %ju; ", ps_json_has(job->status, "state", "done") ? "done" : "stopped",
               (uintmax_t)ps_json_get_u64(job->status, "version"));
    const char *folder = ps_json_get_text(job->status, "dir");
    if (saved > 0)
        cli_print("step %ju is saved in %s\n", (uintmax_t)saved, folder);
    else
        cli_print("nothing is saved in %s\n", folder);
    return 0;
}

static int save(struct job *job)
{
    double since_ms = ps_clock_ms();
    uint64_t wanted = 0;
    while (request(job, POLL_MS, PS_CONTROL_SAVE, wanted) == 0) {
        /* A recovery may roll back to before the global step that was wanted. */
        uint64_t version = ps_json_get_u64(job->status, "version");
        wanted = wanted ? PS_MIN(wanted, version) : version;
        if (wanted > 0 && ps_json_get_u64(job->status, "checkpoint") >= wanted)
            return print_outcome(job, false);
        if (ps_json_has(job->status, "state", "failed"))
            return fail_with_job(job);
        if (ps_status_has_ended(job->status))
            return ps_fail(&job->cli->err, "the job was stopped before it could save a checkpoint");
        const char *cause = version ? "the job has not saved a checkpoint of its current step"
                                    : "the job has not taken its first step";
        if (check_timeout(job, since_ms, cause) < 0)
            return -1;
    }
    return -1;
}

static int stop(struct job *job)
{
    double since_ms = ps_clock_ms();
    while (request(job, POLL_MS, PS_CONTROL_STOP, 0) == 0) {
        if (ps_json_has(job->status, "state", "failed"))
            return fail_with_job(job);
        if (ps_status_has_ended(job->status))
            return print_outcome(job, true);
        if (check_timeout(job, since_ms, "the job is still stopping") < 0)
            return -1;
    }
    return -1;
}

static int with_job(struct cli *cli, int (*act)(struct job *job))
{
    const char *connect = cli->connection.connect;
    struct job job = {cli, cli->operands.count ? cli->operands.items[0] : NULL};
    if (job.run && connect)
        return ps_fail_usage(&cli->err, "expected a run folder or --connect, and not both");
    if (!job.run && !connect)
        return ps_fail_usage(&cli->err, "expected %s--connect with the address of server 0",
                             cli->command->operands ? "a run folder, or " : "");
    int result = -1;
    if (job.run || (cli_prepare_network(cli) == 0 &&
                    ps_control_client_open(&job.client, &cli->key, connect, cli->connection.wait_ms,
                                           &cli->log, &cli->err) == 0))
        result = act(&job);
    ps_blocking_client_close(&job.client.client);
    json_decref(job.status);
    return result;
}

static int run_status(struct cli *cli)
{
    return with_job(cli, follow);
}

static int run_checkpoint(struct cli *cli)
{
    return with_job(cli, save);
}

static int run_stop(struct cli *cli)
{
    return with_job(cli, stop);
}

// clang-format off
const struct cli_command ctl_status = {
    .verb = "status", .operands = "[RUN]", .run = run_status,
    .summary = "Shows a job's progress and throughput, from its run folder or from server 0.",
    .example = "ps-ctl status --watch run",
    .shared_options = "key-file connect wait json quiet",
    CLI_OPTIONS(status_options, struct status_options)};

const struct cli_command ctl_checkpoint = {
    .verb = "checkpoint", .run = run_checkpoint,
    .summary = "Makes a running job save a checkpoint, and waits for it.",
    .example = "ps-ctl checkpoint --key-file job.key --connect head:2222",
    .shared_options = "key-file connect wait json quiet"};

const struct cli_command ctl_stop = {
    .verb = "stop", .run = run_stop,
    .summary = "Stops a job gracefully, with a checkpoint to resume from.",
    .example = "ps-ctl stop --key-file job.key --connect head:2222",
    .shared_options = "key-file connect wait json quiet"};
// clang-format on
