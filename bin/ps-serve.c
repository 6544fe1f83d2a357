#include "cli/cli.h"

#include "os/pool.h"
#include "runtime/server/serve.h"

#include <stdio.h>
#include <stdlib.h>

static int print_summary(struct cli *cli, const struct ps_summary *s, const char *run)
{
    if (cli->options.json) {
        json_t *object = ps_json_summary(s);
        json_object_set_new(object, "dir", ps_json_text(run));
        return cli_print_json(cli, object);
    }
    printf("version %ju: %ju records trained, %.1f a second, in %.1f s; saved in ",
           (uintmax_t)s->position.version, (uintmax_t)s->position.record_count,
           s->records_per_second, s->seconds);
    cli_print_text(run);
    printf("\n");
    if (s->position.skipped_record_count > 0)
        printf("%ju records were skipped\n", (uintmax_t)s->position.skipped_record_count);
    if (s->staleness.count > 0)
        printf("staleness: mean %.1f, most %ju; %ju gradients refused and done again\n",
               (double)s->staleness.sum / (double)s->staleness.count, (uintmax_t)s->staleness.most,
               (uintmax_t)s->staleness.refused_count);
    if (s->position.is_mixed)
        printf("the workers' arithmetic differed, so the bits depend on who computed what\n");
    if (s->position.steering.kept.version > 0)
        printf("the best score, %.6g, is that of version %ju\n", s->position.steering.kept.value,
               (uintmax_t)s->position.steering.kept.version);
    if (s->has_score)
        printf("%s on %ju validation records\n", ps_metrics_text(&s->score, false).text,
               (uintmax_t)s->score.record_count);
    if (s->has_score && s->score.unknown_keys.field_count > 0) {
        cli_print_text(ps_unknown_keys_text(&s->score.unknown_keys).text);
        printf("\n");
    }
    return 0;
}

static int serve_first(struct cli *cli, struct ps_serve_config config)
{
    struct ps_summary summary = {0};
    char *run;
    if (!(config.hooks = ps_hooks_new(&cli->options.on, &cli->log, &cli->err)))
        return -1;
    struct ps_ending ending = ps_serve_first(config, &cli->job_flags, &summary, &run);
    cli_clear_progress(cli);
    int status = cli_status_of(cli, &ending);
    if (status == 0)
        status = print_summary(cli, &summary, run ? run : "");
    if (run && (status == 0 ? summary.is_called_off : status > 0))
        ps_log_say(
            &cli->log, PS_LOG_NOTE,
            "stopped at version %ju; with --dir %s, the same command resumes from version %ju",
            (uintmax_t)summary.position.version, run, (uintmax_t)summary.saved_version);
    ps_metrics_clear(&summary.score);
    free(run);
    fflush(stdout); /* a failure shows again at the exit */
    ps_hooks_free(config.hooks, cli->options.on_wait_ms);
    return status;
}

static int check_usage(struct cli *cli)
{
    const struct cli_options *o = &cli->options;
    if (o->connect && cli->job_flags.count > 0)
        return ps_fail_usage(
            &cli->err,
            "--%s is a job option, and only server 0, which has no --connect, is given the job",
            cli->job_flags.items[0].key);
    if (o->connect && o->on.count > 0)
        return ps_fail_usage(&cli->err, "--on is for server 0, which has no --connect");
    if (!o->connect && o->advertise)
        return ps_fail_usage(
            &cli->err,
            "--advertise needs --connect: server 0 is reached wherever the others connect to it");
    if (!o->connect && cli->job_flags.count == 0)
        return ps_fail_usage(
            &cli->err,
            "expected a job (--model and --train, or --records), or --connect to join one");
    struct ps_job_options options;
    return ps_job_options_read(&options, &cli->arena, &cli->job_flags, &cli->err) < 0
               ? -1
               : ps_job_options_check_mode(&options, &cli->err);
}

static int serve(struct cli *cli)
{
    const struct cli_options *o = &cli->options;
    if (check_usage(cli) < 0 || cli_prepare_network(cli) < 0)
        return -1;
    struct ps_serve_config config = {
        &cli->key,
        &cli->log,
        o->listen,
        o->address_file,
        o->wait_ms,
        o->threads ? o->threads : PS_MIN(PS_MAX(ps_core_count() / 2, 1), PS_SERVER_THREADS_USUAL)};
    if (!o->connect)
        return serve_first(cli, config);
    struct ps_ending ending = ps_serve_other(config, o->connect, o->advertise);
    return cli_status_of(cli, &ending);
}

int main(int argc, char **argv)
{
    static const struct cli_command commands[] = {
        {NULL, "", "Holds a job's weights. Server 0 is given the job; the others take --connect.",
         "ps-serve --key-file job.key --listen :2222 --workers 4 --model resnet56 --train "
         "train.shard --dir run",
         "key-file listen connect advertise address-file wait seal threads on on-wait json quiet",
         0, 0, serve, true},
        {0},
    };
    return cli_main(argc, argv, "ps-serve", commands);
}
