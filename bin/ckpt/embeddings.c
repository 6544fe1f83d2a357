/* ps-ckpt embeddings: one field's embeddings, under the field's own values. */
#include "commands.h"

#include "eval/embedding_export.h"

struct embeddings_options {
    const char *field, *table, *values;
    struct ps_texts data;
    unsigned format;
};

#define AT(member) offsetof(struct embeddings_options, member)

// clang-format off
static const struct ps_option embeddings_options[] = {
    {"field", PS_OPTION_TEXT, AT(field), "FIELD", "the field whose embeddings are written"},
    {"data", PS_OPTION_LIST, AT(data), "SHARD", "take the field's values from this data set",
     .traits = CLI_READS_SHARDS},
    {"values", PS_OPTION_TEXT, AT(values), "FILE", "take them from this file, one on each line",
     .traits = CLI_READS_FILE},
    {"table", PS_OPTION_TEXT, AT(table), "NAME",
     "the embedding table (default: the widest that has the field)"},
    {"format", PS_OPTION_CHOICE, AT(format), PS_ROW_FORMATS,
     "the output format (default: by --output or --json, or csv)"},
    {0},
};
// clang-format on

/* Standard output may have the rows, so this goes to standard error. */
static int report(struct cli *cli, const struct ps_embedding_export_summary *s)
{
    uint64_t unknown_count = s->value_count - s->row_count;
    if (cli->common.json && !cli->common.quiet)
        return cli_write_json(
            cli, stderr,
            json_pack("{s:o, s:o, s:o, s:o, s:o}", "field", ps_json_text(s->field), "table",
                      ps_json_text(s->table), "values", ps_json_count(s->value_count), "rows",
                      ps_json_count(s->row_count), "unknown", ps_json_count(unknown_count)));
    ps_log_printf(&cli->log, PS_LOG_NOTE,
                  "`%s` in the table %s: %ju of %ju values written; %ju had no row", s->field,
                  s->table, (uintmax_t)s->row_count, (uintmax_t)s->value_count,
                  (uintmax_t)unknown_count);
    return 0;
}

static int write_embeddings(struct cli *cli, struct ps_checkpoint *checkpoint)
{
    const struct embeddings_options *o = cli->options;
    struct ps_file values = PS_FILE_CLOSED;
    struct ps_embedding_export_config config = {.field = o->field,
                                                .table = o->table,
                                                .values = o->values ? &values : NULL,
                                                .format = cli_row_format(cli, o->format)};
    struct ps_embedding_export_summary summary = {0};
    const struct ps_file *out = cli_open_output(cli, config.format == PS_ROWS_PARQUET);
    int result = out ? 0 : -1;
    if (result == 0 && o->values)
        result = ps_file_open(&values, o->values, &cli->err);
    if (result == 0 && o->data.count > 0) {
        config.data = ps_dataset_open(&o->data, NULL, &cli->err);
        result = config.data ? 0 : -1;
    }
    if (result == 0)
        result = ps_embedding_export(out, checkpoint, &config, &cli->arena, &summary, &cli->err);
    ps_dataset_close(config.data);
    ps_file_close(&values);
    return result < 0 ? -1 : report(cli, &summary);
}

static int embeddings(struct cli *cli)
{
    const struct embeddings_options *o = cli->options;
    if (!o->values && o->data.count == 0)
        return ps_fail_usage(&cli->err, "expected --data or --values, as a checkpoint holds only "
                                        "the hashes of a field's values");
    size_t count = cli_count_standard_inputs(&o->data) + cli_count_standard_inputs(&cli->operands);
    if (count + (o->values && strcmp(o->values, "-") == 0) > 1)
        return ps_fail_usage(&cli->err, "only one input can be `-`");
    return cli_with_checkpoint(cli, cli->operands.items[0], write_embeddings);
}

// clang-format off
const struct cli_command ckpt_embeddings = {
    .verb = "embeddings", .operands = "CHECKPOINT", .run = embeddings,
    .summary = "Writes a field's embeddings under their original ids.",
    .example = "ps-ckpt embeddings --field city --data train.shard -o cities.parquet run",
    .shared_options = "output json quiet",
    CLI_OPTIONS(embeddings_options, struct embeddings_options)};
// clang-format on
