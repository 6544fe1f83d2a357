#include "cli.h"
#include "values.h"

#include "format/checkpoint.h"
#include "format/run.h"
#include "os/output.h"
#include "role/zoo.h"

#include <math.h>
#include <stdio.h>

/* Opens a checkpoint for one of the functions below. */
static int with_checkpoint(struct cli *cli, const char *name,
                           int (*use)(struct cli *, struct ps_checkpoint *))
{
    struct ps_checkpoint *checkpoint = name ? ps_checkpoint_open(name, &cli->err) : NULL;
    int result = checkpoint ? use(cli, checkpoint) : -1;
    ps_checkpoint_close(checkpoint);
    return result;
}

static json_t *describe(const struct ps_checkpoint *checkpoint)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(checkpoint);
    return json_pack("{s:o, s:o, s:o, s:b, s:o}", "version", ps_json_count(m->version),
                     "records_trained", ps_json_count(m->record_count), "loss_average",
                     ps_json_real(m->loss_average), "final", m->is_final, "checkpoint",
                     ps_json_text(ps_checkpoint_path(checkpoint)));
}

static int print_row(struct cli *cli, struct ps_checkpoint *checkpoint)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(checkpoint);
    if (cli->options.json)
        return cli_print_json(cli, describe(checkpoint));
    printf("%9ju %12ju %8.4f  ", (uintmax_t)m->version, (uintmax_t)m->record_count,
           m->loss_average);
    cli_print_text(ps_checkpoint_path(checkpoint));
    printf("%s\n", m->is_final ? " (final)" : "");
    return 0;
}

static int list_one(struct cli *cli, const char *path)
{
    /* A running job may have pruned it just now. */
    return with_checkpoint(cli, path, print_row) < 0 && ps_path_exists(path) ? -1 : 0;
}

static int list(struct cli *cli)
{
    const char *run = cli->operands.items[0];
    struct ps_versions versions;
    if (ps_run_list(&versions, &cli->arena, run, &cli->err) < 0)
        return -1;
    cli->operands = (struct ps_texts){0};
    for (size_t i = 0; i < versions.count; i++) {
        const char *path = ps_run_checkpoint_path(&cli->arena, run, versions.items[i], &cli->err);
        if (!path || ps_texts_add(&cli->operands, &cli->arena, path, &cli->err) < 0)
            return -1;
    }
    if (!cli->options.json)
        printf("%9s %12s %8s  %s\n", "version", "records", "loss", "checkpoint");
    return cli_check_each(cli, list_one);
}

static json_t *describe_tables(const struct ps_manifest *m, const struct ps_table_census *censuses)
{
    json_t *tables = json_array();
    for (size_t t = 0; t < m->layout.table_count; t++)
        json_array_append_new(tables,
                              json_pack("{s:o, s:o, s:o, s:o, s:o}", "name",
                                        ps_json_text(m->layout.tables[t].name), "width",
                                        ps_json_count(m->layout.tables[t].width), "optimizer",
                                        ps_json_text(m->tables[t].optimizer), "rows",
                                        ps_json_count(censuses[t].row_count), "candidates",
                                        ps_json_count(censuses[t].candidate_count)));
    return tables;
}

static size_t increment_count(const struct ps_manifest *m)
{
    return PS_MAX(m->row_files.count, 1) - 1;
}

