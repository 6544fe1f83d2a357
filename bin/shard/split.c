/* ps-shard split, at random or by time. */
#include "commands.h"

#include "data/shard_writer.h"
#include "data/time_split.h"
#include "data/train_test_split.h"
#include "os/file_id.h"

#include <stdlib.h>

struct split_options {
    const char *rest, *stratify, *group, *time, *at;
    double fraction;
    uint64_t count, seed;
};

#define AT(member) offsetof(struct split_options, member)

// clang-format off
static const struct ps_option split_options[] = {
    {"rest", PS_OPTION_TEXT, AT(rest), "FILE", "write the remaining records to this file",
     .traits = CLI_WRITES},
    {"fraction", PS_OPTION_FLOAT, AT(fraction), "X", "the fraction of the records to sample", NULL,
     0, 1},
    {"count", PS_OPTION_COUNT, AT(count), "N", "the number of records to sample", NULL, 1},
    {"stratify", PS_OPTION_TEXT, AT(stratify), "FIELD",
     "sample the same fraction of each value of this field"},
    {"group", PS_OPTION_TEXT, AT(group), "FIELD",
     "keep records with the same value of this field together"},
    {"time", PS_OPTION_TEXT, AT(time), "FIELD", "sample the latest records by this field"},
    {"at", PS_OPTION_TEXT, AT(at), "DATE", "sample the records from this date or time on"},
    {"seed", PS_OPTION_COUNT, AT(seed), "N", "the random seed", "0"},
    {0},
};
// clang-format on

/* `rest` is NULL if the other records are dropped. */
static int split_records(struct ps_split *split, struct ps_shard_concat *input,
                         struct ps_shard_writer *part, struct ps_shard_writer *rest,
                         struct ps_error *err)
{
    for (;;) {
        int found = ps_shard_concat_next(input, err);
        if (found <= 0)
            return found;
        int is_chosen = ps_split_next(split, input->values, err);
        struct ps_shard_writer *writer = is_chosen ? part : rest;
        if (is_chosen < 0 || (writer && ps_shard_writer_add(writer, input->values, err) < 0))
            return -1;
    }
}

/* `rest` starts closed. files[1] is NULL without --rest. */
static int open_outputs(struct cli *cli, struct ps_atomic_file *rest,
                        const struct ps_file *files[2])
{
    const struct split_options *o = cli->options;
    files[0] = cli_open_output(cli, true);
    files[1] = o->rest ? &rest->file : NULL;
    return !files[0] || (o->rest && ps_atomic_file_open(rest, o->rest, true, &cli->err) < 0) ? -1
                                                                                             : 0;
}

/* Neither file gets its name before both are written. --output goes first, so that --rest never
 * gets its name alone. */
static int close_outputs(struct cli *cli, struct ps_atomic_file *rest, int result)
{
    result = ps_atomic_file_close(&cli->output, result, &cli->err);
    cli->output = (struct ps_atomic_file){.file = PS_FILE_CLOSED};
    return ps_atomic_file_close(rest, result, &cli->err);
}

static int write_parts(struct ps_split *split, struct ps_shard_concat *input,
                       const struct ps_file *files[2], struct ps_error *err)
{
    struct ps_shard_writer *part = ps_shard_writer_open(files[0], &input->schema, err);
    if (!part)
        return -1;
    struct ps_shard_writer *rest =
        files[1] ? ps_shard_writer_open(files[1], &input->schema, err) : NULL;
    int result = files[1] && !rest ? -1 : split_records(split, input, part, rest, err);
    result = ps_shard_writer_close(part, result, err);
    return rest ? ps_shard_writer_close(rest, result, err) : result;
}

