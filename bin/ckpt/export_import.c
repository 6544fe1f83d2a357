/* ps-ckpt export and import: to and from safetensors, npz and ONNX. */
#include "commands.h"

#include "base/text.h"
#include "convert/onnx/export.h"
#include "convert/onnx/import.h"
#include "convert/weights.h"
#include "data/usage_inference.h"
#include "runtime/setup/model_zoo.h"

struct export_options {
    unsigned format, dtype;
    struct ps_settings renames;
};

// clang-format off
static const struct ps_option export_options[] = {
    {"format", PS_OPTION_CHOICE, offsetof(struct export_options, format), PS_WEIGHT_FORMATS,
     "the output format (default: by the extension, or safetensors)"},
    {"dtype", PS_OPTION_CHOICE, offsetof(struct export_options, dtype), PS_WEIGHT_TYPES,
     "the data type of the weights", "fp32"},
    {"rename", PS_OPTION_PAIRS, offsetof(struct export_options, renames), "OLD=NEW,...",
     "replace a prefix of tensor names"},
    {0},
};
// clang-format on

static enum ps_weight_format export_format(const struct cli *cli, const struct export_options *o)
{
    if (cli_given(cli, "format"))
        return o->format;
    if (ps_text_ends_with(cli->common.output, ".npz"))
        return PS_WEIGHTS_NPZ;
    return ps_text_ends_with(cli->common.output, ".onnx") ? PS_WEIGHTS_ONNX
                                                          : PS_WEIGHTS_SAFETENSORS;
}

static int export(struct cli *cli, struct ps_checkpoint *checkpoint)
{
    const struct export_options *o = cli->options;
    const struct ps_file *out = cli_open_output(cli, true);
    if (!out)
        return -1;
    struct ps_weights_export_config config = {export_format(cli, o), o->dtype, o->renames};
    if (config.format != PS_WEIGHTS_ONNX)
        return ps_weights_export(out, checkpoint, &config, &cli->err);
    if (config.type || config.renames.count)
        return ps_fail_usage(&cli->err, "--dtype and --rename are for safetensors and npz");
    return ps_onnx_export(checkpoint, out, &cli->err);
}

// clang-format off
const struct cli_command ckpt_export = {
    .verb = "export", .operands = "CHECKPOINT", .run_on_checkpoint = export,
    .summary = "Exports weights for PyTorch or NumPy, or a model to ONNX.",
    .example = "ps-ckpt export --format safetensors run > model.safetensors",
    .shared_options = "output", CLI_OPTIONS(export_options, struct export_options)};
// clang-format on

struct import_options {
    const char *model, *like;
    struct ps_settings set, renames;
    struct ps_texts model_path;
    bool partial;
};

#define AT(member) offsetof(struct import_options, member)

// clang-format off
static const struct ps_option import_options[] = {
    {"model", PS_OPTION_TEXT, AT(model), "NAME|FILE", "the model that the weights are for",
     .traits = CLI_READS_MODEL},
    {"set", PS_OPTION_PAIRS, AT(set), "K=V,K=V", "the model's hyperparameters"},
    {"model-path", PS_OPTION_LIST, AT(model_path), "FOLDER",
     "a folder to search for NAME.model first"},
    {"like", PS_OPTION_TEXT, AT(like), "SHARD", "take the fields and classes from this data set",
     .traits = CLI_READS_SHARDS | CLI_READS_CHECKPOINT},
    {"rename", PS_OPTION_PAIRS, AT(renames), "OLD=NEW,...", "replace a prefix of tensor names"},
    {"partial", PS_OPTION_FLAG, AT(partial), NULL,
     "load the tensors that fit, and initialize the rest"},
    {0},
};
// clang-format on

static int import_onnx(struct cli *cli, const struct ps_file *out, const struct ps_file *in,
                       const struct ps_schema *schema)
{
    const struct import_options *o = cli->options;
    if (o->model || o->renames.count || o->partial)
        return ps_fail_usage(
            &cli->err,
            "an ONNX file holds its own model, so it takes no --model, --rename or --partial");
    struct ps_onnx_import_options options = {.path = cli->operands.items[0],
                                             .parameters = o->set,
                                             .schema = schema,
                                             .log = &cli->log,
                                             .replaced = ps_file_id_of_output(cli->common.output)};
    return ps_onnx_import(out, in, &options, &cli->err);
}

/* The schema is that of --like, or NULL. */
static int convert(struct cli *cli, struct ps_file *in, const struct ps_schema *schema)
{
    const struct import_options *o = cli->options;
    const struct ps_file *out = cli_open_output(cli, true);
    struct ps_weights_import_config config = {.model.parameters = o->set,
                                              .schema = schema,
                                              .renames = o->renames,
                                              .is_partial = o->partial,
                                              .log = &cli->log};
    if (!out || ps_file_make_seekable(in, &cli->err) < 0 ||
        ps_weights_detect_format(&config.format, in, &cli->err) < 0)
        return -1;
    if (config.format == PS_WEIGHTS_ONNX)
        return import_onnx(cli, out, in, schema);
    if (!o->model)
        return ps_fail_usage(&cli->err, "expected --model, since %s holds only weights", in->name);
    if (ps_zoo_read(&config.model, &cli->arena, o->model, &o->model_path, &cli->err) < 0)
        return -1;
    return ps_weights_import(out, in, &config, &cli->err);
}

static int import(struct cli *cli)
{
    const char *like = cli_given(cli, "like");
    struct ps_file in;
    if (ps_file_open(&in, cli->operands.items[0], &cli->err) < 0)
        return -1;
    struct ps_dataset *data =
        like ? ps_dataset_open(&(struct ps_texts){&like, 1}, NULL, &cli->err) : NULL;
    struct ps_schema schema;
    int result = like && !data ? -1 : 0;
    if (data)
        result = ps_usage_infer_schema(&schema, &cli->arena, data, &cli->err);
    if (result == 0)
        result = convert(cli, &in, data ? &schema : NULL);
    ps_dataset_close(data);
    ps_file_close(&in);
    return result;
}

// clang-format off
const struct cli_command ckpt_import = {
    .verb = "import", .operands = "FILE", .run = import,
    .summary = "Imports pretrained weights from safetensors, npz or ONNX as a checkpoint.",
    .example = "ps-ckpt import --model resnet56 weights.safetensors > model.ckpt",
    .shared_options = "output quiet", CLI_OPTIONS(import_options, struct import_options)};
// clang-format on