static int print_info_as_json(struct cli *cli, const struct ps_checkpoint *checkpoint,
                              const struct ps_table_census *censuses)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(checkpoint);
    json_t *object = describe(checkpoint), *tensors = json_array();
    for (size_t i = 0; i < m->layout.tensor_count; i++) {
        const struct ps_tensor *tensor = &m->layout.tensors[i];
        json_array_append_new(tensors,
                              json_pack("{s:o, s:o, s:s}", "name", ps_json_text(tensor->name),
                                        "shape", ps_json_shape(&tensor->shape), "kind",
                                        tensor->kind == PS_TENSOR_DENSE ? "dense" : "statistic"));
    }
    json_object_update_new(
        object,
        json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:b, s:o, s:o, s:o}", "model",
                  ps_json_text(m->model_name), "set", ps_json_settings(&m->model_parameters),
                  "weights", ps_json_count(m->layout.count), "optimizer",
                  *m->optimizer ? ps_json_text(m->optimizer) : json_null(), "batches",
                  ps_json_count(m->batch_count), "parts", ps_json_count(m->part_count), "mixed",
                  m->is_mixed, "options", ps_json_settings(&m->settings), "fields",
                  ps_json_schema(&m->schema), "tensors", tensors));
    json_object_set_new(object, "tables", describe_tables(m, censuses));
    json_object_set_new(object, "increments", ps_json_count(increment_count(m)));
    return cli_print_json(cli, object);
}

static void print_line(const char *heading, const char *text, const char *value)
{
    printf("%-10s ", heading);
    cli_print_text(text);
    if (value) {
        printf(" = ");
        cli_print_text(value);
    }
    printf("\n");
}

static void print_tables(const struct ps_manifest *m, const struct ps_table_census *censuses)
{
    for (size_t t = 0; t < m->layout.table_count; t++) {
        char text[160];
        snprintf(text, sizeof text, "%ju rows of width %zu, %ju candidates, %s",
                 (uintmax_t)censuses[t].row_count, m->layout.tables[t].width,
                 (uintmax_t)censuses[t].candidate_count, m->tables[t].optimizer);
        print_line("table", m->layout.tables[t].name, text);
    }
    if (increment_count(m) > 0)
        printf("increments %zu, on version %ju\n", increment_count(m),
               (uintmax_t)m->row_files.items[0].version);
}

static int print_info(struct cli *cli, struct ps_checkpoint *checkpoint)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(checkpoint);
    struct ps_table_census censuses[PS_TABLES_MAX];
    if (ps_checkpoint_verify(checkpoint, censuses, &cli->err) < 0)
        return -1;
    if (cli->options.model_text)
        return fputs(m->model_text, stdout) < 0 ? cli_flush(cli) : 0;
    if (cli->options.json)
        return print_info_as_json(cli, checkpoint, censuses);
    print_line("checkpoint", ps_checkpoint_path(checkpoint), NULL);
    printf("version    %ju%s\n", (uintmax_t)m->version, m->is_final ? " (final)" : "");
    if (!isnan(m->loss_average))
        printf("trained    %ju records; recent loss %.4f\n", (uintmax_t)m->record_count,
               m->loss_average);
    print_line("model", m->model_name, NULL);
    for (size_t i = 0; i < m->model_parameters.count; i++)
        print_line("set", m->model_parameters.items[i].key, m->model_parameters.items[i].value);
    printf("weights    %zu in %zu tensors\n", m->layout.count, m->layout.tensor_count);
    print_line("optimizer", *m->optimizer ? m->optimizer : "none", NULL);
    print_tables(m, censuses);
    cli_print_schema(&m->schema);
    for (size_t i = 0; i < m->settings.count; i++)
        print_line("option", m->settings.items[i].key, m->settings.items[i].value);
    for (size_t i = 0; cli->options.tensors && i < m->layout.tensor_count; i++)
        print_line("tensor", m->layout.tensors[i].name,
                   ps_shape_text(&m->layout.tensors[i].shape).text);
    return 0;
}

static int info(struct cli *cli)
{
    return with_checkpoint(cli, cli_input(cli), print_info);
}

static int print_soundness(struct cli *cli, struct ps_checkpoint *checkpoint)
{
    if (ps_checkpoint_verify(checkpoint, NULL, &cli->err) < 0)
        return -1;
    if (cli->options.json)
        return cli_print_json(cli, describe(checkpoint));
    cli_print_text(ps_checkpoint_path(checkpoint));
    printf(": sound, version %ju\n", (uintmax_t)ps_checkpoint_manifest(checkpoint)->version);
    return 0;
}

