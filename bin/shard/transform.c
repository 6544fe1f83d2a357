/* ps-shard cat, dump, shuffle and split, which read their input shards as one sequence of records.
 */
#include "commands.h"

#include "data/shuffle.h"
#include "data/train_test_split.h"
#include "os/file_id.h"

#include <stdlib.h>

static struct ps_shard_writer *open_output(struct cli *cli, const struct ps_schema *schema)
{
    const struct ps_file *out = cli_open_output(cli, true);
    return out ? ps_shard_writer_open(out, schema, &cli->err) : NULL;
}

struct range_options {
    uint64_t skip, take;
};

// clang-format off
static const struct ps_option range_options[] = {
    {"skip", PS_OPTION_COUNT, offsetof(struct range_options, skip), "N",
     "skip the first N records"},
    {"take", PS_OPTION_COUNT, offsetof(struct range_options, take), "N", "take at most N records"},
    {0},
};
// clang-format on

/* Gives the records within --skip and --take to the writer, or prints them if the writer is NULL.
 */
static int copy_range(struct cli *cli, struct ps_shard_concat *input,
                      struct ps_shard_writer *writer)
{
    const struct range_options *o = cli->options;
    uint64_t take = cli_given(cli, "take") ? o->take : UINT64_MAX;
    for (uint64_t number = 0; take > 0 && !ferror(stdout); number++) {
        int found = ps_shard_concat_next(input, &cli->err);
        if (found <= 0)
            return found;
        if (number < o->skip)
            continue;
        take--;
        if (!writer)
            shard_print_record(&input->schema, input->values);
        else if (ps_shard_writer_add(writer, input->values, &cli->err) < 0)
            return -1;
    }
    return 0;
}

static int write_range(struct cli *cli, struct ps_shard_concat *input)
{
    struct ps_shard_writer *writer = open_output(cli, &input->schema);
    return writer ? ps_shard_writer_close(writer, copy_range(cli, input, writer), &cli->err) : -1;
}

static int print_range(struct cli *cli, struct ps_shard_concat *input)
{
    return copy_range(cli, input, NULL);
}

struct shuffle_options {
    uint64_t seed, memory_mib;
};

// clang-format off
static const struct ps_option shuffle_options[] = {
    {"seed", PS_OPTION_COUNT, offsetof(struct shuffle_options, seed), "N", "the random seed", "0"},
    {"memory", PS_OPTION_COUNT, offsetof(struct shuffle_options, memory_mib), "MIB",
     "the shuffle buffer; more records spill to TMPDIR", "128", 1, 1 << 24},
    {0},
};
// clang-format on

static int write_shuffled(struct cli *cli, struct ps_shard_concat *input)
{
    const struct shuffle_options *o = cli->options;
    struct ps_shard_writer *writer = open_output(cli, &input->schema);
    if (!writer)
        return -1;
    int result = ps_shuffle(input, writer, o->seed, o->memory_mib << 20, &cli->err);
    return ps_shard_writer_close(writer, result, &cli->err);
}

struct split_options {
    const char *rest, *stratify, *group;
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

/* Neither file gets its name before both are written. */
static int write_parts(struct cli *cli, struct ps_split *split, struct ps_shard_concat *input)
{
    const struct split_options *o = cli->options;
    struct ps_error *err = &cli->err;
    struct ps_atomic_file rest_file = {.file = PS_FILE_CLOSED};
    struct ps_shard_writer *part = open_output(cli, &input->schema), *rest = NULL;
    if (!part)
        return -1;
    if (o->rest && ps_atomic_file_open(&rest_file, o->rest, true, err) == 0)
        rest = ps_shard_writer_open(&rest_file.file, &input->schema, err);
    int result = o->rest && !rest ? -1 : split_records(split, input, part, rest, err);
    result = ps_shard_writer_close(part, result, err);
    if (rest)
        result = ps_shard_writer_close(rest, result, err);
    /* --output goes first, so that --rest never gets its name alone. */
    result = ps_atomic_file_close(&cli->output, result, err);
    cli->output = (struct ps_atomic_file){.file = PS_FILE_CLOSED};
    return ps_atomic_file_close(&rest_file, result, err);
}

static int write_split(struct cli *cli, struct ps_shard_concat *input)
{
    const struct split_options *o = cli->options;
    struct ps_split_config rules = {.seed = o->seed,
                                    .count = o->count,
                                    .fraction = o->fraction,
                                    .field = o->group ? o->group : o->stratify,
                                    .keeps_groups = o->group != NULL};
    struct ps_split s;
    int result = ps_split_open(&s, rules, input, &cli->err) < 0 ? -1 : write_parts(cli, &s, input);
    if (result == 0)
        ps_log_printf(&cli->log, s.chosen_count == 0 ? PS_LOG_WARNING : PS_LOG_NOTE,
                      "%ju records sampled, and %ju left", (uintmax_t)s.chosen_count,
                      (uintmax_t)(s.record_count - s.chosen_count));
    ps_split_close(&s);
    return result;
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
    if ((o->count > 0) == (o->fraction > 0))
        return ps_fail_usage(&cli->err, "expected either --fraction or --count, above 0");
    if (o->group && o->stratify)
        return ps_fail_usage(&cli->err, "--group does not go with --stratify");
    if (o->rest && is_same_file(cli->common.output, o->rest))
        return ps_fail_usage(&cli->err, "--output and --rest are the same file");
    return cli_with_records(cli, true, write_split);
}

// clang-format off
const struct cli_command shard_cat = {
    .verb = "cat", .operands = "SHARD...", .run_on_records = write_range,
    .summary = "Concatenates shards, or takes a range of their records.",
    .example = "ps-shard cat --skip 1000 --take 500 train.shard > part.shard",
    .shared_options = "output", CLI_OPTIONS(range_options, struct range_options)};

const struct cli_command shard_split = {
    .verb = "split", .operands = "SHARD...", .run = run_split,
    .summary = "Splits records at random, such as into training and validation sets.",
    .example = "ps-shard split --fraction 0.1 --stratify label all.shard -o valid.shard --rest "
        "train.shard",
    .shared_options = "output quiet", CLI_OPTIONS(split_options, struct split_options)};

const struct cli_command shard_shuffle = {
    .verb = "shuffle", .operands = "SHARD...", .run_on_records = write_shuffled,
    .summary = "Shuffles the records.",
    .example = "ps-shard shuffle --seed 1 sorted.shard -o mixed.shard",
    .shared_options = "output", CLI_OPTIONS(shuffle_options, struct shuffle_options)};

const struct cli_command shard_dump = {
    .verb = "dump", .operands = "SHARD...", .run_on_records = print_range,
    .summary = "Prints each record as a line of JSON.",
    .example = "ps-shard dump --take 1 train.shard",
    .shared_options = "json", CLI_OPTIONS(range_options, struct range_options)};
// clang-format on
