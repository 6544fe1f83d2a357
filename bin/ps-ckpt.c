#include "ckpt/commands.h"

#include "checkpoint/average.h"
#include "convert/weights.h"
#include "os/output.h"

int ckpt_with(struct cli *cli, const char *name, int (*use)(struct cli *, struct ps_checkpoint *))
{
    struct ps_checkpoint *checkpoint = name ? ps_checkpoint_open(name, &cli->err) : NULL;
    int result = checkpoint ? use(cli, checkpoint) : -1;
    ps_checkpoint_close(checkpoint);
    return result;
}

json_t *ckpt_describe(const struct ps_checkpoint *checkpoint)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(checkpoint);
    return json_pack("{s:o, s:o, s:o, s:b, s:o}", "version", ps_json_count(m->version),
                     "records_trained", ps_json_count(m->record_count), "loss_average",
                     ps_json_real(m->loss_average), "final", m->is_final, "checkpoint",
                     ps_json_text(ps_checkpoint_path(checkpoint)));
}

int ckpt_write(struct cli *cli, int (*write)(struct cli *, const struct ps_file *, void *),
               void *context)
{
    struct ps_output output;
    if (ps_output_open(&output, cli->options.output, true, &cli->err) < 0)
        return -1;
    return ps_output_close(&output, write(cli, &output.file, context), &cli->err);
}

int ckpt_take_versions(struct cli *cli, const char *run, struct ps_versions versions)
{
    cli->operands = (struct ps_texts){0};
    for (size_t i = 0; i < versions.count; i++) {
        const char *path = ps_run_checkpoint_path(&cli->arena, run, versions.items[i], &cli->err);
        if (!path || ps_texts_add(&cli->operands, &cli->arena, path, &cli->err) < 0)
            return -1;
    }
    return 0;
}

int ckpt_open_all(struct cli *cli, struct ps_checkpoint **checkpoints)
{
    size_t piped_count = 0;
    for (size_t i = 0; i < cli->operands.count; i++) {
        checkpoints[i] = NULL;
        piped_count += strcmp(cli->operands.items[i], "-") == 0;
    }
    if (piped_count > 1)
        return ps_fail_usage(&cli->err, "only one checkpoint can come from standard input");
    for (size_t i = 0; i < cli->operands.count; i++)
        if (!(checkpoints[i] = ps_checkpoint_open(cli->operands.items[i], &cli->err)))
            return -1;
    return 0;
}

void ckpt_close_all(struct cli *cli, struct ps_checkpoint **checkpoints)
{
    for (size_t i = 0; i < cli->operands.count; i++)
        ps_checkpoint_close(checkpoints[i]);
}

#define AT(member) offsetof(struct cli_options, member)
#define RENAME                                                                                     \
    {                                                                                              \
        "rename", PS_OPTION_PAIRS, AT(renames), "OLD=NEW,...", "change the start of names"         \
    }

// clang-format off
static const struct ps_option info_options[] = {
    {"history", PS_OPTION_FLAG, AT(history), NULL, "list the run's starts, epochs and scores too"},
    {0},
};

static const struct ps_option diff_options[] = {
    {"tolerance", PS_OPTION_REAL, AT(tolerance), "X", "fail if any value differs by more", NULL, 0,
     1e300},
    {0},
};

static const struct ps_option average_options[] = {
    {"last", PS_OPTION_COUNT, AT(last), "N", "take the newest N checkpoints of one run", NULL, 1,
     PS_AVERAGED_MAX},
    {0},
};

static const struct ps_option prune_options[] = {
    {"keep", PS_OPTION_COUNT, AT(keep), "N", "how many of the newest stay", NULL, 1, 1e18},
    {"keep-every", PS_OPTION_COUNT, AT(keep_every), "N", "multiples of that version stay too", NULL,
     1, 1e18},
    {"dry-run", PS_OPTION_FLAG, AT(dry_run), NULL, "only say what would be removed"},
    {0},
};

static const struct ps_option export_options[] = {
    {"format", PS_OPTION_CHOICE, AT(weight_format), PS_WEIGHT_FORMATS,
     "what to write (default: by the output's ending, or safetensors)"},
    {"dtype", PS_OPTION_CHOICE, AT(weight_type), PS_WEIGHT_TYPES, "of the weights", "fp32"},
    RENAME,
    {0},
};

static const struct ps_option import_options[] = {
    RENAME,
    {"partial", PS_OPTION_FLAG, AT(partial), NULL, "take what fits; the rest gets first values"},
    {0},
};
// clang-format on

int main(int argc, char **argv)
{
    static const struct cli_command commands[] = {
        {"ls", "RUN", "Lists a run's checkpoints, oldest first.", "ps-ckpt ls run", "json", 1, 1,
         ckpt_list},
        {"info", "CHECKPOINT", "Prints a checkpoint's model, sizes, options and position.",
         "ps-ckpt info --tensors run@24", "tensors model-text json", 0, 1, ckpt_info,
         .own_options = info_options},
        {"verify", "CHECKPOINT...", "Checks every byte.", "ps-ckpt verify run", "json", 0, SIZE_MAX,
         ckpt_verify},
        {"hash", "CHECKPOINT", "Prints a digest of weights, rows, statistics and optimizer state.",
         "ps-ckpt hash run", "json", 0, 1, ckpt_hash},
        {"dump", "CHECKPOINT NAME", "Prints a table's rows, or a tensor, as JSON Lines.",
         "ps-ckpt dump run vectors > rows.jsonl", "", 2, 2, ckpt_dump},
        {"diff", "CHECKPOINT CHECKPOINT", "Says how far each tensor and table has moved.",
         "ps-ckpt diff run@100 run@200", "json", 2, 2, ckpt_diff, .own_options = diff_options},
        {"cat", "CHECKPOINT", "Writes a checkpoint as one stream.", "ps-ckpt cat run > model.ckpt",
         "output", 0, 1, ckpt_cat},
        {"pull", "", "Writes the present state of a live job.",
         "ps-ckpt pull --key-file job.key --connect head:2222 | ps-eval --data test.shard -",
         "key-file connect wait seal output quiet", 0, 0, ckpt_pull},
        {"strip", "CHECKPOINT", "Writes a checkpoint without its optimizer state.",
         "ps-ckpt strip run > model.ckpt", "output", 0, 1, ckpt_average},
        {"average", "CHECKPOINT...", "Writes the mean of several checkpoints.",
         "ps-ckpt average --last 5 run > mean.ckpt", "output", 0, PS_AVERAGED_MAX, ckpt_average,
         .own_options = average_options},
        {"prune", "RUN", "Removes a run's older checkpoints.", "ps-ckpt prune --keep 2 run", "json",
         1, 1, ckpt_prune, .own_options = prune_options},
        {"export", "CHECKPOINT", "Writes weights for PyTorch or NumPy, or a model in ONNX.",
         "ps-ckpt export --format safetensors run > model.safetensors", "output", 0, 1, ckpt_export,
         .own_options = export_options},
        {"import", "FILE", "Makes a checkpoint from safetensors, npz or ONNX.",
         "ps-ckpt import --model resnet56 weights.safetensors > model.ckpt",
         "model set model-path like output quiet", 0, 1, ckpt_import,
         .own_options = import_options},
        {0},
    };
    return cli_main(argc, argv, "ps-ckpt", commands);
}
