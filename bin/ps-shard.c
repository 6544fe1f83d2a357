#include "cli.h"

#include "data/dataset.h"
#include "exchange/import.h"
#include "format/shard_index.h"
#include "format/shard_reader.h"
#include "format/shard_writer.h"
#include "os/home.h"
#include "os/output.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static int import(struct cli *cli)
{
    const struct cli_options *o = &cli->options;
    const struct ps_importer *importer =
        cli_input(cli) ? ps_home_module("import", "ps_importer", &cli->err) : NULL;
    struct ps_import request = {cli->operands, o->format, o->split, o->label, o->classes};
    struct ps_output output;
    if (!importer || ps_output_open(&output, o->output, true, &cli->err) < 0)
        return -1;
    return ps_output_close(&output, importer->run(&request, &output.file, &cli->log, &cli->err),
                           &cli->err);
}

/* The records of several shards in a row, within --skip and --take. */
struct selection {
    struct cli *cli;
    struct ps_shard_reader *readers;
    size_t open_count, current;
    uint64_t skip, take;
    struct ps_schema schema; /* covers them all */
};

static int open_selection(struct selection *s, struct cli *cli)
{
    *s = (struct selection){cli, .skip = cli->options.skip};
    s->take = ps_settings_find(&cli->given, "take") ? cli->options.take : UINT64_MAX;
    if (!cli_input(cli) || !(s->readers = ps_arena_allocate(&cli->arena, cli->operands.count,
                                                            sizeof *s->readers, &cli->err)))
        return -1;
    while (s->open_count < cli->operands.count) {
        struct ps_shard_reader *reader = &s->readers[s->open_count];
        if (ps_shard_reader_open(reader, cli->operands.items[s->open_count++], &cli->err) < 0)
            return -1;
        if (reader == s->readers)
            s->schema = reader->schema;
        else if (ps_schema_merge(&s->schema, &reader->schema, &cli->err) < 0)
            return ps_fail_within(&cli->err, "%s disagrees with %s", reader->sections.file.name,
                                  s->readers->sections.file.name);
    }
    return 0;
}

/* 1 and the record's fields, 0 after the last, or -1. */
static int next_selected(struct selection *s, const uint8_t *const **values)
{
    while (s->take > 0 && s->current < s->open_count) {
        int found = ps_shard_reader_next(&s->readers[s->current], &s->cli->err);
        if (found < 0)
            return -1;
        if (found == 0) {
            s->current++;
        } else if (s->skip > 0) {
            s->skip--;
        } else {
            s->take--;
            *values = s->readers[s->current].values;
            return 1;
        }
    }
    return 0;
}

static int close_selection(struct selection *s, int result)
{
    for (size_t i = 0; i < s->open_count; i++)
        ps_shard_reader_close(&s->readers[i]);
    return result;
}

static int copy_selection(struct selection *s, const struct ps_file *out, struct ps_error *err)
{
    struct ps_shard_writer *writer = ps_shard_writer_open(out, &s->schema, err);
    if (!writer)
        return -1;
    const uint8_t *const *values;
    int found;
    while ((found = next_selected(s, &values)) > 0 && ps_shard_writer_add(writer, values, err) == 0)
        continue;
    return ps_shard_writer_close(writer, found ? -1 : 0, err);
}

static int cat(struct cli *cli)
{
    struct selection s;
    struct ps_output output;
    if (open_selection(&s, cli) < 0 ||
        ps_output_open(&output, cli->options.output, true, &cli->err) < 0)
        return close_selection(&s, -1);
    return close_selection(
        &s, ps_output_close(&output, copy_selection(&s, &output.file, &cli->err), &cli->err));
}

/* Prints the elements from *index on as nested lists. */
static void print_values(const struct ps_field *field, const uint8_t *values, size_t axis,
                         size_t *index)
{
    if (axis < field->shape.rank) {
        for (size_t i = 0; i < field->shape.sizes[axis]; i++) {
            putchar(i ? ',' : '[');
            print_values(field, values, axis + 1, index);
        }
        putchar(']');
        return;
    }
    double number = ps_dtype_read(field->dtype, values, (*index)++);
    if (field->dtype < PS_F32)
        printf("%d", (int)number);
    else if (isfinite(number))
        printf("%.*g", field->dtype == PS_F32 ? 9 : 17, number);
    else
        printf("null");
}

static int dump(struct cli *cli)
{
    struct selection s;
    const uint8_t *const *values;
    int found = open_selection(&s, cli);
    while (found >= 0 && !ferror(stdout) && (found = next_selected(&s, &values)) > 0) {
        for (size_t f = 0; f < s.schema.field_count; f++) {
            json_t *name = ps_json_text(s.schema.fields[f].name);
            fputs(f ? ", " : "{", stdout);
            json_dumpf(name, stdout, JSON_ENCODE_ANY);
            json_decref(name);
            fputs(": ", stdout);
            print_values(&s.schema.fields[f], values[f], 0, &(size_t){0});
        }
        puts("}");
    }
    return close_selection(&s, found < 0 ? -1 : 0);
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

int main(int argc, char **argv)
{
    static const struct cli_command commands[] = {
        {"import", "FILE...", "Turns CIFAR binary or IDX files, packed or not, into a shard.",
         "ps-shard import --split train cifar-10-binary.tar.gz -o train.shard",
         "output format split label classes quiet", 0, SIZE_MAX, import},
        {"info", "SHARD...", "Prints the number of records, and their fields.",
         "ps-shard info --json train.shard", "json", 0, SIZE_MAX, info},
        {"cat", "SHARD...", "Joins shards, or takes a part of them.",
         "ps-shard cat --skip 1000 --take 500 train.shard > part.shard", "output skip take", 0,
         SIZE_MAX, cat},
        {"dump", "SHARD...", "Prints each record as a line of JSON.",
         "ps-shard dump --take 1 train.shard", "skip take json", 0, SIZE_MAX, dump},
        {"verify", "SHARD...", "Checks every byte and every label.", "ps-shard verify train.shard",
         "json", 0, SIZE_MAX, verify},
        {0},
    };
    return cli_main(argc, argv, "ps-shard", commands);
}
