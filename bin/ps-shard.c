#include "cli/cli.h"
#include "shard/commands.h"

#include "checkpoint/checkpoint.h"
#include "data/shard_index.h"
#include "data/shard_reader.h"
#include "os/home.h"
#include "os/output.h"
#include "runtime/shard_service.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

static int copy_schema(struct cli *cli, const struct ps_schema *from, struct ps_schema *to)
{
    struct ps_buffer bytes = {0};
    ps_schema_put(&bytes, from);
    struct ps_cursor cursor = {ps_buffer_span(&bytes), bytes.failed};
    ps_schema_get(&cursor, &cli->arena, to);
    ps_buffer_free(&bytes);
    return cursor.failed ? ps_fail(&cli->err, "out of memory") : 0;
}

/* A pipe cannot be read again, so this takes the section that was refused as a shard's first. If
 * that is no checkpoint's either, the refusal stands. */
static int schema_of_stream(struct cli *cli, struct ps_span first, struct ps_schema *schema)
{
    struct ps_section section;
    if (!ps_section_parse(first, 0, &section) || section.tag != PS_TAG_CHECKPOINT)
        return -1;
    struct ps_cursor meta = {section.meta};
    struct ps_manifest manifest = {0};
    ps_cursor_require(&meta, ps_get_u32(&meta) - 1 < PS_CHECKPOINT_FORMAT);
    ps_manifest_get(&meta, &cli->arena, &manifest);
    *schema = manifest.schema;
    return ps_cursor_finished(&meta) ? 0 : -1;
}

static int schema_of_checkpoint(struct cli *cli, const char *name, struct ps_schema *schema)
{
    struct ps_checkpoint *checkpoint = ps_checkpoint_open(name, &cli->err);
    int result =
        checkpoint ? copy_schema(cli, &ps_checkpoint_manifest(checkpoint)->schema, schema) : -1;
    ps_checkpoint_close(checkpoint);
    return result;
}

/* Of a shard, or of the data that a checkpoint was trained on. */
static int read_schema(struct cli *cli, const char *path, struct ps_schema *schema)
{
    struct ps_shard_reader reader;
    int result;
    if (ps_shard_reader_open(&reader, path, &cli->err) == 0)
        result = copy_schema(cli, &reader.schema, schema);
    else if (reader.sections.file.descriptor < 0 || ps_path_is_folder(path))
        result = schema_of_checkpoint(cli, path, schema);
    else
        result = schema_of_stream(cli, ps_buffer_span(&reader.sections.bytes), schema);
    ps_shard_reader_close(&reader);
    return result < 0 ? ps_fail_within(&cli->err, "--like") : 0;
}

/* A column that names the records is seldom trained on, but predictions are of little use without.
 */
static int add_id(struct cli *cli, struct ps_schema *schema)
{
    const char *name = cli->options.id;
    size_t count = schema->field_count;
    for (size_t f = 0; f < count; f++)
        if (strcasecmp(schema->fields[f].name, name) == 0)
            return 0;
    if (count == PS_FIELDS_MAX)
        return ps_fail(&cli->err, "--id: --like has %d fields, which is the most", PS_FIELDS_MAX);
    struct ps_field *fields = ps_arena_allocate(&cli->arena, count + 1, sizeof *fields, &cli->err);
    if (!fields)
        return -1;
    for (size_t f = 0; f < count; f++)
        fields[f] = schema->fields[f];
    fields[count] = (struct ps_field){name, PS_FIELD_FEATURE, PS_U8, .form = PS_FORM_TEXT,
                                      .spelling = PS_SPELLING_VERBATIM};
    schema->fields = fields;
    schema->field_count++;
    return 0;
}

static int import(struct cli *cli)
{
    const struct cli_options *o = &cli->options;
    if (o->id && !o->like)
        return ps_fail_usage(&cli->err, "--id needs --like; without that, every column is kept");
    const struct ps_importer *importer =
        cli_input(cli) ? ps_home_module("import", "ps_importer", &cli->err) : NULL;
    struct ps_import request = o->import;
    struct ps_schema like;
    struct ps_output output;
    request.paths = cli->operands;
    request.like = o->like ? &like : NULL;
    if (!importer || (o->like && read_schema(cli, o->like, &like) < 0) ||
        (o->id && add_id(cli, &like) < 0) ||
        ps_output_open(&output, o->output, true, &cli->err) < 0)
        return -1;
    return ps_output_close(&output, importer->run(&request, &output.file, &cli->log, &cli->err),
                           &cli->err);
}

/* The reader must be closed. */
static int read_through(struct ps_shard_reader *reader, const char *path, struct ps_error *err)
{
    int found = ps_shard_reader_open(reader, path, err) < 0 ? -1 : 1;
    while (found > 0)
        found = ps_shard_reader_next(reader, err);
    return found;
}

