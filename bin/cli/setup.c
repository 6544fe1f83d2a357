/* Turns the shared options into what the library takes: files, keys, devices, clients and workers.
 */
#include "internal.h"

#include "os/thread_pool.h"

#include <math.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

const struct ps_file *cli_open_output(struct cli *cli, bool is_binary)
{
    if (ps_atomic_file_open(&cli->output, cli->common.output, is_binary, &cli->err) < 0)
        return NULL;
    return &cli->output.file;
}

/* A thread that is using a key when the process crashes has the key in its registers. */
static void forbid_core_files(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
}

enum ps_row_format cli_row_format(const struct cli *cli, unsigned chosen)
{
    const char *path = cli->common.output;
    if (cli_given(cli, "format"))
        return (enum ps_row_format)chosen;
    if (ps_text_ends_with(path, ".parquet"))
        return PS_ROWS_PARQUET;
    if (ps_text_ends_with(path, ".csv"))
        return PS_ROWS_CSV;
    bool is_json = ps_text_ends_with(path, ".jsonl") || ps_text_ends_with(path, ".json");
    return is_json || cli->common.json ? PS_ROWS_JSON : PS_ROWS_CSV;
}

int cli_make_key(struct cli *cli)
{
    forbid_core_files();
    return ps_shared_key_generate(&cli->key, &cli->err);
}

int cli_load_key(struct cli *cli)
{
    forbid_core_files();
    return ps_shared_key_load(&cli->key, cli->connection.key_file, &cli->log, &cli->err);
}

int cli_prepare_network(struct cli *cli)
{
    struct ps_address_parts parts;
    if (cli->connection.connect && ps_address_split(&parts, cli->connection.connect, &cli->err) < 0)
        return ps_fail_prefix(&cli->err, "--connect");
    signal(SIGPIPE, SIG_IGN); /* a job outlives whoever reads its log */
    cli->key.seal = (enum ps_seal)cli->connection.seal;
    return cli_load_key(cli);
}

int cli_device(struct cli *cli, struct ps_device_config *device)
{
    device->thread_count = cli->compute.threads ? cli->compute.threads : ps_core_count();
    device->profile = cli->compute.profile ? &cli->profile : NULL;
    device->name = cli->compute.device;
    device->backend = ps_backend_find(device->name, &cli->err);
    return device->backend ? 0 : -1;
}

struct ps_shard_supplier cli_remote_supplier(struct cli *cli, double retry_ms)
{
    double timeout_ms = fmin(cli->connection.wait_ms, PS_FETCH_TIMEOUT_MS);
    cli->remote = (struct ps_remote_shards){{&cli->key, NULL, timeout_ms}, &cli->log, retry_ms};
    return ps_remote_shards_supplier(&cli->remote);
}

struct ps_role_options cli_role_options(const struct cli *cli)
{
    return (struct ps_role_options){.wait = cli_given(cli, "wait"),
                                    .seal = cli_given(cli, "seal"),
                                    .device = cli_given(cli, "device"),
                                    .on_wait = cli_given(cli, "on-wait"),
                                    .on = cli->supervision.on,
                                    .thread_count = cli->compute.threads,
                                    .is_json = cli->common.json,
                                    .is_quiet = cli->common.quiet,
                                    .profiles = cli->compute.profile};
}

int cli_exit_status(struct cli *cli, const struct ps_outcome *outcome)
{
    cli->err = outcome->error;
    switch (outcome->kind) {
    case PS_JOB_DONE:
        return 0;
    case PS_ROLE_STOPPED:
        return 128 + outcome->signal_number;
    case PS_JOB_FAILED: /* server 0 has printed the cause */
        return cli->common.quiet ? ps_exit_status(&cli->err) : -1;
    case PS_ROLE_FAULTED:
        cli_report_error(cli);
        return PS_EXIT_FAULT;
    default:
        return -1;
    }
}

/* The watchdog calls this when the computation hangs, so nothing can be cleaned up. */
static void exit_at_once(void *cli, const struct ps_outcome *outcome)
{
    int status = cli_exit_status(cli, outcome);
    _exit(status < 0 ? cli_report_error(cli) : status);
}

int cli_work(struct cli *cli, struct ps_worker_process_config config)
{
    config.key = &cli->key;
    config.log = &cli->log;
    config.address = cli->connection.connect;
    config.wait_ms = cli->connection.wait_ms;
    config.quit = exit_at_once;
    config.context = cli;
    if (cli_prepare_network(cli) < 0 || cli_device(cli, &config.device) < 0)
        return -1;
    struct ps_outcome outcome = ps_worker_process_run(config);
    cli_print_profile(cli);
    return cli_exit_status(cli, &outcome);
}
