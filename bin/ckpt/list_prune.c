/* ps-ckpt ls and prune, which take a run folder. */
#include "commands.h"

#include "checkpoint/retention.h"

#include <errno.h>

static int print_row(struct cli *cli, struct ps_checkpoint *checkpoint)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(checkpoint);
    if (cli->common.json)
        return cli_print_json(cli, ckpt_describe(checkpoint));
    cli_print("%9ju %12ju %8.4f  %s%s\n", (uintmax_t)m->version, (uintmax_t)m->record_count,
              m->loss_average, ps_checkpoint_path(checkpoint), m->is_final ? " (final)" : "");
    return 0;
}

static int list_one(struct cli *cli, const char *path)
{
    /* A running job may have pruned the checkpoint since it was listed. */
    return cli_with_checkpoint(cli, path, print_row) < 0 && ps_path_exists(path) ? -1 : 0;
}

static int list(struct cli *cli)
{
    const char *run = cli->operands.items[0];
    struct ps_versions versions;
    if (ps_run_folder_list(&versions, &cli->arena, run, &cli->err) < 0 ||
        ckpt_select(cli, run, versions) < 0)
        return -1;
    if (!cli->common.json)
        printf("%9s %12s %8s  %s\n", "version", "records", "loss", "checkpoint");
    return cli_for_each_operand(cli, list_one);
}

// clang-format off
const struct cli_command ckpt_ls = {
    .verb = "ls", .operands = "RUN", .run = list,
    .summary = "Lists a run's checkpoints, oldest first.",
    .example = "ps-ckpt ls run",
    .shared_options = "json"};
// clang-format on

struct prune_options {
    uint64_t keep, keep_every;
    bool dry_run;
};

// clang-format off
static const struct ps_option prune_options[] = {
    {"keep", PS_OPTION_COUNT, offsetof(struct prune_options, keep), "N",
     "keep the newest N checkpoints", NULL, 1, 1e18},
    {"keep-every", PS_OPTION_COUNT, offsetof(struct prune_options, keep_every), "N",
     "also keep those whose global step is a multiple of N", NULL, 1, 1e18},
    {"dry-run", PS_OPTION_FLAG, offsetof(struct prune_options, dry_run), NULL,
     "only print what would be removed"},
    {0},
};
// clang-format on

static int verify(struct cli *cli, struct ps_checkpoint *checkpoint)
{
    return ps_checkpoint_verify(checkpoint, NULL, &cli->err);
}

static int prune_one(struct cli *cli, struct ps_dirfd_path run, uint64_t version)
{
    const struct prune_options *o = cli->options;
    const char *path = ps_run_folder_checkpoint_path(&cli->arena, run.name, version, &cli->err);
    if (!path || (!o->dry_run && ps_run_folder_remove(run, version, &cli->err) < 0))
        return -1;
    if (cli->common.json)
        return cli_print_json(cli, json_pack("{s:o, s:o}", "version", ps_json_count(version),
                                             "checkpoint", ps_json_text(path)));
    cli_print("%s %s\n", o->dry_run ? "would remove" : "removed", path);
    return 0;
}

static int prune_listed(struct cli *cli, struct ps_dirfd_path run)
{
    const struct prune_options *o = cli->options;
    struct ps_versions versions;
    if (ps_run_folder_list_at(&versions, &cli->arena, run, &cli->err) < 0)
        return -1;
    if (versions.count <= o->keep)
        return 0;
    /* A job that resumes falls back on an older checkpoint if the newest is damaged. */
    uint64_t best;
    if (cli_with_checkpoint(cli, run.name, verify) < 0 ||
        ps_run_folder_find_best(&best, run, &cli->err) < 0)
        return ps_fail_prefix(&cli->err, "nothing was removed");
    for (size_t i = 0; i < versions.count - o->keep; i++) {
        uint64_t version = versions.items[i];
        if (version != best && !(o->keep_every && version % o->keep_every == 0) &&
            prune_one(cli, run, version) < 0)
            return -1;
    }
    return 0;
}

static int prune(struct cli *cli)
{
    const struct prune_options *o = cli->options;
    const char *run = cli->operands.items[0];
    struct ps_versions versions;
    struct ps_run_folder claim = ps_run_folder_unclaimed(run);
    if (o->keep == 0)
        return ps_fail_usage(&cli->err, "expected --keep N, the number of checkpoints to keep");
    if (ps_run_folder_list(&versions, &cli->arena, run, &cli->err) < 0)
        return -1;
    if (versions.count == 0)
        return ps_fail(&cli->err, "%s holds no checkpoint; prune takes a run folder", run);
    int result = o->dry_run ? 0 : ps_run_folder_claim(&claim, &cli->arena, &cli->err);
    if (result < 0 && errno == EWOULDBLOCK)
        result = ps_fail(&cli->err, "%s is in use by a job, whose own --keep prunes it", run);
    result = result < 0 ? -1 : prune_listed(cli, claim.folder);
    ps_run_folder_release(&claim);
    return result;
}

// clang-format off
const struct cli_command ckpt_prune = {
    .verb = "prune", .operands = "RUN", .run = prune,
    .summary = "Removes a run's older checkpoints.",
    .example = "ps-ckpt prune --keep 2 run",
    .shared_options = "json", CLI_OPTIONS(prune_options, struct prune_options)};
// clang-format on
