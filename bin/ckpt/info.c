/* ps-ckpt info, verify and hash, which read the whole checkpoint. */
#include "commands.h"

#include "monitor/human_numbers.h"

#include <math.h>

struct info_options {
    bool tensors, model_text, history;
};

// clang-format off
static const struct ps_option info_options[] = {
    {"tensors", PS_OPTION_FLAG, offsetof(struct info_options, tensors), NULL,
     "also list every tensor"},
    {"model-text", PS_OPTION_FLAG, offsetof(struct info_options, model_text), NULL,
     "print only the model's definition"},
    {"history", PS_OPTION_FLAG, offsetof(struct info_options, history), NULL,
     "also list the run's starts, epochs and evaluations"},
    {0},
};
// clang-format on

/* In bytes, before compression. */
struct sizes {
    uint64_t weights, rows, optimizer;
};

static struct sizes sizes_of(const struct ps_manifest *m, const struct ps_table_counts *counts)
{
    struct sizes sizes = {m->layout.count * sizeof(float)};
    sizes.optimizer = (m->vector_count - 1) * sizes.weights;
    for (size_t t = 0; t < m->layout.table_count; t++) {
        const struct ps_table_counts *table = &counts[t];
        size_t bare_size = PS_ENTRY_HEAD_SIZE + m->layout.tables[t].width * sizeof(float);
        sizes.rows += table->row_count * bare_size;
        sizes.optimizer +=
            table->row_count * (PS_ENTRY_HEAD_SIZE + ps_row_size(m->tables[t].form) - bare_size) +
            table->candidate_count * PS_ENTRY_HEAD_SIZE;
    }
    return sizes;
}

static json_t *describe_sizes(const struct ps_checkpoint *checkpoint, struct sizes sizes)
{
    int64_t stored = ps_checkpoint_stored_size(checkpoint);
    return json_pack("{s:o, s:o, s:o, s:o}", "weights", ps_json_count(sizes.weights), "rows",
                     ps_json_count(sizes.rows), "optimizer", ps_json_count(sizes.optimizer),
                     "stored", stored < 0 ? json_null() : json_integer(stored));
}

static void print_sizes(const struct ps_checkpoint *checkpoint, struct sizes sizes)
{
    int64_t stored = ps_checkpoint_stored_size(checkpoint);
    printf("size       %s of weights\n", ps_human_size((double)sizes.weights).text);
    if (sizes.rows > 0)
        printf("size       %s of rows\n", ps_human_size((double)sizes.rows).text);
    if (sizes.optimizer > 0)
        printf("size       %s of optimizer state\n", ps_human_size((double)sizes.optimizer).text);
    if (stored >= 0)
        printf("size       %s as stored\n", ps_human_size((double)stored).text);
}

static json_t *describe_tables(const struct ps_manifest *m, const struct ps_table_counts *counts)
{
    json_t *tables = json_array();
    for (size_t t = 0; t < m->layout.table_count; t++)
        json_array_append_new(
            tables,
            json_pack("{s:o, s:o, s:o, s:o, s:o}", "name", ps_json_text(m->layout.tables[t].name),
                      "width", ps_json_count(m->layout.tables[t].width), "optimizer",
                      *m->tables[t].optimizer ? ps_json_text(m->tables[t].optimizer) : json_null(),
                      "rows", ps_json_count(counts[t].row_count), "candidates",
                      ps_json_count(counts[t].candidate_count)));
    return tables;
}

static size_t increment_count(const struct ps_manifest *m)
{
    return PS_MAX(m->row_files.count, 1) - 1;
}

static int print_info_as_json(struct cli *cli, const struct ps_checkpoint *checkpoint,
                              const struct ps_table_counts *counts)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(checkpoint);
    const struct info_options *o = cli->options;
    json_t *object = ckpt_describe(checkpoint);
    json_object_update_new(
        object,
        json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:b, s:o, s:o, s:o}", "model",
                  ps_json_text(m->model_name), "set", ps_json_settings(&m->model_parameters),
                  "weights", ps_json_count(m->layout.count), "optimizer",
                  *m->optimizer ? ps_json_text(m->optimizer) : json_null(), "batches",
                  ps_json_count(m->batch_count), "parts", ps_json_count(m->part_count), "mixed",
                  m->is_mixed, "options", ps_json_settings(&m->settings), "fields",
                  ps_json_schema(&m->schema), "tensors", ps_json_tensors(&m->layout)));
    json_object_set_new(object, "tables", describe_tables(m, counts));
    json_object_set_new(object, "increments", ps_json_count(increment_count(m)));
    json_object_set_new(object, "bytes", describe_sizes(checkpoint, sizes_of(m, counts)));
    if (o->history && (json_object_set_new(object, "history", json_array()) < 0 ||
                       ckpt_history(cli, checkpoint, json_object_get(object, "history")) < 0)) {
        json_decref(object);
        return -1;
    }
    return cli_print_json(cli, object);
}

