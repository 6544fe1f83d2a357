/* ps-shard info, and its --profile. */
#include "commands.h"

#include "data/field_profile.h"
#include "data/shard_index.h"

#include <math.h>
#include <stdlib.h>

struct info_options {
    bool profile;
    uint64_t memory_mib;
};

// clang-format off
static const struct ps_option info_options[] = {
    {"profile", PS_OPTION_FLAG, offsetof(struct info_options, profile), NULL,
     "read the records, for each field's missing, distinct and commonest values and its range"},
    {"memory", PS_OPTION_COUNT, offsetof(struct info_options, memory_mib), "MIB",
     "the memory for --profile's counts, beyond which they are estimates", "256", 1, 1 << 24},
    {0},
};
// clang-format on

/* Images and other bytes have no order, and no value that is worth showing. */
static bool is_printable(const struct ps_field *field)
{
    return field->form < PS_FORM_BYTES;
}

static bool has_items(const struct ps_field *field)
{
    return ps_field_is_list(field) || field->shape.rank > 0;
}

/* As `dump` prints it, but for a label's name, an infinite number and the start of a long text. */
static json_t *describe_value(const struct ps_field *field, const struct ps_profiled_value *value)
{
    char text[PS_PROFILE_TEXT_MAX + sizeof "..."];
    if (ps_field_has_strings(field)) {
        snprintf(text, sizeof text, "%.*s%s", (int)value->size, (const char *)value->bytes,
                 value->is_cut ? "..." : "");
        return ps_json_text(text);
    }
    if (!ps_dtype_is_integer(field->dtype)) {
        double number = ps_dtype_read(field->dtype, value->bytes, 0);
        if (isinf(number))
            return json_string(number > 0 ? "inf" : "-inf");
        return json_real(strtod(shard_number_text(field->dtype, value->bytes, 0).text, NULL));
    }
    int64_t integer = ps_integer_read(field->dtype, value->bytes, 0);
    if (field->time)
        return json_string(ps_time_text(integer, field->time).text);
    return field->class_names ? ps_json_text(field->class_names[integer]) : json_integer(integer);
}

static json_t *describe_profile(const struct ps_field *field, const struct ps_field_profile *p)
{
    json_t *commonest = json_array();
    for (size_t i = 0; is_printable(field) && i < p->commonest_count; i++)
        json_array_append_new(commonest, json_pack("{s:o, s:o, s:b}", "value",
                                                   describe_value(field, &p->commonest[i]), "count",
                                                   ps_json_count(p->commonest[i].tally.count),
                                                   "exact", !p->commonest[i].tally.is_late));
    bool has_range = is_printable(field) && p->value_count > 0;
    return json_pack("{s:o, s:o, s:o, s:b, s:o, s:o, s:o, s:o}", "values",
                     ps_json_count(p->value_count), "missing", ps_json_count(p->missing_count),
                     "distinct", ps_json_count(p->distinct_count), "exact", p->count_error == 0,
                     "min", has_range ? describe_value(field, &p->min) : json_null(), "max",
                     has_range ? describe_value(field, &p->max) : json_null(), "commonest",
                     commonest, "count_error", ps_json_count(p->count_error));
}

static void print_value(const struct ps_field *field, const struct ps_profiled_value *value)
{
    enum { SHOWN_SIZE = 40 };
    if (ps_field_has_strings(field)) {
        size_t size = PS_MIN(value->size, SHOWN_SIZE);
        while (size > 0 && size < value->size && (value->bytes[size] & 0xc0) == 0x80)
            size--; /* to the start of a character */
        cli_print("\"%.*s%s\"", (int)size, (const char *)value->bytes,
                  size < value->size ? "..." : "");
    } else if (field->time) {
        fputs(ps_time_text(ps_integer_read(PS_I64, value->bytes, 0), field->time).text, stdout);
    } else if (field->class_names) {
        cli_print("%s", field->class_names[ps_integer_read(PS_I32, value->bytes, 0)]);
    } else if (isinf(ps_dtype_read(field->dtype, value->bytes, 0))) {
        printf("%g", ps_dtype_read(field->dtype, value->bytes, 0));
    } else {
        fputs(shard_number_text(field->dtype, value->bytes, 0).text, stdout);
    }
}