static int verify_one(struct cli *cli, const char *path)
{
    struct ps_shard_reader reader;
    int result = read_through(&reader, path, &cli->err);
    if (result == 0 && cli->options.json) {
        result = cli_print_json(cli, json_pack("{s:o, s:o}", "shard", ps_json_text(path), "records",
                                               ps_json_count(reader.record_count)));
    } else if (result == 0) {
        cli_print_text(reader.sections.file.name);
        printf(": sound, %ju records\n", (uintmax_t)reader.record_count);
    }
    ps_shard_reader_close(&reader);
    return result;
}

static int verify(struct cli *cli)
{
    return cli_input(cli) ? cli_check_each(cli, verify_one) : -1;
}

static int print_info(struct cli *cli, const char *path, const struct ps_schema *schema,
                      uint64_t record_count, uint64_t size)
{
    if (cli->options.json)
        return cli_print_json(cli, json_pack("{s:o, s:o, s:o, s:o}", "records",
                                             ps_json_count(record_count), "bytes",
                                             ps_json_count(size), "shard", ps_json_text(path),
                                             "fields", ps_json_schema(schema)));
    printf("shard      ");
    cli_print_text(path);
    printf("\nrecords    %ju\nbytes      %ju\n", (uintmax_t)record_count, (uintmax_t)size);
    cli_print_schema(schema);
    return 0;
}

/* A file has its index read, and a pipe all of it. */
static int info_one(struct cli *cli, const char *path)
{
    int result;
    if (ps_path_is_file(path)) {
        struct ps_file file;
        struct ps_shard_index index;
        result = ps_file_open(&file, path, &cli->err) < 0 ||
                         ps_shard_index_read(&index, &cli->arena, &file, &cli->err) < 0
                     ? -1
                     : print_info(cli, path, &index.schema, index.record_count,
                                  (uint64_t)ps_file_size(&file));
        ps_file_close(&file);
    } else {
        struct ps_shard_reader reader;
        result = read_through(&reader, path, &cli->err) < 0
                     ? -1
                     : print_info(cli, path, &reader.schema, reader.record_count,
                                  reader.sections.offset);
        ps_shard_reader_close(&reader);
    }
    return result;
}

static int info(struct cli *cli)
{
    return cli_input(cli) ? cli_check_each(cli, info_one) : -1;
}

static int serve(struct cli *cli)
{
    const struct cli_options *o = &cli->options;
    if (!cli_input(cli) || cli_prepare_network(cli) < 0)
        return -1;
    struct ps_ending ending = ps_supply(
        (struct ps_serve_config){&cli->key, &cli->log, o->listen, o->address_file}, &cli->operands);
    return cli_status_of(cli, &ending);
}

int main(int argc, char **argv)
{
    static const struct cli_command commands[] = {
        {"import", "FILE...", "Makes a shard of tables, images, arrays or records, packed or not.",
         "ps-shard import --label income census.csv -o train.shard",
         "output format split like label target classes map-label fields drop rename type join "
         "resize columns header-line data-line separator item-separator quotes no-quotes decimal "
         "missing encoding skip-bad unpack-ratio id quiet",
         0, SIZE_MAX, import},
        {"info", "SHARD...", "Prints the number of records, and their fields.",
         "ps-shard info --json train.shard", "json", 0, SIZE_MAX, info},
        {"cat", "SHARD...", "Joins shards, or takes a part of them.",
         "ps-shard cat --skip 1000 --take 500 train.shard > part.shard", "output skip take", 0,
         SIZE_MAX, cli_cat},
        {"split", "SHARD...", "Takes a random part of the records, and perhaps the rest.",
         "ps-shard split --fraction 0.1 --stratify label all.shard -o valid.shard --rest "
         "train.shard",
         "output rest fraction count stratify group seed quiet", 0, SIZE_MAX, cli_split},
        {"shuffle", "SHARD...", "Writes the records in a random order.",
         "ps-shard shuffle --seed 1 sorted.shard -o mixed.shard", "output seed memory", 0, SIZE_MAX,
         cli_shuffle},
        {"dump", "SHARD...", "Prints each record as a line of JSON.",
         "ps-shard dump --take 1 train.shard", "skip take json", 0, SIZE_MAX, cli_dump},
        {"verify", "SHARD...", "Checks every byte and every label.", "ps-shard verify train.shard",
         "json", 0, SIZE_MAX, verify},
        {"serve", "SHARD|FOLDER...", "Offers shards to a job's machines, as ps://host:port/name.",
         "ps-shard serve --key-file job.key --listen :2223 train.shard test.shard",
         "key-file listen address-file seal quiet", 0, SIZE_MAX, serve},
        {0},
    };
    return cli_main(argc, argv, "ps-shard", commands);
}
