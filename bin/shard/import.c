/* ps-shard import. The importers are a module, so only this command loads their libraries. */
#include "commands.h"

#include "data/shard_reader.h"
#include "import/import.h"
#include "os/install_paths.h"

struct import_options {
    struct ps_import request;
    const char *like;
};

#define AT(member) offsetof(struct import_options, member)

// clang-format off
static const struct ps_option import_options[] = {
    {"format", PS_OPTION_CHOICE, AT(request.format), PS_IMPORT_FORMATS, "the input format", "auto"},
    {"split", PS_OPTION_CHOICE, AT(request.split), PS_IMPORT_SPLITS,
     "the split to import, by file name", "auto"},
    {"like", PS_OPTION_TEXT, AT(like), "SHARD", "use the schema of this shard or checkpoint",
     .traits = CLI_READS_SHARDS | CLI_READS_CHECKPOINT},
    {"id", PS_OPTION_TEXT, AT(request.id), "FIELD",
     "with --like: also keep this column, to identify predictions"},
    {"keep-new", PS_OPTION_FLAG, AT(request.keeps_new), NULL,
     "with --like: also keep the columns that are new, to add features"},
    {"label", PS_OPTION_LIST, AT(request.label), "COLUMN,...", "the columns with class labels"},
    {"target", PS_OPTION_LIST, AT(request.target), "COLUMN,...",
     "the columns with regression targets"},
    {"classes", PS_OPTION_TEXT, AT(request.classes), "N|NAME,...",
     "the number of classes, or their names", .repeat = PS_REPEAT_JOINS_NAMES},
    {"map-label", PS_OPTION_LIST, AT(request.map_label), "OLD=NEW", "replace one label by another"},
    {"fields", PS_OPTION_TEXT, AT(request.fields), "COLUMN,...",
     "keep only these columns and the label", .repeat = PS_REPEAT_JOINS},
    {"drop", PS_OPTION_TEXT, AT(request.drop), "COLUMN,...", "drop these columns",
     .repeat = PS_REPEAT_JOINS},
    {"rename", PS_OPTION_PAIRS, AT(request.rename), "OLD=NEW,...", "rename columns",
     .repeat = PS_REPEAT_KEYS_FOLD_CASE},
    {"type", PS_OPTION_PAIRS, AT(request.type), "COLUMN=TYPE,...",
     "column types, such as f32, u8[28,28,1], i64[], timestamp, text or jpeg",
     .repeat = PS_REPEAT_KEYS_FOLD_CASE},
    {"time", PS_OPTION_LIST, AT(request.time), "COLUMN=FORMAT,...",
     "times that are not ISO 8601: s or ms since 1970, or a pattern such as %y%m%d%H"},
    {"join", PS_OPTION_PAIRS, AT(request.join), "NAME=COLUMN,...",
     "combine columns into one array, as in 'image=pixel*'", .repeat = PS_REPEAT_KEYS},
    {"resize", PS_OPTION_TEXT, AT(request.resize), "WxH|SIDE",
     "resize images, or their shorter side"},
    {"columns", PS_OPTION_TEXT, AT(request.columns), "NAME,...",
     "the column names of a CSV file without a header", .repeat = PS_REPEAT_JOINS},
    {"header-line", PS_OPTION_COUNT, AT(request.header_line), "N", "the line with the CSV header",
     NULL, 1, 1e6},
    {"data-line", PS_OPTION_COUNT, AT(request.data_line), "N", "the first line with CSV data", NULL,
     1, 1e6},
    {"separator", PS_OPTION_CHOICE, AT(request.separator), PS_IMPORT_SEPARATORS,
     "the CSV delimiter", "auto"},
    {"item-separator", PS_OPTION_TEXT, AT(request.item_separator), "CHARACTERS",
     "the delimiter of a list within a cell"},
    {"quotes", PS_OPTION_CHOICE, AT(request.quotes), PS_IMPORT_QUOTES,
     "how a quote is escaped in a quoted cell", "auto"},
    {"no-quotes", PS_OPTION_FLAG, AT(request.no_quotes), NULL,
     "read quotes in a CSV file as plain text"},
    {"decimal", PS_OPTION_CHOICE, AT(request.decimal), PS_IMPORT_MARKS, "the decimal separator",
     "auto"},
    {"missing", PS_OPTION_TEXT, AT(request.missing), "TEXT,...",
     "texts that mean a missing value, besides an empty cell", .repeat = PS_REPEAT_JOINS},
    {"encoding", PS_OPTION_TEXT, AT(request.encoding), "NAME",
     "the character encoding, if not UTF-8 and without a byte-order mark"},
    {"skip-bad", PS_OPTION_COUNT, AT(request.skip_bad), "N", "skip up to N malformed records", "0"},
    {"unpack-ratio", PS_OPTION_COUNT, AT(request.unpack_ratio), "N",
     "the highest decompression ratio to accept", "500", 1},
    {0},
};
// clang-format on