static void print_settings(const char *heading, const struct ps_settings *settings)
{
    for (size_t i = 0; i < settings->count; i++)
        cli_print("%-10s %s = %s\n", heading, settings->items[i].key, settings->items[i].value);
}

static void print_tables(const struct ps_manifest *m, const struct ps_table_counts *counts)
{
    for (size_t t = 0; t < m->layout.table_count; t++)
        cli_print("table      %s = %ju rows of width %zu, %ju candidates, %s\n",
                  m->layout.tables[t].name, (uintmax_t)counts[t].row_count,
                  m->layout.tables[t].width, (uintmax_t)counts[t].candidate_count,
                  *m->tables[t].optimizer ? m->tables[t].optimizer : "no optimizer");
    if (increment_count(m) > 0)
        printf("increments %zu, on step %ju\n", increment_count(m),
               (uintmax_t)m->row_files.items[0].version);
}

static int print_info(struct cli *cli, struct ps_checkpoint *checkpoint)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(checkpoint);
    const struct info_options *o = cli->options;
    struct ps_table_counts counts[PS_TABLES_MAX];
    if (ps_checkpoint_verify(checkpoint, counts, &cli->err) < 0)
        return -1;
    if (o->model_text)
        return fputs(m->model_text, stdout) < 0 ? cli_flush(cli) : 0;
    if (cli->common.json)
        return print_info_as_json(cli, checkpoint, counts);
    cli_print("checkpoint %s\n", ps_checkpoint_path(checkpoint));
    printf("step       %ju%s\n", (uintmax_t)m->version, m->is_final ? " (final)" : "");
    if (!isnan(m->loss_average))
        printf("trained    %ju records; recent loss %.4f\n", (uintmax_t)m->record_count,
               m->loss_average);
    cli_print("model      %s\n", *m->model_text ? m->model_name : "none");
    print_settings("set", &m->model_parameters);
    printf("weights    %zu in %zu tensors\n", m->layout.count, m->layout.tensor_count);
    cli_print("optimizer  %s\n", *m->optimizer ? m->optimizer : "none");
    print_tables(m, counts);
    print_sizes(checkpoint, sizes_of(m, counts));
    cli_print_schema(&m->schema);
    print_settings("option", &m->settings);
    for (size_t i = 0; o->tensors && i < m->layout.tensor_count; i++)
        cli_print("tensor     %s = %s\n", m->layout.tensors[i].name,
                  ps_shape_to_text(&m->layout.tensors[i].shape).text);
    return o->history ? ckpt_history(cli, checkpoint, NULL) : 0;
}

static int print_verified(struct cli *cli, struct ps_checkpoint *checkpoint)
{
    if (ps_checkpoint_verify(checkpoint, NULL, &cli->err) < 0)
        return -1;
    if (cli->common.json)
        return cli_print_json(cli, ckpt_describe(checkpoint));
    cli_print("%s: OK, step %ju\n", ps_checkpoint_path(checkpoint),
              (uintmax_t)ps_checkpoint_manifest(checkpoint)->version);
    return 0;
}

static int verify(struct cli *cli, const char *name)
{
    return cli_with_checkpoint(cli, name, print_verified);
}

static int print_hash(struct cli *cli, struct ps_checkpoint *checkpoint)
{
    struct ps_state_hash state;
    if (ps_checkpoint_hash(checkpoint, &state, &cli->err) < 0)
        return -1;
    uint64_t version = ps_checkpoint_manifest(checkpoint)->version;
    if (cli->common.json)
        return cli_print_json(
            cli, json_pack("{s:o, s:s}", "version", ps_json_count(version), "hash", state.text));
    puts(state.text);
    return 0;
}

// clang-format off
const struct cli_command ckpt_info = {
    .verb = "info", .operands = "CHECKPOINT", .run_on_checkpoint = print_info,
    .summary = "Prints a checkpoint's model, sizes, hyperparameters and global step.",
    .example = "ps-ckpt info --tensors run@24",
    .shared_options = "json", CLI_OPTIONS(info_options, struct info_options)};

const struct cli_command ckpt_verify = {
    .verb = "verify", .operands = "CHECKPOINT...", .run_each = verify,
    .summary = "Checks checkpoints for corruption, byte by byte.",
    .example = "ps-ckpt verify run",
    .shared_options = "json"};

const struct cli_command ckpt_hash = {
    .verb = "hash", .operands = "CHECKPOINT", .run_on_checkpoint = print_hash,
    .summary = "Prints a hash of the weights, embeddings, statistics and optimizer state.",
    .example = "ps-ckpt hash run",
    .shared_options = "json"};
// clang-format on