static int split_at_random(struct cli *cli, struct ps_shard_concat *input)
{
    const struct split_options *o = cli->options;
    struct ps_split_config rules = {.seed = o->seed,
                                    .count = o->count,
                                    .fraction = o->fraction,
                                    .field = o->group ? o->group : o->stratify,
                                    .keeps_groups = o->group != NULL};
    struct ps_split s;
    struct ps_atomic_file rest = {.file = PS_FILE_CLOSED};
    const struct ps_file *files[2];
    int result =
        ps_split_open(&s, rules, input, &cli->err) < 0 ? -1 : open_outputs(cli, &rest, files);
    if (result == 0)
        result = write_parts(&s, input, files, &cli->err);
    result = close_outputs(cli, &rest, result);
    if (result == 0)
        ps_log_printf(&cli->log, s.chosen_count == 0 ? PS_LOG_WARNING : PS_LOG_NOTE,
                      "%ju records sampled, and %ju left", (uintmax_t)s.chosen_count,
                      (uintmax_t)(s.record_count - s.chosen_count));
    ps_split_close(&s);
    return result;
}

static int split_by_time(struct cli *cli, struct ps_shard_concat *input)
{
    const struct split_options *o = cli->options;
    struct ps_time_split_config rules = {o->time, o->at, o->count, o->fraction};
    struct ps_time_split split;
    if (ps_time_split_open(&split, rules, input, &cli->err) < 0)
        return -1;
    struct ps_router_config router = {input, shard_thread_count(cli), ps_time_split_route, &split};
    struct ps_atomic_file rest = {.file = PS_FILE_CLOSED};
    uint64_t counts[PS_ROUTE_COUNT] = {0};
    int result = open_outputs(cli, &rest, router.files) < 0
                     ? -1
                     : ps_route_records(router, counts, &cli->err);
    if (close_outputs(cli, &rest, result) < 0)
        return -1;
    const struct ps_field *field = &input->schema.fields[split.field];
    ps_log_printf(&cli->log, counts[0] == 0 || counts[1] == 0 ? PS_LOG_WARNING : PS_LOG_NOTE,
                  "%ju records have `%s` from %s on, and %ju are earlier", (uintmax_t)counts[0],
                  field->name,
                  field->time ? ps_time_text(split.at, field->time).text
                              : shard_number_text(PS_I64, (const uint8_t *)&split.at, 0).text,
                  (uintmax_t)counts[1]);
    return 0;
}

/* Resolves the links in the path, or in its folder if the file does not exist yet. */
static char *resolve(const char *path)
{
    char folder[PATH_MAX], resolved[PATH_MAX], *result = realpath(path, NULL);
    snprintf(folder, sizeof folder, "%.*s.", (int)(ps_path_base(path) - path), path);
    if (!result && realpath(folder, resolved) &&
        asprintf(&result, "%s/%s", resolved, ps_path_base(path)) < 0)
        return NULL;
    return result;
}

static bool is_same_file(const char *a, const char *b)
{
    char *first = resolve(a), *second = resolve(b);
    bool is_same = first && second && strcmp(first, second) == 0;
    free(first);
    free(second);
    return is_same || ps_file_id_equal(ps_file_id_of_output(a), ps_file_id_of_output(b));
}

static int run_split(struct cli *cli)
{
    const struct split_options *o = cli->options;
    if (o->at && (cli_given(cli, "count") || cli_given(cli, "fraction")))
        return ps_fail_usage(&cli->err, "--at does not go with --fraction or --count");
    if (!o->at && (o->count > 0) == (o->fraction > 0))
        return ps_fail_usage(&cli->err,
                             "expected either --fraction or --count, above 0, or else --at");
    if ((o->time || o->at) && (o->group || o->stratify))
        return ps_fail_usage(&cli->err, "a split by time does not go with --group or --stratify");
    if (o->group && o->stratify)
        return ps_fail_usage(&cli->err, "--group does not go with --stratify");
    if (o->rest && is_same_file(cli->common.output, o->rest))
        return ps_fail_usage(&cli->err, "--output and --rest are the same file");
    return cli_with_records(cli, !o->at, o->time || o->at ? split_by_time : split_at_random);
}

// clang-format off
const struct cli_command shard_split = {
    .verb = "split", .operands = "SHARD...", .run = run_split,
    .summary = "Splits records at random or by time, such as into training and validation sets.",
    .example = "ps-shard split --fraction 0.1 --stratify label all.shard -o valid.shard --rest "
        "train.shard",
    .shared_options = "output threads quiet", CLI_OPTIONS(split_options, struct split_options)};
// clang-format on