static int copy_schema(struct cli *cli, const struct ps_schema *from, struct ps_schema *to)
{
    struct ps_buffer bytes = {0};
    ps_schema_put(&bytes, from);
    struct ps_cursor cursor = {ps_buffer_span(&bytes), bytes.failed};
    ps_schema_get(&cursor, &cli->arena, to);
    ps_buffer_free(&bytes);
    for (size_t i = 0; i < to->field_count; i++)
        to->fields[i].usage = NULL; /* that of a checkpoint's job, and no part of a shard */
    return cursor.failed ? ps_fail(&cli->err, "out of memory") : 0;
}

/* A pipe cannot be read again, so this parses the section that the shard reader has refused. If the
 * section is not a checkpoint's either, the reader's error stands. */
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

/* Reads the schema of a shard, or of the data that a checkpoint was trained on. */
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
    return result < 0 ? ps_fail_prefix(&cli->err, "--like") : 0;
}

/* An id column is seldom trained on, so --like lacks it, but predictions are of little use without
 * it. */
static int add_id(struct cli *cli, struct ps_schema *schema, const char *name)
{
    size_t count = schema->field_count;
    for (size_t f = 0; f < count; f++)
        if (strcasecmp(schema->fields[f].name, name) == 0)
            return 0;
    if (count == PS_FIELDS_MAX)
        return ps_fail(&cli->err, "--id: --like has %d fields, which is the limit", PS_FIELDS_MAX);
    struct ps_field *fields = ps_arena_allocate(&cli->arena, count + 1, sizeof *fields, &cli->err);
    if (!fields)
        return -1;
    for (size_t f = 0; f < count; f++)
        fields[f] = schema->fields[f];
    fields[count] = (struct ps_field){name, PS_FIELD_FEATURE, .dtype = PS_U8, .form = PS_FORM_TEXT,
                                      .spelling = PS_SPELLING_VERBATIM};
    schema->fields = fields;
    schema->field_count++;
    return 0;
}

static int import(struct cli *cli)
{
    const struct import_options *o = cli->options;
    if ((o->request.id || o->request.keeps_new) && !o->like)
        return ps_fail_usage(&cli->err, "--%s needs --like; without that, every column is kept",
                             o->request.id ? "id" : "keep-new");
    const struct ps_importer *importer = ps_install_load_module("import", "ps_importer", &cli->err);
    struct ps_import request = o->request;
    struct ps_schema like;
    request.paths = cli->operands;
    request.thread_count = cli->compute.threads;
    request.like = o->like ? &like : NULL;
    if (!importer || (o->like && read_schema(cli, o->like, &like) < 0) ||
        (o->request.id && add_id(cli, &like, o->request.id) < 0))
        return -1;
    const struct ps_file *out = cli_open_output(cli, true);
    request.is_output_atomic = *cli->output.target;
    return out ? importer->run(&request, out, &cli->log, &cli->err) : -1;
}

// clang-format off
const struct cli_command shard_import = {
    .verb = "import", .operands = "FILE...", .run = import,
    .summary = "Converts Parquet, CSV, JSON Lines, TFRecord, images and more into a shard.",
    .example = "ps-shard import --label income census.csv -o train.shard",
    .shared_options = "output threads quiet", CLI_OPTIONS(import_options, struct import_options)};
// clang-format on
