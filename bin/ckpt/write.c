/* ps-ckpt cat, pull, strip and average, which write a checkpoint as one file or stream. */
#include "commands.h"

#include "checkpoint/average.h"
#include "rpc/checkpoint_pull.h"

#include <math.h>

enum { TIMEOUT_MIN_MS = 1000 }; /* for one reply, however short --wait is */

static int cat(struct cli *cli, struct ps_checkpoint *checkpoint)
{
    const struct ps_file *out = cli_open_output(cli, true);
    return out ? ps_checkpoint_copy(checkpoint, out, &cli->err) : -1;
}

static int pull(struct cli *cli)
{
    if (!cli->connection.connect)
        return ps_fail_usage(&cli->err, "expected --connect, the address of the job's server 0");
    const struct ps_file *out = cli_prepare_network(cli) < 0 ? NULL : cli_open_output(cli, true);
    double wait_ms = cli->connection.wait_ms;
    double timeout_ms = fmin(fmax(wait_ms, TIMEOUT_MIN_MS), PS_FETCH_TIMEOUT_MS);
    struct ps_blocking_client_config config = {&cli->key, cli->connection.connect, timeout_ms};
    return out ? ps_checkpoint_pull(out, config, wait_ms, &cli->log, &cli->err) : -1;
}

struct average_options {
    uint64_t last;
};

// clang-format off
static const struct ps_option average_options[] = {
    {"last", PS_OPTION_COUNT, offsetof(struct average_options, last), "N",
     "average the newest N checkpoints of one run", NULL, 1, PS_AVERAGED_MAX},
    {0},
};
// clang-format on

/* Replaces the one operand, a run, by its newest checkpoints. */
static int select_last(struct cli *cli, size_t count)
{
    const char *run = cli->operands.items[0];
    if (cli->operands.count != 1 || strcmp(run, "-") == 0)
        return ps_fail_usage(&cli->err, "--last takes one run folder");
    struct ps_versions versions;
    if (ps_run_folder_list(&versions, &cli->arena, run, &cli->err) < 0)
        return -1;
    if (versions.count < count)
        return ps_fail(&cli->err,
                       "--last %zu: %s holds only %zu; a job's --keep says how many stay", count,
                       run, versions.count);
    return ckpt_select(cli, run,
                       (struct ps_versions){versions.items + versions.count - count, count});
}

static int write_mean(struct cli *cli, struct ps_checkpoint **checkpoints)
{
    const struct ps_file *out = cli_open_output(cli, true);
    return out ? ps_checkpoint_average(out, checkpoints, cli->operands.count, &cli->err) : -1;
}

/* A mean has no optimizer state, so the mean of one checkpoint strips that state. */
static int strip(struct cli *cli)
{
    return ckpt_with_all(cli, write_mean);
}

static int average(struct cli *cli)
{
    const struct average_options *o = cli->options;
    if (cli->operands.count > PS_AVERAGED_MAX)
        return ps_fail_usage(&cli->err, "at most %d checkpoints can be averaged", PS_AVERAGED_MAX);
    return o->last && select_last(cli, o->last) < 0 ? -1 : ckpt_with_all(cli, write_mean);
}

// clang-format off
const struct cli_command ckpt_cat = {
    .verb = "cat", .operands = "CHECKPOINT", .run_on_checkpoint = cat,
    .summary = "Writes a checkpoint as a single file or stream.",
    .example = "ps-ckpt cat run > model.ckpt",
    .shared_options = "output"};

const struct cli_command ckpt_pull = {
    .verb = "pull", .run = pull,
    .summary = "Downloads a snapshot of a running job as a checkpoint.",
    .example = "ps-ckpt pull --key-file job.key --connect head:2222 | ps-eval --data test.shard -",
    .shared_options = "key-file connect wait seal output quiet"};

const struct cli_command ckpt_strip = {
    .verb = "strip", .operands = "CHECKPOINT", .run = strip,
    .summary = "Writes a checkpoint without its optimizer state, for inference.",
    .example = "ps-ckpt strip run > model.ckpt",
    .shared_options = "output"};

const struct cli_command ckpt_average = {
    .verb = "average", .operands = "CHECKPOINT...", .run = average,
    .summary = "Averages the weights of several checkpoints.",
    .example = "ps-ckpt average --last 5 run > mean.ckpt",
    .shared_options = "output", CLI_OPTIONS(average_options, struct average_options)};
// clang-format on
