/* ps-shard cat, dump and shuffle, which read their input shards as one sequence of records.
 */
#include "commands.h"

#include "data/record_filter.h"
#include "data/shuffle.h"

static struct ps_shard_writer *open_output(struct cli *cli, const struct ps_schema *schema)
{
    const struct ps_file *out = cli_open_output(cli, true);
    return out ? ps_shard_writer_open(out, schema, &cli->err) : NULL;
}

struct range_options {
    const char *where;
    uint64_t skip, take;
};

// clang-format off
static const struct ps_option range_options[] = {
    {"where", PS_OPTION_TEXT, offsetof(struct range_options, where), "CONDITION",
     "keep the records that meet it, such as 'day < \"2026-12-07\" and clicks > 0'"},
    {"skip", PS_OPTION_COUNT, offsetof(struct range_options, skip), "N",
     "skip the first N records"},
    {"take", PS_OPTION_COUNT, offsetof(struct range_options, take), "N", "take at most N records"},
    {0},
};
// clang-format on

/* Where the records within --skip and --take go: to the writer, or printed if the writer is NULL.
 */
struct range {
    const struct ps_schema *schema;
    struct ps_shard_writer *writer;
    uint64_t skip_count, take_count; /* still to come */
};

/* Returns 1 if it wants more records, 0 if not, or -1. */
static int take_record(void *context, const struct ps_span *values, struct ps_error *err)
{
    struct range *range = context;
    if (range->skip_count > 0) {
        range->skip_count--;
        return 1;
    }
    if (!range->writer)
        shard_print_record(range->schema, values);
    else if (ps_shard_writer_add(range->writer, values, err) < 0)
        return -1;
    return --range->take_count > 0 && !ferror(stdout);
}

static struct ps_router_config router_of(const struct cli *cli, struct ps_shard_concat *input,
                                         const struct ps_record_filter *filter)
{
    return (struct ps_router_config){input, shard_thread_count(cli), ps_record_filter_route,
                                     filter};
}

/* The filter is that of --where, if that is given. */
static int copy_range(struct cli *cli, struct ps_shard_concat *input,
                      const struct ps_record_filter *filter, struct ps_shard_writer *writer)
{
    const struct range_options *o = cli->options;
    struct range range = {&input->schema, writer, o->skip,
                          cli_given(cli, "take") ? o->take : UINT64_MAX};
    int result = range.take_count > 0;
    if (result > 0 && o->where) {
        struct ps_router_config router = router_of(cli, input, filter);
        router.take = take_record;
        router.context = &range;
        return ps_route_records(router, (uint64_t[PS_ROUTE_COUNT]){0}, &cli->err);
    }
    while (result > 0) {
        result = ps_shard_concat_next(input, &cli->err);
        if (result > 0)
            result = take_record(&range, input->values, &cli->err);
    }
    return result;
}

static int write_filtered(struct cli *cli, struct ps_shard_concat *input,
                          const struct ps_record_filter *filter)
{
    struct ps_router_config router = router_of(cli, input, filter);
    uint64_t counts[PS_ROUTE_COUNT];
    router.files[0] = cli_open_output(cli, true);
    if (!router.files[0] || ps_route_records(router, counts, &cli->err) < 0)
        return -1;
    char undecided[64] = "";
    if (counts[PS_ROUTE_UNDECIDED] > 0)
        snprintf(undecided, sizeof undecided, ", %ju of them for a missing value",
                 (uintmax_t)counts[PS_ROUTE_UNDECIDED]);
    ps_log_printf(&cli->log, counts[0] == 0 ? PS_LOG_WARNING : PS_LOG_NOTE,
                  "%ju records kept, and %ju left out%s", (uintmax_t)counts[0],
                  (uintmax_t)(counts[PS_ROUTE_DROPPED] + counts[PS_ROUTE_UNDECIDED]), undecided);
    return 0;
}

static int parse_where(struct cli *cli, const struct ps_schema *schema,
                       struct ps_record_filter *filter)
{
    const struct range_options *o = cli->options;
    if (o->where && ps_record_filter_parse(filter, &cli->arena, schema, o->where, &cli->err) < 0)
        return ps_fail_prefix(&cli->err, "--where");
    return 0;
}

static int write_range(struct cli *cli, struct ps_shard_concat *input)
{
    const struct range_options *o = cli->options;
    struct ps_record_filter filter;
    if (parse_where(cli, &input->schema, &filter) < 0)
        return -1;
    if (o->where && o->skip == 0 && !cli_given(cli, "take"))
        return write_filtered(cli, input, &filter);
    struct ps_shard_writer *writer = open_output(cli, &input->schema);
    return writer
               ? ps_shard_writer_close(writer, copy_range(cli, input, &filter, writer), &cli->err)
               : -1;
}

static int print_range(struct cli *cli, struct ps_shard_concat *input)
{
    struct ps_record_filter filter;
    return parse_where(cli, &input->schema, &filter) < 0 ? -1
                                                         : copy_range(cli, input, &filter, NULL);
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

// clang-format off
const struct cli_command shard_cat = {
    .verb = "cat", .operands = "SHARD...", .run_on_records = write_range,
    .summary = "Concatenates shards, or selects some of their records.",
    .example = "ps-shard cat --skip 1000 --take 500 train.shard > part.shard",
    .shared_options = "output threads quiet", CLI_OPTIONS(range_options, struct range_options)};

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
