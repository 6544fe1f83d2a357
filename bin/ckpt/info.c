/* ps-ckpt info, verify and hash, which read a checkpoint through. */
#include "commands.h"

#include <math.h>
#include <stdio.h>

/* In bytes, before compression. */
struct sizes {
    uint64_t weights, rows, optimizer;
};

static struct sizes sizes_of(const struct ps_manifest *m, const struct ps_table_census *censuses)
{
    struct sizes sizes = {m->layout.count * sizeof(float)};
    sizes.optimizer = (m->plane_count - 1) * sizes.weights;
    for (size_t t = 0; t < m->layout.table_count; t++) {
        const struct ps_table_census *census = &censuses[t];
        size_t bare_size = PS_ENTRY_HEAD_SIZE + m->layout.tables[t].width * sizeof(float);
        sizes.rows += census->row_count * bare_size;
        sizes.optimizer +=
            census->row_count * (PS_ENTRY_HEAD_SIZE + ps_row_size(m->tables[t].form) - bare_size) +
            census->candidate_count * PS_ENTRY_HEAD_SIZE;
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

static void print_size(uint64_t size, const char *what)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t unit = 0;
    while (size >> 10 * unit >= 1024)
        unit++;
    printf("size       %.*f %s %s\n", unit > 0, ldexp((double)size, -10 * (int)unit), units[unit],
           what);
}

static void print_sizes(const struct ps_checkpoint *checkpoint, struct sizes sizes)
{
    int64_t stored = ps_checkpoint_stored_size(checkpoint);
    print_size(sizes.weights, "of weights");
    if (sizes.rows > 0)
        print_size(sizes.rows, "of rows");
    if (sizes.optimizer > 0)
        print_size(sizes.optimizer, "of optimizer state");
    if (stored >= 0)
        print_size((uint64_t)stored, "as stored");
}

static json_t *describe_tables(const struct ps_manifest *m, const struct ps_table_census *censuses)
{
    json_t *tables = json_array();
    for (size_t t = 0; t < m->layout.table_count; t++)
        json_array_append_new(
            tables,
            json_pack("{s:o, s:o, s:o, s:o, s:o}", "name", ps_json_text(m->layout.tables[t].name),
                      "width", ps_json_count(m->layout.tables[t].width), "optimizer",
                      *m->tables[t].optimizer ? ps_json_text(m->tables[t].optimizer) : json_null(),
                      "rows", ps_json_count(censuses[t].row_count), "candidates",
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
    json_object_set_new(object, "tables", describe_tables(m, censuses));
    json_object_set_new(object, "increments", ps_json_count(increment_count(m)));
    json_object_set_new(object, "bytes", describe_sizes(checkpoint, sizes_of(m, censuses)));
    if (cli->options.history &&
        (json_object_set_new(object, "history", json_array()) < 0 ||
         ckpt_history(cli, checkpoint, json_object_get(object, "history")) < 0)) {
        json_decref(object);
        return -1;
    }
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
                 (uintmax_t)censuses[t].candidate_count,
                 *m->tables[t].optimizer ? m->tables[t].optimizer : "no optimizer");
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
    print_line("model", *m->model_text ? m->model_name : "none", NULL);
    for (size_t i = 0; i < m->model_parameters.count; i++)
        print_line("set", m->model_parameters.items[i].key, m->model_parameters.items[i].value);
    printf("weights    %zu in %zu tensors\n", m->layout.count, m->layout.tensor_count);
    print_line("optimizer", *m->optimizer ? m->optimizer : "none", NULL);
    print_tables(m, censuses);
    print_sizes(checkpoint, sizes_of(m, censuses));
    cli_print_schema(&m->schema);
    for (size_t i = 0; i < m->settings.count; i++)
        print_line("option", m->settings.items[i].key, m->settings.items[i].value);
    for (size_t i = 0; cli->options.tensors && i < m->layout.tensor_count; i++)
        print_line("tensor", m->layout.tensors[i].name,
                   ps_shape_text(&m->layout.tensors[i].shape).text);
    return cli->options.history ? ckpt_history(cli, checkpoint, NULL) : 0;
}

int ckpt_info(struct cli *cli)
{
    return ckpt_with(cli, cli_input(cli), print_info);
}

static int print_soundness(struct cli *cli, struct ps_checkpoint *checkpoint)
{
    if (ps_checkpoint_verify(checkpoint, NULL, &cli->err) < 0)
        return -1;
    if (cli->options.json)
        return cli_print_json(cli, ckpt_describe(checkpoint));
    cli_print_text(ps_checkpoint_path(checkpoint));
    printf(": sound, version %ju\n", (uintmax_t)ps_checkpoint_manifest(checkpoint)->version);
    return 0;
}

static int verify_one(struct cli *cli, const char *name)
{
    return ckpt_with(cli, name, print_soundness);
}

int ckpt_verify(struct cli *cli)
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

int ckpt_hash(struct cli *cli)
{
    return ckpt_with(cli, cli_input(cli), print_hash);
}
