/* ps-ckpt: inspects, converts and prunes checkpoints. The subcommands are in ckpt/. */
#include "ckpt/commands.h"

#include "checkpoint/average.h"

json_t *ckpt_describe(const struct ps_checkpoint *checkpoint)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(checkpoint);
    return json_pack("{s:o, s:o, s:o, s:b, s:o}", "version", ps_json_count(m->version),
                     "records_trained", ps_json_count(m->record_count), "loss_average",
                     ps_json_float(m->loss_average), "final", m->is_final, "checkpoint",
                     ps_json_text(ps_checkpoint_path(checkpoint)));
}

int ckpt_select(struct cli *cli, const char *run, struct ps_versions versions)
{
    cli->operands = (struct ps_texts){0};
    for (size_t i = 0; i < versions.count; i++) {
        const char *path =
            ps_run_folder_checkpoint_path(&cli->arena, run, versions.items[i], &cli->err);
        if (!path || ps_texts_add(&cli->operands, &cli->arena, path, &cli->err) < 0)
            return -1;
    }
    return 0;
}

int ckpt_with_all(struct cli *cli, int (*use)(struct cli *, struct ps_checkpoint **))
{
    if (cli_count_standard_inputs(&cli->operands) > 1)
        return ps_fail_usage(&cli->err, "only one checkpoint can come from standard input");
    struct ps_checkpoint *checkpoints[PS_AVERAGED_MAX];
    size_t count = 0;
    for (; count < cli->operands.count; count++) {
        checkpoints[count] = ps_checkpoint_open(cli->operands.items[count], &cli->err);
        if (!checkpoints[count])
            break;
    }
    int result = count == cli->operands.count ? use(cli, checkpoints) : -1;
    while (count > 0)
        ps_checkpoint_close(checkpoints[--count]);
    return result;
}

int main(int argc, char **argv)
{
    static const struct cli_command *const commands[] = {
        &ckpt_ls,    &ckpt_info,   &ckpt_verify,     &ckpt_hash,   &ckpt_dump,
        &ckpt_diff,  &ckpt_cat,    &ckpt_pull,       &ckpt_strip,  &ckpt_average,
        &ckpt_prune, &ckpt_export, &ckpt_embeddings, &ckpt_import, NULL};
    return cli_main(argv, "ps-ckpt", commands);
}