static int verify_one(struct cli *cli, const char *name)
{
    return with_checkpoint(cli, name, print_soundness);
}

static int verify(struct cli *cli)
{
    return cli_input(cli) ? cli_check_each(cli, verify_one) : -1;
}

static int print_hash(struct cli *cli, struct ps_checkpoint *checkpoint)
{
    struct ps_state_hash hash;
    if (ps_checkpoint_hash(checkpoint, &hash, &cli->err) < 0)
        return -1;
    if (cli->options.json)
        return cli_print_json(cli,
                              json_pack("{s:o, s:s}", "version",
                                        ps_json_count(ps_checkpoint_manifest(checkpoint)->version),
                                        "hash", hash.text));
    puts(hash.text);
    return 0;
}

static int hash(struct cli *cli)
{
    return with_checkpoint(cli, cli_input(cli), print_hash);
}

static int copy(struct cli *cli, struct ps_checkpoint *checkpoint)
{
    struct ps_output output;
    if (ps_output_open(&output, cli->options.output, true, &cli->err) < 0)
        return -1;
    return ps_output_close(&output, ps_checkpoint_copy(checkpoint, &output.file, &cli->err),
                           &cli->err);
}

static int cat(struct cli *cli)
{
    return with_checkpoint(cli, cli_input(cli), copy);
}

static int print_values(struct cli *cli, struct ps_checkpoint *checkpoint)
{
    return values_print(cli, checkpoint, cli->operands.items[1]);
}

static int dump(struct cli *cli)
{
    return with_checkpoint(cli, cli->operands.items[0], print_values);
}

static int import(struct cli *cli)
{
    const struct cli_options *o = &cli->options;
    struct ps_error *err = &cli->err;
    if (!o->model)
        return ps_fail_usage(err, "expected --model, since a safetensors file holds only weights");
    const char *path = cli_input(cli), *like = o->like;
    struct ps_model_source source = {.parameters = o->set};
    struct ps_dataset *data = NULL;
    struct ps_output output;
    int result = -1;
    if (path && ps_zoo_read(&source, &cli->arena, o->model, &o->model_path, err) == 0 &&
        (!like || (data = ps_dataset_open(&(struct ps_texts){&like, 1}, NULL, err))) &&
        ps_output_open(&output, o->output, true, err) == 0) {
        result = ps_zoo_import(&output.file, path, &source,
                               data ? &ps_dataset_catalog(data)->schema : NULL, err);
        result = ps_output_close(&output, result, err);
    }
    ps_dataset_close(data);
    return result;
}

int main(int argc, char **argv)
{
    static const struct cli_command commands[] = {
        {"ls", "RUN", "Lists a run's checkpoints, oldest first.", "ps-ckpt ls run", "json", 1, 1,
         list},
        {"info", "CHECKPOINT", "Prints a checkpoint's model, options and position.",
         "ps-ckpt info --tensors run@24", "tensors model-text json", 0, 1, info},
        {"verify", "CHECKPOINT...", "Checks every byte.", "ps-ckpt verify run", "json", 0, SIZE_MAX,
         verify},
        {"cat", "CHECKPOINT", "Writes a checkpoint as one stream.", "ps-ckpt cat run > model.ckpt",
         "output", 0, 1, cat},
        {"hash", "CHECKPOINT", "Prints a digest of weights, rows, statistics and optimizer state.",
         "ps-ckpt hash run", "json", 0, 1, hash},
        {"dump", "CHECKPOINT NAME", "Prints a table's rows, or a tensor, as JSON Lines.",
         "ps-ckpt dump run embedding > rows.jsonl", "", 2, 2, dump},
        {"import", "FILE", "Makes a checkpoint from PyTorch's weights in safetensors.",
         "ps-ckpt import --model resnet56 weights.safetensors > model.ckpt",
         "model set model-path like output", 0, 1, import},
        {0},
    };
    return cli_main(argc, argv, "ps-ckpt", commands);
}
