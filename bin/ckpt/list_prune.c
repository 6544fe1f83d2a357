/* ps-ckpt ls and prune, which take a run folder. */
#include "commands.h"

#include "checkpoint/retention.h"

#include <errno.h>
#include <stdio.h>

static int print_row(struct cli *cli, struct ps_checkpoint *checkpoint)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(checkpoint);
    if (cli->options.json)
        return cli_print_json(cli, ckpt_describe(checkpoint));
    printf("%9ju %12ju %8.4f  ", (uintmax_t)m->version, (uintmax_t)m->record_count,
           m->loss_average);
    cli_print_text(ps_checkpoint_path(checkpoint));
    printf("%s\n", m->is_final ? " (final)" : "");
    return 0;
}

static int list_one(struct cli *cli, const char *path)
{
    /* A running job may have pruned it just now. */
    return ckpt_with(cli, path, print_row) < 0 && ps_path_exists(path) ? -1 : 0;
}

int ckpt_list(struct cli *cli)
{
    const char *run = cli->operands.items[0];
    struct ps_versions versions;
    if (ps_run_list(&versions, &cli->arena, run, &cli->err) < 0 ||
        ckpt_take_versions(cli, run, versions) < 0)
        return -1;
    if (!cli->options.json)
        printf("%9s %12s %8s  %s\n", "version", "records", "loss", "checkpoint");
    return cli_check_each(cli, list_one);
}

static int check_sound(struct cli *cli, struct ps_checkpoint *checkpoint)
{
    return ps_checkpoint_verify(checkpoint, NULL, &cli->err);
}

static int prune_one(struct cli *cli, struct ps_location run, uint64_t version)
{
    const char *path = ps_run_checkpoint_path(&cli->arena, run.name, version, &cli->err);
    if (!path || (!cli->options.dry_run && ps_run_remove(run, version, &cli->err) < 0))
        return -1;
    if (cli->options.json)
        return cli_print_json(cli, json_pack("{s:o, s:o}", "version", ps_json_count(version),
                                             "checkpoint", ps_json_text(path)));
    printf(cli->options.dry_run ? "would remove " : "removed ");
    cli_print_text(path);
    printf("\n");
    return 0;
}

static int prune_listed(struct cli *cli, struct ps_location run)
{
    const struct cli_options *o = &cli->options;
    struct ps_versions versions;
    if (ps_run_list_at(&versions, &cli->arena, run, &cli->err) < 0)
        return -1;
    if (versions.count <= o->keep)
        return 0;
    /* A job that resumes falls back on an older one if the newest is damaged. */
    uint64_t best;
    if (ckpt_with(cli, run.name, check_sound) < 0 || ps_run_find_best(&best, run, &cli->err) < 0)
        return ps_fail_within(&cli->err, "nothing was removed");
    for (size_t i = 0; i < versions.count - o->keep; i++) {
        uint64_t version = versions.items[i];
        if (version != best && !(o->keep_every && version % o->keep_every == 0) &&
            prune_one(cli, run, version) < 0)
            return -1;
    }
    return 0;
}

int ckpt_prune(struct cli *cli)
{
    const char *run = cli->operands.items[0];
    struct ps_versions versions;
    struct ps_run held = ps_run_unclaimed(run);
    if (cli->options.keep == 0)
        return ps_fail_usage(&cli->err, "expected --keep N, the number of checkpoints to keep");
    if (ps_run_list(&versions, &cli->arena, run, &cli->err) < 0)
        return -1;
    if (versions.count == 0)
        return ps_fail(&cli->err, "%s holds no checkpoint; prune takes a run folder", run);
    int result = cli->options.dry_run ? 0 : ps_run_claim(&held, &cli->arena, &cli->err);
    if (result < 0 && errno == EWOULDBLOCK)
        result = ps_fail(&cli->err, "%s is in use by a job, whose own --keep prunes it", run);
    result = result < 0 ? -1 : prune_listed(cli, held.folder);
    ps_run_release(&held);
    return result;
}
