/* ps-serve: a parameter server. Server 0 is also the job's coordinator. */
#include "cli/cli.h"

#include "os/thread_pool.h"
#include "runtime/server/server_process.h"

#include <stdlib.h>

struct serve_options {
    const char *advertise;
};

// clang-format off
static const struct ps_option serve_options[] = {
    {"advertise", PS_OPTION_TEXT, offsetof(struct serve_options, advertise), "ADDRESS",
     "the address at which peers reach this server"},
    {0},
};
// clang-format on

static int print_summary(struct cli *cli, const struct ps_job_summary *s, const char *run)
{
    if (cli->common.json) {
        json_t *object = ps_json_summary(s);
        json_object_set_new(object, "dir", ps_json_text(run));
        return cli_print_json(cli, object);
    }
    cli_print("step %ju: %ju records trained, %.1f a second, in %.1f s; saved in %s\n",
              (uintmax_t)s->position.version, (uintmax_t)s->position.record_count,
              s->records_per_second, s->seconds, run);
    if (s->position.skipped_record_count > 0)
        printf("%ju records were skipped\n", (uintmax_t)s->position.skipped_record_count);
    if (s->staleness.count > 0)
        printf("staleness: mean %.1f, max %ju; %ju stale gradients dropped and recomputed\n",
               (double)s->staleness.sum / (double)s->staleness.count, (uintmax_t)s->staleness.max,
               (uintmax_t)s->staleness.refused_count);
    if (s->position.has_mixed_fingerprints)
        printf("the workers' arithmetic differed, so the result is not bitwise reproducible\n");
    if (s->position.early_stopping.best.version > 0)
        printf("the best validation metric, %.6g, is that of step %ju\n",
               s->position.early_stopping.best.value,
               (uintmax_t)s->position.early_stopping.best.version);
    if (s->has_validation)
        printf("%s on %ju validation records\n", ps_metrics_to_text(&s->validation, false).text,
               (uintmax_t)s->validation.record_count);
    if (s->has_validation && s->validation.unknown_keys.field_count > 0)
        cli_print("%s\n", ps_unknown_keys_to_text(&s->validation.unknown_keys).text);
    return 0;
}

static int serve_first(struct cli *cli, struct ps_server_process_config config)
{
    struct ps_job_summary summary = {0};
    char *run;
    config.hooks = ps_hooks_new(&cli->supervision.on, &cli->log, &cli->err);
    if (!config.hooks)
        return -1;
    struct ps_outcome outcome = ps_chief_process_run(config, &cli->job_flags, &summary, &run);
    cli_clear_progress(cli);
    int status = cli_exit_status(cli, &outcome);
    if (status == 0)
        status = print_summary(cli, &summary, run ? run : "");
    if (run && (status == 0 ? summary.is_stop_requested : status > 0))
        ps_log_printf(&cli->log, PS_LOG_NOTE,
                      "stopped at step %ju; with --dir %s, the same command resumes from step %ju",
                      (uintmax_t)summary.position.version, run, (uintmax_t)summary.saved_version);
    ps_metrics_clear(&summary.validation);
    free(run);
    fflush(stdout); /* a failure shows again at the exit */
    ps_hooks_free(config.hooks, cli->supervision.on_wait_ms);
    return status;
}

static int check_usage(struct cli *cli, const struct serve_options *o)
{
    const char *connect = cli->connection.connect;
    if (connect && cli->job_flags.count > 0)
        return ps_fail_usage(
            &cli->err,
            "--%s is a job option, and only server 0, which has no --connect, is given the job",
            cli->job_flags.items[0].key);
    if (connect && cli->supervision.on.count > 0)
        return ps_fail_usage(&cli->err, "--on is for server 0, which has no --connect");
    if (!connect && o->advertise)
        return ps_fail_usage(
            &cli->err,
            "--advertise needs --connect: server 0 is reached wherever the others connect to it");
    if (!connect && cli->job_flags.count == 0)
        return ps_fail_usage(
            &cli->err,
            "expected a job (--model and --train, or --records), or --connect to join one");
    struct ps_job_options options;
    if (ps_job_options_read(&options, &cli->arena, &cli->job_flags, &cli->err) < 0)
        return -1;
    return ps_job_options_check_mode(&options, &cli->err);
}

static int serve(struct cli *cli)
{
    const struct serve_options *o = cli->options;
    if (check_usage(cli, o) < 0 || cli_prepare_network(cli) < 0)
        return -1;
    size_t default_threads = PS_MIN(PS_MAX(ps_core_count() / 2, 1), PS_SERVER_THREADS_DEFAULT);
    struct ps_server_process_config config = {
        .key = &cli->key,
        .log = &cli->log,
        .listen = cli->connection.listen,
        .address_file = cli->connection.address_file,
        .wait_ms = cli->connection.wait_ms,
        .thread_count = cli->compute.threads ? cli->compute.threads : default_threads};
    if (!cli->connection.connect)
        return serve_first(cli, config);
    struct ps_outcome outcome =
        ps_server_process_run(config, cli->connection.connect, o->advertise);
    return cli_exit_status(cli, &outcome);
}

// clang-format off
static const struct cli_command command = {
    .takes_job = true, .run = serve,
    .summary = "Runs a parameter server. Server 0 takes the job; the others take --connect.",
    .example = "ps-serve --key-file job.key --listen :2222 --workers 4 --model resnet56 --train "
        "train.shard --dir run",
    .shared_options = "key-file listen connect address-file wait seal threads on on-wait json "
        "quiet",
    CLI_OPTIONS(serve_options, struct serve_options)};
// clang-format on

int main(int argc, char **argv)
{
    return cli_main(argv, "ps-serve", (const struct cli_command *[]){&command, NULL});
}
