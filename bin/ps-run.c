#include "cli.h"

#include "launch/local.h"
#include "os/file.h"

/* A fresh key would not open it. */
static bool reads_url(const struct ps_settings *flags)
{
    for (size_t i = 0; i < flags->count; i++)
        if (ps_path_is_url(flags->items[i].value))
            return true;
    return false;
}

static int run(struct cli *cli)
{
    const struct cli_options *o = &cli->options;
    if (cli->job_flags.count == 0)
        return ps_fail_usage(&cli->err,
                             "expected a job: --model and --train, or --dir to resume one");
    if (ps_backend_check_name(o->device, &cli->err) < 0 ||
        (o->key_file || reads_url(&cli->job_flags)
             ? ps_key_load(&cli->key, o->key_file, &cli->log, &cli->err)
             : ps_key_generate(&cli->key, &cli->err)) < 0)
        return -1;
    struct ps_local_terms terms = {
        .key = &cli->key,
        .log = &cli->log,
        .flags = &cli->job_flags,
        .listen = o->listen,
        .wait = ps_settings_find(&cli->given, "wait"),
        .seal = ps_settings_find(&cli->given, "seal"),
        .on = o->on,
        .on_wait = ps_settings_find(&cli->given, "on-wait"),
        .device = o->device,
        .address_file = o->address_file,
        .thread_count = o->threads,
        .server_thread_count = o->server_threads,
        .profiles = o->profile,
        .restart_count = o->restarts,
        .is_json = o->json,
        .is_quiet = o->quiet,
    };
    return ps_local_run(&terms, &cli->err);
}

int main(int argc, char **argv)
{
    static const struct cli_command commands[] = {
        {NULL, "", "Runs a job's servers and workers on this machine, with a fresh key.",
         "ps-run --workers 2 --model resnet56 --train train.shard --valid test.shard --dir run",
         "key-file listen=127.0.0.1:0 address-file wait seal device threads server-threads "
         "profile restarts on on-wait json quiet",
         0, 0, run, true},
        {0},
    };
    return cli_main(argc, argv, "ps-run", commands);
}
