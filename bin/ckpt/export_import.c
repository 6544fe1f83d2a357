/* ps-ckpt export and import. */
#include "commands.h"

#include "base/text.h"
#include "convert/onnx/export.h"
#include "convert/onnx/import.h"
#include "convert/weights.h"
#include "runtime/setup/model_zoo.h"

static enum ps_weight_format export_format(const struct cli *cli)
{
    const struct cli_options *o = &cli->options;
    return ps_settings_find(&cli->own_flags, "format") ? o->weight_format
           : ps_text_ends_with(o->output, ".npz")      ? PS_WEIGHTS_NPZ
           : ps_text_ends_with(o->output, ".onnx")     ? PS_WEIGHTS_ONNX
                                                       : PS_WEIGHTS_SAFETENSORS;
}

static int write_export(struct cli *cli, const struct ps_file *out, void *checkpoint)
{
    const struct cli_options *o = &cli->options;
    struct ps_weights_export config = {export_format(cli), o->weight_type, o->renames};
    if (config.format != PS_WEIGHTS_ONNX)
        return ps_weights_export(out, checkpoint, &config, &cli->err);
    if (config.type || config.renames.count)
        return ps_fail_usage(&cli->err, "--dtype and --rename are for safetensors and npz");
    return ps_onnx_export(checkpoint, out, &cli->err);
}

static int export(struct cli *cli, struct ps_checkpoint *checkpoint)
{
    return ckpt_write(cli, write_export, checkpoint);
}

int ckpt_export(struct cli *cli)
{
    return ckpt_with(cli, cli_input(cli), export);
}

struct input {
    struct ps_file file;
    const struct ps_schema *schema; /* of --like, or NULL */
};

static int import_onnx(struct cli *cli, const struct ps_file *out, const struct input *in)
{
    const struct cli_options *o = &cli->options;
    const char *path = cli_input(cli);
    if (o->model || o->renames.count || o->partial)
        return ps_fail_usage(
            &cli->err,
            "an ONNX file holds its own model, so it takes no --model, --rename or --partial");
    struct ps_onnx_import_options options = {.path = path,
                                             .parameters = o->set,
                                             .schema = in->schema,
                                             .log = &cli->log,
                                             .replaced = ps_file_id_of_output(o->output)};
    return ps_onnx_import(out, &in->file, &options, &cli->err);
}

static int write_import(struct cli *cli, const struct ps_file *out, void *context)
{
    const struct cli_options *o = &cli->options;
    struct input *in = context;
    struct ps_weights_import config = {.model.parameters = o->set,
                                       .schema = in->schema,
                                       .renames = o->renames,
                                       .is_partial = o->partial,
                                       .log = &cli->log};
    if (ps_file_make_seekable(&in->file, &cli->err) < 0 ||
        ps_weights_recognise(&config.format, &in->file, &cli->err) < 0)
        return -1;
    if (config.format == PS_WEIGHTS_ONNX)
        return import_onnx(cli, out, in);
    if (!o->model)
        return ps_fail_usage(&cli->err, "expected --model, since %s holds only weights",
                             in->file.name);
    return ps_zoo_read(&config.model, &cli->arena, o->model, &o->model_path, &cli->err) < 0
               ? -1
               : ps_weights_import(out, &in->file, &config, &cli->err);
}

int ckpt_import(struct cli *cli)
{
    const char *path = cli_input(cli), *like = cli->options.like;
    struct input in = {0};
    if (!path || ps_file_open(&in.file, path, &cli->err) < 0)
        return -1;
    struct ps_dataset *data =
        like ? ps_dataset_open(&(struct ps_texts){&like, 1}, NULL, &cli->err) : NULL;
    in.schema = data ? &ps_dataset_catalog(data)->schema : NULL;
    int result = like && !data ? -1 : ckpt_write(cli, write_import, &in);
    ps_dataset_close(data);
    ps_file_close(&in.file);
    return result;
}