static void print_profile(const struct ps_field *field, const struct ps_field_profile *p)
{
    uint64_t total = p->value_count + p->missing_count;
    printf("           ");
    if (has_items(field))
        printf("%ju items, ", (uintmax_t)p->value_count);
    printf("%ju missing", (uintmax_t)p->missing_count);
    if (p->missing_count > 0 && !has_items(field))
        printf(" (%.3g%%)", 100.0 * (double)p->missing_count / (double)total);
    printf(", %s%ju distinct", p->count_error ? "about " : "", (uintmax_t)p->distinct_count);
    if (!is_printable(field) || p->value_count == 0) {
        putchar('\n');
        return;
    }
    printf(", from ");
    print_value(field, &p->min);
    printf(" to ");
    print_value(field, &p->max);
    /* Where a value that was forgotten may be as common, a place in the list means nothing. */
    for (size_t i = 0;
         i < p->commonest_count && p->commonest[i].tally.count > PS_MAX(p->count_error, 1); i++) {
        printf(i ? ", " : "\n           commonest: ");
        print_value(field, &p->commonest[i]);
        printf(" (%s%ju)", p->commonest[i].tally.is_late ? "at least " : "",
               (uintmax_t)p->commonest[i].tally.count);
    }
    putchar('\n');
}

/* `profiles` is by field, or NULL. */
static int print_info(struct cli *cli, const char *path, const struct ps_schema *schema,
                      uint64_t record_count, uint64_t size, const struct ps_field_profile *profiles)
{
    if (cli->common.json) {
        json_t *fields = ps_json_schema(schema);
        for (size_t f = 0; profiles && f < schema->field_count; f++)
            json_object_update_new(json_array_get(fields, f),
                                   describe_profile(&schema->fields[f], &profiles[f]));
        return cli_print_json(
            cli, json_pack("{s:o, s:o, s:o, s:o}", "records", ps_json_count(record_count), "bytes",
                           ps_json_count(size), "shard", ps_json_text(path), "fields", fields));
    }
    cli_print("shard      %s\n", path);
    printf("records    %ju\nbytes      %ju\n", (uintmax_t)record_count, (uintmax_t)size);
    for (size_t f = 0; f < schema->field_count; f++) {
        cli_print_schema(&(struct ps_schema){&schema->fields[f], 1});
        if (profiles)
            print_profile(&schema->fields[f], &profiles[f]);
    }
    return 0;
}

static int profile(struct cli *cli, const char *path)
{
    const struct info_options *o = cli->options;
    const struct ps_texts paths = {&path, 1};
    struct ps_shard_concat input;
    struct ps_data_profile found;
    struct ps_arena arena = {0};
    int result = ps_shard_concat_open(&input, &paths, false, &cli->err);
    if (result == 0)
        result = ps_data_profile_read(&found, &arena, &input, shard_thread_count(cli),
                                      o->memory_mib << 20, &cli->err);
    if (result == 0)
        result = print_info(cli, path, &input.schema, found.record_count,
                            input.readers->sections.offset, found.fields);
    ps_shard_concat_close(&input);
    ps_arena_free(&arena);
    return result;
}

/* A file's index has the counts, but a pipe must be read to its end. */
static int info(struct cli *cli, const char *path)
{
    const struct info_options *o = cli->options;
    if (o->profile)
        return profile(cli, path);
    int result = -1;
    if (ps_path_is_file(path)) {
        struct ps_file file;
        struct ps_shard_index index;
        if (ps_file_open(&file, path, &cli->err) == 0 &&
            ps_shard_index_read(&index, &cli->arena, &file, &cli->err) == 0)
            result = print_info(cli, path, &index.schema, index.record_count,
                                (uint64_t)ps_file_size(&file), NULL);
        ps_file_close(&file);
    } else {
        struct ps_shard_reader reader;
        if (shard_read_to_end(&reader, path, &cli->err) == 0)
            result = print_info(cli, path, &reader.schema, reader.record_count,
                                reader.sections.offset, NULL);
        ps_shard_reader_close(&reader);
    }
    return result;
}

// clang-format off
const struct cli_command shard_info = {
    .verb = "info", .operands = "SHARD...", .run_each = info,
    .summary = "Prints the number of records and the schema, or a profile of each field.",
    .example = "ps-shard info --json train.shard",
    .shared_options = "json threads", CLI_OPTIONS(info_options, struct info_options)};
// clang-format on
