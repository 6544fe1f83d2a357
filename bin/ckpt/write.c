/* ps-ckpt cat, pull, strip and average, which write a checkpoint stream. */
#include "commands.h"

#include "checkpoint/average.h"
#include "rpc/checkpoint_pull.h"
#include "rpc/remote_shards.h"

#include <math.h>

enum { PATIENCE_MS_MIN = 1000 }; /* for one answer, however short --wait is */

static int write_copy(struct cli *cli, const struct ps_file *out, void *checkpoint)
{
    return ps_checkpoint_copy(checkpoint, out, &cli->err);
}

static int copy(struct cli *cli, struct ps_checkpoint *checkpoint)
{
    return ckpt_write(cli, write_copy, checkpoint);
}

int ckpt_cat(struct cli *cli)
{
    return ckpt_with(cli, cli_input(cli), copy);
}

static int write_pulled(struct cli *cli, const struct ps_file *out, void *unused)
{
    const struct cli_options *o = &cli->options;
    struct ps_blocking_client_config config = {
        &cli->key, o->connect, fmin(fmax(o->wait_ms, PATIENCE_MS_MIN), PS_REMOTE_PATIENCE_MS)};
    return ps_checkpoint_pull(out, config, o->wait_ms, &cli->log, &cli->err);
}

int ckpt_pull(struct cli *cli)
{
    if (!cli->options.connect)
        return ps_fail_usage(&cli->err, "expected --connect, the address of the job's server 0");
    return cli_prepare_network(cli) < 0 ? -1 : ckpt_write(cli, write_pulled, NULL);
}

/* Replaces the one operand, a run, by its newest checkpoints. */
static int choose_last(struct cli *cli)
{
    if (cli->operands.count != 1)
        return ps_fail_usage(&cli->err, "--last takes one run folder");
    const char *run = cli->operands.items[0];
    struct ps_versions versions;
    if (ps_run_list(&versions, &cli->arena, run, &cli->err) < 0)
        return -1;
    if (versions.count < cli->options.last)
        return ps_fail(&cli->err,
                       "--last %ju: %s holds only %zu; a job's --keep says how many stay",
                       (uintmax_t)cli->options.last, run, versions.count);
    size_t count = cli->options.last;
    return ckpt_take_versions(cli, run,
                              (struct ps_versions){versions.items + versions.count - count, count});
}

static int write_mean(struct cli *cli, const struct ps_file *out, void *checkpoints)
{
    return ps_checkpoint_average(out, checkpoints, cli->operands.count, &cli->err);
}

int ckpt_average(struct cli *cli)
{
    struct ps_checkpoint *checkpoints[PS_AVERAGED_MAX];
    if (cli->options.last ? choose_last(cli) < 0 : !cli_input(cli))
        return -1;
    int result =
        ckpt_open_all(cli, checkpoints) < 0 ? -1 : ckpt_write(cli, write_mean, checkpoints);
    ckpt_close_all(cli, checkpoints);
    return result;
}
